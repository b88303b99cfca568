"""From a study's arguments, which are names, paths or objects in Python, to written sources."""

import hashlib
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ...common.errors import DamagedFileError, DsbError, did_you_mean
from ...common.files import in_turn, write_text
from ...common.privacy import public_url, without_secrets
from ...common.workspace import StrPath, Workspace
from ...config.storage import Storage
from ...download.network import Network
from ...readers.locate import is_dataset, stamp_of_files
from ...readers.places.paths import is_remote, open_location, url_of_key
from ...readers.splits import NO_SPLIT
from ...store.manifest import MANIFEST, SPLITS
from ...store.reader import BetonFile
from ...store.source import Source, fingerprint, settings_mismatch
from ...writer.for_studies import own_splits, write_up_to
from ...writer.request import path_of_originals
from .in_memory import sample_of

Images = StrPath | Any
"""A written source's name, a path, a list of image files, an array or a dataset."""
Several = Iterable[Images] | Mapping[str, Images]
Given = list[tuple[str | None, Images]]

_STAMP = "originals.stamp"
_LONGEST_STEM = 60
_LONGEST_NAMES = 150


@dataclass(frozen=True)
class Side:
    """One of a study's datasets.

    Attributes:
        name: What the verdict calls it.
        source: Its written sample.
        files: For each split that has any, the images that are used.
        path: Where its originals lie, if that is known.
        is_written: Whether the user wrote the source, and not the study.
        word: What gives it to a command: a written source's name or folder, or a path.
        listed: For an object in Python, what to call the image at each index in a key.
    """

    name: str
    source: Source
    files: dict[str, BetonFile]
    path: str | None = None
    is_written: bool = False
    word: str | None = None
    listed: Sequence[str] = ()

    def __len__(self) -> int:
        return sum(map(len, self.files.values()))

    @property
    def is_derived(self) -> bool:
        """Whether its images were made from another source's."""
        return bool(self.source.manifest and self.source.manifest.view)

    @property
    def has_files(self) -> bool:
        """Whether its originals are known to be files, and not only pixels in Python."""
        return not self.listed or Path(self.listed[0]).is_absolute()

    def whole_paths(self, keys: Iterable[str]) -> list[str]:
        """Return where some of its images lie, or their keys if that is not known."""
        if self.listed:
            return [self.listed[int(key.rpartition("/")[2])] for key in keys]
        if self.path and is_remote(self.path):
            return [url_of_key(self.path, key) for key in keys]
        location = open_location(self.path) if self.path else None
        return [location.path(key) if location and "://" not in key else key for key in keys]

    def keeping(self, kept: np.ndarray) -> "Side":
        """Return the side with only the images of a mask."""
        masks = np.split(kept, np.cumsum([len(file) for file in self.files.values()])[:-1])
        pairs = zip(self.files.items(), masks, strict=True)
        files = {split: file.subset(mask) for (split, file), mask in pairs if mask.any()}
        return replace(self, files=files)


def each_given(sources: Several) -> Given:
    """Return each dataset that a study is given, with its name if the user chose one."""
    if isinstance(sources, Mapping):
        return [(str(name), images) for name, images in sources.items()]
    is_one = hasattr(sources, "__getitem__") and not isinstance(sources, list | tuple)
    is_several = isinstance(sources, Iterable) and not is_one
    return [(None, images) for images in (sources if is_several else [sources])]


def open_sides(
    given: Given, root: Path, n: int | None, storage: Storage | None = None
) -> list[Side]:
    """Open the written sources among some datasets, and sample up to `n` images of the others.

    Those are stored as the written sources are, so that our own storage is never a difference.
    `storage` is for when there are none, and is by default the writer's.
    """
    written = [written_source(images, root) for _, images in given]
    places = [
        str(source.folder) if source else None if is_dataset(images) else _place_of(images, root)
        for (_, images), source in zip(given, written, strict=True)
    ]
    _refuse_repeats([images for _, images in given], places)
    manifests = (source.manifest for source in written if source and source.manifest)
    if manifest := next(manifests, None):
        storage = Storage.from_settings(manifest.settings)
    storage = storage or Storage.parse()
    names = _short_names(
        [
            public_url(place) if place and is_remote(place) else place or f"set {number + 1}"
            for number, place in enumerate(places)
        ]
    )
    sides = []
    for (name, images), source, place, short in zip(given, written, places, names, strict=True):
        if source:
            side = Side(short, source, {}, path_of_originals(source.folder), is_written=True)
        elif place:
            side = Side(short, _sampled(place, root, n, storage), {}, place)
        else:
            source, listed = sample_of(images, root, n, storage)
            side = Side(short, source, {}, listed=listed)
        is_named = source and source.folder == Workspace(root).sources / source.name
        word = source.name if source and is_named and not Path(source.name).exists() else place
        files = _first_images(side.source, n)
        sides.append(replace(side, name=name or short, files=files, word=word))
    return sides


def open_own_splits(images: Images, root: Path, storage: Storage) -> list[Side]:
    """Return a side for each split of the dataset at a path, with all its images."""
    path = None if is_dataset(images) else _place_of(images, root)
    splits = own_splits(path, root) if path else []
    if not path or len(splits) < 2:
        raise DsbError(
            f"{path or 'This dataset'} has no splits of its own, such as train and test. Give two "
            "or more datasets."
        )
    sources = {
        "no split" if split == NO_SPLIT else split: _sampled(path, root, None, storage, split)
        for split in splits
    }
    return [
        Side(name, one, _first_images(one, None), path, word=path) for name, one in sources.items()
    ]


def require_one_storage(sides: Sequence[Side]) -> None:
    """Refuse sides whose storage alone could tell them apart."""
    mismatch = settings_mismatch([side.source for side in sides])
    if mismatch:
        raise DsbError(
            f"{mismatch}\nWrite them again with the same --quality and --short-side, or give the "
            "paths of their originals."
        )


def folder_name(sides: Sequence[Side], *options: object) -> str:
    """Return a name for a result that changes with the sides' places and images, or the options."""
    inputs = [
        (side.name, without_secrets(side.path or ""), [*map(fingerprint, side.files.values())])
        for side in sides
    ]
    digest = hashlib.sha256(ascii([inputs, options]).encode()).hexdigest()
    names = re.sub(r"[^\w.+-]+", "_", "+".join(side.name for side in sides)).lstrip(".")
    return f"{names.encode()[:_LONGEST_NAMES].decode(errors='ignore')}-{digest[:8]}"


def written_source(images: Images, root: Path) -> Source | None:
    """Return the source that a name or a source's folder stands for."""
    if is_dataset(images):
        return None
    path = Path(images).expanduser()
    if isinstance(images, str) and images in Workspace(root).written_sources():
        source = Source(root, images)
        if path.exists() and str(path.resolve()) not in (
            path_of_originals(source.folder),
            str(source.folder.resolve()),
        ):
            raise DsbError(
                f"{images} is both a path and a written source of other images. Give ./{images} "
                f"for the path, or {source.folder} for the source."
            )
        return source
    is_source = (path / MANIFEST).is_file() and (path / "train.beton").is_file()
    return Source.at(path.absolute()) if is_source else None


def _place_of(argument: StrPath, root: Path) -> str:
    """Return an argument as an absolute path or a URL."""
    text = os.fspath(argument)
    if is_remote(text):
        return text
    if not text or open_location(text) is None:
        raise DsbError(
            f"{text!r} is neither a source in {root} nor a path that exists."
            f"{did_you_mean(text, Workspace(root).written_sources())} Give a folder of images, an "
            "archive, a list of URLs, or a name from `dsb-write --list`."
        )
    return os.path.abspath(Path(text).expanduser())  # noqa: PTH100, to keep a link's own name


def _refuse_repeats(arguments: Sequence[Images], places: Sequence[str | None]) -> None:
    resolved = [
        os.path.realpath(place) if place and not is_remote(place) else place for place in places
    ]
    for number, place in enumerate(resolved):
        first = resolved.index(place)
        if place and first != number:
            raise DsbError(
                f"{arguments[first]} and {arguments[number]} are the same images, so there is "
                "nothing to compare. Give two different folders or sources."
            )


def _sampled(path: str, root: Path, n: int | None, storage: Storage, own_split: str = "") -> Source:
    """Return a sample of a path. An earlier one will do if it is whole and no file has changed."""
    public = public_url(path) if is_remote(path) else path
    request = ascii([public, n, storage, own_split]).encode()
    stem = re.sub(r"[^\w.+-]+", "_", Path(public).name).strip("._+-")[:_LONGEST_STEM] or "images"
    name = f"{stem}-{hashlib.sha256(request).hexdigest()[:10]}"
    folder = Workspace(root).source(name)
    with in_turn(folder.with_name(f".{name}.study.lock")):
        stamp = None if is_remote(path) else str(stamp_of_files(root, name, path, True, Network()))
        record = folder / _STAMP
        if not (record.exists() and record.read_text() == stamp and _is_whole(folder)):
            record.unlink(missing_ok=True)
            write_up_to(name, path, root, n, storage, own_split)
            if stamp:
                write_text(record, stamp)
        return Source(root, name)


def _is_whole(folder: Path) -> bool:
    try:
        source = Source.at(folder)
        return source.manifest is not None and not any(source.find_damage())
    except DamagedFileError:
        return False


def _first_images(source: Source, n: int | None) -> dict[str, BetonFile]:
    """Return up to `n` images, training's first. A file is in random order."""
    files: dict[str, BetonFile] = {}
    for split in filter(source.has_split, SPLITS):
        wanted = None if n is None else n - sum(map(len, files.values()))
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
