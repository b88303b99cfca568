"""An output folder, in which only the files that we wrote are ever replaced or removed."""

import hashlib
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from ...common.errors import DsbError
from ...common.files import in_turn, read_json, write_bytes, write_json
from ...common.workspace import OUTPUT_MARKER

RECORD = ".dsb-files.json"
PAGE = "report.html"
_FORMAT_VERSION = 1
_FOOTER = b"<footer>Made by ffcv-dsbias 0.1."

_Digests = dict[str, list[str]]
"""The SHA-256s that each file may have: its last, or while it is replaced its next too."""


class OutputFolder:
    """The files that one `owner`, such as a report or a study, keeps in a folder."""

    def __init__(self, path: Path, owner: str) -> None:
        self._path = path
        self._owner = owner

    def require_free(self, names: Iterable[str]) -> None:
        """Raise DsbError if writing any of these files would replace one that is not ours."""
        ours = self._read().get(self._owner)
        for name in names:
            path = self._path / name
            if not (path.exists() or path.is_symlink()):
                continue
            if not (
                self._is_unrecorded_work(name) if ours is None else _is_one_of(path, ours.get(name))
            ):
                raise DsbError(
                    f"{path} is not a file that we wrote, or has been edited since, so it is not "
                    "replaced. Move it away, or give --out another folder."
                )

    def write(self, files: Mapping[str, bytes], removes_others: bool = True) -> None:
        """Write some files, and remove the owner's earlier ones that are not among them."""
        with in_turn(self._path / ".dsb-files.lock"):
            self.require_free(files)
            record = self._read()
            earlier = record.get(self._owner)
            if earlier is None:
                names = (name for name in [*files, *self._unrecorded_tables()])
                earlier = {
                    name: [_digest(self._path / name)]
                    for name in names
                    if (self._path / name).is_file()
                }
            digests = {name: [hashlib.sha256(data).hexdigest()] for name, data in files.items()}
            either = {
                name: [*earlier.get(name, []), *digests.get(name, [])] for name in earlier | digests
            }
            self._save(record | {self._owner: either})
            for name, data in files.items():
                (self._path / name).parent.mkdir(exist_ok=True)
                write_bytes(self._path / name, data)
                if name.endswith(".png"):
                    (self._path / name).with_name(OUTPUT_MARKER).touch()
            for name in earlier.keys() - files.keys() if removes_others else ():
                if _is_one_of(self._path / name, earlier[name]):
                    (self._path / name).unlink()
            self._save(record | {self._owner: digests if removes_others else earlier | digests})

    def _read(self) -> dict[str, _Digests]:
        path = self._path / RECORD
        owners = read_json(path, _FORMAT_VERSION)["owners"] if path.exists() else {}
        return {
            owner: {name: digests for name, digests in files.items() if _is_inside(name)}
            for owner, files in owners.items()
        }

    def _save(self, owners: dict[str, _Digests]) -> None:
        write_json(self._path / RECORD, {"format_version": _FORMAT_VERSION, "owners": owners})

    def _unrecorded_page(self) -> bytes:
        """Return the folder's page if release 0.1.0 wrote it, which kept no record."""
        path = self._path / PAGE
        content = path.read_bytes() if path.is_file() else b""
        return content if _FOOTER in content else b""

    def _unrecorded_tables(self) -> list[str]:
        page = self._unrecorded_page().decode(errors="replace") if self._owner == PAGE else ""
        return [f"tables/{name}" for name in re.findall(r'<a download="([\w-]+\.\w+)"', page)]

    def _is_unrecorded_work(self, name: str) -> bool:
        """Return whether a file is one of release 0.1.0's, by its content or its companions'."""
        main = self._path / ("results.csv" if self._owner == PAGE else self._owner)
        has_results = main.is_file() and b"format_version" in main.read_bytes()[:1000]
        if self._owner != PAGE:
            return has_results and not name.endswith((".csv", ".txt", ".parquet"))
        return has_results if name.startswith("results.") else bool(self._unrecorded_page())


def _is_inside(name: str) -> bool:
    return not Path(name).is_absolute() and ".." not in Path(name).parts


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _is_one_of(path: Path, digests: list[str] | None) -> bool:
    return path.is_file() and _digest(path) in (digests or [])
