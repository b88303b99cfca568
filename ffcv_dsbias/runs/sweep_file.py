"""sweep.json: a sweep's rows, and where their runs are."""

from pathlib import Path
from typing import NotRequired, TypedDict, cast

from ..common.errors import DamagedFileError
from ..common.files import read_json, write_json

FORMAT_VERSION = 1
SWEEP = "sweep.json"
TRAINED = "trained"
ESTIMATE = "estimate"


class PaperFigure(TypedDict):
    """A paper's numbers for one experiment.

    A share is "fail" if the paper's run failed. Any number is None if the paper does not give it.

    Attributes:
        cite: The paper and its table.
        differences: A phrase for each way in which our run is not that experiment.
    """

    cite: str
    accuracy: float | str | None
    train_accuracy: float | str | None
    macro_f1: float | str | None
    per_source_f1: dict[str, float | str | None]
    per_source_loss: dict[str, float | None]
    differences: list[str]


class StoredRow(TypedDict):
    """One row of a sweep's table.

    Attributes:
        name: What the tables call it.
        labels: The text that describes its value of each key that the sweep varies.
        sources: Its classes, in the order of their labels.
        method: TRAINED or ESTIMATE.
        run: Its run's folder, within the sweep's.
        shared_with: The folder in another sweep where that run is trained, if it is.
        data: The fingerprints that were planned for it. Early builds of 0.1.0 stored none.
        problem: Why it cannot be trained, if it cannot.
        paper: The nearest of the paper's figures, if there is one.
        trained_on: In a cross sweep of classifiers, its one source.
        tested_on: There, the version of each source that it is tested on.
    """

    name: str
    labels: dict[str, str]
    sources: list[str]
    method: str
    run: str
    shared_with: str | None
    data: dict[str, str] | None
    problem: str | None
    paper: PaperFigure | None
    trained_on: NotRequired[str]
    tested_on: NotRequired[dict[str, str]]


class StoredSweep(TypedDict):
    """The content of sweep.json. `title` and `against` are the values of those keys."""

    title: str
    against: str | None
    rows: list[StoredRow]


def save_sweep(folder: Path, content: StoredSweep) -> None:
    """Write sweep.json."""
    write_json(folder / SWEEP, {"format_version": FORMAT_VERSION, **content})


def load_sweep(folder: Path) -> StoredSweep:
    """Read sweep.json, and check that no field is missing."""
    content = read_json(folder / SWEEP, FORMAT_VERSION)
    found = content.get("rows") or []
    rows = [{"data": None, **row} if isinstance(row, dict) else {} for row in found]
    rows_are_whole = all(row.keys() >= StoredRow.__required_keys__ for row in rows)
    if not (rows and rows_are_whole and content.keys() >= StoredSweep.__required_keys__):
        raise DamagedFileError(f"{folder / SWEEP} is damaged. Repeat the sweep, which rewrites it.")
    return cast(StoredSweep, content | {"rows": rows})
