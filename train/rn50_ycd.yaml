# The paper's recipe with ResNet-50. The paper reports 83.8% with 1M images of each source.
#
#   dsb-train --config rn50_ycd.yaml
extends: convnext_ycd.yaml
model:
  arch: resnet50
training:
  micro_batch: 128
