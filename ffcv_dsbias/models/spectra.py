"""A small network for patches, behind a fixed front end of JPEG's own cosine transform.

Compressing or resizing an image marks the spectra of its 8 x 8 blocks. A convolution from random
weights takes very long to find those marks, so here they are computed and not learnt.
"""

import math

import numpy as np
import torch
from torch import Tensor, nn

from ..config.reference import MEAN, PATCH_GRID, STD

_BLOCK = 8
_TO_YCBCR = np.array(
    [[0.299, 0.587, 0.114], [-0.168736, -0.331264, 0.5], [0.5, -0.418688, -0.081312]]
)
_LOW_TERMS = 10  # the lowest frequencies, which are nearly all that chroma has
# An earlier compression leaves a low term near a multiple of its step. These are the usual steps.
_STEPS = (3, 4, 5, 6, 7, 8, 9, 10, 12, 14)


def _cosines() -> np.ndarray:
    """Return the 64 patterns of the orthonormal DCT, as 64 x 8 x 8 and from the lowest."""
    index = np.arange(_BLOCK)
    waves = np.cos(np.pi * index[:, None] * (index + 0.5) / _BLOCK)
    waves /= np.linalg.norm(waves, axis=1, keepdims=True)
    order = sorted(np.ndindex(_BLOCK, _BLOCK), key=sum)
    return np.array([np.outer(waves[down], waves[across]) for down, across in order])


class _BlockTerms(nn.Module):
    """Takes normalised images to each block's terms in grey levels, as N x rows x columns x terms.

    Args:
        patterns: The terms' patterns, as terms x side x side.
        colours: A row of weights on the channels for each plane that is transformed.
    """

    def __init__(self, patterns: np.ndarray, colours: np.ndarray) -> None:
        super().__init__()
        mean, std = np.array(MEAN), np.array(STD)
        if colours.shape[1] == 1:
            mean, std = mean.mean(keepdims=True), std.mean(keepdims=True)
        # One matrix undoes the normalisation, converts the colours and transforms the block.
        of_levels = np.einsum("tyx,pc->yxcpt", patterns, colours)
        weight = of_levels * (255 * std)[:, None, None]
        bias = np.einsum("yxcpt,c->pt", of_levels, 255 * mean - 128)
        self.side = patterns.shape[1]
        self.weight: Tensor
        self.bias: Tensor
        self.register_buffer("weight", torch.tensor(weight.reshape(-1, bias.size)).float(), False)
        self.register_buffer("bias", torch.tensor(bias.ravel()).float(), False)

    def forward(self, images: Tensor) -> Tensor:
        pixels = images.permute(0, 2, 3, 1)
        blocks = pixels.unflatten(2, (-1, self.side)).unflatten(1, (-1, self.side)).transpose(2, 3)
        return blocks.flatten(3) @ self.weight + self.bias


def _log_size(terms: Tensor) -> Tensor:
    return (terms.abs() + 1).log()  # log1p takes five times as long on a CPU


class BlockSpectra(nn.Module):
    """Describes each 8 x 8 block of an image, as N x `width` x rows x columns.

    The features are the log size of luma's 64 terms, how near its low terms are to multiples of
    each step, and in colour the log size of chroma's low terms.
    """

    def __init__(self, channels: int) -> None:
        super().__init__()
        cosines = _cosines()
        self.luma = _BlockTerms(cosines, _TO_YCBCR[:1] if channels == 3 else np.ones((1, 1)))
        self.chroma = None
        self.width = len(cosines) + _LOW_TERMS * len(_STEPS)
        if channels == 3:  # JPEG stores chroma at half the resolution
            self.chroma = _BlockTerms(
                np.kron(cosines[:_LOW_TERMS], np.full((2, 2), 0.25)), _TO_YCBCR[1:]
            )
            self.width += 2 * _LOW_TERMS
        self.turns: Tensor
        self.register_buffer("turns", 2 * math.pi / torch.tensor(_STEPS)[:, None], False)

    def forward(self, images: Tensor) -> Tensor:
        if any(length % PATCH_GRID for length in images.shape[2:]):
            raise ValueError(f"its side must be a multiple of {PATCH_GRID}")
        # Half precision cannot hold a term to a fraction of a step.
        with torch.autocast(images.device.type, enabled=False):
            images = images.float()
            luma = self.luma(images)
            nearness = (luma[..., None, :_LOW_TERMS] * self.turns).cos().flatten(3)
            features = [_log_size(luma), nearness]
            if self.chroma:
                chroma = _log_size(self.chroma(images))
                features.append(chroma.repeat_interleave(2, dim=1).repeat_interleave(2, dim=2))
            return torch.cat(features, dim=3).permute(0, 3, 1, 2)


def _convolution(inputs: int, outputs: int, side: int = 3, stride: int = 1) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, side, stride, (side - 1) // 2, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


class SpectraNet(nn.Module):
    """Passes each block's features through one layer, and classifies the mean over the blocks.

    With a `pixel_width`, five convolutions from that width up add learnt features to the spectra.
    """

    def __init__(self, width: int, pixel_width: int, classes: int, channels: int) -> None:
        super().__init__()
        self.spectra = BlockSpectra(channels)
        self.pixels = None
        if pixel_width:
            self.pixels = nn.Sequential(
                _convolution(channels, pixel_width, side=4, stride=2),
                _convolution(pixel_width, pixel_width),
                _convolution(pixel_width, 2 * pixel_width, stride=2),
                _convolution(2 * pixel_width, 2 * pixel_width),
                _convolution(2 * pixel_width, 4 * pixel_width, stride=2),
            )
        self.blocks = _convolution(self.spectra.width + 4 * pixel_width, width, side=1)
        self.hidden = nn.Sequential(
            nn.Linear(width, width, bias=False), nn.BatchNorm1d(width), nn.ReLU()
        )
        self.head = nn.Linear(width, classes) if classes else nn.Identity()

    def forward(self, images: Tensor) -> Tensor:
        features = self.spectra(images)
        if self.pixels:
            features = torch.cat([features, self.pixels(images)], dim=1)
        # Unlike torch's average pooling, this mean has a gradient that stays channels-last.
        pooled = self.blocks(features).permute(0, 2, 3, 1).mean(dim=(1, 2))
        return self.head(self.hidden(pooled))
