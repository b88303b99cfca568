# Table 11: MAE pre-trained on each source and on an equal mix, and its loss on every source.
#
#   dsb sweep --config cross_mae.yaml
extends: mae_ycd.yaml
data:
  sources: [yfcc, cc, datacomp, wit, laion, imagenet]
sweep:
  title: Cross-dataset generalisation with MAE
  figures: cross_mae.csv
  cross: true
