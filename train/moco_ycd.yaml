# MoCo v3 pre-training of ViT-B, with the settings of Chen, Xie and He (2021) at Liu and He's batch.
#
#   dsb-train --config moco_ycd.yaml
data:
  sources: [yfcc, cc, datacomp]
model:
  arch: vit_base_patch16_224
augment:
  level: crop
objective:
  kind: moco
training:
  batch_size: 1024
  learning_rate: 6.0e-4
  final_learning_rate: 0
  warmup_share: 40/300
  weight_decay: 0.1
  beta2: 0.999
  eval_every: 12510
