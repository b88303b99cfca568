"""The rung of a dozen properties of an image that a person can name."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy import ndimage

from ....stats.held_out import Classifier
from ....stats.shifts import mean_shift
from ...sides.cache import of_each_image
from ...sides.sample import SMALL_SIDE
from .rung import LINEAR, Context, Rung, accuracy_evidence

_PATCH = 384
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_TINY = 1e-3


class _Views(NamedTuple):
    """An image in levels from 0 to 255: small and whole, and a grey centre patch as stored."""

    small: np.ndarray
    small_grey: np.ndarray
    patch: np.ndarray


class Property(NamedTuple):
    """How a property is measured, and the words for an image that has more or less of it."""

    measure: Callable[[_Views], float]
    more: str
    less: str
    is_fine: bool = False  # whether it is read at the stored size, where file history changes it


def _saturation(views: _Views) -> float:
    return (np.ptp(views.small, axis=2) / (views.small.max(axis=2) + 16)).mean()


def _warmth(views: _Views) -> float:
    red, _, blue = views.small.mean(axis=(0, 1))
    return (red - blue) / (red + blue + 16)


def _greenness(views: _Views) -> float:
    red, green, blue = views.small.mean(axis=(0, 1))
    return (2 * green - red - blue) / (2 * green + red + blue + 16)


def _small_gradients(views: _Views) -> np.ndarray:
    grey = views.small_grey
    return np.abs(np.diff(grey, axis=0))[:, 1:] + np.abs(np.diff(grey, axis=1))[1:]


def _centre_brightness(views: _Views) -> float:
    quarter = len(views.small) // 4
    return views.small_grey[quarter:-quarter, quarter:-quarter].mean() - views.small_grey.mean()


def _borders(views: _Views) -> float:
    """Return the share of the rows and columns that are of one level and reach an edge."""
    count = 0
    for grey in (views.small_grey, views.small_grey.T):
        is_flat = np.ptp(grey, axis=1) <= 4
        count += np.cumprod(is_flat).sum() + np.cumprod(is_flat[::-1]).sum()
    return count / (2 * len(views.small))


def _sharpness(views: _Views) -> float:
    """Return how much of the edges' slope a slight blur takes away, which is much if sharp."""

    def energy(grey: np.ndarray) -> float:
        return sum(np.square(np.diff(grey, axis=axis)).sum() for axis in (0, 1)) + _TINY

    return np.log(energy(views.patch) / energy(ndimage.uniform_filter(views.patch, 3)))


def _noise(views: _Views) -> float:
    """Return the fine variation that even the flattest quarter of the 16 px tiles has."""
    residual = np.abs(np.diff(np.diff(views.patch, axis=0), axis=1))
    tile = min(16, *residual.shape)
    rows, columns = (side // tile for side in residual.shape)
    tiles = residual[: rows * tile, : columns * tile].reshape(rows, tile, columns, tile)
    return np.log(np.quantile(tiles.mean(axis=(1, 3)), 0.25) + 0.1)


PROPERTIES = {
    "brightness": Property(lambda views: views.small_grey.mean(), "brighter", "darker"),
    "contrast": Property(lambda views: views.small_grey.std(), "higher in contrast", "flatter"),
    "saturation": Property(_saturation, "more saturated", "less saturated"),
    "warmth": Property(_warmth, "warmer in colour", "cooler in colour"),
    "greenness": Property(_greenness, "greener", "less green"),
    "highlights": Property(
        lambda views: np.sqrt((views.small_grey > 240).mean()),
        "more often near white",
        "less often near white",
    ),
    "shadows": Property(
        lambda views: np.sqrt((views.small_grey < 16).mean()),
        "more often near black",
        "less often near black",
    ),
    "clutter": Property(lambda views: np.median(_small_gradients(views)), "busier", "plainer"),
    "vignetting": Property(_centre_brightness, "brighter in the centre", "darker in the centre"),
    "borders": Property(_borders, "more often bordered", "less often bordered"),
    "sharpness": Property(_sharpness, "sharper", "softer", is_fine=True),
    "noise": Property(_noise, "noisier", "smoother", is_fine=True),
}


def appearance(image: Image.Image, small_side: int = SMALL_SIDE) -> np.ndarray:
    """Return an RGB image's value for each of the PROPERTIES."""
    small = np.asarray(image.resize((small_side,) * 2, Image.Resampling.BICUBIC), np.float32)
    width, height = (min(max(side, 2), _PATCH) for side in image.size)
    left = (image.width - width) // 2
    top = (image.height - height) // 2
    patch = image.crop((left, top, left + width, top + height)).convert("L")
    views = _Views(small, small @ _LUMA, np.asarray(patch, np.float32))
    return np.array([entry.measure(views) for entry in PROPERTIES.values()], np.float32)


def _features(context: Context) -> np.ndarray:
    sample = context.sample
    side = sample.small_side
    return of_each_image(
        sample.sides, context.root, "appearance", side, lambda image: appearance(image, side)
    )


def _helpers(context: Context) -> dict[str, Classifier]:
    """Only the properties of the small view are evidence of content."""
    is_coarse = [not entry.is_fine for entry in PROPERTIES.values()]
    return {"coarse_appearance": Classifier(LINEAR, _features(context)[:, is_coarse])}


APPEARANCE = Rung(
    name="appearance",
    wording="brightness, sharpness and ten more properties",
    features=_features,
    statistics=(mean_shift,),
    cause="content",
    evidence=lambda held_out, pair: [accuracy_evidence(held_out, "coarse_appearance", pair)],
    helpers=_helpers,
)
