# Appendix B: ImageNet-1K's validation split against ImageNetV2. The paper reports 81.8%.
#
#   dsb-write --source imagenet_val,imagenetv2 --n 8000 --n-val 1900
#   dsb-train --config imagenet_v2.yaml
extends: convnext_ycd.yaml
data:
  sources: [imagenet_val, imagenetv2]
