"""timm's MixUp and CutMix as two FFCV operations, one for the images and one for their labels."""

import functools
from dataclasses import replace
from typing import Any

import numpy as np
from ffcv.pipeline.allocation_query import AllocationQuery

from ..common.errors import DsbError, require_int
from ..config import reference
from ..loader.plan.draws import MixingRule, draw_mixing
from ..loader.plan.planner import class_shares
from ..loader.plan.schema import blank_plan
from .kernels import mix_slots
from .operation import BatchOperation, Epoch, require_number, require_rgb_bytes

_ALPHAS = 0.01, 8.0  # beyond these, the draw from the beta distribution is rejected too often


class MixUpCutMix:
    """Mixes each batch with its own reverse, by one draw of MixUp or CutMix, as timm does.

    Args:
        num_classes: The number of classes. Labels run from 0 to one less.
        mixup_alpha: The alpha of the beta distribution from which MixUp draws its share.
        cutmix_alpha: The same for CutMix.
        cutmix_probability: The chance of CutMix. With 0 it is all MixUp, and with 1 all CutMix.

    Attributes:
        images: The operation for the image's pipeline, between the decoder and ToTensor.
        labels: The one for the label's, after IntDecoder. It gives each class's share of each
            image, as float32 and not smoothed.
    """

    def __init__(
        self,
        num_classes: int,
        mixup_alpha: float = reference.MIXUP_ALPHA,
        cutmix_alpha: float = reference.CUTMIX_ALPHA,
        cutmix_probability: float = reference.CUTMIX_PROBABILITY,
    ) -> None:
        self.num_classes = require_int("num_classes", num_classes, 1)
        self._rule = MixingRule(
            require_number("cutmix_probability", cutmix_probability, 0, 1),
            require_number("mixup_alpha", mixup_alpha, *_ALPHAS),
            require_number("cutmix_alpha", cutmix_alpha, *_ALPHAS),
        )
        self.images = _MixImages(self)
        self.labels = _MixLabels(self)

    def plan(self, epoch: Epoch, indices: np.ndarray) -> np.ndarray:
        """Return a batch's mixing, which both operations draw alike."""
        if self.images not in epoch.operations or self.labels not in epoch.operations:
            raise DsbError(
                "Images and labels must be mixed together. Put `.images` and `.labels` of one "
                "MixUpCutMix in their pipelines."
            )
        height, width, _ = epoch.output_shape(self.images)
        plan = blank_plan(len(indices), width, height)
        draw_mixing(plan, 0, epoch.seed(self.images, indices), 0, 0, self._rule)
        return plan


class _MixImages(BatchOperation):
    def __init__(self, mixing: MixUpCutMix) -> None:
        super().__init__()
        self._mixing = mixing

    def declare_state_and_memory(self, previous_state: Any) -> tuple[Any, AllocationQuery]:
        require_rgb_bytes("MixUpCutMix.images", previous_state)
        return previous_state, AllocationQuery(previous_state.shape, previous_state.dtype)

    def run(self, epoch: Epoch, indices: np.ndarray, inputs: np.ndarray, out: np.ndarray) -> None:
        plan = self._mixing.plan(epoch, indices)
        images, rows = inputs.reshape(len(plan), -1), out.reshape(len(plan), -1)
        epoch.run_workers(functools.partial(mix_slots, images, plan, rows))


class _MixLabels(BatchOperation):
    def __init__(self, mixing: MixUpCutMix) -> None:
        super().__init__()
        self._mixing = mixing

    def declare_state_and_memory(self, previous_state: Any) -> tuple[Any, AllocationQuery]:
        is_array = previous_state.jit_mode and tuple(previous_state.shape) == (1,)
        if not (is_array and np.issubdtype(previous_state.dtype, np.integer)):
            raise DsbError("MixUpCutMix.labels takes integers. Put it right after IntDecoder.")
        shape, dtype = (self._mixing.num_classes,), np.dtype(np.float32)
        return replace(previous_state, shape=shape, dtype=dtype), AllocationQuery(shape, dtype)

    def run(self, epoch: Epoch, indices: np.ndarray, inputs: np.ndarray, out: np.ndarray) -> None:
        labels = inputs.ravel()
        num_classes = out.shape[1]
        for slot in np.flatnonzero((labels < 0) | (labels >= num_classes)):
            raise DsbError(
                f"Sample {indices[slot]} of {epoch.loader.fname} has the label {labels[slot]}, and "
                f"num_classes is {num_classes}. Raise that, or write the source with --classes."
            )
        plan = self._mixing.plan(epoch, indices)
        plan["label"] = labels
        out[:] = class_shares(plan, num_classes)
