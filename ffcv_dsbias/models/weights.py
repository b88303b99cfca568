"""Saves a trained model's weights, and loads them only into the model that they were made in."""

import math
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ..common.errors import DsbError
from ..config.schema import Config
from . import checkpoint
from .build import model_for

_TEST_LOGITS = "test_logits"
_TOLERANCE = 1e-3  # of the largest logit, since processors round differently


def save_weights(path: Path, model: nn.Module, config: Config, details: dict[str, Any]) -> None:
    """Write a model's state, with `details` in the metadata.

    A user's own classifier also leaves its logits for a fixed input, which `load_weights` checks.
    """
    weights = model.state_dict()
    metadata = {"arch": config.model.arch, **details}
    spec = config.objective.spec
    if config.model.is_own and not (spec.pretrains or spec.frozen_backbone):
        with torch.random.fork_rng([]):
            on_cpu = model_for(config, len(config.data.classes))
        on_cpu.load_state_dict(weights)
        metadata[_TEST_LOGITS] = _test_logits(on_cpu, config).tolist()
    checkpoint.save(path, weights, metadata)


def load_weights(
    path: Path, model: nn.Module, config: Config, remedy: str, prefix: str = ""
) -> None:
    """Load a file of `save_weights` into a model that is on the CPU.

    Args:
        path: The file.
        model: A model that was built from `config`.
        config: The config of the run that saved the file.
        remedy: The end of the message if the file is damaged.
        prefix: Only the weights whose names start with this are loaded, without it.
    """
    saved, metadata = checkpoint.load(path, remedy)
    weights = {
        name.removeprefix(prefix): value for name, value in saved.items() if name.startswith(prefix)
    }
    changed = f"{config.model.arch} has changed since {path} was saved"
    restore = "Restore the code that built it, or train it again in a new run.dir."
    try:
        model.load_state_dict(weights)
    except RuntimeError as error:
        first_misfit = str(error).splitlines()[1].strip()
        raise DsbError(
            f"{changed}, and the weights do not fit it ({first_misfit}) {restore}"
        ) from None
    if _TEST_LOGITS in metadata:
        expected = torch.tensor(metadata[_TEST_LOGITS])
        distance = (_test_logits(model, config) - expected).abs().max()
        if distance > _TOLERANCE * expected.abs().max():
            raise DsbError(f"{changed}: with those weights it gives other logits. {restore}")


@torch.no_grad()
def _test_logits(model: nn.Module, config: Config) -> Tensor:
    data = config.data
    shape = 2, data.channels, data.resolution, data.resolution
    waves = 2 * torch.arange(math.prod(shape), dtype=torch.float64).pow(1.5).sin()
    was_training = model.training
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(0)  # a model may draw numbers even in evaluation
        logits = model.eval()(waves.float().view(shape))
    model.train(was_training)
    return logits.float()
