"""What `dsb eval --blend` stores, and its section: the models' scores on a blend set."""

from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypedDict

from ...report.parts.cells import ReportTable, percent, share_span
from ...report.parts.section import Section, SectionFile
from ...report.parts.table import Table

if TYPE_CHECKING:
    from ...report.parts.drawing import Plot

_OUTCOMES: dict[Literal["dominant", "faint", "neither"], str] = {
    "dominant": "dominant class",
    "faint": "distracted by the faint",
    "neither": "neither",
}


class AlphaScores(TypedDict):
    """The shares of one alpha's `images` for which a model names each of their two classes.

    At an alpha of 0.5 either class counts as `dominant`.
    """

    alpha: float
    images: int
    dominant: float
    faint: float
    neither: float
    faint_in_top_two: float


class ModelScores(TypedDict):
    """One model's scores on a blend set.

    Attributes:
        split: The set's split that was scored.
        outputs: The number of classes that the model chooses from.
        held_out: Whether it has surely not been trained on the blends' originals.
        alphas: The scores at each alpha, from the smallest up.
    """

    split: str
    outputs: int
    held_out: bool
    alphas: list[AlphaScores]


class BlendScores(TypedDict):
    """The content of blend-scores.json: what kind of set it is, and the scores by model."""

    synthetic: bool
    normalised: bool
    models: dict[str, ModelScores]


def _make_section(content: BlendScores, _folder: Path, _show_samples: bool) -> Section:
    models = content["models"]
    text = (
        "What a model names when a faint image of one class, with the share alpha, lies over an "
        "image of another; in percent. At 0.5 either class counts as dominant."
    )
    if content["normalised"]:
        text += " Each image was first given the same mean and deviation."

    notes = []
    if content["synthetic"]:
        notes.append("The images are synthetic.")
    unsure = [name for name, scores in models.items() if not scores["held_out"]]
    if unsure:
        notes.append(
            f"The scores of {', '.join(unsure)} are too high if it was trained on these originals. "
            "To be sure that it was not, blend only a validation folder."
        )
    tables = []
    for name, scores in models.items():
        n = sum(point["images"] for point in scores["alphas"])
        caption = f"What the model {name} names, in percent of n = {n:,} blends."
        tables.append(Table(_table(name, scores), "blend", caption, notes, heading=name))
    return Section("Blends", [text], tables, notes, lambda: [_plot(models)], answer=_answer(models))


def _answer(models: dict[str, ModelScores]) -> str:
    """Give the scores at the largest alpha at which one of the two images is still the fainter."""
    points = [point for scores in models.values() for point in scores["alphas"]]
    alpha = max((point["alpha"] for point in points if point["alpha"] < 0.5), default=0.5)
    points = [point for point in points if point["alpha"] == alpha]
    subject = "the model names" if len(points) == 1 else f"the {len(points)} models name"
    dominant = share_span(point["dominant"] for point in points)
    if alpha == 0.5:
        return f"In even blends, {subject} one of the two classes {dominant} of the time."
    return (
        f"When the faint image has a share of {alpha:g}, {subject} the dominant class {dominant} "
        f"of the time, and the faint one {share_span(point['faint'] for point in points)}."
    )


def _table(model: str, scores: ModelScores) -> ReportTable:
    table = [[model, "images", *_OUTCOMES.values(), "faint in the top two"]]
    for at_alpha in scores["alphas"]:
        shares = [percent(at_alpha[outcome]) for outcome in _OUTCOMES]
        shares.append(percent(at_alpha["faint_in_top_two"]))
        table.append([f"alpha {at_alpha['alpha']:g}", f"{at_alpha['images']:,}", *shares])
    return table


def _plot(models: dict[str, ModelScores]) -> "Plot":
    from ...report.parts.drawing import add_legend, line_style, new_figure, to_plot

    figure = new_figure(3.4)
    panels = figure.subplots(len(_OUTCOMES), sharex=True)
    lines = []
    for axes, (outcome, title) in zip(panels, _OUTCOMES.items(), strict=True):
        for number, scores in enumerate(models.values()):
            points = scores["alphas"]
            if outcome == "faint":  # an even blend has no faint image
                points = [point for point in points if point["alpha"] < 0.5]
            alphas = [point["alpha"] for point in points]
            percents = [100 * point[outcome] for point in points]
            lines += axes.plot(alphas, percents, marker="o", clip_on=False, **line_style(number))
        axes.set(title=title, ylabel="% of the images", xlim=(0, 0.52), ylim=(0, 105))
        axes.grid(True)
    panels[-1].set_xlabel("alpha, the faint image's share")
    add_legend(figure, lines[: len(models)], list(models))
    return to_plot(figure, "blend", "The class that is named, by the faint image's share")


BLEND_SCORES_FILE = SectionFile("blend-scores.json", _make_section)
