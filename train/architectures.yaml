# Table 3: five generations of networks. AlexNet needs at least 63 px.
#
#   dsb sweep --config architectures.yaml
extends: convnext_ycd.yaml
sweep:
  title: Architectures
  figures: architectures.csv
  grid:
    model.arch: [alexnet, vgg16, resnet50, vit_small_patch16_224, convnext_tiny]
