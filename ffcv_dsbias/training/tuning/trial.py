"""Passes that train nothing: they try whether a size fits, or how long it takes."""

import time

import torch

from ..trainable import Trainable


def trial_pass(objective: Trainable, size: int) -> None:
    """Run blank images forwards and backwards."""
    data = objective.config.data
    channels = objective.config.input_spec(training=True).output_channels
    device = objective.world.device
    images = torch.zeros(size, data.resolution, data.resolution, channels, device=device)
    targets = torch.zeros(size, dtype=torch.long, device=device)
    with objective.precision.autocast():
        loss = objective.summed_loss(images.permute(0, 3, 1, 2), targets)
    loss.backward()


def time_pass(objective: Trainable, size: int) -> float:
    """Return the seconds that a trial pass takes on a CPU."""
    start = time.perf_counter()
    trial_pass(objective, size)
    return time.perf_counter() - start
