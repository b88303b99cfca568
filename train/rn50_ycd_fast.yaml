# ResNet-50 with Muon, at 128, 160, 192 and 224 px, each for a quarter of the steps: 64% of the pixels.
# This is not the paper's recipe, and its results say so. For a small ConvNeXt on PACS, the two
# together gave 68.8% in 62 s, against 67.5% in 69 s without. They have not run at this size.
#
#   dsb-train --config rn50_ycd_fast.yaml
extends: rn50_ycd.yaml
data:
  resolution_stages: [128/224, 160/224, 192/224, 1]
training:
  optimizer: muon
