# MAE pre-training of ViT-B on YFCC, CC and DataComp, with the settings of He et al. (2022). Liu and
# He do not state its length; 800 epochs is that paper's default.
#
#   dsb-train --config mae_ycd.yaml
data:
  sources: [yfcc, cc, datacomp]
model:
  arch: vit_base_patch16_224
augment:
  level: crop
  least_crop: 0.2
objective:
  kind: mae
training:
  epochs: 800
  micro_batch: auto
  learning_rate: 2.4e-3
  final_learning_rate: 0
  warmup_share: 40/800
  weight_decay: 0.05
