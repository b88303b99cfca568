# Section 4.4 of the chest X-ray study. The stored corner patches come to its 4 px at 32 px and 9 px
# at 64 px.
#
#   dsb sweep --config xray_ablations.yaml
extends: xray.yaml
data:
  view: cropped
sweep:
  title: Chest X-ray ablations
  figures: xray_ablations.csv
  cases:
    cropped:
    corner patches of 50: {data.corner_patch: 50}
    corner patches of 70: {data.corner_patch: 70}
    32 px: {data.resolution: 32}
    64 px: {data.resolution: 64}
    patches shuffled: {data.cue: patch_shuffle}
    pixels shuffled: {data.cue: pixel_shuffle}
