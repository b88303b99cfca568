# Table 2, bottom, and the confusion matrix of Figure 7: the first three to six datasets.
#
#   dsb sweep --config more_sources.yaml
extends: convnext_ycd.yaml
data:
  sources: [yfcc, cc, datacomp, wit, laion, imagenet]
sweep:
  title: From three sources to six
  first: [3, 4, 5, 6]
  figures: more_sources.csv
