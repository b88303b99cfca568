# Table 9: MoCo v3 pre-trained on each source and on an equal mix, and its loss on every source.
#
#   dsb sweep --config cross_moco.yaml
extends: moco_ycd.yaml
data:
  sources: [yfcc, cc, datacomp, wit, laion, imagenet]
sweep:
  title: Cross-dataset generalisation with MoCo v3
  figures: cross_moco.csv
  cross: true
