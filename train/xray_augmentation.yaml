# Table 3 of the chest X-ray study: intensity and texture augmentation, MixUp, and shuffles.
#
#   dsb sweep --config xray_augmentation.yaml
extends: xray.yaml
sweep:
  title: Chest X-rays with augmentation and shuffles
  figures: xray_augmentation.csv
  grid:
    data.view: [cropped, lung_heart]
  cases:
    transforms at 0.2: {augment.intensity: 0.2}
    transforms at 0.5: {augment.intensity: 0.5}
    MixUp: {augment.mixup: true}
    combined: {augment.intensity: 0.5, augment.mixup: true}
    patches shuffled: {data.cue: patch_shuffle}
    pixels shuffled: {data.cue: pixel_shuffle}
