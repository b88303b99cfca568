"""Patches: squares of an image at its stored scale, which start on JPEG's grid.

A patch's place depends on the image's size and on chance, and on nothing else about the image.
"""

import numpy as np

from ...config.reference import PATCH_GRID
from ...kernels.jit import kernel
from .rng import PATCH, derive, uniform

# Steps of these irrational shares, across and down, spread any number of points evenly over a
# square. They are 1/p and 1/p^2 for the plastic number p.
_SPREAD = np.array([0.7548776662466927, 0.5698402909980532])


@kernel
def random_places(plan: np.ndarray, seed: int, stream_ids: np.ndarray) -> np.ndarray:
    """Return a random place for each row, as shares from 0 to 1 across and down."""
    generator = np.empty(1, np.uint64)
    places = np.empty((len(plan), 2))
    for slot in range(len(plan)):
        row = plan[slot]
        generator[0] = derive(seed, PATCH, stream_ids[row["source"]], row["position"])
        places[slot, 0] = uniform(generator)
        places[slot, 1] = uniform(generator)
    return places


def fixed_places(count: int) -> np.ndarray:
    """Return the places at which every image is evaluated. The first is its centre."""
    return (0.5 + np.arange(count)[:, None] * _SPREAD) % 1


def place_patches(plan: np.ndarray, places: np.ndarray, side: int) -> None:
    """Set each row's box to the patch at its place.

    Where an image is narrower or lower than a patch, its last column or row is repeated, as JPEG
    fills a block.
    """
    for axis, (corner, length) in enumerate([("x", "width"), ("y", "height")]):
        extent = np.minimum(plan[length], side)
        starts = (plan[length] - extent) // PATCH_GRID + 1
        plan[f"box_{corner}"] = (places[:, axis] * starts).astype(np.int64) * PATCH_GRID
        plan[f"box_{length}"] = extent
        plan[f"resized_{length}"] = extent
