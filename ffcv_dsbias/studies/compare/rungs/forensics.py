"""Features of an image's file history: the marks that compression and resampling leave.

Each is a ratio or a share where that is possible, so that it says little of what the image shows.
"""

import numpy as np
from PIL import Image
from scipy import fft

from ....images.jpeg import standard_tables

_PATCH = 320  # the side of the centre patch that is read, at most
_SMALLEST = 24
_BLOCK = 8
_MCU = 16
_DCT = fft.dct(np.eye(_BLOCK), axis=0, norm="ortho").astype(np.float32)
_DCT_2D = np.kron(_DCT, _DCT).T  # takes a flat block to its 64 coefficients
# The 63 frequencies of a block, averaged with their mirror images, since photographs are turned.
_ROWS, _COLUMNS = np.divmod(np.arange(64), _BLOCK)
_FREQUENCY = np.unique(np.minimum(_ROWS, _COLUMNS) * 8 + np.maximum(_ROWS, _COLUMNS), False, True)[
    1
]
_FOLD = (np.eye(_FREQUENCY.max() + 1)[_FREQUENCY] / np.bincount(_FREQUENCY))[:, 1:]
_LOW = np.flatnonzero((_ROWS + _COLUMNS > 0) & (_ROWS + _COLUMNS <= 4))
_EARLIER_QUALITIES = (30, 40, 50, 55, 60, 65, 70, 75, 80, 85)
_EARLIER_STEPS = np.array(
    [np.take(standard_tables()[quality - 1], _LOW) for quality in _EARLIER_QUALITIES], np.float32
)
_MOST_BLOCKS_FOR_STEPS = 400
_PERIOD_BANDS = 32


def traces(image: Image.Image) -> np.ndarray:
    """Return the features of an RGB image of any size."""
    luma, *chroma = _centre_patch(image)
    parts = [*_block_features(luma), _periodicity(luma), _residual_pairs(luma)]
    for plane in chroma:
        parts += _chroma_features(plane)
    return np.concatenate(parts).astype(np.float32)


def _centre_patch(image: Image.Image) -> list[np.ndarray]:
    """Return the Y, Cb and Cr planes of a patch that starts on JPEG's grid of blocks."""
    if min(image.size) < _SMALLEST:
        image = image.resize(
            [max(side, _SMALLEST) for side in image.size], Image.Resampling.NEAREST
        )
    width, height = (min(side, _PATCH) // _BLOCK * _BLOCK for side in image.size)
    left = (image.width - width) // 2 // _MCU * _MCU
    top = (image.height - height) // 2 // _MCU * _MCU
    patch = image.crop((left, top, left + width, top + height)).convert("YCbCr")
    return [np.asarray(plane, np.float32) for plane in patch.split()]


def _coefficients(plane: np.ndarray) -> np.ndarray:
    """Return blocks x 64 DCT coefficients, of as many whole blocks as a plane has."""
    rows, columns = (side // _BLOCK for side in plane.shape)
    blocks = plane[: rows * _BLOCK, : columns * _BLOCK].reshape(rows, _BLOCK, columns, _BLOCK)
    return blocks.swapaxes(1, 2).reshape(-1, 64) @ _DCT_2D


def _on_and_off_grid(plane: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the coefficients' sizes on JPEG's grid, and half a block off it.

    Off the grid they estimate what the image would have without compression.
    """
    half = _BLOCK // 2
    return np.abs(_coefficients(plane)), np.abs(_coefficients(plane[half:, half:]))


def _spectrum(sizes: np.ndarray) -> np.ndarray:
    return np.log(sizes.mean(axis=0) @ _FOLD + 0.05)


def _block_features(luma: np.ndarray) -> list[np.ndarray]:
    on_grid, off_grid = _on_and_off_grid(luma)
    spectrum = _spectrum(off_grid)
    zeros = ((on_grid < 1).mean(axis=0) - (off_grid < 1).mean(axis=0)) @ _FOLD
    # How the finest detail grows with a block's coarse detail shows what was quantised away.
    by_energy = np.array_split(np.argsort(on_grid[:, _LOW].sum(axis=1)), 3)
    bands = np.eye(15)[_ROWS + _COLUMNS][:, 1:12]
    kept = [(on_grid[blocks] > 1.5).mean(axis=0) @ bands for blocks in by_energy]
    return [
        _spectrum(on_grid) - spectrum,
        zeros,
        spectrum - spectrum.mean(),
        *kept,
        _earlier_steps(on_grid),
    ]


def _earlier_steps(sizes: np.ndarray) -> np.ndarray:
    """Return how closely the low frequencies lie on each earlier JPEG quality's steps."""
    stride = -(-len(sizes) // _MOST_BLOCKS_FOR_STEPS)
    in_steps = sizes[::stride, None, _LOW] / _EARLIER_STEPS
    counted = in_steps > 0.5  # a coefficient near 0 fits every step
    fit = (np.cos(2 * np.pi * in_steps) * counted).sum(axis=(0, 2))
    return fit / (counted.sum(axis=(0, 2)) + 20)


def _chroma_features(plane: np.ndarray) -> list[np.ndarray]:
    """Read a chroma plane at half its size, at which JPEG usually stores it."""
    half = (plane[::2, ::2] + plane[1::2, ::2] + plane[::2, 1::2] + plane[1::2, 1::2]) / 4
    on_grid, off_grid = _on_and_off_grid(half)
    spectrum = _spectrum(off_grid)
    return [_spectrum(on_grid) - spectrum, spectrum - spectrum.mean()]


def _periodicity(luma: np.ndarray) -> np.ndarray:
    """Return the strongest ripple in each band of periods, across and down together.

    An interpolation repeats its weights, and a resized JPEG keeps its block edges at a new period.
    Either makes the size of the second differences ripple along an axis.
    """
    strongest = np.zeros(_PERIOD_BANDS)
    for plane in (luma, luma.T):
        roughness = np.log1p(np.abs(np.diff(plane, 2, axis=1))).mean(axis=0)
        ripple = np.diff(roughness) * np.hanning(len(roughness) - 1)
        amplitudes = np.abs(fft.rfft(ripple, 1024))[1:]
        peaks = amplitudes.reshape(_PERIOD_BANDS, -1).max(axis=1)
        strongest += np.log((peaks + 1e-3) / (np.median(peaks) + 1e-3))
    return strongest


def _residual_pairs(luma: np.ndarray) -> np.ndarray:
    """Return how often neighbouring second differences take each pair of small values."""
    counts = np.zeros(49)
    for plane in (luma, luma.T):
        residual = np.diff(plane, 2, axis=1).clip(-3, 3).astype(np.int8) + 3
        counts += np.bincount((7 * residual[:, 1:] + residual[:, :-1]).ravel(), minlength=49)
    table = counts.reshape(7, 7)
    table = table + table.T
    table = table + table[::-1, ::-1]
    first, second = np.triu_indices(7)
    distinct = first + second <= 6
    return np.log(table[first[distinct], second[distinct]] / table.sum() + 1e-4)
