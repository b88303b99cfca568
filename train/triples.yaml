# Table 2, top: all 20 ways to choose three of the six datasets. The paper reports 62.8% to 92.7%.
# With --estimate, one model answers all 20 for the cost of two runs.
#
#   dsb sweep --config triples.yaml
extends: convnext_ycd.yaml
data:
  sources: [yfcc, cc, datacomp, wit, laion, imagenet]
sweep:
  title: All combinations of three sources
  combinations: 3
  figures: triples.csv
