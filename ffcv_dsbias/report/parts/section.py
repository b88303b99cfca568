"""A section of a report, and the file that it is made from."""

import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, TypeVar, cast

from ...common.errors import DamagedFileError
from ...common.files import read_json
from .output import PAGE, OutputFolder
from .table import Table

if TYPE_CHECKING:
    from .drawing import Plot

Content = TypeVar("Content", bound=Mapping[str, Any])


@dataclass(frozen=True)
class Picture:
    """A small JPEG of a sample, and the key of its original."""

    jpeg: bytes
    key: str


@dataclass(frozen=True)
class Strip:
    """A row of pictures under a title. With `in_pairs`, each two belong together."""

    title: str
    pictures: list[Picture]
    in_pairs: bool = False


@dataclass(frozen=True)
class Thumbnail:
    """A validation image on the page, with the source that the model took it for."""

    jpeg: bytes
    key: str
    pred: str
    confidence: float


@dataclass
class RunDetails:
    """What the page shows of one finished row, under a heading that unfolds."""

    heading: str
    description: str = ""
    gallery: dict[str, dict[str, list[Thumbnail]]] = field(default_factory=dict)
    why_no_images: str = ""


@dataclass(frozen=True)
class Score:
    """A study's main accuracy, for the table of a report on several folders.

    Attributes:
        kind: The kind of study, such as "audit".
        model: The classifier, and what it sees.
        images: The number of images of each source.
        separates: Whether the study found that the sources differ.
    """

    kind: str
    model: str
    images: dict[str, int]
    accuracy: float
    ci95: list[float]
    separates: bool
    synthetic: bool


@dataclass(frozen=True)
class Section:
    """What a report shows of one study.

    It opens with `answer`, its finding in a sentence. Then come the paragraphs, failures, commands,
    tables, notes, plots, strips, long tables, runs, and last the `parts`, each under its own title.

    `draw_plots` is called only for a page. Matplotlib takes a second to import, so a section's
    module imports `drawing` inside that function.
    """

    title: str
    paragraphs: list[str] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    draw_plots: Callable[[], list["Plot"]] = list
    commands: list[str] = field(default_factory=list)
    strips: list[Strip] = field(default_factory=list)
    long_tables: list[Table] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    runs: list[RunDetails] = field(default_factory=list)
    score: Score | None = None
    parts: list["Section"] = field(default_factory=list)
    answer: str = field(kw_only=True)

    def mapped(self, change: Callable[[str], str]) -> "Section":
        """Return the section with all its sentences and tables passed through a function."""
        return replace(
            self,
            title=change(self.title),
            answer=change(self.answer),
            paragraphs=list(map(change, self.paragraphs)),
            notes=list(map(change, self.notes)),
            failures=list(map(change, self.failures)),
            tables=[table.mapped(change) for table in self.tables],
            long_tables=[table.mapped(change) for table in self.long_tables],
            runs=[
                replace(run, heading=change(run.heading), description=change(run.description))
                for run in self.runs
            ],
            parts=[part.mapped(change) for part in self.parts],
        )

    def with_parts(self) -> list["Section"]:
        """Return the section and then its parts."""
        return [self, *self.parts]


@dataclass(frozen=True)
class SectionFile(Generic[Content]):
    """A JSON file that a study saves, and the function that makes a section of it.

    `Content` is the `TypedDict` that declares what the file holds.

    Attributes:
        name: The file's name in the study's folder.
        make_section: Called with the file's content, its folder and `show_samples`. When that is
            false (`--no-images`), the section must show no image, file name or participant.
        format_version: The version that is written, and the newest that is read.
        upgraded: Takes what any release stored, and returns it in today's layout.
    """

    name: str
    make_section: Callable[[Content, Path, bool], Section]
    format_version: int = 1
    upgraded: Callable[[dict[str, Any]], Any] = dict

    def save(
        self, folder: Path, content: Content, beside: Mapping[str, bytes] | None = None
    ) -> None:
        """Write the file into `folder`, with its format version, and some files that go with it."""
        versioned = {"format_version": self.format_version, **content}
        text = json.dumps(versioned, indent=2, allow_nan=False) + "\n"
        OutputFolder(folder, self.name).write({**(beside or {}), self.name: text.encode()})

    def require_free(self, folder: Path, beside: Iterable[str] = ()) -> None:
        """Raise DsbError now if saving it, or its report, would later replace another's file."""
        OutputFolder(folder, self.name).require_free([self.name, *beside])
        OutputFolder(folder, PAGE).require_free([PAGE])

    def has_patients(self, folder: Path) -> bool:
        """Return whether the study in `folder` is of images with patients."""
        return bool(self.load(folder).get("has_patients"))

    def load(self, folder: Path) -> Content:
        """Return the content of the file in `folder`."""
        return cast(Content, self.upgraded(read_json(folder / self.name, self.format_version)))

    def section(self, folder: Path, show_samples: bool = True) -> Section:
        """Return the section for the file in `folder`."""
        try:
            return self.make_section(self.load(folder), folder, show_samples)
        except (KeyError, TypeError, IndexError, ValueError) as error:
            raise DamagedFileError(
                f"{folder / self.name} is damaged ({error!r}). Repeat the command that made it."
            ) from None
