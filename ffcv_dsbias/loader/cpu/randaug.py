"""Applies one of the RandAugment operations in `plan/operations.py`."""

import numpy as np

from ...kernels.jit import kernel
from ..plan import operations
from . import colour
from .warp import Matrix, warp


@kernel
def is_geometric(operation: int) -> bool:
    """Return whether an id is an affine warp's. It must be in the table, or be SKIP."""
    if operation == operations.SKIP:
        return False
    if not 0 <= operation < len(operations.GEOMETRIC):
        raise ValueError("no RandAugment operation has this id")
    return operations.GEOMETRIC[operation]


@kernel
def matrix_of(operation: int, argument: float, side: int) -> Matrix:
    """Return a geometric operation's matrix, which the Triton kernels use too."""
    if operation == operations.ROTATE:
        cos = np.cos(np.radians(argument))
        sin = np.sin(np.radians(argument))
        centre = side / 2
        return cos, -sin, centre * (1 - cos + sin), sin, cos, centre * (1 - sin - cos)
    if operation == operations.SHEAR_X:
        return 1.0, argument, 0.0, 0.0, 1.0, 0.0
    if operation == operations.SHEAR_Y:
        return 1.0, 0.0, 0.0, argument, 1.0, 0.0
    if operation == operations.TRANSLATE_X:
        return 1.0, 0.0, argument * side, 0.0, 1.0, 0.0
    if operation == operations.TRANSLATE_Y:
        return 1.0, 0.0, 0.0, 0.0, 1.0, argument * side
    raise NotImplementedError("this RandAugment operation has no matrix in cpu/randaug.py")


@kernel
def apply(image: np.ndarray, side: int, operation: int, argument: float) -> None:
    """Change a square image's flat RGB bytes in place. It needs SLACK bytes behind it."""
    if operation == operations.SKIP:
        return
    if is_geometric(operation):
        warp(image, side, matrix_of(operation, argument, side))
    elif operation == operations.AUTO_CONTRAST or operation == operations.EQUALIZE:
        colour.stretch(image, side, operation == operations.EQUALIZE)
    elif operation == operations.INVERT or operation == operations.SOLARIZE:
        threshold = 0 if operation == operations.INVERT else int(argument)
        colour.solarize(image, side, threshold)
    elif operation == operations.POSTERIZE:
        colour.posterize(image, side, int(argument))
    elif operation == operations.SOLARIZE_ADD:
        colour.solarize_add(image, side, int(argument))
    elif operation == operations.COLOUR:
        colour.saturate(image, side, np.float32(argument))
    elif operation == operations.CONTRAST or operation == operations.BRIGHTNESS:
        level = colour.mean_grey(image, side) if operation == operations.CONTRAST else 0
        colour.blend_with_level(image, side, level, np.float32(argument))
    elif operation == operations.SHARPNESS:
        colour.sharpen(image, side, np.float32(argument))
    else:
        raise NotImplementedError("this RandAugment operation has no branch in cpu/randaug.py")
