id: 4
title: LAION-2B
layouts: >-
  img2dataset's output in any of its three forms, or the parquet files of LAION or Re-LAION,
  whose images are then downloaded
get: The metadata is laion/relaion2B-en-research-safe on Hugging Face, which needs a token.
paper: LAION-2B
