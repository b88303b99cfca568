# The chest X-ray study's ViT-B/16. The length of the warm-up is ours.
#
#   dsb-train --config xray_vit.yaml --data.view cropped
extends: xray.yaml
model:
  arch: vit_base_patch16_224
training:
  learning_rate: 1.0e-5
  weight_decay: 1.0e-5
  warmup_share: 0.1
