# Table 1 of the chest X-ray study: three networks on the four views that `dsb views` writes.
#
#   dsb sweep --config xray_views.yaml
extends: xray.yaml
sweep:
  title: Chest X-rays by view and network
  figures: xray_views.csv
  grid:
    data.view: [cropped, semantic, contours, lung_heart]
  cases:
    AlexNet: {model.arch: alexnet}
    ResNet-50: {model.arch: resnet50}
    ViT-B/16:
      model.arch: vit_base_patch16_224
      training: {learning_rate: 1.0e-5, weight_decay: 1.0e-5, warmup_share: 0.1}
