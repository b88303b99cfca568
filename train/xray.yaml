# The recipe of Dack and Dai's chest X-ray study, with ResNet-50. It states no length: ours is 20
# passes over its 320,000 training images. docs/papers.md lists our other choices.
#
#   dsb-train --config xray.yaml --data.view cropped
data:
  sources: [chexpert, mimic, nih, padchest]
  fit: whole
  channels: 1
  normalise: z_score
model:
  arch: resnet50
augment:
  level: none
training:
  steps: 100000
  batch_size: 64
  learning_rate: 1.0e-4
  final_learning_rate: 0
  warmup_share: 0
  weight_decay: 1.0e-4
  beta2: 0.999
  label_smoothing: 0
  eval_every: 5000
  checkpoint_every: 5000
