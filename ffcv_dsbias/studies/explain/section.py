"""What `dsb explain` stores, and its section: Grad-CAM's maps of where a network looks."""

import zipfile
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict

import numpy as np
from PIL import Image

from ...common.errors import listed
from ...report.parts.section import Section, SectionFile

if TYPE_CHECKING:
    from ...report.parts.drawing import Plot

MAPS = "explain.npz"
_MAP_LABELS = {"last": "last layer", "average": "all layers"}
_ARRAYS = ("pictures", "last", "average", "mean_last", "mean_average")
_COLUMNS = 4
_MAP_OPACITY = 0.6
_REGIONS = (
    ("top left", "top", "top right"),
    ("left", "centre", "right"),
    ("bottom left", "bottom", "bottom right"),
)
_HOT_SPOT = 1.25  # times the map's mean


class ShownImage(TypedDict):
    """A validation image of `source`, by its `index` there, and the source that it was `named`."""

    source: str
    index: int
    named: str
    confidence: float


class Explanation(TypedDict):
    """The content of explain.json, which describes the arrays in `MAPS`.

    Attributes:
        arch: The network's name, for people.
        sources: The run's classes, in the order of the mean maps.
        layers: The names of the layers that have maps, in the network's order.
        averaged: The number of images behind each source's mean maps.
        images: Those that have maps of their own, in the order of those.
    """

    arch: str
    sources: list[str]
    layers: list[str]
    averaged: dict[str, int]
    images: list[ShownImage]


def _make_section(content: Explanation, folder: Path, show_samples: bool) -> Section:
    try:
        with np.load(folder / MAPS) as file:
            arrays = {name: file[name] for name in _ARRAYS}
    except (OSError, EOFError, zipfile.BadZipFile) as error:
        raise ValueError(f"{MAPS}: {error}") from None
    text = (
        "Grad-CAM for each validation image's true source. Bright areas raise that source's "
        f"score. The last layer is {content['layers'][-1]}, and all layers are the "
        f"{len(content['layers'])} up to it. Each map is scaled to its own range. A mean map with "
        "a hot spot shows a cue that stays in one place, such as a marker or a border."
    )
    title = f"Where {content['arch']} looks, on {', '.join(content['sources'])}"

    def draw_plots() -> list["Plot"]:
        labels = range(len(content["sources"]))
        return [_plot_source(content, arrays, label, show_samples) for label in labels]

    places = [
        f"{_hottest_region(heat)} for {source}"
        for source, heat in zip(content["sources"], arrays["mean_last"], strict=True)
    ]
    answer = f"The last layer's mean map is {listed(places)}."
    return Section(title, [text], draw_plots=draw_plots, answer=answer)


def _hottest_region(heat: np.ndarray) -> str:
    """Say in which ninth a map is hottest, or that it is nearly even."""
    ninths = np.array(Image.fromarray(heat.astype(np.float32)).resize((3, 3), Image.Resampling.BOX))
    if ninths.max() <= _HOT_SPOT * ninths.mean():
        return "nearly even"
    row, column = divmod(int(ninths.argmax()), 3)
    return f"hottest at the {_REGIONS[row][column]}"


def _plot_source(
    content: Explanation, arrays: dict[str, np.ndarray], label: int, show_samples: bool
) -> "Plot":
    """Draw a column for a source's mean maps, and one for each image above its own maps.

    Columns that do not fit across wrap into further bands. A band is drawn as one picture, since
    Matplotlib is slow with many axes.
    """
    from ...report.parts.drawing import new_figure, shorten, to_plot

    source = content["sources"][label]
    shown = []
    if show_samples:
        shown = [i for i, image in enumerate(content["images"]) if image["source"] == source]
    row_names = ["image"] * bool(shown) + list(_MAP_LABELS.values())
    means = [arrays[f"mean_{kind}"][label] for kind in _MAP_LABELS]
    tiles = [_coloured(heat / (heat.max() or 1)) for heat in means]
    blank = np.ones_like(tiles[0])
    columns = [(f"mean of\n{content['averaged'][source]}", [blank] * bool(shown) + tiles)]
    for index in shown:
        image = content["images"][index]
        title = f"{shorten(image['named'], 11)}\n{image['confidence']:.0%}"
        columns.append((title, _tiles_of(arrays, index)))

    bands = [columns[start : start + _COLUMNS] for start in range(0, len(columns), _COLUMNS)]
    figure = new_figure(len(bands) * (0.72 * len(row_names) + 0.35) + 0.15)
    grid = figure.subplots(len(bands), squeeze=False)
    for axes, band in zip(grid.flat, bands, strict=True):
        mosaic = np.hstack([np.vstack([_framed(tile) for tile in tiles]) for _, tiles in band])
        axes.imshow(mosaic, extent=(0, len(band), len(row_names), 0), interpolation="none")
        axes.set_xticks(np.arange(len(band)) + 0.5, [title for title, _ in band])
        axes.set_yticks(np.arange(len(row_names)) + 0.5, row_names, rotation=90, va="center")
        axes.set(xlim=(0, _COLUMNS if shown else 1), frame_on=False)
        axes.tick_params(length=0, labeltop=True, labelbottom=False)
    figure.supxlabel(f"images of {shorten(source, 40)}")

    caption = f"Images of {source}"
    if shown:
        caption += ", each under the source that was named"
    return to_plot(figure, f"explain-{label + 1}", caption)


def _tiles_of(arrays: dict[str, np.ndarray], index: int) -> list[np.ndarray]:
    """Return an image, and then each of its maps over a grey copy of it."""
    picture = arrays["pictures"][index] / 255
    grey = picture.mean(axis=2, keepdims=True)
    maps = [_coloured(arrays[kind][index]) for kind in _MAP_LABELS]
    return [picture, *(_MAP_OPACITY * heat + (1 - _MAP_OPACITY) * grey for heat in maps)]


def _coloured(heat: np.ndarray) -> np.ndarray:
    from matplotlib import colormaps

    return colormaps["inferno"](heat.astype(np.float32))[..., :3]


def _framed(tile: np.ndarray) -> np.ndarray:
    """Return a tile as bytes, with a thin white margin."""
    margin = max(1, len(tile) // 64)
    pixels = (255 * tile).round().astype(np.uint8)
    return np.pad(pixels, ((margin, margin), (margin, margin), (0, 0)), constant_values=255)


GRADCAM_FILE = SectionFile("explain.json", _make_section)
