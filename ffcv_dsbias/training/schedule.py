"""The learning rate at each step."""

import math

from .config import Training


def learning_rate(training: Training, step: int) -> float:
    """Linear from 0 to the peak over the warm-up, then a cosine. `step` counts from 0."""
    total, peak = training.total_steps, training.learning_rate
    warmup = round(total * training.warmup_share)
    if step < warmup:
        return peak * step / max(warmup - 1, 1)
    final = min(training.final_learning_rate, peak)
    return final + (peak - final) * (1 + math.cos(math.pi * (step - warmup) / (total - warmup))) / 2
