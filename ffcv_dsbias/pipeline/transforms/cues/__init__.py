"""The table of cues: transforms that leave one kind of information in an image.

A cue is a function of one image, in a module of this package:

    def cue(image: np.ndarray, sample_seed: int) -> np.ndarray

`image` is square and H x W x C, with 1 or 3 channels of grey levels from 0 to 255, as uint8 or
float32. `sample_seed` has 63 random bits, and is the only source of randomness that a cue may use.
A cue with a `default_size` takes `size` as a third argument. The result is grey levels of the same
shape, or with one channel. The loader's threads call it, so a `@kernel` is fastest.

The config package reads the table, so this module must not import Numba. That is why a row names
its function and does not hold it.
"""

import functools
import importlib
from collections.abc import Callable
from typing import Any, NamedTuple

from ....common.errors import DsbError


class Cue(NamedTuple):
    """Says where a cue's function is, and whether it takes a size."""

    module: str
    function: str
    default_size: float | None = None  # at 224 px; it scales with the resolution
    size_must_tile: bool = False  # whether the size is a whole number that divides the side


CUE_TABLE = {
    "none": Cue("colour", "unchanged"),
    "patch_shuffle": Cue("shuffles", "shuffle_patches", default_size=16, size_must_tile=True),
    "high_pass": Cue("filters", "high_pass", default_size=40),
    "low_pass": Cue("filters", "low_pass", default_size=40),
    "pixel_shuffle": Cue("shuffles", "shuffle_pixels"),
    "mean_colour": Cue("colour", "mean_colour"),
    "grey": Cue("colour", "grey"),
    "edges": Cue("edges", "edges"),
}


def load_cue(name: str, size: float | None) -> Callable[[Any, Any], Any]:
    """Return a cue as a function of `(image, sample_seed)`. `size` is None if it takes none."""
    cue = CUE_TABLE[name]
    try:
        module = importlib.import_module(f".{cue.module}", __name__)
        function = getattr(module, cue.function)
    except (ImportError, AttributeError) as error:
        raise DsbError(
            f"The cue {name} has no implementation ({error}). Choose another data.cue, or mend "
            f"its row in {__name__}."
        ) from error
    return function if size is None else functools.partial(function, size=size)
