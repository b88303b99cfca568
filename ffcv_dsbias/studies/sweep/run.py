"""`sweep`: from a config to finished runs and their report."""

import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...common.errors import DsbError, printable, require_choice, say_once
from ...common.files import exclusive
from ...common.workspace import StrPath
from ...report.runs.paper import PaperFigures
from ...report.runs.section import section_of
from ...report.runs.study import read_study
from ...report.runs.tables import headline, records
from ...report.terminal.text import describe_section
from ...report.write import PAGE
from ...runs.run_folder import RunFolder
from ...runs.sweep_file import StoredRow, save_sweep
from ...slurm.cluster import Cluster
from ...slurm.schema import SlurmConfig
from ..reports import write_report
from .expand import SweepRow, expand
from .local import run_locally
from .plan import PlannedRun, distinct, plan, register
from .settings import Settings, load_settings
from .slurm import run_on_slurm
from .survey import Survey

if TYPE_CHECKING:
    from .dry_run import DryRun

LAUNCHERS = ("local", "slurm")


def sweep(
    config: StrPath,
    overrides: Mapping[str, Any] | None = None,
    *,
    estimate: bool = False,
    launcher: str = "local",
) -> list[dict[str, Any]]:
    """Train, resume or look up every run of a sweep.

    Args:
        config: The path of a YAML file, or the name of a shipped one such as "triples.yaml".
        overrides: Values by `section.key`, as the flags of `dsb sweep` give them.
        estimate: Whether to score all the combinations with one model trained on every source.
        launcher: "local" to train on this machine, or "slurm" to submit a job for each run.

    Returns:
        The rows of the sweep's results.csv. A run that fails has the status "failed", and the
        others go on.

    Raises:
        DsbError: The input or the set-up is at fault. The message names the remedy.
    """
    settings = load_settings(config, overrides or {})
    folder = run_sweep(settings, estimate, launcher)
    return records(read_study(folder))


def run_sweep(settings: Settings, estimate: bool, launcher: str) -> Path:
    """Train the runs that are due, write the report, and return the sweep's folder."""
    require_choice("launcher", launcher, LAUNCHERS)
    rows = expand(settings, estimate)
    folder = rows[0].asked.run.folder
    survey = Survey([row.trained for row in rows])
    figures = PaperFigures(settings.figures)
    slurm = _slurm_of(settings, launcher)
    cluster = Cluster(slurm, folder / "slurm") if slurm else None
    if RunFolder(folder).record.exists():
        raise DsbError(f"{folder} holds a run of dsb-train. Give the sweep another --run.dir.")
    folder.mkdir(parents=True, exist_ok=True)
    with exclusive(folder / ".lock", f"A sweep is running in {folder}. Wait, or change run.dir."):
        register(rows[0].asked.data.workspace, folder)
        planned = plan(rows, survey)
        runs = distinct(planned)
        due = [run for run in runs if run.is_due]
        for run in runs:
            run.reserve()
            run.collect()
        _save_rows(folder, settings, rows, planned, survey, figures)
        write_report(folder, tables_only=True)
        noun = "run" if len(runs) == 1 else "runs"
        work = "train or test" if any(run.tested_on for run in due) else "train"
        _say(f"{len(runs)} {noun} in {folder}, with {len(due)} to {work}.")
        ended = []

        def report(run: PlannedRun) -> None:
            run.collect()
            ended.append(run)
            _say(f"[{len(ended)}/{len(due)}] {_outcome(run)}")
            with suppress(DsbError):  # an edited table must not stop the runs. The end names it.
                write_report(folder, tables_only=True)

        if due and cluster:
            run_on_slurm(due, cluster, report)
        elif due:
            run_locally(due, settings.sweep.parallel, report)
        write_report(folder)
    return folder


def describe_sweep(folder: Path) -> tuple[str, str | None]:
    """Return a sweep's results as text for a terminal, and its failures if it has any."""
    study = read_study(folder)
    text = f"{describe_section(section_of(study))}\nThe report is {folder / PAGE}"
    failed = [f"  {row.name}: {row.problem}" for row in study.rows if row.problem]
    heading = f"{len(failed)} of {len(study.rows)} failed. Repeat the command to try again."
    return text, "\n".join([heading, *failed]) if failed else None


def _outcome(run: PlannedRun) -> str:
    if run.folder.is_finished(run.tested_on):
        return f"{run.name}: {headline(run.folder.read_result())}"
    return f"{run.name} failed: {run.home.read_failure()}"


def _say(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)


def _save_rows(
    folder: Path,
    settings: Settings,
    rows: Sequence[SweepRow],
    planned: Sequence[PlannedRun],
    survey: Survey,
    figures: PaperFigures,
) -> None:
    described = []
    for row, run in zip(rows, planned, strict=True):
        stored: StoredRow = {
            "name": row.name,
            "labels": row.labels,
            "sources": list(row.asked.data.classes),
            "method": row.method,
            "run": run.folder.path.relative_to(folder).as_posix(),
            "shared_with": None if run.home.path == run.folder.path else str(run.home.path),
            "data": run.data.fingerprints,
            "problem": run.data.problem,
            "paper": figures.beside(row.asked, survey.of(row.asked).training),
        }
        if row.tested_on:
            stored["trained_on"] = row.asked.data.sources[0]
            stored["tested_on"] = {name: run.tested_on[name] for name in row.tested_on}
        described.append(stored)
    title = settings.sweep.title or settings.path.stem
    save_sweep(folder, {"title": title, "against": settings.sweep.against, "rows": described})


def rehearse(settings: Settings, estimate: bool, launcher: str, rate: float | None) -> "DryRun":
    """Check a sweep, and project its costs. Nothing is written."""
    rows = expand(settings, estimate)
    PaperFigures(settings.figures)  # so that a mistake in the table shows now
    survey = Survey([row.trained for row in rows], may_be_unwritten=True)

    from .dry_run import dry_run  # which imports torch

    logs = rows[0].asked.run.folder / "slurm"
    return dry_run(distinct(plan(rows, survey)), rate, _slurm_of(settings, launcher), logs)


def _slurm_of(settings: Settings, launcher: str) -> SlurmConfig | None:
    if launcher == "slurm":
        return settings.slurm
    if settings.slurm != SlurmConfig():
        say_once("The slurm keys do nothing without --launcher slurm.")
    return None
