"""Writes a run's or a sweep's tables, plots and page."""

from collections import Counter
from pathlib import Path
from typing import Any

from ..errors import DsbError
from ..files import exclusive, write_bytes, write_text
from . import tables
from .entries import DONE, Entry, Study, read_study

PAGE = "report.html"


def write_report(
    folder: Path,
    out: Path | None = None,
    root: Path | None = None,
    images: bool = True,
    tables_only: bool = False,
) -> Path:
    """Returns the page's path. The sweep may be running meanwhile."""
    study, out = read_study(folder), out or folder
    shown = [table for table in (tables.shown_table(study), tables.seed_table(study)) if table]
    notes = tables.notes(study)
    files = {
        "results.csv": tables.to_csv(tables.records(study)),
        "results.md": tables.to_markdown(shown, notes),
        "results.tex": tables.to_latex(shown, notes),
    }
    plots = []
    if not tables_only:
        from .page import render  # these take a second to import
        from .plots import plots_of

        plots = plots_of(study)
        parts = {"tables": shown, "notes": notes, "downloads": dict(files), "plots": plots}
        details = _details(study, root, images)
        about = {"title": study.title, "summary": _summary(study), "entries": study.entries}
        files[PAGE] = render("report.html", **parts, **about, details=details)
    (out / "plots" if plots else out).mkdir(parents=True, exist_ok=True)
    with exclusive(out / ".report.lock", f"Another report is being written to {out}.", wait=60):
        for name, text in files.items():
            write_text(out / name, text)
        for plot in plots:
            write_bytes(out / "plots" / f"{plot.name}.png", plot.png)
    return out / PAGE


def _summary(study: Study) -> str:
    counts, entries = Counter(entry.status for entry in study.entries), study.entries
    question = "Can a network name the dataset that an image comes from?"
    if counts[DONE] == len(entries):
        return question
    listed = ", ".join(f"{count} {status}" for status, count in sorted(counts.items()))
    return f"{question} This report is incomplete: {listed}."


def _facts(entry: Entry) -> str:
    result, arch = entry.result, entry.run.read_record()[0].model.arch
    counts = ", ".join(f"{count:,} of {name}" for name, count in result["train_images"].items())
    departures = "; ".join(result["departures"])
    return (
        f"{arch}, with {result['parameters']:,} parameters, for {result['steps']:,} steps on "
        f"{result['world_size']} x {result['device_name']} ({result['precision']}, "
        f"{result['engine']} engine). Training images: {counts}. "
        + (f"Not the paper's recipe: {departures}. " if departures else "")
        + "Validation images are shown cropped, but otherwise as stored."
    )


def _details(study: Study, root: Path | None, images: bool) -> list[tuple[Any, ...]]:
    from .gallery import Gallery

    gallery, found = Gallery(root), []
    for entry in (entry for entry in study.entries if entry.result):
        facts, shown, missing = "", {}, ""
        try:
            facts = _facts(entry)
            shown = gallery.of(entry) if images else {}
        except (DsbError, OSError) as error:
            missing = str(error)
        found.append((entry, facts, shown, missing))
    return found
