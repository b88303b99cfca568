# The backbones of Table 8: ViT-B trained to name 3, 4, 5 and 6 sources. transfer.yaml probes them.
#
#   dsb sweep --config transfer_backbones.yaml
extends: convnext_ycd.yaml
data:
  sources: [yfcc, cc, datacomp, wit, laion, imagenet]
model:
  arch: vit_base_patch16_224
training:
  keep_epochs: 250
sweep:
  title: ViT-B on more and more sources
  first: [3, 4, 5, 6]
