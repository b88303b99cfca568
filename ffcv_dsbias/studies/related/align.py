"""Lays one image over another, and measures how well their fine detail then agrees.

Two photographs of one subject may share a layout, but only one scene has the same detail. A search
over mirrors, scales and shifts finds a rough fit, and Gauss-Newton steps refine it to an affine
map, which also takes up a slight turn.
"""

import functools
import math
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn.functional import affine_grid, avg_pool2d, grid_sample

SIDE = 96
_COARSE = 24
_CANVAS = 32
_SCALES = 1.19 ** torch.arange(-3, 4)  # of the second image, along each axis
_MOST_STRETCH = 2  # in steps of those, between the two axes
_STEPS = {24: 6, 48: 5, 96: 2}  # of refinement, at each side
_NOISE_FLOOR = 1.0  # in grey levels. Fainter detail is what compression leaves on a flat area.


class Fits(NamedTuple):
    """How some pairs of images agree where they overlap, with a value for each pair.

    Attributes:
        correlation: Of their fine detail.
        detail: The number of the SIDE x SIDE pixels in the overlap that have any.
        overlap: The share of the frame that is common, for the image in which it is smaller.
        mirrored: Whether one is the other's mirror image.
    """

    correlation: np.ndarray
    detail: np.ndarray
    overlap: np.ndarray
    mirrored: np.ndarray


def thumbnail(image: Image.Image) -> np.ndarray:
    """Return a whole image in grey, squeezed into a square of SIDE."""
    return np.asarray(image.convert("L").resize((SIDE, SIDE), Image.Resampling.BILINEAR))


@torch.no_grad()
def align(first: np.ndarray, second: np.ndarray, degrees: float = 0) -> Fits:
    """Fit each of some thumbnails to its partner, starting from a turn of `degrees`."""
    fixed, moving = (torch.tensor(images, dtype=torch.float32) for images in (first, second))
    sine, cosine = math.sin(math.radians(degrees)), math.cos(math.radians(degrees))
    turn = torch.tensor([[cosine, -sine, 0], [sine, cosine, 0], [0, 0, 1]])
    turned, _ = _warped(_shrunk(moving, _COARSE), turn.repeat(len(moving), 1, 1))
    maps = turn @ _rough_maps(_shrunk(fixed, _COARSE), turned)
    for side, steps in _STEPS.items():
        maps = _refined(_shrunk(fixed, side), _shrunk(moving, side), maps, steps)
    warped, inside = _warped(moving, maps)
    ours, theirs = _detail(fixed) * inside, _detail(warped) * inside
    energies = [part.square().sum((1, 2)) for part in (ours, theirs)]
    determinants = torch.linalg.det(maps)
    share = inside.mean((1, 2))
    return Fits(
        correlation=((ours * theirs).sum((1, 2)) / (energies[0] * energies[1] + 1).sqrt()).numpy(),
        detail=torch.minimum(*energies).numpy(),
        overlap=torch.minimum(share, share * determinants.abs()).numpy(),
        mirrored=(determinants < 0).numpy(),
    )


def _shrunk(images: Tensor, side: int) -> Tensor:
    return avg_pool2d(images, SIDE // side)


@functools.cache
def _blur_matrix(side: int, sigma: float) -> Tensor:
    positions = torch.arange(side)
    weights = torch.exp(-((positions[:, None] - positions) / sigma).square() / 2)
    weights[weights < 1e-6] = 0  # or denormal numbers slow every product down
    return weights / weights.sum(dim=1, keepdim=True)


def _blurred(images: Tensor, sigma: float) -> Tensor:
    matrix = _blur_matrix(images.shape[-1], sigma)
    return matrix @ images @ matrix.T


def _detail(images: Tensor) -> Tensor:
    """Return the finest detail at one strength all over, so that no edge or stamp dominates."""
    band = _blurred(images, 0.7) - _blurred(images, 1.6)
    return band / (_blurred(band.square(), 3.0) + _NOISE_FLOOR**2).sqrt()


@functools.cache
def _scaling_matrices() -> Tensor:
    """Return, for each scale, the matrix that scales a coarse image about the canvas's centre."""
    on_canvas = torch.arange(_CANVAS) - (_CANVAS - 1) / 2
    in_image = torch.arange(_COARSE) - (_COARSE - 1) / 2
    distances = on_canvas[:, None] / _SCALES[:, None, None] - in_image
    return (1 - distances.abs()).clamp(min=0)


def _rough_maps(fixed: Tensor, moving: Tensor) -> Tensor:
    """Return the 3 x 3 map from each fixed image into its partner that correlates best."""
    scaling = _scaling_matrices()
    steps = torch.cartesian_prod(*[torch.arange(len(_SCALES))] * 2)
    down, across = steps[(steps[:, 0] - steps[:, 1]).abs() <= _MOST_STRETCH].T
    unscaled = scaling[len(_SCALES) // 2]
    target = torch.fft.rfft2(unscaled @ _detail(fixed) @ unscaled.T)
    detail = _detail(moving)
    versions = (
        scaling[down] @ torch.stack([detail, detail.flip(2)], 1)[:, :, None] @ scaling[across].mT
    )
    products = torch.fft.irfft2(torch.fft.rfft2(versions).conj() * target[:, None, None])
    areas = _SCALES[down].clamp(max=1) * _SCALES[across].clamp(max=1)
    scores = products / areas.sqrt()[:, None, None]
    mirrored, step, *shifts = torch.unravel_index(scores.flatten(1).argmax(1), scores.shape[1:])
    dy, dx = (((shift + _CANVAS // 2) % _CANVAS - _CANVAS // 2) * 2 / _COARSE for shift in shifts)
    maps = torch.eye(3).repeat(len(fixed), 1, 1)
    maps[:, 0, 0] = (1 - 2 * mirrored) / _SCALES[across[step]]
    maps[:, 1, 1] = 1 / _SCALES[down[step]]
    maps[:, 0, 2] = -dx * maps[:, 0, 0]
    maps[:, 1, 2] = -dy * maps[:, 1, 1]
    return maps


def _warped(images: Tensor, maps: Tensor) -> tuple[Tensor, Tensor]:
    """Return the images as the maps lay them over their partners, and a mask of the overlap."""
    count, side, _ = images.shape
    grid = affine_grid(maps[:, :2], [count, 1, side, side], align_corners=False)
    warped = grid_sample(images[:, None], grid, padding_mode="border", align_corners=False)
    return warped[:, 0], (grid.abs().amax(dim=3) < 1 - 2 / side).float()


def _refined(fixed: Tensor, moving: Tensor, maps: Tensor, steps: int) -> Tensor:
    """Improve the maps by inverse compositional steps (Baker and Matthews, 2004)."""
    side = fixed.shape[1]
    template = _detail(fixed)
    down, across = torch.gradient(template, spacing=2 / side, dim=(1, 2))
    y, x = torch.meshgrid([(torch.arange(side) + 0.5) * 2 / side - 1] * 2, indexing="ij")
    parts = [slope * by for slope in (across, down) for by in (x, y, 1)]
    jacobian = torch.stack(parts, dim=1).flatten(2)
    for _ in range(steps):
        warped, inside = _warped(moving, maps)
        weighted = jacobian * inside.flatten(1)[:, None]
        hessian = weighted @ jacobian.mT + side**2 * torch.eye(6)
        change = torch.linalg.solve(
            hessian, weighted @ (_detail(warped) - template).flatten(1)[..., None]
        )
        step = torch.eye(3).repeat(len(maps), 1, 1)
        step[:, :2] += change.view(-1, 2, 3).clamp(-0.1, 0.1)
        maps = maps @ torch.linalg.inv(step)
    return maps
