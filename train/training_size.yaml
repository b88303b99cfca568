# Figure 3: more training images, for the same number of steps. Each run takes the first n of the
# same files. The paper's figures are those that its tables repeat.
#
#   dsb sweep --config training_size.yaml
extends: convnext_ycd.yaml
sweep:
  title: Training-set size
  figures: training_size.csv
  against: train_images
  grid:
    model.arch: [convnext_tiny, alexnet]
    data.n: [1000, 10000, 100000, 1000000]
