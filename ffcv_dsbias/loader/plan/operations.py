"""The table of RandAugment's operations.

An operation's id is its position in the table, and the planner draws ids uniformly. So a new row
changes every stream that uses RandAugment. Its kernels are a branch in `cpu/randaug.py` and a
branch in `gpu/luts.py` or `gpu/randaug.py`. A geometric operation needs only its matrix, in
`cpu/randaug.py`, which both sides use.
"""

import math
from typing import NamedTuple

import numpy as np


class ArgumentRule(NamedTuple):
    """Says how an argument follows from the magnitude, taken as a level from 0 to 1.

    The argument is `base + level * change`, and at least `minimum`.
    """

    base: float = 0.0
    change: float = 0.0
    signed: bool = False  # whether the change is negated half of the time
    integer: bool = False  # whether the change is rounded towards zero
    minimum: float = -math.inf


class Operation(NamedTuple):
    """Describes one operation."""

    name: str  # timm's, by which the tests find their oracle
    rule: ArgumentRule
    check_argument: float  # for the start-up check; it must change an image visibly
    geometric: bool  # whether it is an affine warp


OPERATIONS: list[Operation] = []
SKIP = -1
"""In a plan, the id of a layer that leaves the image as it is."""


def _add(name: str, rule: ArgumentRule, check_argument: float, geometric: bool = False) -> int:
    """Add a row to the table, and return its id."""
    OPERATIONS.append(Operation(name, rule, check_argument, geometric))
    return len(OPERATIONS) - 1


_NO_ARGUMENT = ArgumentRule()
_FACTOR = ArgumentRule(base=1.0, change=0.9, signed=True, minimum=0.1)
_SHEAR = ArgumentRule(change=0.3, signed=True)
_SHARE_OF_SIDE = ArgumentRule(change=0.45, signed=True)

AUTO_CONTRAST = _add("AutoContrast", _NO_ARGUMENT, 0)
EQUALIZE = _add("Equalize", _NO_ARGUMENT, 0)
INVERT = _add("Invert", _NO_ARGUMENT, 0)
POSTERIZE = _add("PosterizeIncreasing", ArgumentRule(base=4, change=-4, integer=True), 2)
SOLARIZE = _add("SolarizeIncreasing", ArgumentRule(base=256, change=-256, integer=True), 100)
SOLARIZE_ADD = _add("SolarizeAdd", ArgumentRule(change=110, integer=True), 60)
COLOUR = _add("ColorIncreasing", _FACTOR, 1.7)
CONTRAST = _add("ContrastIncreasing", _FACTOR, 0.4)
BRIGHTNESS = _add("BrightnessIncreasing", _FACTOR, 1.6)
SHARPNESS = _add("SharpnessIncreasing", _FACTOR, 1.8)
ROTATE = _add("Rotate", ArgumentRule(change=30, signed=True), 23, geometric=True)
SHEAR_X = _add("ShearX", _SHEAR, 0.27, geometric=True)
SHEAR_Y = _add("ShearY", _SHEAR, -0.27, geometric=True)
TRANSLATE_X = _add("TranslateXRel", _SHARE_OF_SIDE, 0.31, geometric=True)
TRANSLATE_Y = _add("TranslateYRel", _SHARE_OF_SIDE, -0.31, geometric=True)

# The table's columns as arrays by id, since a Numba kernel cannot read a list of rows.
GEOMETRIC = np.array([operation.geometric for operation in OPERATIONS])
RULES = np.array(
    [operation.rule for operation in OPERATIONS],
    dtype=[(field, "f8") for field in ArgumentRule._fields],
)
