# The quickest way to an answer, on a CPU or a GPU: a small network from random weights, on patches
# at the stored scale. It is not the paper's recipe, and it reads the files' history along with
# their content.
#
#   dsb-train --config patches.yaml --data.sources a,b,c
#   dsb sweep --config patches.yaml --data.sources a,b,c,d,e,f --sweep.combinations 3
extends: convnext_ycd.yaml
data:
  fit: patch
  resolution: 64
  patches: 24
model:
  arch: spectra_w64
augment:
  level: none
training:
  steps: 800
  batch_size: 120
  optimizer: muon
  learning_rate: 1.0e-2
  final_learning_rate: 0
  warmup_share: 0.05
  weight_decay: 0.05
  label_smoothing: 0
  precision: fp32 # half precision would round away the finest traces
  compile: false # which would take longer than the run
  eval_every: 0
