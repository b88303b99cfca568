# Figure 2: ConvNeXt from 7K parameters to 28M. The paper does not give its widths and depths, so
# these are ours, and its text gives figures only for the two ends.
#
#   dsb sweep --config model_size.yaml
extends: convnext_ycd.yaml
sweep:
  title: Model size
  figures: model_size.csv
  against: parameters
  grid:
    model.arch:
      - convnext_w4-6-8-16_d1-1-2-1
      - convnext_w8-16-32-64_d1-1-1-1
      - convnext_w16-32-64-128_d1-1-3-1
      - convnext_w32-64-128-256_d2-2-6-2
      - convnext_w64-128-256-512_d2-2-6-2
      - convnext_tiny
