id: 7
title: ImageNet-1K's validation split
layouts: ILSVRC2012_img_val.tar, a val folder, timm's WebDataset shards, or Hugging Face's parquet files
get: image-net.org gives access after registration.
split: val
variants:
  - {name: ImageNet-21K, pattern: 'imagenet-?2[12]k'}
  - {name: ImageNet-1K, pattern: 'ILSVRC|imagenet-?1k|-of-00014'}
