id: 2
title: DataComp-1B
layouts: >-
  the download script's folder (shards/*.tar), img2dataset's output in any of its three forms,
  or the metadata's parquet files, whose images are then downloaded
get: The metadata is mlfoundations/datacomp_1b on Hugging Face.
paper: DataComp-1B
