"""The table of cues: transforms that leave one kind of information in an image.

A row names its function in `loader/transforms/cues` and does not hold it, since that needs Numba.
"""

from typing import NamedTuple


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
