format_version: 1
data:
  root: /data
  sources:
  - yfcc
  - cc
  - datacomp
  n: null
  resolution: 64
  engine: auto
  workers: null
  allow_mixed_settings: false
model:
  arch: test_resnet
augment:
  level: full
training:
  epochs: 300.0
  steps: 600
  batch_size: 64
  micro_batch: 128
  seed: 0
  learning_rate: 0.003
  final_learning_rate: 1.0e-06
  warmup_share: 0.06666666666666667
  weight_decay: 0.3
  beta1: 0.9
  beta2: 0.95
  label_smoothing: 0.1
  precision: auto
  device: auto
  compile: null
  log_every: 20
  eval_every: 100
  checkpoint_every: 100
run:
  dir: /data/run
