"""The rung that sees the whole frame by position, and so finds a stamp, a tag or a border."""

from collections.abc import Iterator

import numpy as np
from PIL import Image
from scipy import ndimage

from ....stats.held_out import HeldOut
from ....stats.linear import Linear
from ....stats.neighbours import standardised
from ....stats.permutation import contrasts_of
from ....stats.shifts import Statistic
from ....stats.significance import LEVEL
from ...sides.cache import of_each_image
from ..result import Comparison
from .rung import Context, Pair, Rung

SIDE = 48
CELLS = 16
_WINDOW = 3  # in cells, about the size of a mark
_MOST_CHOSEN_CELLS = 24
_STRENGTH = 0.01
_LOCAL_SHARE = 0.25  # of the frame, up to which a difference is called a mark
_ROWS = ("top", "middle", "bottom")
_COLUMNS = ("left", "centre", "right")
_CELL = SIDE // CELLS
_NOISE_FLOOR = 4.0  # in grey levels


def layout(image: Image.Image, small_side: int = SIDE) -> np.ndarray:
    """Return the detail, brightness, edges and colourfulness of each of CELLS x CELLS cells."""
    if small_side < SIDE:
        image = image.resize((small_side,) * 2, Image.Resampling.BILINEAR)
    small = np.asarray(image.resize((SIDE, SIDE), Image.Resampling.BILINEAR), np.float32)
    grey = small.mean(axis=2)
    band = grey - ndimage.gaussian_filter(grey, 1.5)
    detail = band / np.sqrt(ndimage.gaussian_filter(band**2, 2.5) + _NOISE_FLOOR**2)

    def by_cell(plane: np.ndarray) -> np.ndarray:
        return plane.reshape(CELLS, _CELL, CELLS, _CELL).swapaxes(1, 2).reshape(CELLS, CELLS, -1)

    planes = grey, np.abs(band), np.ptp(small, axis=2)
    means = [by_cell(plane - plane.mean()).mean(axis=2, keepdims=True) for plane in planes]
    return np.concatenate([by_cell(detail), *means], axis=2).ravel().astype(np.float16)


def _features(context: Context) -> np.ndarray:
    sample = context.sample
    side = min(sample.small_side, SIDE)
    return of_each_image(
        sample.sides, context.root, "layout", side, lambda image: layout(image, side)
    )


def _excess(scaled: np.ndarray, contrasts: np.ndarray) -> np.ndarray:
    """Return CELLS x CELLS x deals: each cell's mean squared z-score, less the 1 of chance."""
    squares = sum(np.square(scaled.T @ contrast) for contrast in contrasts)
    by_cell = np.reshape(squares, (CELLS, CELLS, -1, contrasts.shape[2])).mean(axis=2)
    return by_cell / (len(scaled) * len(contrasts)) - 1


def _windows(excess: np.ndarray) -> np.ndarray:
    return ndimage.uniform_filter(excess, (_WINDOW, _WINDOW, 1), mode="constant")


def _hottest_window(features: np.ndarray) -> Statistic:
    scaled = standardised(features)
    return lambda contrasts: _windows(_excess(scaled, contrasts)).max(axis=(0, 1))


def difference_map(features: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return how far the sources differ in each of CELLS x CELLS cells, where chance gives 0."""
    return _excess(standardised(features), contrasts_of(labels[:, None]))[..., 0]


def _hottest_columns(features: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Choose the cells that differ most, since the others' noise would drown a small mark."""
    excess = difference_map(features, labels)
    heat = (excess + _windows(excess[..., None])[..., 0]).ravel()
    cells = np.argsort(-heat, kind="stable")[:_MOST_CHOSEN_CELLS]
    cells = cells[heat[cells] >= min(heat.max() / 3, heat.max())]
    return np.arange(features.shape[1]).reshape(CELLS**2, -1)[cells].ravel()


def _is_local(excess: np.ndarray) -> bool:
    heat = _windows(excess[..., None])
    return bool((heat > heat.max() / 4).mean() <= _LOCAL_SHARE)


def has_mark(held_out: HeldOut, pair: Pair) -> bool:
    """Return whether a pair of sources is told apart by one small part of the frame."""
    if held_out.test("layout", pair)["p_value"] > LEVEL:
        return False
    rows = np.isin(held_out.labels, pair)
    labels = np.searchsorted(pair, held_out.labels[rows])
    return _is_local(difference_map(held_out.classifiers["layout"].features[rows], labels))


def _remarks(comparison: Comparison) -> Iterator[str]:
    scores = comparison["rungs"]["layout"]
    if scores["adjusted_p_value"] > LEVEL:
        return
    excess = np.array(comparison["layout_map"])
    heat = _windows(excess[..., None])[..., 0]
    row, column = np.unravel_index(heat.argmax(), heat.shape)
    place = f"{_ROWS[3 * row // CELLS]} {_COLUMNS[3 * column // CELLS]}".replace("middle c", "c")
    text = f"Layout: what lies where in the frame gives {scores['accuracy']:.1%}"
    if _is_local(excess):
        yield f"{text}. The difference is at the {place}, so look there for a mark."
    else:
        yield f"{text}, and differs over much of the frame."


LAYOUT = Rung(
    name="layout",
    wording="what lies where in the frame",
    features=_features,
    classify=Linear(_STRENGTH, _hottest_columns),
    statistics=(_hottest_window,),
    cause="content",
    remarks=_remarks,
)
