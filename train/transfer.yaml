# Table 8: what naming the source teaches about ImageNet-1K's classes.
#
#   dsb-write --source imagenet_1k --path FOLDER_WITH_TRAIN_AND_VAL --classes
#   dsb sweep --config transfer_backbones.yaml
#   dsb sweep --config transfer.yaml
extends: probe_paper.yaml
data:
  sources: [imagenet_1k]
model:
  arch: vit_base_patch16_224
sweep:
  title: Linear probes of source classifiers for classes
  figures: transfer.csv
  cases:
    random weights: {objective.backbone: random}
    3 sources: {objective.backbone: transfer_backbones/1@250}
    4 sources: {objective.backbone: transfer_backbones/2@250}
    5 sources: {objective.backbone: transfer_backbones/3@250}
    6 sources: {objective.backbone: transfer_backbones/4@250}
