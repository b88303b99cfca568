# ResNet-50 at 128, 160, 192 and 224 px, each for a quarter of the steps: 64% of the pixels.
# This is not the paper's recipe, and its results say so. Its accuracy has not been measured.
#
#   dsb-train --config rn50_ycd_fast.yaml
extends: rn50_ycd.yaml
data:
  resolution_stages: [128/224, 160/224, 192/224, 1]
