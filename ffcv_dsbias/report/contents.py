"""Reads some folders, and makes the sections of their report."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path

from ..common.errors import DsbError
from ..common.privacy import without_folders
from ..runs.sweep_file import SWEEP
from .overview import Overview
from .parts.section import Section, SectionFile
from .runs.cross_accuracy import cross_notes
from .runs.section import section_of
from .runs.study import Study, holds_study, read_study

_WHY_FAILED = "a report with --images gives the cause."


class Contents:
    """What a report on some folders shows.

    Args:
        section_files: The other studies' files, in the order of their sections.
        folders: The folders of runs, sweeps and other studies. One given twice counts once.
        root: The workspace, if it has moved since the runs.
        show_samples: Whether images, file names and participants may be shown. With None they are,
            unless some source has patients.

    Attributes:
        studies: The results of each run and sweep, by its folder.
        withheld: Whether samples are left out because of patients.
        overview: The section with the table of all the folders, if several have results for it.
        sections: Every section, in the page's order.
    """

    def __init__(
        self,
        section_files: Sequence[SectionFile],
        folders: Sequence[Path],
        root: Path | None,
        show_samples: bool | None,
    ) -> None:
        self._files = section_files
        self._root = root
        folders = list(dict.fromkeys(folder.resolve() for folder in folders))
        studies = {folder: read_study(folder) for folder in folders if holds_study(folder)}
        rows = [row for study in studies.values() for row in study.rows]
        places = self._places(folders, studies)
        self.withheld = show_samples is None and (
            any(row.has_patients for row in rows)
            or any(file.has_patients(place) for place, file in places)
        )
        self._show_samples = show_samples is not False and not self.withheld
        workspaces = [row.record.config.data.workspace for row in rows if row.record]
        self._known_paths = {
            *folders,
            *(row.run.path for row in rows),
            *workspaces,
            Path.home() / "_",
        }
        self.studies = {folder: self.as_shown(study) for folder, study in studies.items()}
        found = [(place, file.section(place, self._show_samples)) for place, file in places]
        self._names = _short_names([*folders, *(place for place, _ in found)])
        scores = [(self._names[place], section.score) for place, section in found if section.score]

        self.overview = None
        if len(self.studies) + len(scores) > 1:
            overview = Overview(
                {self._names[f]: study for f, study in self.studies.items()}, scores
            )
            self.overview = overview.section()
            self.sections = [self.overview, *self._sections_under(overview)]
        else:
            self.sections = [self._study_section(study) for study in self.studies.values()]
        titles = [section.title for _, section in found]
        for place, section in found:
            if titles.count(section.title) > 1:
                section = dataclasses.replace(
                    section, title=f"{section.title} ({self._names[place]})"
                )
            self.sections.append(section)
        if not self._show_samples:
            self.sections = [section.mapped(self.as_shown_text) for section in self.sections]
            self.overview = self.overview and self.sections[0]

    def as_shown(self, study: Study) -> Study:
        """Return a study without its paths and its failures' causes, if it may name no file."""
        if self._show_samples:
            return study
        rows = [
            dataclasses.replace(
                row,
                name=self.as_shown_text(row.name),
                varied={key: self.as_shown_text(text) for key, text in row.varied.items()},
                problem=row.problem and _WHY_FAILED,
            )
            for row in study.rows
        ]
        return dataclasses.replace(study, rows=rows)

    def as_shown_text(self, text: str) -> str:
        """Return a text without its absolute paths, if those may not be shown."""
        return text if self._show_samples else without_folders(text, self._known_paths)

    @property
    def title(self) -> str:
        """The page's title, which is that of its first section."""
        return self.sections[0].title

    def _places(
        self, folders: Sequence[Path], studies: Mapping[Path, Study]
    ) -> list[tuple[Path, SectionFile]]:
        """Return the studies' files in the folders and in their runs', each with its folder."""
        places = []
        for folder in folders:
            study = studies.get(folder)
            if not study and not any((folder / file.name).is_file() for file in self._files):
                raise DsbError(
                    f"{folder} has neither run.json nor sweep.json, nor any of "
                    f"{', '.join(file.name for file in self._files)}. Give the run.dir of a run "
                    "or a sweep, or another command's --out."
                )
            places += [folder, *(row.run.path.resolve() for row in (study.rows if study else ()))]
        return [
            (place, file)
            for place in dict.fromkeys(places)
            for file in self._files
            if (place / file.name).is_file()
        ]

    def _sections_under(self, overview: Overview) -> list[Section]:
        """Return a section for each sweep, and one for all the single runs, which share plots."""
        runs = [folder for folder in self.studies if not (folder / SWEEP).is_file()]
        studies = [study for folder, study in self.studies.items() if folder not in runs]
        if len(runs) == 1:
            studies.insert(0, self.studies[runs[0]])
        elif runs:
            rows = []
            for folder in runs:
                name = self._names[folder]
                (row,) = self.studies[folder].rows
                (letter,) = overview.letters_of[name]
                rows.append(dataclasses.replace(row, name=f"{name} [{letter}]" if letter else name))
            studies.insert(0, Study("The single runs, each with the letter of its data", rows))
        sections = []
        for study in studies:  # the overview has their main tables, and the notes on those
            section = self._study_section(study)
            notes = cross_notes(study.rows)
            sections.append(dataclasses.replace(section, tables=section.tables[1:], notes=notes))
        return sections

    def _study_section(self, study: Study) -> Section:
        from .runs.details import details_of  # the gallery's imports are slow

        runs = details_of(study, self._root, self._show_samples)
        return dataclasses.replace(section_of(study), runs=runs)


def _short_names(folders: Sequence[Path]) -> dict[Path, str]:
    """Name each folder by as few of its last parts as tell it from the others."""
    names = {}
    for folder in folders:
        others = [other for other in folders if other != folder]
        length = 1
        while any(other.parts[-length:] == folder.parts[-length:] for other in others):
            length += 1
        names[folder] = str(Path(*folder.parts[-length:]))
    return names
