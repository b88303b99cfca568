# Table 6: three pseudo-datasets dealt from one source, which a network can only memorise.
# Validation must stay at chance. Of several sources it takes the first.
#
#   dsb sweep --config pseudo.yaml
extends: convnext_ycd.yaml
data:
  sources: [yfcc]
  pseudo: 3
sweep:
  title: Pseudo-datasets from one source
  figures: pseudo.csv
  first: 1
  grid:
    data.n: [100, 1000, 10000, 100000]
    augment.level: [none, full]
