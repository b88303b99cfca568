"""What repair.json holds, and its section of a report."""

from collections.abc import Iterator
from pathlib import Path
from typing import TypedDict

from ...common.errors import listed
from ...report.parts.cells import percent
from ...report.parts.section import Section, SectionFile
from ...report.parts.table import Table
from ..verdict import in_words, on_skipped

_FEWEST_SCORED = 5  # images of a group, for it to count as the worst
_CELLS_SHOWN = 40
_DROPPED = {
    "leak": "as copies of an earlier source's images",
    "surplus": "to make the classes' shares alike",
    "lacking_class": "as of a class that some source lacks",
    "no_class": "as having no class",
}


class Cell(TypedDict):
    """One source's images of one class.

    Attributes:
        source: The source.
        label: The class.
        images: How many of them the set has.
        scored: How many the probe was scored on, which is the same before and after.
        accuracy: The probe's on those.
    """

    source: str
    label: str
    images: int
    scored: int
    accuracy: float


class State(TypedDict):
    """A set of images, before or after the repair.

    Attributes:
        images: Their number.
        link: The balanced accuracy of the best guess of the label from the source.
        baseline: That of any guess without the source.
        cells: Each group of source and class.
    """

    images: int
    link: float
    baseline: float
    cells: list[Cell]


class Repair(TypedDict):
    """What a repair did, and what that changed.

    Attributes:
        sources: The names of the sources.
        linked: Whether the source predicted the label, so that the classes were balanced.
        dropped: The number of images that were dropped for each cause.
        lacking: The classes that some source lacks, which were dropped.
        skipped: For each source that has any, the files that could not be used, by reason.
        unusual: The number of kept files with each suffix that ImageFolder passes over.
        before: The sources as they were.
        after: The repaired folder.
        worst_before: The accuracy of the probe's worst group, before.
        worst_after: The same, after.
        model: The model whose features the probe reads.
        out: The repaired folder's path.
        results: The folder in which this was saved.
    """

    sources: list[str]
    linked: bool
    dropped: dict[str, int]
    lacking: list[str]
    skipped: dict[str, dict[str, int]]
    unusual: dict[str, int]
    before: State
    after: State
    worst_before: float
    worst_after: float
    model: str
    out: str
    results: str


def worst_cell(state: State) -> Cell:
    """Return the group on which the probe does worst, of those that are large enough to tell."""
    return min(state["cells"], key=lambda cell: (cell["scored"] < _FEWEST_SCORED, cell["accuracy"]))


def _answer(repair: Repair) -> str:
    before, after = repair["before"], repair["after"]
    kept = (
        f"{after['images']:,} of the {before['images'] + repair['dropped'].get('no_class', 0):,} "
        "images"
    )
    if not repair["linked"]:
        return f"No link between the source and the label was found, and {kept} are kept."
    return (
        f"The source predicted the label with {before['link']:.1%}, and in the {kept} that are "
        f"kept it does with {after['link']:.1%}, where a guess without it has "
        f"{after['baseline']:.1%}."
    )


def _paragraphs(repair: Repair) -> Iterator[str]:
    before, after = worst_cell(repair["before"]), worst_cell(repair["after"])
    yield (
        f"A label probe's worst group was {before['label']} in {before['source']}, with "
        f"{before['accuracy']:.1%}. Trained on the kept images, its worst is {after['label']} in "
        f"{after['source']}, with {after['accuracy']:.1%}."
    )
    if repair["dropped"]:
        causes = [f"{count:,} {_DROPPED[action]}" for action, count in repair["dropped"].items()]
        yield (
            f"Dropped: {in_words(causes)}. repair.csv has each file, and weights for keeping them "
            "all."
        )
    if repair["lacking"]:
        yield (
            f"Some source has no image of {listed(repair['lacking'])}, which leaves nothing to "
            "balance there. To keep such a class, collect it from every source."
        )
    if repair["unusual"]:
        yield (
            f"torchvision's ImageFolder passes over {in_words(list(repair['unusual']))} files, and "
            f"{sum(repair['unusual'].values()):,} of those are kept. Give it an `is_valid_file` "
            "that "
            "takes them and a `loader` that reads them, or the balance is lost."
        )
    yield from on_skipped(repair["skipped"])
    yield (
        "The kept files are the originals, so a model may still tell their source. That does "
        "less harm once the source does not predict the label."
    )


def _make_section(repair: Repair, _folder: Path, _show_samples: bool) -> Section:
    lines = [
        ["source, class", "images before", "images after", "accuracy before", "accuracy after"]
    ]
    pairs = zip(repair["before"]["cells"], repair["after"]["cells"], strict=True)
    for before, after in sorted(pairs, key=lambda pair: pair[0]["accuracy"]):
        counts = [f"{cell['images']:,}" for cell in (before, after)]
        accuracies = [percent(cell["accuracy"]) for cell in (before, after)]
        lines.append([f"{before['source']}, {before['label']}", *counts, *accuracies])
    scored = sum(cell["scored"] for cell in repair["after"]["cells"])
    caption = (
        f"Accuracy in percent of a linear probe that names the class from {repair['model']}'s "
        "features, the layout, the appearance and the traces, with the "
        f"worst first. Before and after, it is scored on the same n = {scored:,} images, each by "
        "a fit that has seen nothing of its group."
    )
    table = Table(lines, "repair", caption, heading="Each source and class", shown=_CELLS_SHOWN)
    title = f"Repair of {', '.join(repair['sources'])}"
    return Section(title, list(_paragraphs(repair)), [table], answer=_answer(repair))


REPAIR_FILE = SectionFile("repair.json", _make_section)
