format_version: 1
data:
  root: /tmp/dsb-release/workspace
  sources:
  - a
  - b
  - c
  labels: []
  pool: null
  n: null
  pseudo: null
  corruption: none
  cue: none
  drop_duplicates: false
  match: []
  view: plain
  fit: crop
  channels: 3
  normalise: imagenet
  corner_patch: 0
  resolution: 32
  resolution_stages:
  - 1.0
  engine: auto
  kernels: auto
  workers: null
  stage_dir: null
  allow_mixed_settings: false
model:
  arch: convnext_w4-4-4-4_d1-1-1-1
  pretrained: false
  code_dir: null
augment:
  level: full
  least_crop: 0.08
  mixup: false
  intensity: 0.0
objective:
  kind: classify
  mask_ratio: 0.75
  temperature: 0.2
  momentum: 0.99
  backbone: null
  protocol: features
  depths:
  - 1.0
  rates:
  - 1.0
training:
  epochs: 300.0
  steps: 400
  keep_epochs: null
  batch_size: 24
  micro_batch: auto
  seed: 0
  learning_rate: 0.01
  final_learning_rate: 1.0e-06
  warmup_share: 0.06666666666666667
  weight_decay: 0.3
  beta1: 0.9
  beta2: 0.95
  label_smoothing: 0.1
  precision: fp32
  device: cpu
  compile: null
  log_every: 20
  eval_every: 100
  checkpoint_every: 100
dist:
  world_size: null
  timeout: 1800
run:
  dir: /tmp/dsb-release/workspace/runs/run
  wandb: null
