# The main setting of Liu and He's "A Decade's Battle on Dataset Bias": ConvNeXt-T on YFCC, CC and
# DataComp. The paper reports 84.7% with 1M images of each. It needs a GPU: 93,600 steps of 4,096.
#
#   dsb-train --config convnext_ycd.yaml
data:
  sources: [yfcc, cc, datacomp]
  resolution: 224
model:
  arch: convnext_tiny
augment:
  level: full
training:
  epochs: 300
  batch_size: 4096
  micro_batch: auto
  learning_rate: 1.0e-3
  final_learning_rate: 1.0e-6
  warmup_share: 20/300
  weight_decay: 0.3
  beta1: 0.9
  beta2: 0.95
  label_smoothing: 0.1
