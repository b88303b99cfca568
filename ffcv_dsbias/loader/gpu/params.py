"""A plan as the table of float64 that the Triton kernels read."""

import numpy as np

from ...config.reference import LAYERS
from ...kernels.jit import kernel
from ..cpu.randaug import is_geometric, matrix_of

WIDTH = 12
FLIP, OPERATION, ARGUMENT, GEOMETRIC, MATRIX = range(5)  # a layer's columns; the matrix takes six
PARTNER, SHARE, LEFT, TOP, RIGHT, BOTTOM = range(6)  # the mixing's columns
SCALE, SHIFT = 6, 9  # and after them the normalisation's, which take three each


@kernel
def params_of(plan: np.ndarray, side: int) -> np.ndarray:
    """Return a row for each slot in each RandAugment layer, and then in the mixing.

    It raises for an id that is not in the table, or a geometric one with no matrix.
    """
    params = np.zeros((LAYERS + 1, len(plan), WIDTH))
    for slot in range(len(plan)):
        row = plan[slot]
        params[0, slot, FLIP] = row["flip"]
        for layer in range(LAYERS):
            operation = row["operation"][layer]
            argument = row["argument"][layer]
            layer_params = params[layer, slot]
            layer_params[OPERATION] = operation
            layer_params[ARGUMENT] = argument
            if is_geometric(operation):
                layer_params[GEOMETRIC] = 1
                for i, value in enumerate(matrix_of(operation, argument, side, side)):
                    layer_params[MATRIX + i] = value
        mixing = params[LAYERS, slot]
        mixing[PARTNER] = row["partner"]
        mixing[SHARE] = 1.0 if row["cutmix"] else row["share"]
        mixing[LEFT] = row["patch_x"]
        mixing[TOP] = row["patch_y"]
        mixing[RIGHT] = row["patch_x"] + row["patch_width"]
        mixing[BOTTOM] = row["patch_y"] + row["patch_height"]
        for channel in range(3):
            mixing[SCALE + channel] = row["scale"][channel]
            mixing[SHIFT + channel] = row["shift"][channel]
    return params
