id: 5
title: ImageNet's training split
layouts: >-
  winter21_whole.tar.gz, ILSVRC2012_img_train.tar, either of them unpacked, timm's WebDataset
  shards, or Hugging Face's parquet files
get: image-net.org gives access after registration.
split: train
paper: the 14M images of ImageNet-21K
paper_variant: ImageNet-21K
variants:
  - {name: ImageNet-21K, pattern: 'winter21|fall11|imagenet-?2[12]k|imagenet-w21'}
  - {name: ImageNet-21K, pattern: 'n\d{8}', more_than: 1000}
  - {name: ImageNet-1K, pattern: 'ILSVRC|imagenet-?1k|-of-00294'}
  - {name: ImageNet-1K or another set of up to 1000 classes, pattern: 'n\d{8}'}
