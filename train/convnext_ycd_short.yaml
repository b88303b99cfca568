# The schedule of Zeng, Yin and Liu's follow-up: 30 passes over 3M images. They report 82.0%.
#
#   dsb-train --config convnext_ycd_short.yaml
extends: convnext_ycd.yaml
training:
  steps: 21960
