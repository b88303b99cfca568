"""timm's RandAugment as an FFCV operation."""

import functools
from typing import Any

import numpy as np
from ffcv.pipeline.allocation_query import AllocationQuery

from ..common.errors import require_int
from ..config import reference
from ..loader.plan.draws import LayerRule
from .kernels import augment_slots, draw_layers
from .operation import BatchOperation, Epoch, require_number, require_rgb_bytes


class RandAugment(BatchOperation):
    """Applies random operations to each image. The defaults are timm's `rand-m9-mstd0.5-inc1`.

    It takes uint8 arrays, so it goes between the decoder and ToTensor.

    Args:
        num_ops: The number of operations that are drawn for each image.
        magnitude: Their mean strength, from 0 to 10.
        magnitude_std: The standard deviation of each one's strength.
        probability: The chance that each one is applied.
    """

    def __init__(
        self,
        num_ops: int = reference.LAYERS,
        magnitude: float = reference.MAGNITUDE,
        magnitude_std: float = reference.MAGNITUDE_STD,
        probability: float = reference.LAYER_PROBABILITY,
    ) -> None:
        super().__init__()
        self._num_ops = require_int("num_ops", num_ops, 0)
        self._rule = LayerRule(
            require_number("probability", probability, 0, 1),
            require_number("magnitude", magnitude, 0, reference.MAX_MAGNITUDE),
            require_number("magnitude_std", magnitude_std, 0),
        )

    def declare_state_and_memory(self, previous_state: Any) -> tuple[Any, AllocationQuery]:
        require_rgb_bytes("RandAugment", previous_state)
        return previous_state, AllocationQuery(previous_state.shape, previous_state.dtype)

    def run(self, epoch: Epoch, indices: np.ndarray, inputs: np.ndarray, out: np.ndarray) -> None:
        count, _, width, _ = inputs.shape
        operations = np.empty((count, self._num_ops), np.int64)
        arguments = np.empty((count, self._num_ops), np.float64)
        draw_layers(epoch.seed(self, indices), self._rule, operations, arguments)
        images, rows = inputs.reshape(count, -1), out.reshape(count, -1)
        epoch.run_workers(
            functools.partial(augment_slots, images, width, operations, arguments, rows)
        )
