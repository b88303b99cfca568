# A first look on a laptop: a small ResNet at 64 px, with the paper's augmentation and optimiser.
# Its accuracy is not comparable with the paper's.
#
#   dsb-train --config small_cpu.yaml --data.sources a,b,c
extends: convnext_ycd.yaml
data:
  resolution: 64
model:
  arch: test_resnet
training:
  steps: 600
  batch_size: 64
  log_every: 20
  eval_every: 100
  checkpoint_every: 100
