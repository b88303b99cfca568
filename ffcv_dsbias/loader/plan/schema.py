"""The plan: a structured array with a row of decisions for each slot of a batch."""

from collections.abc import Sequence

import numpy as np

from ...config.reference import EVAL_CROP, EVAL_RESIZE, LAYERS, MEAN, STD
from .operations import SKIP

# The values of the `corruption` field.
NO_CORRUPTION, JITTER, NOISE, BLUR, LOW_RES = range(5)
IN_MEMORY = -1
"""The `source` of a sample whose `offset` is an address in memory."""

PLAN = np.dtype(
    [
        # The image: which source, how far into that source's stream, and which sample of its file.
        ("source", "i8"),
        ("position", "i8"),
        ("index", "i8"),
        # That sample's entry in the file's index.
        ("number", "i8"),
        ("offset", "i8"),
        ("size", "i8"),
        ("crc", "i8"),
        ("width", "i8"),
        ("height", "i8"),
        ("mode", "i8"),
        # A box of the image is resized. The output is a window of the result.
        ("box_x", "i8"),
        ("box_y", "i8"),
        ("box_width", "i8"),
        ("box_height", "i8"),
        ("resized_width", "i8"),
        ("resized_height", "i8"),
        ("window_x", "i8"),
        ("window_y", "i8"),
        ("window_width", "i8"),
        ("window_height", "i8"),
        ("flip", "i8"),
        ("second_box", "i8", 4),  # x, y, width and height of another crop from the same decode
        ("luma_is_enough", "i8"),  # whether a grey JPEG may be decoded and resized in one channel
        ("label", "i8"),  # the image's class
        ("sample_seed", "i8"),  # 63 random bits, for the transforms and the objective
        # The corruption. Jitter is a 3 x 4 map of colours. The others have a grid, across and
        # down. For noise it takes the output's pixels to the noise's, and `strength` scales the
        # noise. For blur and low resolution it takes cells to the output's pixels, and `strength`
        # is the Gaussian's std, or 0 for a cubic filter.
        ("corruption", "i8"),
        ("noise_key", "i8"),
        ("colours", "f4", 12),
        ("grid_origin", "f8", 2),
        ("grid_step", "f8", 2),
        ("strength", "f8", 2),
        # RandAugment: each layer's operation or SKIP, and its argument in timm's units.
        ("operation", "i8", LAYERS),
        ("argument", "f8", LAYERS),
        # Mixing. This image has `share` of the target, and the one in slot `partner` has the rest.
        # CutMix swaps the patch between them, and MixUp blends them.
        ("partner", "i8"),
        ("share", "f8"),
        ("cutmix", "i8"),
        ("patch_x", "i8"),
        ("patch_y", "i8"),
        ("patch_width", "i8"),
        ("patch_height", "i8"),
        # Each channel is normalised as `level * scale + shift`.
        ("scale", "f4", 3),
        ("shift", "f4", 3),
        # A guest is made only as a partner: its slot belongs to another part or process.
        ("guest", "i8"),
    ]
)


def blank_plan(size: int, width: int, height: int | None = None) -> np.ndarray:
    """Return a plan whose slots have no image yet, and are neither augmented nor mixed.

    Its outputs are squares unless `height` is given, and have ImageNet's normalisation.
    """
    plan = np.zeros(size, PLAN)
    plan["resized_width"] = plan["window_width"] = width
    plan["resized_height"] = plan["window_height"] = height or width
    plan["operation"] = SKIP
    plan["partner"] = np.arange(size)
    plan["share"] = 1.0
    set_normalisation(plan, MEAN, STD)
    return plan


def set_normalisation(plan: np.ndarray, mean: Sequence[float], std: Sequence[float]) -> None:
    """Give every row a mean and a std for each channel, which are on a scale of 0 to 1."""
    plan["scale"] = 1 / (255 * np.array(std))
    plan["shift"] = -np.array(mean) / std


def evaluation_length(plan: np.ndarray, length: str, side: int, fit: str) -> np.ndarray:
    """Return each image's "width" or "height" as resized for evaluation, before its crop."""
    if fit == "patch":
        return plan[length]
    if fit == "whole":
        return np.full(len(plan), side)
    shorter_side = np.minimum(plan["width"], plan["height"])
    return plan[length] * (side * EVAL_RESIZE // EVAL_CROP) // shorter_side
