# Table 7: linear probes of MAE for the source, on the last layer as in MAE. The supervised baseline
# is `dsb-train --config convnext_ycd.yaml --model.arch vit_base_patch16_224`.
#
#   dsb-train --config mae_ycd.yaml
#   dsb sweep --config self_supervised.yaml
extends: probe_paper.yaml
data:
  sources: [yfcc, cc, datacomp]
objective:
  depths: 1
  rates: 1
sweep:
  title: Linear probes of MAE for the source
  figures: self_supervised.csv
  cases:
    MAE trained on ImageNet-1K: {objective.backbone: facebook/vit-mae-base}
    MAE trained on these sources: {objective.backbone: runs/mae_ycd}
