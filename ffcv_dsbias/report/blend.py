"""Models' scores on a blend set."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from .section import Findings, Section
from .tables import percent

if TYPE_CHECKING:
    from .figure import Plot

_SHARES = {"dominant": "dominant class", "faint": "distracted by the faint", "neither": "neither"}


def _describe(found: dict[str, Any], _folder: Path, _images: bool) -> Section:
    tables = []
    for model, scores in found["models"].items():
        tables.append([[model, "images", *_SHARES.values(), "faint in the top two"]])
        for row in scores["alphas"]:
            shares = (percent(row[key]) for key in (*_SHARES, "faint_in_top_two"))
            tables[-1].append([f"alpha {row['alpha']:g}", f"{row['images']:,}", *shares])
    text = (
        "What a model names when a faint image of one class, with the share alpha, lies over an "
        "image of another; in percent. At 0.5 either class counts as dominant."
        + " Each image was first given the same mean and deviation."
        * found["normalised"]
    )
    notes = ["The images are synthetic."] * found["synthetic"]
    if unsure := [model for model, scores in found["models"].items() if not scores["held_out"]]:
        notes.append(
            f"The scores of {', '.join(unsure)} are too high if it was trained on these originals. "
            "To be sure that it was not, blend only a validation folder."
        )
    return Section("Blends", [text], tables, notes, lambda: [_plot(found["models"])])


def _plot(models: dict[str, Any]) -> "Plot":
    from .figure import brief, finish, line_style, new_figure

    figure, lines = new_figure(3.2), []
    for axes, (key, title) in zip(figure.subplots(1, 3, sharey=True), _SHARES.items(), strict=True):
        for number, scores in enumerate(models.values()):
            rows = [row for row in scores["alphas"] if row["alpha"] < 0.5 or key != "faint"]
            points = [row["alpha"] for row in rows], [100 * row[key] for row in rows]
            lines += axes.plot(*points, marker="o", clip_on=False, **line_style(number))
        axes.set(title=title, xlabel="alpha", xlim=(0, 0.52), ylim=(0, 100))
        axes.grid(True)
    figure.axes[0].set_ylabel("% of the images")
    figure.legend(lines, map(brief, models), loc="outside lower center", ncols=2)
    return finish(figure, "blend", "The class that is named, by the faint image's share")


BLEND_SCORES = Findings("blend-scores.json", _describe)
