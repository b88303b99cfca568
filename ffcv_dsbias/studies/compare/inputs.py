"""From the command's arguments, which are names or paths, to written sources."""

import hashlib
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ...common.errors import DsbError, did_you_mean, say_once
from ...common.files import write_text
from ...common.workspace import StrPath, Workspace
from ...config.storage import Storage
from ...readers.places.paths import is_remote, open_location
from ...readers.walk import Walk
from ...store.manifest import MANIFEST, SPLITS
from ...store.reader import BetonFile
from ...store.source import Source, settings_mismatch
from ...writer.write import write_up_to

_LISTING = "listing.sha256"
_LONGEST_STEM = 60


@dataclass(frozen=True)
class Side:
    """One of the compared datasets.

    Attributes:
        name: What the verdict calls it.
        source: Its written sample.
        files: For each split that has any, the images that are used.
        path: Where it was sampled from, or None if it was given by its name.
    """

    name: str
    source: Source
    files: dict[str, BetonFile]
    path: str | None

    def __len__(self) -> int:
        return sum(map(len, self.files.values()))

    @property
    def is_derived(self) -> bool:
        """Whether its images were made from another source's."""
        return bool(self.source.manifest and self.source.manifest.view)


def open_sides(arguments: Sequence[StrPath], root: Path, n: int, out: Path | None) -> list[Side]:
    """Open the written sources among the arguments, and sample the paths into the workspace.

    A path is stored as the written sources are, so that our own storage is never a difference.
    """
    workspace = Workspace(root)
    written = workspace.written_sources()
    paths = [_path_of(argument, written, root) for argument in arguments]
    places = [
        path or str(workspace.source(str(a))) for a, path in zip(arguments, paths, strict=True)
    ]
    _refuse_repeats(arguments, places)
    _refuse_output_inside(paths, root, out)
    named = {
        number: Source(root, str(argument))
        for number, argument in enumerate(arguments)
        if paths[number] is None
    }
    _require_one_storage(list(named.values()))
    storage = _storage_of(list(named.values()))
    sources = [
        _sampled(path, root, n, storage) if path else named[number]
        for number, path in enumerate(paths)
    ]
    _require_one_storage(sources)
    return [
        Side(name, source, _first_images(source, n), path)
        for name, source, path in zip(_short_names(places), sources, paths, strict=True)
    ]


def _path_of(argument: StrPath, written: set[str], root: Path) -> str | None:
    """Return an argument as an absolute path or a URL, or None if it names a written source."""
    text = os.fspath(argument)
    if isinstance(argument, str) and text in written:
        if Path(text).exists():
            say_once(f"{text} is taken for the written source. For the path, give ./{text}.")
        return None
    if is_remote(text):
        return text
    if not text or open_location(text) is None:
        raise DsbError(
            f"{text!r} is neither a source in {root} nor a path that exists."
            f"{did_you_mean(text, written)} Give a folder of images, an archive, a list of URLs, "
            "or a name from `dsb-write --list`."
        )
    return os.path.abspath(Path(text).expanduser())  # noqa: PTH100, to keep a link's own name


def _refuse_repeats(arguments: Sequence[StrPath], places: Sequence[str]) -> None:
    resolved = [place if is_remote(place) else os.path.realpath(place) for place in places]
    for number, place in enumerate(resolved):
        first = resolved.index(place)
        if first != number:
            raise DsbError(
                f"{arguments[first]} and {arguments[number]} are the same images, so there is "
                "nothing to compare. Give two different folders or sources."
            )


def _refuse_output_inside(paths: Sequence[str | None], root: Path, out: Path | None) -> None:
    """Refuse an --out whose plots the next comparison would sample as images."""
    ours = Workspace(root).our_folders()
    if out is None or any(out.resolve().is_relative_to(folder.resolve()) for folder in ours):
        return
    for path in filter(None, paths):
        if not is_remote(path) and out.resolve().is_relative_to(Path(path).resolve()):
            raise DsbError(f"--out lies inside {path}, which is compared. Choose another folder.")


def _require_one_storage(sources: Sequence[Source]) -> None:
    mismatch = settings_mismatch(sources) if sources else None
    if mismatch:
        raise DsbError(
            f"{mismatch}\nWrite them again with the same --quality and --short-side, or give the "
            "paths of their originals."
        )


def _storage_of(sources: Sequence[Source]) -> Storage:
    """Return how the written sources are stored, or else the writer's default."""
    for source in sources:
        if source.manifest:
            return Storage.from_settings(source.manifest.settings)
    return Storage.parse()


def _sampled(path: str, root: Path, n: int, storage: Storage) -> Source:
    """Return a sample of a path. An earlier one is used again only if no file has changed."""
    request = ascii([path, n, storage]).encode()
    stem = re.sub(r"[^\w.+-]+", "_", Path(path).name).strip("._+-")[:_LONGEST_STEM] or "images"
    name = f"{stem}-{hashlib.sha256(request).hexdigest()[:10]}"
    folder = Workspace(root).source(name)
    listing = None if is_remote(path) else _listing_digest(path, root)
    record = folder / _LISTING
    is_current = record.exists() and (folder / MANIFEST).exists() and record.read_text() == listing
    if not is_current:
        record.unlink(missing_ok=True)
        write_up_to(name, path, root, n, storage)
        if listing:
            write_text(record, listing)
    return Source(root, name)


def _listing_digest(path: str, root: Path) -> str:
    """Return a digest of the name, size and time of every file under a local path."""
    location = open_location(path, Workspace(root).our_folders())
    assert location  # `_path_of` has looked
    digest = hashlib.sha256()
    for key in Walk(location).files():
        digest.update(ascii([key, location.stamp(key)]).encode())
    return digest.hexdigest()


def _first_images(source: Source, n: int) -> dict[str, BetonFile]:
    """Return up to `n` images, training's first. A file is in random order."""
    files: dict[str, BetonFile] = {}
    for split in SPLITS:
        wanted = n - sum(map(len, files.values()))
        if wanted and source.beton_path(split).exists():
            file = source.open(split).subset(slice(wanted))
            if len(file):
                files[split] = file
    return files


def _short_names(places: Sequence[str]) -> list[str]:
    """Name each place by as few of its last parts as tell it from the others."""
    parts = [place.rstrip("/").split("/") for place in places]

    def ending(of: list[str], length: int) -> str:
        return "/".join(of[-length:])

    names = []
    for own_parts in parts:
        length = 2 if re.search(r"[*?{]", own_parts[-1]) else 1  # a pattern alone says little
        others = [other for other in parts if other is not own_parts]
        while length < len(own_parts) and any(
            ending(other, length) == ending(own_parts, length) for other in others
        ):
            length += 1
        names.append(ending(own_parts, length))
    return names
