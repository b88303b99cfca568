"""The functions that the table in `config/cues.py` names.

A cue is a function of one image, in a module of this package:

    def cue(image: np.ndarray, sample_seed: int) -> np.ndarray

`image` is square and H x W x C, with 1 or 3 channels of grey levels from 0 to 255, as uint8 or
float32. `sample_seed` has 63 random bits, and is the only source of randomness that a cue may use.
A cue with a `default_size` takes `size` as a third argument. The result is grey levels of the same
shape, or with one channel. The loader's threads call it, so a `@kernel` is fastest.
"""

import functools
import importlib
from collections.abc import Callable
from typing import Any

from ....common.errors import DsbError
from ....config.cues import CUE_TABLE


def load_cue(name: str, size: float | None) -> Callable[[Any, Any], Any]:
    """Return a cue as a function of `(image, sample_seed)`. `size` is None if it takes none."""
    cue = CUE_TABLE[name]
    try:
        module = importlib.import_module(f".{cue.module}", __name__)
        function = getattr(module, cue.function)
    except (ImportError, AttributeError) as error:
        raise DsbError(
            f"The cue {name} has no implementation ({error}). Choose another data.cue, or mend "
            "its row in config/cues.py."
        ) from error
    return function if size is None else functools.partial(function, size=size)
