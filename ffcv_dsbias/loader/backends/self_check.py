"""Holds a GPU backend to the CPU kernels on one batch, before any of its batches is used."""

import dataclasses
from collections.abc import Sequence
from contextlib import closing

import numpy as np
import torch
from torch import Tensor

from ...config.input_spec import InputSpec
from ...config.reference import LAYERS, STD
from ...store.reader import BetonFile
from ..plan.corruption import Corruption
from ..plan.operations import OPERATIONS, SKIP
from ..plan.planner import Planner, StreamSpec
from ..runtime.batches import BatchMaker
from ..runtime.side_stream import side_stream_for
from .base import Backend
from .cpu import CpuBackend
from .gpu import GpuDecodeBackend

# Limits on an image's mean error, in grey levels. The decoders differ in how they round and how
# they enlarge chroma; a wrong channel, crop or stride is off by tens of levels.
KERNEL_LIMIT = 0.1
DECODER_LIMIT = 8.0
_PLAIN_SLOTS = 2  # slots of the trial batch that have no operation
_CPU = torch.device("cpu")


class Mismatch(Exception):
    """The backend ran, and gave other pixels than the CPU kernels."""


def check(
    backend: Backend, files: Sequence[BetonFile], workers: int, corruption: Corruption | None
) -> float:
    """Raise Mismatch, or return the mean grey levels by which the backend's decoder differs."""
    plan = _trial_plan(files, backend.side)
    if not backend.dtype.is_floating_point:  # the trial is normalised
        backend = dataclasses.replace(backend, dtype=torch.float32)
    with closing(BatchMaker(files, workers, ahead=1)) as maker:
        if not isinstance(backend, GpuDecodeBackend):
            _check_kernels(backend, plan, maker, corruption)
            return 0.0

        def decode_on_host(jpegs: list[Tensor], device: torch.device) -> list[Tensor]:
            return [image.to(device) for image in backend.decode(jpegs, _CPU)]

        with_host_decoder = dataclasses.replace(backend, decode=decode_on_host)
        _check_kernels(with_host_decoder, plan, maker, corruption)
        plan["operation"] = SKIP
        plan["partner"] = np.arange(len(plan))
        errors = _errors(backend, plan, maker)
        _require_within(errors, DECODER_LIMIT, "the decoder's pixels")
        return errors.mean().item()


def _trial_plan(files: Sequence[BetonFile], side: int) -> np.ndarray:
    """Return a plan with every operation in each layer, and with both kinds of mixing.

    An image has one operation, since a second could magnify the level by which a warp may differ.
    """
    size = LAYERS * len(OPERATIONS) + _PLAIN_SLOTS
    names = [str(number) for number in range(len(files))]
    entries = [file.entries for file in files]
    planner = Planner(names, entries, StreamSpec(size, side, "crop", seed=0))
    plan = next(planner.training(0, size))
    for slot in range(size - _PLAIN_SLOTS):
        layer, operation = divmod(slot, len(OPERATIONS))
        plan["operation"][slot, layer] = operation
        plan["argument"][slot, layer] = OPERATIONS[operation].check_argument
    plan["partner"] = np.arange(size)[::-1]
    plan["share"] = 0.6
    middle = plan[size // 4 : -(size // 4)]
    middle["cutmix"] = True
    middle["patch_x"], middle["patch_y"] = side // 4, side // 3
    middle["patch_width"], middle["patch_height"] = side // 2, side // 3
    return plan


def _check_kernels(
    backend: Backend, plan: np.ndarray, maker: BatchMaker, corruption: Corruption | None
) -> None:
    _require_within(_errors(backend, plan, maker), KERNEL_LIMIT, "the kernels' pixels")
    if corruption:
        corrupted = plan.copy()
        corrupted["operation"] = SKIP
        corruption.add_to(corrupted, np.arange(len(maker.files)))
        _require_within(_errors(backend, corrupted, maker), KERNEL_LIMIT, "the corrupted pixels")


def _errors(backend: Backend, plan: np.ndarray, maker: BatchMaker) -> Tensor:
    """Return each image's mean difference from the CPU kernels' image, in grey levels."""
    reference = CpuBackend(backend.engine, backend.side, backend.dtype, side_stream_for(_CPU))
    expected = _images(reference, plan, maker)
    difference = (_images(backend, plan, maker) - expected).abs()
    return difference.mean(dim=(1, 2, 3)) * 255 * max(STD)


def _images(backend: Backend, plan: np.ndarray, maker: BatchMaker) -> Tensor:
    batch = backend.make(plan, maker, InputSpec(), len(maker.files), soft_targets=False)
    backend.side_stream.hand_over(batch.ready, batch.images)
    return batch.images.cpu().float()


def _require_within(errors: Tensor, limit: float, what: str) -> None:
    if not (errors <= limit).all():  # written so that NaN fails too
        raise Mismatch(f"{what} differ from the CPU's by {errors.max():.2f} grey levels on average")
