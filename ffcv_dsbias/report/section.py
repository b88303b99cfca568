"""A part of a report that is made from one study's own file."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import DamagedFileError
from ..files import read_json, write_json

if TYPE_CHECKING:
    from .figure import Plot

Table = list[list[str]]


@dataclass(frozen=True)
class Section:
    """Its plots are drawn only when they are wanted, since Matplotlib takes a second to import."""

    title: str
    paragraphs: list[str] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    plots: Callable[[], list["Plot"]] = list


@dataclass(frozen=True)
class Findings:
    """A kind of JSON file. `describe` takes its content, its folder, and if images may show."""

    name: str
    describe: Callable[[dict[str, Any], Path, bool], Section]
    format_version: int = 1

    def save(self, folder: Path, content: dict[str, Any]) -> None:
        write_json(folder / self.name, {"format_version": self.format_version, **content})

    def load(self, folder: Path) -> dict[str, Any]:
        return read_json(folder / self.name, self.format_version)

    def section(self, folder: Path, images: bool = True) -> Section:
        try:
            return self.describe(self.load(folder), folder, images)
        except (KeyError, TypeError, IndexError, ValueError) as error:
            raise DamagedFileError(
                f"{folder / self.name} is damaged ({error!r}). Repeat the command that made it."
            ) from None
