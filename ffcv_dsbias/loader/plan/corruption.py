"""Plans the corruptions of the paper's Table 5. Each is fixed to its image, whatever the crop.

Lengths are pixels of the image's evaluation view. In stored pixels they would give a source's
resolution away, and so its label. For the same reason grids start at that view's corner: from the
stored image's corner, their phase would tell its shape.
"""

import math
import zlib
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ...common.errors import require_choice
from ...config.reference import CORRUPTIONS
from ...kernels.jit import as_int, kernel
from ...store.reader import NO_CRC
from .rng import CORRUPTION, derive, uniform
from .schema import BLUR, JITTER, LOW_RES, NOISE, evaluation_length

_LUMA = np.array([0.299, 0.587, 0.114])
_TO_YIQ = np.array([_LUMA, [0.595716, -0.274453, -0.321263], [0.211456, -0.522591, 0.311135]])
_MID_GREY = 128
# Jitter of amount 1 changes brightness, contrast and saturation by up to the first of these, and
# the hue by up to the second, in turns.
_JITTER_FACTOR = 0.8
_JITTER_HUE = 0.2
_JITTER_DRAWS = 4

NOISE_UNIT = 32
"""The std of the values in NORMALS."""
NOISE_MASK = 0xFFFF
"""Wraps a position into NORMALS."""
NOISE_BITS = 8
"""The fractional bits of the `strength` that takes those values to grey levels."""
GAUSSIAN_REACH = 3.0
"""The number of stds at which the blur's Gaussian is cut off."""


def row_start(key, row):  # type: ignore[no-untyped-def]
    """Return where a row's noise starts in NORMALS. It takes int64 numbers, arrays or tensors."""
    x = (key + row * 0x1E3779B1) & 0xFFFFFFFF
    x = ((x ^ (x >> 15)) * 0x2C1B3C6D) & 0xFFFFFFFF
    x = ((x ^ (x >> 12)) * 0x297A2D39) & 0xFFFFFFFF
    return (x ^ (x >> 15)) & NOISE_MASK


def _normal_table() -> np.ndarray:
    """Return the normal distribution's quantiles as int8, shuffled.

    The first four come again at the end, so that a pixel's values can be read from any position.
    """
    levels = np.arange(-127, 128)
    cdf = [(1 + math.erf((level + 0.5) / NOISE_UNIT / math.sqrt(2))) / 2 for level in levels]
    places = np.arange(NOISE_MASK + 1)
    quantiles = levels[np.searchsorted(cdf[:-1], (places + 0.5) / len(places))]
    order = np.argsort(row_start(0, places) << 32 | row_start(1, places) << 16 | places)
    return np.resize(quantiles[order].astype(np.int8), len(places) + 4)


NORMALS = _normal_table()


@kernel
def _draw(plan: np.ndarray, split_id: int, identities: np.ndarray) -> np.ndarray:
    """Set each image's `noise_key`, and return the uniform numbers for its jitter.

    `identities` has two numbers for each row of the plan, which seed its draws.
    """
    generator = np.empty(1, np.uint64)
    uniforms = np.empty((len(plan), _JITTER_DRAWS))
    for slot in range(len(plan)):
        row = plan[slot]
        generator[0] = derive(split_id, CORRUPTION, identities[slot, 0], identities[slot, 1])
        row["noise_key"] = as_int(generator[0] >> np.uint64(32))
        for i in range(_JITTER_DRAWS):
            uniforms[slot, i] = uniform(generator)
    return uniforms


def colour_maps(factors: np.ndarray, turns: np.ndarray) -> np.ndarray:
    """Return a 3 x 4 affine map of colours for each image.

    Args:
        factors: Each image's factors for brightness, contrast about mid-grey, and saturation.
        turns: How far each image's hue is turned.
    """
    brightness, contrast, saturation = factors.T
    cos = saturation * np.cos(2 * np.pi * turns)
    sin = saturation * np.sin(2 * np.pi * turns)
    in_yiq = np.zeros((len(turns), 3, 3))
    in_yiq[:, 0, 0] = 1
    in_yiq[:, 1, 1], in_yiq[:, 1, 2] = cos, sin
    in_yiq[:, 2, 1], in_yiq[:, 2, 2] = -sin, cos
    maps = np.empty((len(turns), 3, 4))
    maps[:, :, :3] = np.linalg.inv(_TO_YIQ) @ in_yiq @ _TO_YIQ
    maps[:, :, :3] *= (brightness * contrast)[:, None, None]
    maps[:, :, 3] = (_MID_GREY * (1 - contrast))[:, None]
    return maps


@dataclass(frozen=True)
class Corruption:
    """Describes a corruption, and writes it into plans.

    Attributes:
        kind: A name in CORRUPTIONS.
        amount: The jitter's strength, the noise's std on a scale of 0 to 1, the blur's std in
            pixels, or the low resolution's side.
        resolution: The side of the evaluation view.
        split: It seeds the draws, so that no pattern is shared by training and validation.
        fit: A name in FITS, which gives the evaluation view its scale.
        by_offset: Whether an image's draws are seeded by its source and its byte offset. That is
            only for runs that began so, in an early build of 0.1.0.
    """

    kind: str
    amount: float
    resolution: int
    split: str
    fit: str = "crop"
    by_offset: bool = False

    def __post_init__(self) -> None:
        require_choice("data.corruption", self.kind, CORRUPTIONS)

    @classmethod
    def parse(
        cls, text: str, resolution: int, split: str, fit: str = "crop", by_offset: bool = False
    ) -> "Corruption | None":
        """Return the corruption that a text such as "blur:3" names, or None for "none"."""
        if text == "none":
            return None
        kind, _, amount = text.partition(":")
        return cls(kind, float(amount), resolution, split, fit, by_offset)

    def add_to(self, plan: np.ndarray, stream_ids: np.ndarray) -> None:
        """Fill in a plan's corruption fields. The plan must already have its crops."""
        uniforms = _draw(plan, zlib.crc32(self.split.encode()), self._identities(plan, stream_ids))
        if self.kind == "jitter":
            self._plan_jitter(plan, uniforms)
        elif self.kind == "noise":
            self._plan_noise(plan)
        elif self.kind == "blur":
            self._plan_blur(plan)
        elif self.kind == "low_res":
            self._plan_low_res(plan)
        else:
            raise NotImplementedError(f"the corruption {self.kind} has no planner")

    def _identities(self, plan: np.ndarray, stream_ids: np.ndarray) -> np.ndarray:
        """Return two numbers for each row that stand for its image, wherever its bytes lie.

        They are the length and the CRC-32 of the stored image, so its source plays no part. A file
        with no manifest has no CRCs, and there they are the source and the image's position in it.
        """
        stream_id = stream_ids[plan["source"]]
        if self.by_offset:
            return np.column_stack([stream_id, plan["offset"]])
        by_content = np.column_stack([plan["size"], plan["crc"]])
        by_position = np.column_stack([stream_id, plan["number"]])
        return np.where(plan["crc"][:, None] == NO_CRC, by_position, by_content)

    def _plan_jitter(self, plan: np.ndarray, uniforms: np.ndarray) -> None:
        plan["corruption"] = JITTER
        low = max(1 - _JITTER_FACTOR * self.amount, 0)
        high = 1 + _JITTER_FACTOR * self.amount
        factors = low + (high - low) * uniforms[:, :3]
        turns = (2 * uniforms[:, 3] - 1) * min(_JITTER_HUE * self.amount, 0.5)
        plan["colours"] = colour_maps(factors, turns).reshape(-1, 12)

    def _plan_noise(self, plan: np.ndarray) -> None:
        plan["corruption"] = NOISE
        plan["strength"] = round(self.amount * 255 * (1 << NOISE_BITS) / NOISE_UNIT)
        for axis, origin, step in self._outputs_in_view(plan):
            plan["grid_origin"][:, axis] = origin
            plan["grid_step"][:, axis] = step

    def _plan_blur(self, plan: np.ndarray) -> None:
        plan["corruption"] = BLUR
        plan["grid_origin"] = 0
        for axis, _, step in self._outputs_in_view(plan):
            sigma = self.amount / step
            # A Gaussian leaves so little detail that cells of its size hold it.
            plan["grid_step"][:, axis] = np.maximum(sigma, 1)
            plan["strength"][:, axis] = sigma

    def _plan_low_res(self, plan: np.ndarray) -> None:
        plan["corruption"] = LOW_RES
        plan["strength"] = 0
        cell = self.resolution / self.amount
        for axis, origin, step in self._outputs_in_view(plan):
            if self.fit == "patch":  # on the image's own grid, the phase would tell its size
                origin = np.zeros_like(origin)
            plan["grid_origin"][:, axis] = np.where(cell > step, -(origin % cell) / step, 0)
            plan["grid_step"][:, axis] = np.maximum(cell / step, 1)

    def _outputs_in_view(self, plan: np.ndarray) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """Yield each axis, where the outputs start in the evaluation view, and their pixel size."""
        for axis, (corner, length) in enumerate([("x", "width"), ("y", "height")]):
            resized = evaluation_length(plan, length, self.resolution, self.fit)
            step = plan[f"box_{length}"] * resized / (plan[f"resized_{length}"] * plan[length])
            box_start = plan[f"box_{corner}"] * resized / plan[length]
            origin = box_start + plan[f"window_{corner}"] * step
            view_start = np.round((resized - self.resolution) / 2)
            yield axis, origin - view_start, step
