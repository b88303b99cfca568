"""The tables of a run's or a sweep's results, and the notes that go with them."""

import statistics
from collections.abc import Sequence
from typing import Any

from ...runs.patient_overlap import describe_overlap
from ...selection.class_matching import listed
from ..parts.cells import ReportTable, count_span, percent, percent_interval
from ..parts.export import records_to_csv, to_markdown
from ..parts.table import Table
from .cross_accuracy import accuracy_tables, cross_fields, cross_notes
from .cross_loss import loss_table
from .paper import has_papers_sources
from .study import DONE, ResultRow, Study

FORMAT_VERSION = 1
RESULTS = "results"
_MAX_ROWS_NAMED = 3
_ESTIMATE_NOTE = (
    "An estimate is not a run of its own: one model, trained on all the sources, is scored with "
    "its logits restricted to the row's."
)


def records(study: Study) -> list[dict[str, Any]]:
    """Return a dict for each row, as results.csv has them. Accuracies go from 0 to 1."""
    tested_on = list(dict.fromkeys(name for row in study.rows for name in row.tested_on))
    return [_record(row) | cross_fields(row, tested_on) for row in study.rows]


def _record(row: ResultRow) -> dict[str, Any]:
    result = row.result
    ci_low, ci_high = result.get("ci95", (None, None))
    return {
        "name": row.name,
        "sources": ",".join(row.sources),
        "accuracy": result.get("accuracy"),
        "ci_low": ci_low,
        "ci_high": ci_high,
        "paper_accuracy": row.paper.get("accuracy"),
        "method": row.method,
        "status": row.status,
        "chance": None if "loss" in result else 1 / len(row.sources),
        "loss": result.get("loss"),
        "kmeans_accuracy": result.get("kmeans_accuracy"),
        "train_accuracy": result.get("train_accuracy"),
        "converged": result.get("converged"),
        "paper_train_accuracy": row.paper.get("train_accuracy"),
        "macro_f1": result.get("macro_f1"),
        "paper_macro_f1": row.paper.get("macro_f1"),
        "paper_differences": "; ".join(row.paper.get("differences", ())) or None,
        "parameters": result.get("parameters"),
        "images_per_second": result.get("images_per_second"),
        "synthetic": result.get("synthetic"),
        "run": str(row.run.path),
        "error": row.problem,
        "format_version": FORMAT_VERSION,
    }


def headline(result: dict[str, Any]) -> str:
    """Return a result's accuracy as text, or its loss if it has none."""
    return f"{result['accuracy']:.1%}" if "accuracy" in result else f"loss {result['loss']:.3f}"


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
        Table(lines, name, f"{what} {setting}", notes) for lines, name, what in kinds if lines
    ]
    lines = _main_table(rows)
    what = "Validation accuracy in percent, as the mean over the sources or classes."
    if "loss" in lines[0] and "accuracy" not in lines[0]:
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
    val_counts = [sum(line) for row in rows for line in row.result.get("confusion", ())]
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
    result = row.result
    train_accuracy = percent(result.get("train_accuracy"))
    if result.get("converged") is False:
        train_accuracy += " (did not converge)"
    return {
        "accuracy": percent(result.get("accuracy")),
        "95% interval": percent_interval(result.get("ci95", [])),
        "chance": percent(result.get("chance")),
        "k-means": percent(result.get("kmeans_accuracy")),
        "loss": f"{result['loss']:.3f}" if "loss" in result else "",
        "paper": percent(row.paper.get("accuracy")),
        "training accuracy": train_accuracy,
        "paper's training accuracy": percent(row.paper.get("train_accuracy")),
        "n": count_span(row.train_counts) if result else "",
        "model": row.model if result else "",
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
            if len(row.varied) == 1:
                name = "all"
            else:
                name = row.title.replace(f", {row.varied['training.seed']}", "")
            groups.setdefault(name, []).append(row.result["accuracy"])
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
    paper_has_f1 = any(row.paper.get("macro_f1") for row in rows)
    if not (paper_has_f1 or any(row.result["channels"] == 1 for row in rows)):
        return []
    sources = list(dict.fromkeys(name for row in rows for name in row.sources))
    corner = "F1 (and the paper's)" if paper_has_f1 else "F1"
    table = [[corner, *sources, "macro F1"]]
    for row in rows:
        ours = row.result["per_source_f1"]
        paper = row.paper.get("per_source_f1", {})
        per_source = [_f1_cell(ours.get(name), paper.get(name)) for name in sources]
        macro = _f1_cell(row.result["macro_f1"], row.paper.get("macro_f1"))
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
    notes = []
    synthetic = [row.name for row in rows if row.result.get("synthetic")]
    if synthetic and len(synthetic) == sum(bool(row.result) for row in rows):
        notes.append("The images are synthetic.")
    elif synthetic:
        notes.append(f"The images of {listed(synthetic)} are synthetic.")
    if any(row.is_estimate for row in rows):
        notes.append(_ESTIMATE_NOTE)
    notes += cross_notes(rows)
    notes += _patient_overlaps(rows)
    compared = [row for row in rows if row.paper]
    if compared:
        citations = dict.fromkeys(row.paper["cite"] for row in compared)
        notes.append(f"The paper's figures are from {'; '.join(citations)}.")
        differences = _differences_from_paper(compared)
        if differences:
            notes.append(f"Our runs differ from the paper's: {'; '.join(differences)}.")
    else:
        departures = _shared_departures(rows)
        if departures:
            notes.append(f"Not the paper's recipe: {'; '.join(departures)}.")
    return notes


def _patient_overlaps(rows: Sequence[ResultRow]) -> list[str]:
    """Describe each pair of sources that shares patients, by the row in which it shares most."""
    overlaps = [overlap for row in rows for overlap in row.result.get("patient_overlap", ())]
    overlaps.sort(key=lambda overlap: overlap["patients"])
    largest = {(overlap["train"], overlap["val"]): overlap for overlap in overlaps}
    return [describe_overlap(largest[pair]) for pair in sorted(largest)]


def _differences_from_paper(rows: Sequence[ResultRow]) -> list[str]:
    """Return each difference once, with the rows that have it unless they all do."""
    row_names: dict[str, list[str]] = {}
    for row in rows:
        for difference in row.paper["differences"]:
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
    if row.record and (row.paper or has_papers_sources(row.record.config, row.result)):
        return row.result["departures"]
    return []


def _shared_departures(rows: Sequence[ResultRow]) -> list[str]:
    """Return the departures from the paper's recipe that every finished row shows."""
    per_row = [departures_shown(row) for row in rows if row.result]
    if not per_row:
        return []
    first, *others = per_row
    return [departure for departure in first if all(departure in other for other in others)]


def describe_head(result: dict[str, Any]) -> str:
    """Say which head a probe chose. Any other result gives an empty string."""
    head = result.get("head")
    if not head:
        return ""
    setting = f"C {head['C']:g}" if "C" in head else f"learning rate {head['learning_rate']:g}"
    text = (
        f"The head is that of layer {head['layer']} with {setting}, chosen from "
        f"{len(result['heads'])} on a part of the training split. "
    )
    kmeans_accuracy = result.get("kmeans_accuracy")
    if kmeans_accuracy is not None:
        low, high = result["kmeans_ci95"]
        text += f"Without labels, k-means gives {kmeans_accuracy:.1%} ({low:.1%} to {high:.1%}). "
    return text
