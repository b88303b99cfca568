"""From a batch of the model's input back to pictures that a person can look at."""

import numpy as np
from torch import Tensor

from ...config.input_spec import InputSpec
from .normalise import fixed_statistics


def as_pictures(images: Tensor, input_spec: InputSpec) -> np.ndarray:
    """Return a batch as N x H x W x 3 bytes. Z-scores are stretched to the full range."""
    values = images.detach().float().permute(0, 2, 3, 1).cpu().numpy()
    if input_spec.z_score:
        values = values - values.min(axis=(1, 2, 3), keepdims=True)
        values = 255 * values / values.max(axis=(1, 2, 3), keepdims=True).clip(1e-6)
    else:
        mean, std = fixed_statistics(input_spec)
        values = values * std + mean
    return values.round().clip(0, 255).astype(np.uint8).repeat(3 // input_spec.channels, axis=3)
