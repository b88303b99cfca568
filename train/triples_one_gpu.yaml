# Table 2, top, for one GPU and a day: 100,000 images of each source and the short schedule. With
# --estimate, one model answers all 20 triples. This is not the paper's recipe, and its results say so.
#
#   dsb sweep --config triples_one_gpu.yaml --estimate
extends: triples.yaml
data:
  n: 100000
training:
  steps: 21960 # as in convnext_ycd_short.yaml
sweep:
  title: All combinations of three sources, on one GPU
