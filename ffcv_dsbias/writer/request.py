"""Whether a written source is the one that a command asks for.

A manifest has no paths, so that it is the same wherever the images lie. The request that made a
source is therefore kept beside its folder, in .NAME.request.
"""

import dataclasses
import hashlib
import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NotRequired, TypedDict, cast

import pyarrow.parquet as pq

from ..common.errors import DsbError, say_once
from ..common.files import read_json, write_json
from ..common.privacy import public_url
from ..config.write_keys import as_flag
from ..store.manifest import FILES, MANIFEST, SAMPLES, Kind, Manifest
from .assemble.notes import Notes
from .options import KEYS, options_in_manifest

_FORMAT_VERSION = 1


class _Record(TypedDict):
    """The content of .NAME.request."""

    format_version: int
    files: str  # the SHA-256 of the manifest that the request gave
    options: dict[str, Any]
    originals: NotRequired[int | None]  # their `stamp_of_files`
    notes: NotRequired[Notes]


class AlreadyWritten(DsbError):
    """The source exists, and was made by this same request."""


@dataclass(frozen=True)
class Request:
    """The options that decide a source's content, by the names of `write`'s arguments.

    `originals` returns a number that changes with the files under its path, or None if none can be
    had.
    """

    options: dict[str, Any]
    originals: Callable[[], int | None]

    def save(self, folder: Path, partial: Path, notes: Notes) -> None:
        """Record that the files in `partial`, which is to become `folder`, answer this request."""
        record = _Record(
            format_version=_FORMAT_VERSION,
            files=_identity(partial),
            options=self.options,
            originals=self.originals(),
            notes=notes,
        )
        write_json(_record_of(folder), dict(record))

    def refuse_written(self, folder: Path) -> None:
        """Raise AlreadyWritten if `folder` answers this request, or DsbError if another."""
        if not (folder / MANIFEST).exists():
            if any((folder / name).exists() for name in FILES):
                raise DsbError(f"{folder} holds other files. Pass --overwrite to replace them.")
            return
        record = _record_in(folder)
        recorded = record["options"] if record else None
        if recorded is None and "like" in self.options:
            differences = ["like"]
        elif recorded is None:
            differences = self._differences_from_manifest(folder)
        elif ("like" in recorded) != ("like" in self.options):
            differences = ["like"]
        else:
            # An option that is newer than the record had its default.
            made_with = _as_stored({name: key.default for name, key in KEYS.items()}) | recorded
            made_with["path"] = public_url(made_with["path"])
            asked = _as_stored(self.options)
            differences = [name for name in asked if made_with.get(name) != asked[name]]
        if differences:
            flags = ", ".join(_flag(name) for name in differences)
            raise DsbError(
                f"{folder} holds another sample, which differs in {flags}. Pass --overwrite to "
                "replace it, or choose another name."
            )
        stamp = record.get("originals") if record else None
        if stamp is not None and self.originals() not in (None, stamp):
            raise DsbError(
                f"The files in {self.options['path']} have changed since {folder} was written. "
                "Pass --overwrite to sample them again, or choose another name."
            )
        if recorded is None:
            say_once(f"{folder} has the settings asked for, but no record of its --path.")
        raise AlreadyWritten(f"{folder} is already written. Pass --overwrite to replace it.")

    def _differences_from_manifest(self, folder: Path) -> list[str]:
        """Compare what can be compared for a source that was copied, or has no record."""
        manifest = Manifest.load(folder)
        asked = self.options
        made_with = options_in_manifest(manifest.settings)
        if asked["n_val"] is None:  # the manifest has the number that this came to
            del made_with["n_val"]
        if "as_encoded" not in manifest.settings:  # which was no choice then
            del made_with["as_encoded"]
        names = [name for name in made_with if made_with[name] != asked[name]]
        shards = manifest.origin.get("shards")
        if shards and shards["used"] != asked["shards"]:
            names.append("shards")
        if asked["filter"] and "filtered" not in manifest.origin.get("left_out", ()):
            names.append("filter")
        if manifest.kind is not Kind.SAMPLED or _is_from_elsewhere(folder, Path(asked["path"])):
            names.append("path")
        return names


def with_notes(manifest: Manifest, folder: Path) -> Manifest:
    """Return a source's manifest with the files' names that only its owner is shown."""
    record = _record_in(folder)
    if not record or "notes" not in record:
        return manifest
    return dataclasses.replace(manifest, origin={**manifest.origin, **record["notes"]})


def path_of_originals(folder: Path) -> str | None:
    """Return the --path that a source was written from, if that was recorded here."""
    record = _record_in(folder) if (folder / MANIFEST).exists() else None
    path = record["options"]["path"] if record and "like" not in record["options"] else None
    return None if path is None or path.startswith("<") else path  # as a dataset in Python does


def _flag(name: str) -> str:
    return "its recipe" if name == "recipe" else as_flag(name)


def _as_stored(options: dict[str, Any]) -> dict[str, Any]:
    return json.loads(json.dumps(options))


def _record_of(folder: Path) -> Path:
    return folder.with_name(f".{folder.name}.request")


def _identity(folder: Path) -> str:
    return hashlib.sha256((folder / MANIFEST).read_bytes()).hexdigest()


def _record_in(folder: Path) -> _Record | None:
    """Return the record of the request that made the source, unless it has been replaced since."""
    with suppress(FileNotFoundError):
        record = cast(_Record, read_json(_record_of(folder), _FORMAT_VERSION))
        if record["files"] == _identity(folder):
            return record
    return None


def _is_from_elsewhere(folder: Path, path: Path) -> bool:
    """Return whether a source's first image is clearly not under a folder of originals."""
    if not path.is_dir():
        return False
    (row,) = pq.read_table(folder / SAMPLES, columns=["key", "sha256"]).slice(0, 1).to_pylist()
    original = path / row["key"]
    if original.is_file():
        return hashlib.sha256(original.read_bytes()).hexdigest() != row["sha256"]
    return "://" not in row["key"] and not any(parent.is_file() for parent in original.parents)
