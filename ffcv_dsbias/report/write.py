"""Writes the tables, plots and page for whatever results some folders hold."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from .contents import Contents
from .parts.output import PAGE, OutputFolder
from .parts.section import SectionFile
from .runs.study import holds_study, read_study
from .runs.tables import RESULTS, tables_of

if TYPE_CHECKING:
    from .parts.drawing import Plot

_PLOT_FORMATS = ("png", "pdf")
_LONGEST_PREFIX = 50


def write_report(
    section_files: Sequence[SectionFile],
    folder: Path,
    out: Path | None = None,
    root: Path | None = None,
    images: bool | None = None,
    tables_only: bool = False,
    also: Sequence[Path] = (),
    beside: Sequence[Path] = (),
) -> Path:
    """Write a report, and return the page's path. A sweep may be running meanwhile.

    Args:
        section_files: The other studies' files, in the order of their sections.
        folder: A run's, a sweep's or another study's folder.
        out: Where to write, if not in `folder`.
        root: The workspace, if it has moved since the runs.
        images: Whether the page may show images, file names and participants. By default it
            does unless some source has patients.
        tables_only: Write only a run's or a sweep's results.csv, .md and .tex, which is quick.
        also: Further folders, which are added to the page and to its table. An audit or a
            comparison that is added in this way to one run or sweep stays out of results.csv.
        beside: Further folders, on a level with `folder`.
    """
    out = out or folder
    plots: list[Plot] = []
    if tables_only:
        texts = tables_of(read_study(folder))[0].files()
    else:
        contents = Contents(section_files, [folder, *beside, *also], root, images)
        texts = dict(_table_files(contents)) | _results_files(contents, out, bool(beside))
        texts[PAGE], plots = _render_page(contents)
    pictures = {
        f"plots/{one.name}.{kind}": one.render(kind) for one in plots for kind in _PLOT_FORMATS
    }

    files = {name: text.encode(errors="backslashreplace") for name, text in texts.items()}
    OutputFolder(out, PAGE).write(files | pictures, removes_others=not tables_only)
    return out / PAGE


def page_of(section_files: Sequence[SectionFile], folder: Path, root: Path | None = None) -> str:
    """Return the HTML of a folder's report, and write nothing. See `write_report`."""
    page, _ = _render_page(Contents(section_files, [folder], root, show_samples=None))
    return page


def _results_files(contents: Contents, out: Path, has_peers: bool) -> dict[str, str]:
    """Return results.csv, .md and .tex. In a run's or a sweep's folder they are always its own."""
    own = None
    if len(contents.studies) == 1 and not (has_peers and contents.overview):
        (own,) = contents.studies.values()
    elif holds_study(out):
        own = read_study(out)
    if own:
        return tables_of(contents.as_shown(own))[0].mapped(contents.as_shown_text).files()
    return contents.overview.tables[0].files(RESULTS) if contents.overview else {}


def _table_files(contents: Contents) -> Iterator[tuple[str, str]]:
    """Yield the path and text of each file in tables/. A table whose name is taken is renamed."""
    taken: list[str] = []
    for section in (part for whole in contents.sections for part in whole.with_parts()):
        for table in [*section.tables, *section.long_tables]:
            taken.append(table.name)
            if taken.count(table.name) > 1:
                table.name += f"-{taken.count(table.name)}"
            if table.name != RESULTS:
                yield from ((f"tables/{name}", text) for name, text in table.files().items())


def _render_page(contents: Contents) -> tuple[str, list["Plot"]]:
    """Return the page's HTML, and every plot on it."""
    from .page import render
    from .parts.drawing import styled  # these take a second to import

    drawn = []
    taken: Counter[str] = Counter()
    for whole in contents.sections:
        # In a joined report, the files are named by their section.
        is_own = whole is contents.sections[0]
        prefix = (
            ""
            if is_own
            else re.sub(r"\W+", "-", whole.title.lower())[:_LONGEST_PREFIX].strip("-") + "-"
        )
        for section in whole.with_parts():
            with styled():
                plots = section.draw_plots()
            for number, plot in enumerate(plots):
                name = prefix + plot.name
                taken[name] += 1
                plots[number] = replace(plot, name=name + f"-{taken[name]}" * (taken[name] > 1))
            drawn.append((section, plots))
    page = render("report.html", title=contents.title, sections=drawn, withheld=contents.withheld)
    return page, [plot for _, plots in drawn for plot in plots]
