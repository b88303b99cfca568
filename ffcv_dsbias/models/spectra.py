"""A small network for patches, behind a fixed front end of JPEG's own cosine transform.

Compressing or resizing an image marks the spectra of its 8 x 8 blocks. A convolution from random
weights takes very long to find those marks, so here they are computed and not learnt.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ..config.reference import MEAN, PATCH_GRID, STD

_BLOCK = 8
_TO_YCBCR = np.array(
    [[0.299, 0.587, 0.114], [-0.168736, -0.331264, 0.5], [0.5, -0.418688, -0.081312]]
)
_LOW_TERMS = 10  # the lowest frequencies, which are nearly all that chroma has
_BINS = 16  # of a term's histogram, one grey level apart
_PERIOD = 64  # pixels, the longest that the edges' spectrum has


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


def _log(sizes: Tensor) -> Tensor:
    return (sizes + 1).log()  # log1p takes five times as long on a CPU


def _histograms(sizes: Tensor) -> Tensor:
    """Return each term's histogram over an image's blocks, as the roots of its shares.

    An earlier compression leaves a term only at multiples of its step.
    """
    bins = sizes.round().clamp(max=_BINS - 1).long().flatten(1, 2).transpose(1, 2)
    counts = sizes.new_zeros(*bins.shape[:2], _BINS)
    counts.scatter_add_(2, bins, sizes.new_ones(bins.shape))
    return (counts / bins.shape[2]).sqrt().flatten(1)


def _edge_spectrum(grey: Tensor) -> Tensor:
    """Return how strongly the edges between N x H x W pixels' columns recur at each period.

    A grid of blocks shows here even after it has been shifted or resized, and so does resizing.
    """
    edges = _log(grey.diff(dim=2).abs()).mean(dim=1)
    periods = math.ceil(edges.shape[1] / _PERIOD)
    waves = torch.fft.rfft(edges - edges.mean(dim=1, keepdim=True), periods * _PERIOD)
    return (waves[:, periods::periods].abs() + 0.05).log()


class Spectra(NamedTuple):
    """The fixed features of a batch."""

    blocks: Tensor  # the log size of each block's terms, as N x terms x rows x columns
    histograms: Tensor
    edges: Tensor


class FrontEnd(nn.Module):
    """Computes `Spectra`. A block's terms are luma's 64, and in colour chroma's lowest."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        cosines = _cosines()
        self.luma = _BlockTerms(cosines, _TO_YCBCR[:1] if channels == 3 else np.ones((1, 1)))
        self.chroma = None
        self.terms = len(cosines)
        if channels == 3:  # JPEG stores chroma at half the resolution
            self.chroma = _BlockTerms(
                np.kron(cosines[:_LOW_TERMS], np.full((2, 2), 0.25)), _TO_YCBCR[1:]
            )
            self.terms += 2 * _LOW_TERMS

    def forward(self, images: Tensor) -> Spectra:
        if any(length % PATCH_GRID for length in images.shape[2:]):
            raise ValueError(f"its side must be a multiple of {PATCH_GRID}")
        # Half precision cannot hold a term to a grey level.
        with torch.autocast(images.device.type, enabled=False):
            images = images.float()
            sizes = self.luma(images).abs()
            blocks = [_log(sizes)]
            histograms = [_histograms(sizes)]
            if self.chroma:
                sizes = self.chroma(images).abs()
                blocks.append(_log(sizes).repeat_interleave(2, dim=1).repeat_interleave(2, dim=2))
                histograms.append(_histograms(sizes))
            grey = images[:, images.shape[1] // 2] * (255 * STD[1])  # green, if there is colour
            edges = [_edge_spectrum(grey), _edge_spectrum(grey.transpose(1, 2))]
        maps = torch.cat(blocks, dim=3).permute(0, 3, 1, 2)
        return Spectra(maps, torch.cat(histograms, dim=1), torch.cat(edges, dim=1))


def _convolution(inputs: int, outputs: int, side: int = 3, stride: int = 1) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, side, stride, (side - 1) // 2, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


class SpectraNet(nn.Module):
    """Reads each kind of `Spectra` with one layer, and all of them with a second.

    With a `pixel_width`, five convolutions from that width up add learnt features to the spectra.
    """

    def __init__(self, width: int, pixel_width: int, classes: int, channels: int) -> None:
        super().__init__()
        self.front_end = FrontEnd(channels)
        self.pixels = None
        if pixel_width:
            self.pixels = nn.Sequential(
                _convolution(channels, pixel_width, side=4, stride=2),
                _convolution(pixel_width, pixel_width),
                _convolution(pixel_width, 2 * pixel_width, stride=2),
                _convolution(2 * pixel_width, 2 * pixel_width),
                _convolution(2 * pixel_width, 4 * pixel_width, stride=2),
            )
        self.blocks = _convolution(self.front_end.terms + 4 * pixel_width, width, side=1)
        self.histograms = nn.Linear(self.front_end.terms * _BINS, width, bias=False)
        self.edges = nn.BatchNorm1d(_PERIOD)
        self.hidden = nn.Sequential(
            nn.Linear(2 * width + _PERIOD, 2 * width, bias=False),
            nn.BatchNorm1d(2 * width),
            nn.ReLU(),
        )
        self.head = nn.Linear(2 * width, classes) if classes else nn.Identity()

    def forward(self, images: Tensor) -> Tensor:
        blocks, histograms, edges = self.front_end(images)
        if self.pixels:
            blocks = torch.cat([blocks, self.pixels(images)], dim=1)
        # Unlike torch's average pooling, this mean has a gradient that stays channels-last.
        pooled = self.blocks(blocks).permute(0, 2, 3, 1).mean(dim=(1, 2))
        features = torch.cat([pooled, self.histograms(histograms), self.edges(edges)], dim=1)
        return self.head(self.hidden(features))
