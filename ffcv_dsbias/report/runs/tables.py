"""The tables of a run's or a sweep's results, and the notes that go with them."""

import statistics
from collections import Counter
from collections.abc import Sequence
from typing import Any, TypedDict

from ...common.errors import listed
from ...config.paper_recipe import PATCH_DEPARTURE
from ...runs.patient_overlap import describe_overlap, describe_seen
from ...runs.result import ResultOrEvaluation, RunResult
from ...store.caveats import describe_caveats
from ..parts.cells import ReportTable, count_span, percent, percent_interval
from ..parts.export import records_to_csv, to_markdown
from ..parts.table import Table
from .cross_accuracy import accuracy_tables, cross_fields, cross_notes
from .cross_loss import loss_table
from .paper import describe_departures, has_papers_sources
from .study import DONE, ResultRow, Study

FORMAT_VERSION = 1
RESULTS = "results"
_MAX_ROWS_NAMED = 3
_ESTIMATE_NOTE = (
    "An estimate is not a run of its own: one model, trained on all the sources, is scored with "
    "its logits restricted to the row's."
)


class Record(TypedDict, total=False):
    """A line of results.csv, in the order of its columns. docs/formats.md describes them."""

    name: str
    sources: str
    accuracy: float | None
    ci_low: float | None
    ci_high: float | None
    paper_accuracy: float | str | None
    method: str
    status: str
    chance: float | None
    loss: float | None
    kmeans_accuracy: float | None
    train_accuracy: float | None
    converged: bool | None
    paper_train_accuracy: float | str | None
    macro_f1: float | None
    paper_macro_f1: float | str | None
    paper_differences: str | None
    parameters: int | None
    images_per_second: float | None
    synthetic: bool | None
    run: str
    error: str | None
    format_version: int


def records(study: Study) -> list[dict[str, Any]]:
    """Return each row's `Record`, with a cross sweep's columns, which are named for its sources."""
    tested_on = list(dict.fromkeys(name for row in study.rows for name in row.tested_on))
    return [{**_record(row), **cross_fields(row, tested_on)} for row in study.rows]


def _record(row: ResultRow) -> Record:
    record: Record = {
        "name": row.name,
        "sources": ",".join(row.sources),
        "accuracy": None,
        "ci_low": None,
        "ci_high": None,
        "paper_accuracy": row.paper_share("accuracy"),
        "method": row.method,
        "status": row.status,
        "chance": None if row.is_pretrained else 1 / len(row.sources),
        "loss": row.losses["loss"] if row.is_pretrained else None,
        "kmeans_accuracy": None,
        "train_accuracy": None,
        "converged": None,
        "paper_train_accuracy": row.paper_share("train_accuracy"),
        "macro_f1": None,
        "paper_macro_f1": row.paper_share("macro_f1"),
        "paper_differences": "; ".join(row.paper["differences"] if row.paper else ()) or None,
        "parameters": row.result["parameters"] if row.result else None,
        "images_per_second": row.result.get("images_per_second") if row.result else None,
        "synthetic": row.result["synthetic"] if row.result else None,
        "run": str(row.run.path),
        "error": row.problem,
        "format_version": FORMAT_VERSION,
    }
    if row.is_scored:
        scores = row.scores
        record["accuracy"] = scores["accuracy"]
        record["ci_low"], record["ci_high"] = scores["ci95"]
        record["kmeans_accuracy"] = scores.get("kmeans_accuracy")
        record["train_accuracy"] = scores.get("train_accuracy")
        record["converged"] = scores.get("converged")
        record["macro_f1"] = scores["macro_f1"]
    return record


def headline(result: RunResult) -> str:
    """Return a result's accuracy as text, or its loss if it has none."""
    return f"{result['accuracy']:.1%}" if "accuracy" in result else f"loss {result['loss']:.3f}"


_HEADINGS = {
    "cross": "Each model on every source",
    "f1": "F1",
    "loss": "Each model's loss on every source",
    "seeds": "Over the seeds",
}


def tables_of(study: Study) -> list[Table]:
    """Return every table that the study has results for, the main one first."""
    rows = study.rows
    notes = notes_of(study)
    setting = _describe_setting(rows)
    kinds = [
        *(
            (lines, "cross", "Accuracy in percent of each source's model on every source.")
            for lines in accuracy_tables(rows)
        ),
        (_f1_table(rows), "f1", "F1 in percent."),
        (loss_table(rows), "loss", "Validation loss of each model on every source."),
        (_seed_table(rows), "seeds", "Accuracy in percent over the seeds."),
    ]
    others = [
        Table(lines, name, f"{what} {setting}", notes, heading=_HEADINGS[name])
        for lines, name, what in kinds
        if lines
    ]
    lines = _main_table(rows)
    what = "Validation accuracy in percent, as the mean over the sources or classes."
    if any(row.is_pretrained for row in rows) and not any(row.is_scored for row in rows):
        what = "Validation loss."
    caption = f"{what} {setting}".rstrip()
    csv = records_to_csv(records(study))
    markdown = to_markdown([lines, *others], [caption, *notes])
    return [Table(lines, RESULTS, caption, notes, csv=csv, md=markdown), *others]


def _describe_setting(rows: Sequence[ResultRow]) -> str:
    """Name the finished rows' models and their numbers of images, for a caption."""
    rows = [row for row in rows if row.result]
    if not rows:
        return ""
    models = list(dict.fromkeys(row.model for row in rows))
    text = f"The model is {models[0]}" if len(models) == 1 else f"The models are {listed(models)}"
    text += f", with n = {count_span(n for row in rows for n in row.train_counts)} training"
    val_counts = [sum(line) for row in rows if row.is_scored for line in row.scores["confusion"]]
    if val_counts:
        text += f" and {count_span(val_counts)} validation"
    has_labels = any(row.record and row.record.config.data.labels for row in rows)
    return f"{text} images a {'class' if has_labels else 'source'}."


def _main_table(rows: Sequence[ResultRow]) -> ReportTable:
    """Return each row's scores, with its model and its n if those differ between the rows."""
    lines = [{"run": row.title, **row_cells(row)} for row in rows]
    constant = [name for name in ("model", "n") if len({line[name] for line in lines} - {""}) < 2]
    if all("model.arch" in row.varied for row in rows):  # then a row's name has its model
        constant.append("model")
    return without_idle_columns(lines, constant)


def row_cells(row: ResultRow) -> dict[str, str]:
    """Return a row's cells by their column. Scores are in percent."""
    record = _record(row)
    train_accuracy = percent(record["train_accuracy"])
    if record["converged"] is False:
        train_accuracy += " (did not converge)"
    return {
        "accuracy": percent(record["accuracy"]),
        "95% interval": percent_interval(row.scores["ci95"]) if row.is_scored else "",
        "chance": percent(record["chance"]) if row.is_scored else "",
        "k-means": percent(record["kmeans_accuracy"]),
        "loss": f"{row.losses['loss']:.3f}" if row.is_pretrained else "",
        "paper": percent(record["paper_accuracy"]),
        "training accuracy": train_accuracy,
        "paper's training accuracy": percent(record["paper_train_accuracy"]),
        "n": count_span(row.train_counts) if row.result else "",
        "model": row.model if row.result else "",
        "status": row.status,
    }


def without_idle_columns(lines: list[dict[str, str]], unwanted: Sequence[str] = ()) -> ReportTable:
    """Return lines as a table, less the empty columns, and the status if every line is done."""
    if all(line["status"] == DONE for line in lines):
        unwanted = [*unwanted, "status"]
    header = [
        column
        for column in max(lines, key=len)
        if column not in unwanted and any(line.get(column) for line in lines)
    ]
    return [header, *([line.get(column, "") for column in header] for line in lines)]


def _seed_table(rows: Sequence[ResultRow]) -> ReportTable:
    """Return the mean accuracy over the seeds, or an empty table if the sweep has only one."""
    groups: dict[str, list[float]] = {}
    for row in rows:
        if "training.seed" in row.varied and row.is_scored:
            others = row.settings_but("training.seed")
            name = row.marked(others) if others else "all"
            groups.setdefault(name, []).append(row.scores["accuracy"])
    if not groups:
        return []
    table = [["run", "seeds", "mean accuracy", "standard deviation"]]
    for name, accuracies in groups.items():
        std = percent(statistics.stdev(accuracies)) if len(accuracies) > 1 else ""
        table.append([name, str(len(accuracies)), percent(statistics.mean(accuracies)), std])
    return table


def _f1_table(rows: Sequence[ResultRow]) -> ReportTable:
    """Return the F1 scores of runs on grey images, since the X-ray study reports F1."""
    rows = [row for row in rows if row.is_scored]
    paper_has_f1 = any(row.paper_share("macro_f1") for row in rows)
    if not (paper_has_f1 or any(row.scores["channels"] == 1 for row in rows)):
        return []
    sources = list(dict.fromkeys(name for row in rows for name in row.sources))
    corner = "F1 (and the paper's)" if paper_has_f1 else "F1"
    table = [[corner, *sources, "macro F1"]]
    for row in rows:
        ours = row.scores["per_source_f1"]
        paper = row.paper["per_source_f1"] if row.paper else {}
        per_source = [_f1_cell(ours.get(name), paper.get(name)) for name in sources]
        macro = _f1_cell(row.scores["macro_f1"], row.paper_share("macro_f1"))
        table.append([row.title, *per_source, macro])
    return table


def _f1_cell(ours: float | None, paper: float | str | None) -> str:
    """Format our F1 in percent, with the paper's in brackets if it gives a number."""
    if ours is None:
        return ""
    if isinstance(paper, float):
        return f"{100 * ours:.2f} ({100 * paper:.2f})"
    return f"{100 * ours:.2f}"


def notes_of(study: Study) -> list[str]:
    """Return the caveats that must go wherever the tables do."""
    rows = study.rows
    synthetic = [row.name for row in rows if row.is_synthetic]
    notes = []
    if synthetic and len(synthetic) == sum(bool(row.result) for row in rows):
        notes.append("The images are synthetic.")
    elif synthetic:
        notes.append(describe_synthetic(synthetic))
    return notes + notes_on_runs(rows)


def describe_synthetic(names: Sequence[str]) -> str:
    """Return the note that names the results whose images are synthetic."""
    return f"The images of {listed(names)} are synthetic."


def notes_on_runs(rows: Sequence[ResultRow]) -> list[str]:
    """Return the caveats of some rows, all but the one on synthetic images."""
    notes = []
    if any(row.is_estimate for row in rows):
        notes.append(_ESTIMATE_NOTE)
    notes += cross_notes(rows)
    notes += _seen(rows)
    notes += _patient_overlaps(rows)
    notes += _caveats(rows)
    if any(row.takes_patches for row in rows):
        notes.append(_patch_note(rows))
    compared = [row for row in rows if row.paper]
    if compared:
        citations = dict.fromkeys(row.paper["cite"] for row in rows if row.paper)
        notes.append(f"The paper's figures are from {'; '.join(citations)}.")
        differences = _differences_from_paper(compared)
        if differences:
            notes.append(f"Our runs differ from the paper's: {'; '.join(differences)}.")
    else:
        departures = _shared_departures(rows)
        if departures and not any(row.takes_patches for row in rows):
            notes.append(describe_departures(departures))
    return notes


def _patch_note(rows: Sequence[ResultRow]) -> str:
    """Say what training on patches reads, and in which rows unless it is in all."""
    names = [row.name for row in rows if row.takes_patches]
    where = "" if len(names) == len(rows) else f" (in {listed(names)})"
    return describe_departures([PATCH_DEPARTURE + where])


def _caveats(rows: Sequence[ResultRow]) -> list[str]:
    """Describe each source's caveats once."""
    results = [row.result for row in rows if row.result]
    by_source = {name: of for result in results for name, of in result.get("caveats", {}).items()}
    return [text for name, caveats in by_source.items() for text in describe_caveats(name, caveats)]


def _seen(rows: Sequence[ResultRow]) -> list[str]:
    """Count each class's images that are not scored, by the row that leaves out most."""
    most = Counter[str]()
    for row in rows:
        most |= Counter(row.result["seen"] if row.result else {})
    if not most:
        return []
    return [describe_seen(most) + (" That is the most in any row." if len(rows) > 1 else "")]


def _patient_overlaps(rows: Sequence[ResultRow]) -> list[str]:
    """Describe each pair of sources that shares patients, by the row in which it shares most."""
    results = [row.result for row in rows if row.result]
    overlaps = [overlap for result in results for overlap in result["patient_overlap"]]
    overlaps.sort(key=lambda overlap: overlap["patients"])
    largest = {(overlap["train"], overlap["val"]): overlap for overlap in overlaps}
    return [describe_overlap(largest[pair]) for pair in sorted(largest)]


def _differences_from_paper(rows: Sequence[ResultRow]) -> list[str]:
    """Return each difference once, with the rows that have it unless they all do."""
    row_names: dict[str, list[str]] = {}
    for row in rows:
        for difference in row.paper["differences"] if row.paper else ():
            row_names.setdefault(difference, []).append(row.name)
    phrases = []
    for difference, names in row_names.items():
        if len(names) == len(rows):
            phrases.append(difference)
        elif len(names) <= _MAX_ROWS_NAMED:
            phrases.append(f"{difference} (in {' | '.join(names)})")
        else:
            phrases.append(f"{difference} (in {len(names)} rows)")
    return phrases


def departures_shown(row: ResultRow) -> list[str]:
    """Return a row's departures from the paper's recipe, if it has a paper's sources or figure."""
    if not (row.record and row.result):
        return []
    is_compared = row.paper or has_papers_sources(row.record.config, row.result)
    return row.result["departures"] if is_compared else []


def _shared_departures(rows: Sequence[ResultRow]) -> list[str]:
    """Return the departures from the paper's recipe that every finished row shows."""
    per_row = [departures_shown(row) for row in rows if row.result]
    if not per_row:
        return []
    first, *others = per_row
    return [departure for departure in first if all(departure in other for other in others)]


def describe_head(result: ResultOrEvaluation) -> str:
    """Say which head a probe chose. Any other result gives an empty string."""
    if "head" not in result:
        return ""
    head = result["head"]
    setting = f"C {head['C']:g}" if "C" in head else f"learning rate {head['learning_rate']:g}"
    text = (
        f"The head is that of layer {head['layer']} with {setting}, chosen from "
        f"{len(result['heads'])} on a part of the training split. "
    )
    if "kmeans_accuracy" in result:
        accuracy = result["kmeans_accuracy"]
        low, high = result["kmeans_ci95"]
        text += f"Without labels, k-means gives {accuracy:.1%} ({low:.1%} to {high:.1%}). "
    return text
