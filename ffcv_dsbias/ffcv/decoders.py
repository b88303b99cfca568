"""Decoders that crop before they decode, and resize with Pillow's antialiased bicubic filter."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from ffcv.fields.rgb_image import SimpleRGBImageDecoder
from ffcv.pipeline.allocation_query import AllocationQuery

from ..common.errors import DamagedFileError, DsbError, require_int
from ..config.reference import CROP_AREA, CROP_RATIO, MAX_RESOLUTION
from ..loader.cpu.sample import FAULTS, UNREADABLE
from ..loader.engines.ffcv_engine import FfcvEngine
from ..loader.plan.draws import CropRule
from ..loader.plan.schema import IN_MEMORY, blank_plan
from ..store.manifest import MANIFEST, SPLITS
from ..store.reader import NO_CRC, REMEDY
from ..store.source import Source
from ..store.stored import RAW
from .kernels import draw_crops
from .operation import BatchDecoder, Epoch, require_number

_SMALLEST = 1e-6  # of a crop's share and of its ratios


class _CropDecoder(BatchDecoder, SimpleRGBImageDecoder):
    """Resizes a box of each image. FFCV knows an image's decoder by the second base class."""

    def __init__(self, output_size: Sequence[int]) -> None:
        super().__init__()
        self.output_size = output_size
        self._shape()
        self._engine = FfcvEngine()
        self._checksums: tuple[Any, np.ndarray | None] = None, None  # a reader, and its file's

    def _shape(self) -> tuple[int, int, int]:
        height, width = (
            require_int("output_size", side, 1, MAX_RESOLUTION)
            for side in _pair("output_size", self.output_size)
        )
        return height, width, 3

    def declare_state_and_memory(self, previous_state: Any) -> tuple[Any, AllocationQuery]:
        shape, dtype = self._shape(), np.dtype(np.uint8)
        state = replace(previous_state, jit_mode=True, shape=shape, dtype=dtype)
        return state, AllocationQuery(shape, dtype)

    def choose_boxes(self, plan: np.ndarray, seed: int) -> None:
        """Set the box of each row, which has its image's width and height."""
        raise NotImplementedError

    def run(self, epoch: Epoch, indices: np.ndarray, inputs: np.ndarray, out: np.ndarray) -> None:
        plan = self._plan(epoch.loader, indices, inputs, *out.shape[1:3])
        is_raw = plan["mode"] == RAW
        raw_size = plan["width"] * plan["height"] * 3
        is_unsound = (raw_size == 0) | (is_raw & (plan["size"] != raw_size))
        faults = np.where(is_unsound, UNREADABLE, 0)
        if not faults.any():
            self.choose_boxes(plan, epoch.seed(self, indices))
            rows = out.reshape(len(plan), -1)
            work = functools.partial(self._engine.work, [], plan, rows, False, faults=faults)
            epoch.run_workers(work)
        for slot in np.flatnonzero(faults):
            raise DamagedFileError(
                f"{epoch.loader.fname}, sample {indices[slot]}: {FAULTS[faults[slot]]}. {REMEDY}"
            )

    def _plan(
        self, loader: Any, indices: np.ndarray, places: np.ndarray, height: int, width: int
    ) -> np.ndarray:
        """Return a plan with each sample's entry, and no box yet."""
        plan = blank_plan(len(indices), width, height)
        plan["source"] = IN_MEMORY
        plan["offset"], plan["size"] = places.T
        entries = loader.reader.metadata[self._column(loader)][indices]
        for name in ("width", "height", "mode"):
            plan[name] = entries[name]
        if self._checksums[0] is not loader.reader:
            self._checksums = loader.reader, _checksums_of(Path(loader.fname))
        crcs = self._checksums[1]
        plan["crc"] = NO_CRC if crcs is None else crcs[indices]
        return plan

    def _column(self, loader: Any) -> str:
        """Return the column of a Loader's metadata that this decodes.

        `self.metadata` would not do, as it is the latest Loader's if several share the decoder.
        """
        return f"f{loader.graph.operation_to_node[self][0].f_ix}"


class RandomResizedCropDecoder(_CropDecoder):
    """Takes the place of FFCV's RandomResizedCropRGBImageDecoder, with the same arguments.

    Args:
        output_size: The height and the width of the images. It may be changed between epochs.
        scale: The least and the greatest share of an image's area that a crop takes.
        ratio: The least and the greatest ratio of a crop's width to its height.
    """

    def __init__(
        self,
        output_size: Sequence[int],
        scale: Sequence[float] = CROP_AREA,
        ratio: Sequence[float] = CROP_RATIO,
    ) -> None:
        super().__init__(output_size)
        self.scale = scale
        self.ratio = ratio
        self._rule()

    def _rule(self) -> CropRule:
        return CropRule(*_bounds("scale", self.scale, 0), *_bounds("ratio", self.ratio, _SMALLEST))

    def choose_boxes(self, plan: np.ndarray, seed: int) -> None:
        draw_crops(plan, seed, self._rule())


class CenterCropDecoder(_CropDecoder):
    """Takes the place of FFCV's CenterCropRGBImageDecoder, with the same arguments and boxes.

    Args:
        output_size: The height and the width of the images. It may be changed between epochs.
        ratio: The side of the central square, as a share of the image's shorter side.
    """

    def __init__(self, output_size: Sequence[int], ratio: float) -> None:
        super().__init__(output_size)
        self.ratio = require_number("ratio", ratio, _SMALLEST, 1)

    def choose_boxes(self, plan: np.ndarray, seed: int) -> None:
        ratio = require_number("ratio", self.ratio, _SMALLEST, 1)
        shorter = np.minimum(plan["width"], plan["height"])
        side = np.maximum((ratio * shorter).astype(np.int64), 1)
        plan["box_width"] = plan["box_height"] = side
        plan["box_x"] = (plan["width"] - side) // 2
        plan["box_y"] = (plan["height"] - side) // 2


def _checksums_of(path: Path) -> np.ndarray | None:
    """Return the CRC-32 of each image of a written source's file, or None for any other file."""
    if path.stem in SPLITS and path.with_name(MANIFEST).exists():
        return Source.at(path.parent).open(path.stem).entries["crc"]
    return None


def _pair(name: str, value: Any) -> Sequence[Any]:
    if np.shape(value) != (2,):
        raise DsbError(f"{name} must be two numbers, not {value!r}.")
    return value


def _bounds(name: str, value: Any, least: float) -> tuple[float, float]:
    low, high = _pair(name, value)
    low = require_number(f"{name}[0]", low, least)
    return low, require_number(f"{name}[1]", high, low)
