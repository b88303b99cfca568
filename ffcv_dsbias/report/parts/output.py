"""An output folder, in which only the files that we wrote are ever replaced or removed."""

import base64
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
_DOWNLOAD = re.compile(rb'<a download="([\w-]+\.\w+)" href="[^,]*,([^"]*)"')
_OUR_WIDTH = b"/MediaBox [ 0 0 234 "
_RESULTS = ("results.csv", "results.md", "results.tex")

_Digests = dict[str, list[str]]
"""The SHA-256s that each file may have: its last, or while it is replaced its next too."""


class OutputFolder:
    """The files that one `owner`, such as a report or a study, keeps in a folder."""

    def __init__(self, path: Path, owner: str) -> None:
        self._path = path
        self._owner = owner

    def require_free(self, names: Iterable[str]) -> None:
        """Raise DsbError if writing any of these files would replace one that is not ours."""
        ours = self._ours(self._read(), names := list(names))
        for name in names:
            path = self._path / name
            if (path.exists() or path.is_symlink()) and not _is_one_of(path, ours.get(name)):
                raise DsbError(
                    f"{path} is not a file that we wrote, or has been edited since, so it is not "
                    "replaced. Move it away, or give --out another folder."
                )

    def write(self, files: Mapping[str, bytes], removes_others: bool = True) -> None:
        """Write some files, and remove the owner's earlier ones that are not among them."""
        with in_turn(self._path / ".dsb-files.lock"):
            self.require_free(files)
            record = self._read()
            earlier = self._ours(record, files)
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

    def _ours(self, record: dict[str, _Digests], wanted: Iterable[str]) -> _Digests:
        """Return the owner's files. Release 0.1.0 kept no record, so its are told by content."""
        if self._owner in record:
            return record[self._owner]
        if self._owner == PAGE:
            return _files_of_an_old_report(self._path)
        names = (name for name in wanted if not name.endswith((".csv", ".txt", ".parquet")))
        return _as_they_are(self._path, names) if _is_result(self._path / self._owner) else {}


def _files_of_an_old_report(folder: Path) -> _Digests:
    """Return an old page, its plots, and those tables that are still as it holds them."""
    ours: _Digests = {}
    page = (folder / PAGE).read_bytes() if (folder / PAGE).is_file() else b""
    if _FOOTER in page:
        downloads = [(name.decode(), data) for name, data in _DOWNLOAD.findall(page)]
        digests = [hashlib.sha256(base64.b64decode(data)).hexdigest() for _, data in downloads]
        tables = [f"tables/{name}" for name, _ in downloads if name not in _RESULTS]
        plots = [
            f"plots/{path.stem}.{kind}"
            for path in folder.glob("plots/*.pdf")
            if _OUR_WIDTH in (pdf := path.read_bytes()) and b"/CreationDate" not in pdf
            for kind in ("pdf", "png")
        ]
        ours = dict.fromkeys([*tables, *_RESULTS], digests) | _as_they_are(folder, [PAGE, *plots])
    if (folder / "sweep.json").is_file() and _is_result(folder / "results.csv"):
        ours |= _as_they_are(folder, _RESULTS)  # which a sweep writes again after each run
    return ours


def _is_result(path: Path) -> bool:
    return path.is_file() and b"format_version" in path.read_bytes()[:1000]


def _as_they_are(folder: Path, names: Iterable[str]) -> _Digests:
    return {name: [_digest(folder / name)] for name in names if (folder / name).is_file()}


def _is_inside(name: str) -> bool:
    return not Path(name).is_absolute() and ".." not in Path(name).parts


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _is_one_of(path: Path, digests: list[str] | None) -> bool:
    return path.is_file() and _digest(path) in (digests or [])
