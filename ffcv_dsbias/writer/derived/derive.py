"""`derive`: pass a source's images through a function, into ROOT/beton/NAME."""

import json
import logging
import shutil
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from PIL import Image

from ...common.errors import DsbError, require_int
from ...common.files import read_json, write_json
from ...common.host import in_threads, worker_count
from ...common.workspace import StrPath, Workspace, resolve_root
from ...config.storage import Storage
from ...store.manifest import FILES, SPLITS, Kind, Manifest, Origin, Settings
from ...store.source import Source, open_sources
from .files import Made
from .fingerprint import fingerprinted
from .job import DeriveJob, deriving, manifest_of
from .outputs import Output, as_batch, store

Function = Callable[[list[Image.Image]], Any]
_RECORD = "derive.json"
_FORMAT_VERSION = 1
_MOST_MADE_AGAIN_UNASKED = 1000  # images
_log = logging.getLogger("ffcv_dsbias")


def derive(
    source: str,
    name: str,
    function: Function,
    root: StrPath | None = None,
    *,
    batch_size: int = 32,
    quality: int | str | None = None,
    fingerprint: str | None = None,
    overwrite: bool = False,
) -> Path:
    """Write a new source from a function of another's images, and return its folder.

    The splits, the order, the keys, the classes and the patients stay as they are. A call that
    was cut short goes on when it is repeated, and one that has finished is passed over, if the
    source and the function are known to be the same.

    Args:
        source: The name of a written source.
        name: The name of the new source.
        function: Is given a list of RGB PIL images, and returns an image for each, in order.
            An image is a PIL image of any mode and size, or an array or a tensor of booleans,
            integers from 0 to 255 or floats from 0 to 1. It is stored as `source` is.
        root: The workspace. The default is $DSB_ROOT, else ./dsb-data.
        batch_size: The most images that the function is given at once.
        quality: A JPEG quality from 1 to 100, or "raw" to lose nothing. The default is the
            source's, or "raw" if that is "keep".
        fingerprint: Your own name for what the function does, such as "depth-v2". Functions
            with one fingerprint are taken to be the same, unchecked. The default is a digest of
            the function's code and of the values that it uses, such as a model's weights.
            A function with values that cannot be pickled needs one.
        overwrite: Whether to replace a source of that name, or another function's unfinished work.

    Raises:
        DsbError: The input is bad, or the function returned something else than images. An
            exception in the function is raised as it is. Either way, `name` is left as it was.
    """
    root = resolve_root(root)
    folder = Workspace(root).source(name)
    if not callable(function):
        raise DsbError(f"function must be a function of a list of images, not {function!r}.")
    if fingerprint is not None and not (isinstance(fingerprint, str) and fingerprint.strip()):
        raise DsbError(f"fingerprint must be text such as 'depth-v2', not {fingerprint!r}.")
    batch_size = require_int("batch_size", batch_size, 1)
    (parent,) = open_sources(root, [source])
    if folder.resolve() == parent.folder.resolve():
        raise DsbError(f"{name} would replace the source that it is made from. Give another name.")
    batches = _Batches(parent, function, batch_size, _storage(parent, quality))
    identifying = nullcontext(fingerprint) if fingerprint else fingerprinted(function)
    with identifying as identity:
        request = _Request(name, batches, identity, is_vouched_for=bool(fingerprint))
        if not overwrite and any((folder / file).exists() for file in FILES):
            request.require_written(Source.at(folder))
            _log.warning("%s is already written.", name)
        else:
            request.write(folder, overwrite)
    return folder


def _storage(parent: Source, quality: int | str | None) -> Storage:
    """Return the source's storage, but with no colour or shape forced on the function's images."""
    settings = manifest_of(parent).settings
    asked = settings["quality"] if quality is None else quality
    storage = Storage.parse(asked, settings["short_side"], spell=str)
    return Storage("raw", storage.short_side) if storage.quality == "keep" else storage


class _Batches:
    """Passes a source's images through a function, in the caller's thread."""

    def __init__(self, source: Source, function: Function, size: int, storage: Storage) -> None:
        self.source = source
        self.storage = storage
        self._function = function
        self._size = size
        self._threads = worker_count(None)
        self._files = {split: source.open(split) for split in SPLITS}
        self._keys = {split: source.column(split, "key") for split in SPLITS}
        self._first: list[Output] | None = None

    def first(self) -> list[Output]:
        """Return the first training batch, which is made only once."""
        if self._first is None:
            self._first = self._batch("train", 0)
        return self._first

    def make(self, split: str, first: int) -> Iterator[Made]:
        """Yield a split's images from number `first` on, in the batches of an unbroken job."""
        labels = self._files[split].labels()
        if first == len(labels):
            return
        for start in range(first - first % self._size, len(labels), self._size):
            batch = self.first() if (split, start) == ("train", 0) else self._batch(split, start)
            for index, output in enumerate(batch, start):
                if index >= first:
                    yield Made([output.image], labels[index], note=output.is_blank)

    def estimated_bytes(self) -> int:
        """Return the size of all the images, if they grow or shrink as the first batch does."""
        first = self.first()
        sizes = [file.entries["size"] for file in self._files.values()]
        growth = sum(len(output.image.data) for output in first) / sizes[0][: len(first)].sum()
        return int(growth * sum(split_sizes.sum() for split_sizes in sizes))

    def _batch(self, split: str, start: int) -> list[Output]:
        keys = self._keys[split][start : start + self._size]
        indices = [(index,) for index in range(start, start + len(keys))]
        images = list(in_threads(self._files[split].image, indices, self._threads))
        try:
            outputs = as_batch(self._function(images), keys.tolist())
        except Exception as error:
            error.add_note(
                f"This was in the batch of {self.source.name} that starts with {keys[0]!r}, "
                f"image {start} of its {split} split."
            )
            raise
        tasks = [(output, self.storage) for output in outputs]
        return list(in_threads(store, tasks, self._threads))


class _Request:
    """A source that is asked for, and whether earlier work is known to be of that source."""

    def __init__(
        self, name: str, batches: _Batches, fingerprint: str, is_vouched_for: bool
    ) -> None:
        self._name = name
        self._batches = batches
        self._fingerprint = fingerprint
        self._is_vouched_for = is_vouched_for
        parent = batches.source
        self._parent = manifest_of(parent)
        inherited = self._parent.settings.copy()
        inherited.pop("processing", None)  # the function's images are stored without it
        self._settings: Settings = {
            **inherited,
            **batches.storage.settings(),
            # A run refuses sources that differ in this, so it has all that marks the pixels.
            "view": f"derived by {fingerprint} from ({parent.pixel_settings()})",
            "made_from": parent.version(),
            "function": fingerprint,
        }

    def require_written(self, written: Source) -> None:
        """Raise DsbError unless a written source is known to be the one that is asked for."""
        if written.manifest and Kind.DERIVED in written.manifest.kind:
            files = {split: written.open(split) for split in SPLITS}  # which finds a lost file
            doubt = self._doubt(written.manifest.settings, files["train"].entries["crc"])
        else:
            doubt = "It was not written by derive."
        if doubt:
            raise DsbError(
                f"{written.folder} already holds a source. {doubt} Pass overwrite=True to replace "
                "it, or give another name."
            )

    def write(self, folder: Path, overwrite: bool) -> None:
        """Write the source, and go on with unfinished work where that is safe."""
        size = self._batches.estimated_bytes()  # so a faulty function fails before any change
        parent = self._batches.source
        with deriving(parent, {self._name: folder}, overwrite) as job:
            self._settle_unfinished(job, overwrite)
            job.require_space(size, "return smaller images")
            notes = job.write_images(self._name, json.dumps(self._settings), self._batches.make)
            origin = self._origin(blank=notes.count(True), total=len(notes))
            job.finish(notes, {self._name: self._settings}, origin)
        for sentence in Manifest.load(folder).caveats:
            _log.warning(sentence)

    def _settle_unfinished(self, job: DeriveJob, overwrite: bool) -> None:
        """Drop an earlier job's images unless they are known to be ours, and record this job."""
        record = job.work / _RECORD
        output = job.outputs[self._name]
        doubt: str | None = "It was not begun by derive."
        if record.exists():
            earlier = read_json(record, _FORMAT_VERSION)
            doubt = self._doubt(earlier["settings"], earlier["first_batch"])
        if not doubt:
            return
        done = output.count_logged()
        if done > _MOST_MADE_AGAIN_UNASKED and not overwrite:
            raise DsbError(
                f"{self._name} is unfinished, with {done:,} images made. {doubt} Pass "
                "overwrite=True to start again."
            )
        if done:
            _log.warning(f"{self._name} was unfinished, and starts again. {doubt}")
        output.forget()
        for journal in job.work.glob("*/"):  # of a `write`, whose files are about to be replaced
            shutil.rmtree(journal)
        content = {"settings": self._settings, "first_batch": self._first_crcs()}
        write_json(record, {"format_version": _FORMAT_VERSION, **content})

    def _doubt(self, settings: Settings, crcs: Iterable[int]) -> str | None:
        """Say why earlier work may not be ours. `crcs` are those of its first training images."""
        if settings["made_from"] != self._settings["made_from"]:
            return "It was made from another source, or from one that has been written again since."
        if settings["quality"] != self._settings["quality"]:
            return f"It has the quality {settings['quality']}."
        vouch = f"If its images are right, pass fingerprint={settings['function']!r} to keep them."
        if settings["function"] != self._fingerprint:
            return f"It was made by another function, or with other values in it. {vouch}"
        if self._is_vouched_for:
            return None
        if any(old != new for old, new in zip(crcs, self._first_crcs(), strict=False)):
            return f"The function now gives other images for the first batch. {vouch}"
        return None

    def _first_crcs(self) -> list[int]:
        return [zlib.crc32(output.image.data) for output in self._batches.first()]

    def _origin(self, blank: int, total: int) -> Origin:
        """Return what the manifest adds to the origin of the source that it is made from."""
        earlier = self._parent.origin.get("derived_from", [])
        step = {"source": self._batches.source.name, "function": self._fingerprint}
        warnings = list(self._parent.origin.get("warnings", []))
        if not earlier:
            warnings.append(
                f"It is derived from {step['source']}. Its metadata and its duplicates are those "
                "of the original files, of which the derived images may show nothing."
            )
        caveats = dict(self._parent.origin.get("caveats", {}))
        caveats.pop("blank", None)
        if blank:
            caveats["blank"] = blank
        if blank > total / 2:
            warnings.append(
                f"Most images of {self._name} are nearly blank. Integers are stored as grey "
                "levels, so spread class numbers over 0 to 255, and pass quality='raw'."
            )
            _log.warning(warnings[-1])
        return {"derived_from": [*earlier, step], "warnings": warnings, "caveats": caveats}
