# Table 4: augmentation by training-set size. Each run takes the first n of the same files.
#
#   dsb sweep --config augmentation.yaml
extends: convnext_ycd.yaml
sweep:
  title: Augmentation by training-set size
  figures: augmentation.csv
  against: train_images
  grid:
    augment.level: [none, crop, randaug, full]
    data.n: [10000, 100000, 1000000]
