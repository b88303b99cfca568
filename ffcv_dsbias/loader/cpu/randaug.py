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
def matrix_of(operation: int, argument: float, width: int, height: int) -> Matrix:
    """Return a geometric operation's matrix, which the Triton kernels use too."""
    if operation == operations.ROTATE:
        cos = np.cos(np.radians(argument))
        sin = np.sin(np.radians(argument))
        oblong = (height - width) / 2 * sin
        across = width / 2 * (1 - cos + sin) + oblong
        down = height / 2 * (1 - sin - cos) + oblong
        return cos, -sin, across, sin, cos, down
    if operation == operations.SHEAR_X:
        return 1.0, argument, 0.0, 0.0, 1.0, 0.0
    if operation == operations.SHEAR_Y:
        return 1.0, 0.0, 0.0, argument, 1.0, 0.0
    if operation == operations.TRANSLATE_X:
        return 1.0, 0.0, argument * width, 0.0, 1.0, 0.0
    if operation == operations.TRANSLATE_Y:
        return 1.0, 0.0, 0.0, 0.0, 1.0, argument * height
    raise NotImplementedError("this RandAugment operation has no matrix in cpu/randaug.py")


@kernel
def apply(image: np.ndarray, width: int, height: int, operation: int, argument: float) -> None:
    """Change an image's flat RGB bytes in place. It needs SLACK bytes behind it."""
    if operation == operations.SKIP:
        return
    count = width * height
    if is_geometric(operation):
        warp(image, width, height, matrix_of(operation, argument, width, height))
    elif operation == operations.AUTO_CONTRAST or operation == operations.EQUALIZE:
        colour.stretch(image, count, operation == operations.EQUALIZE)
    elif operation == operations.INVERT or operation == operations.SOLARIZE:
        threshold = 0 if operation == operations.INVERT else int(argument)
        colour.solarize(image, count, threshold)
    elif operation == operations.POSTERIZE:
        colour.posterize(image, count, int(argument))
    elif operation == operations.SOLARIZE_ADD:
        colour.solarize_add(image, count, int(argument))
    elif operation == operations.COLOUR:
        colour.saturate(image, count, np.float32(argument))
    elif operation == operations.CONTRAST or operation == operations.BRIGHTNESS:
        level = colour.mean_grey(image, count) if operation == operations.CONTRAST else 0
        colour.blend_with_level(image, count, level, np.float32(argument))
    elif operation == operations.SHARPNESS:
        colour.sharpen(image, width, height, np.float32(argument))
    else:
        raise NotImplementedError("this RandAugment operation has no branch in cpu/randaug.py")
