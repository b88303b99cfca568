"""The corruptions of `cpu/corrupt.py` as torch operations on a whole batch, before its flips."""

import numpy as np
import torch
from torch import Tensor

from ..plan.corruption import GAUSSIAN_REACH, NOISE_BITS, NOISE_MASK, NORMALS, row_start
from ..plan.schema import BLUR, JITTER, LOW_RES, NO_CORRUPTION, NOISE
from ..runtime.side_stream import SideStream


def corrupt(pixels: Tensor, plan: np.ndarray, side_stream: SideStream) -> Tensor:
    """Return N x H x W x 3 bytes after their corruption. All slots must have the same kind."""
    kind = plan["corruption"][0]
    if kind == NO_CORRUPTION:
        return pixels
    if kind == JITTER:
        levels = _jitter(pixels, plan, side_stream)
    elif kind == NOISE:
        levels = _add_noise(pixels, plan, side_stream)
    elif kind in (BLUR, LOW_RES):
        levels = _coarsen(pixels, plan, side_stream)
    else:
        raise NotImplementedError("this corruption has no branch in gpu/corrupt.py")
    return levels.to(torch.uint8).contiguous()


def _rounded(levels: Tensor) -> Tensor:
    return levels.add_(0.5).floor_().clamp_(0, 255)


def _jitter(pixels: Tensor, plan: np.ndarray, side_stream: SideStream) -> Tensor:
    maps = side_stream.send(plan["colours"]).view(-1, 1, 1, 3, 4)
    total = torch.addcmul(maps[..., 3], pixels[..., :1], maps[..., 0])
    for channel in (1, 2):
        total.addcmul_(pixels[..., channel : channel + 1], maps[..., channel])
    return _rounded(total)


def _add_noise(pixels: Tensor, plan: np.ndarray, side_stream: SideStream) -> Tensor:
    centres = np.arange(pixels.shape[1]) + 0.5
    cells = np.floor(plan["grid_origin"][..., None] + centres * plan["grid_step"][..., None])
    starts = row_start(plan["noise_key"][:, None], cells[:, 1].astype(np.int64))
    rows, columns = side_stream.send(np.stack([starts, 3 * cells[:, 0]]).astype(np.int32))
    scaled = NORMALS.astype(np.int32) * int(plan["strength"][0, 0])
    table = (scaled + (1 << (NOISE_BITS - 1))) >> NOISE_BITS
    triples = side_stream.send(table.astype(np.int16)).unfold(0, 3, 1)
    noise = triples[(rows[:, :, None] + columns[:, None]) & NOISE_MASK]
    return noise.add_(pixels).clamp_(0, 255)


def _cubic(x: Tensor) -> Tensor:
    x = x.abs().clamp_(max=2)
    return torch.where(x < 1, (1.5 * x - 2.5) * x * x + 1, (((x - 5) * x + 8) * x - 4) * -0.5)


def _filters(
    plan: np.ndarray, axis: int, side: int, side_stream: SideStream
) -> tuple[Tensor, Tensor]:
    """Return for each slot a matrix from pixels to cells along an axis, and one back."""
    origins = plan["grid_origin"][:, axis]
    cell_sizes = plan["grid_step"][:, axis]
    sigmas = plan["strength"][:, axis]
    counts = np.ceil((side - origins) / cell_sizes - 1e-6)
    in_one_copy = np.stack([origins, cell_sizes, sigmas, counts]).astype(np.float32)
    origin, cell_size, sigma, count = side_stream.send(in_one_copy)[:, :, None, None]
    pixels = torch.arange(side, device=side_stream.device) + 0.5
    cells = torch.arange(int(counts.max()), device=side_stream.device) + 0.5
    gaps = pixels - (origin + cells[:, None] * cell_size).clamp(0.5, side - 0.5)
    if sigmas.any():
        reach = (GAUSSIAN_REACH * sigma).clamp(min=1)
        within_reach = (gaps > -reach) & (gaps <= reach)
        shrink = torch.where(within_reach, torch.exp(-0.5 * (gaps / sigma) ** 2), 0)
    else:
        shrink = _cubic(gaps / cell_size)
    enlarge = torch.where(cells < count, _cubic(cells - (pixels[:, None] - origin) / cell_size), 0)
    return shrink / shrink.sum(2, keepdim=True), enlarge / enlarge.sum(2, keepdim=True)


def _coarsen(pixels: Tensor, plan: np.ndarray, side_stream: SideStream) -> Tensor:
    """Shrink to a grid of cells and enlarge again, rounding after each pass as the CPU does."""
    side = pixels.shape[1]
    shrink_across, enlarge_across = _filters(plan, 0, side, side_stream)
    shrink_down, enlarge_down = _filters(plan, 1, side, side_stream)
    levels = pixels.float()
    for across, down in ((shrink_across, shrink_down), (enlarge_across, enlarge_down)):
        levels = _rounded(torch.einsum("nix,nyxc->nyic", across, levels))
        levels = _rounded(torch.einsum("niy,nyxc->nixc", down, levels))
    return levels
