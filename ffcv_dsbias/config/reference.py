"""The reference recipe's constants, and the values that the loader's options take."""

ENGINES = ("auto", "ffcv", "portable", "nvjpeg")
KERNELS = ("auto", "cpu", "triton")
LEVELS = ("none", "crop", "randaug", "full")
MAX_RESOLUTION = 4096
MAX_SEED = 2**63 - 1

# ImageNet's channel statistics, on a scale of 0 to 1.
MEAN = (0.485, 0.456, 0.406)
STD = (0.229, 0.224, 0.225)

# Evaluation resizes the shorter side in this proportion to the output's, and takes the centre.
EVAL_RESIZE = 256
EVAL_CROP = 224

# The bounds of a random crop's share of the image, and of its aspect ratio.
CROP_AREA = (0.08, 1.0)
CROP_RATIO = (3 / 4, 4 / 3)
FLIP_PROBABILITY = 0.5

# RandAugment, as timm's rand-m9-mstd0.5-inc1. Its operations are in loader/plan/operations.py.
LAYERS = 2
LAYER_PROBABILITY = 0.5
MAGNITUDE = 9.0
MAGNITUDE_STD = 0.5
MAX_MAGNITUDE = 10.0
FILL = (124, 116, 104)
"""The colour of what a geometric operation brings in from outside the image."""

MIXING_GROUP = 128
"""The number of images that share one draw of MixUp or CutMix, and find their partners in it."""
MIXUP_ALPHA = 0.8
CUTMIX_ALPHA = 1.0
CUTMIX_PROBABILITY = 0.5

CORRUPTIONS = {"jitter": (0, 4), "noise": (0, 1), "blur": (0.5, 64), "low_res": (1, MAX_RESOLUTION)}
"""Each kind's least and greatest amount."""

FITS = ("crop", "whole", "patch")
PATCH_GRID = 16
"""A patch starts at a multiple of this, which is the side of a unit of coding in our JPEGs."""
