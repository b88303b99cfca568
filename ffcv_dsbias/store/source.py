"""A written source: the folder ROOT/beton/NAME."""

import hashlib
import io
import shlex
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
from PIL.JpegImagePlugin import JpegImageFile, get_sampling

from ..common.errors import DamagedFileError, DsbError, did_you_mean
from ..common.privacy import PATIENT_KEY, patient_id, pseudonym
from ..common.progress import tqdm
from ..common.workspace import VIEWS, Workspace
from .caveats import Correction
from .held_file import HeldFile
from .manifest import MANIFEST, SAMPLES, SPLITS, Manifest, pixel_marks
from .reader import NO_CRC, REMEDY, BetonFile
from .samples import damaged_table, read_column, read_table
from .snapshot import take_snapshot
from .stored import RAW

_SPOT_CHECKS = 64  # the images that stand for a file with no manifest


class Source:
    """One version of a source: its files, held open, and its manifest.

    All that it returns is of that version, even if the source is written again or deleted.

    Attributes:
        name: The source's name.
        folder: Where it was opened.
        patient_key: The file of the key with which its workspace makes pseudonyms.
        files: Those of its files that were there, by name.
        manifest: None for files from FFCV's DatasetWriter, which so have no checksums.
    """

    def __init__(
        self, root: Path, name: str, remedy: str = REMEDY, folder: Path | None = None
    ) -> None:
        self.name = name
        self._remedy = remedy
        self.folder = folder or Workspace(root).source(name)
        self.patient_key = self.folder.absolute().with_name(PATIENT_KEY)
        self.files, self.manifest = take_snapshot(self.folder)
        if SAMPLES in self.files and not self.manifest:
            raise DamagedFileError(
                f"{self.folder / MANIFEST} is missing. Restore it from a copy, "
                "or write the source again with `dsb-write --overwrite`."
            )

    @classmethod
    def at(cls, folder: Path) -> "Source":
        """Return the source in `folder`, which need not lie in a workspace."""
        return cls(folder, folder.name, folder=folder)

    def beton_path(self, split: str) -> Path:
        """Return the path of a split's .beton file."""
        return self.folder / f"{split}.beton"

    def has_split(self, split: str) -> bool:
        """Say whether it has a split's .beton file."""
        return self.beton_path(split).name in self.files

    def version(self) -> str:
        """Return a digest that is another once the source has been written with other content."""
        if self.manifest:
            return self.files[MANIFEST].sha256()
        stamps = [(str(file.path), file.size, file.modified) for file in self.files.values()]
        return hashlib.sha256(repr(stamps).encode()).hexdigest()

    def open(self, split: str) -> BetonFile:
        """Open a split's file, with its index verified and each sample's checksum attached."""
        path = self.beton_path(split)
        if not self.has_split(split):
            raise DsbError(
                f"{path} is missing. Restore it, or write the source again with "
                "`dsb-write --overwrite`."
            )
        file = BetonFile(self.files[path.name], self._remedy)
        if self.manifest:
            if file.index_crc != self.manifest.checksums[path.name]["index_crc"]:
                raise file.damage(f"its index does not match the checksum in {MANIFEST}")
            crcs = self.column(split, "crc")
            if len(crcs) != len(file):
                raise file.damage(f"it has {len(file):,} samples and {SAMPLES} lists {len(crcs):,}")
            file.entries["crc"] = crcs
            file.has_one_encoding = isinstance(self.manifest.settings["quality"], int)
        return file

    def column(self, split: str, name: str) -> np.ndarray:
        """Return a column of the samples table for one split."""
        return read_column(self._table_file(), split, name)

    def patients(self, split: str) -> np.ndarray:
        """Return each image's patient, or "", in a form that its workspace's sources share.

        A source of release 0.1.0 has the ids themselves, and a later one their pseudonyms.
        """
        ids = [text or "" for text in self.column(split, "group")]
        forms = {text: patient_id(text) for text in set(ids)}
        if any(forms) and self.patient_key.exists():
            key = self.patient_key.read_bytes()
            forms = {text: pseudonym(text, key) for text in forms}
        return np.array([forms[text] for text in ids], object)

    def table(self) -> pa.Table:
        """Return the whole samples table."""
        return read_table(self._table_file())

    def _table_file(self) -> HeldFile:
        """Return the samples table's file, unless another table has been copied into it."""
        file = self.files.get(SAMPLES)
        if not (file and self.manifest):
            raise damaged_table(self.folder / SAMPLES, "there is no such file")
        if file.was_modified() and file.sha256() != self.manifest.checksums[SAMPLES]["sha256"]:
            raise damaged_table(file.path, "it was changed after the source was opened")
        return file

    def pixel_settings(self) -> str:
        """Describe the storage settings that leave a trace in the pixels."""
        if self.manifest:
            marks = pixel_marks(self.manifest.settings)
            last = ["grey squares" if marks.pop("grey_square") else "", marks.pop("view")]
            parts = [f"{name} {value}" for name, value in marks.items()]
            return ", ".join([*parts, *filter(None, last)])
        files = [self.open(split) for split in SPLITS if self.has_split(split)]
        seen = {_encoding(file, index) for file in files for index in _spread(len(file))}
        return f"no manifest; its images are {' and '.join(sorted(seen))}"

    def find_damage(self) -> Iterator[str]:
        """Read everything, and describe each thing that fails its checksum."""
        if not self.manifest:
            return
        for name, checksums in self.manifest.checksums.items():
            path = self.folder / name
            if name not in self.files:
                yield f"{path} is missing"
            elif self.files[name].sha256() != checksums["sha256"]:
                yield f"{path} does not match its SHA-256"
                if path.stem in SPLITS:
                    yield from self._damaged_samples(path.stem)

    def _damaged_samples(self, split: str) -> Iterator[str]:
        try:
            file = self.open(split)
            keys = self.column(split, "key")
        except DsbError as error:
            yield str(error)
            return
        for index in tqdm(range(len(file)), desc=split, leave=False, delay=2):
            try:
                file.read_verified(index)
            except DamagedFileError:
                yield f"{file.path}, sample {index} ({keys[index]!r}) does not match its CRC-32"


def _spread(count: int) -> list[int]:
    """Return a few evenly spaced indices below `count`."""
    if not count:
        return []
    return sorted({i * count // _SPOT_CHECKS for i in range(_SPOT_CHECKS)})


def _encoding(file: BetonFile, index: int) -> str:
    if file.entries["mode"][index] == RAW:
        return "raw"
    try:
        image = JpegImageFile(io.BytesIO(file.read_verified(index)))
    except (OSError, SyntaxError):
        raise file.damage("it is not a valid JPEG", index) from None
    tables = repr((image.quantization, get_sampling(image))).encode()
    return f"JPEG with tables {zlib.crc32(tables):08x}"


def _commands(root: Path, name: str, written: set[str], n: int | None) -> Iterator[str]:
    """Yield the commands that write a missing source, which may be a view of another."""
    stem, _, suffix = name.rpartition(".")
    is_view = bool(stem) and suffix in VIEWS
    plain = stem if is_view else name
    root_flag = f"--root {shlex.quote(str(root))}"
    if plain not in written:
        yield f"dsb-write --source {plain} {root_flag} --path IMAGE_FOLDER" + (
            f" --n {n}" if n else ""
        )
    if is_view:
        yield f"dsb views --sources {plain} {root_flag}"


def open_sources(root: Path, names: Sequence[str], n: int | None = None) -> list[Source]:
    """Return the named sources, or raise DsbError with the commands that write missing ones.

    Those commands draw `n` training images, if it is given.
    """
    sources = [Source(root, name) for name in names]
    missing = [source.name for source in sources if not any(map(source.has_split, SPLITS))]
    if missing:
        written = Workspace(root).written_sources()
        hints = "".join(did_you_mean(name, written - set(names)) for name in missing)
        lines = [line for name in missing for line in _commands(root, name, written, n)]
        commands = "".join(f"\n  {line}" for line in dict.fromkeys(lines))
        size = "" if n else " (without --n, they take every image)"
        raise DsbError(
            f"Not written yet in {root}: {', '.join(missing)}.{hints} Run these{size}:{commands}"
        )
    return sources


def settings_mismatch(sources: Sequence[Source]) -> str | None:
    """Describe the sources' storage settings if they differ, and return None if they agree."""
    if len({source.pixel_settings() for source in sources}) == 1:
        return _corrections_mismatch([source.manifest for source in sources if source.manifest])
    listed = "".join(f"\n  {source.name}: {source.pixel_settings()}" for source in sources)
    return (
        "The sources were written with different settings, which a network can see and use as "
        f"the label:{listed}"
    )


def _corrections_mismatch(manifests: Sequence[Manifest]) -> str | None:
    """Name a source whose images were corrected, and one in which such images would not be."""
    kinds = {str(kind.name).lower() for kind in Correction}
    corrected = [one.name for one in manifests if kinds & one.origin.get("caveats", {}).keys()]
    as_encoded = [one.name for one in manifests if one.settings.get("as_encoded", True)]
    if not (corrected and as_encoded):
        return None
    return (
        f"Colour profiles or deep pixels were converted in {corrected[0]} and not in "
        f"{as_encoded[0]}, which a network can see and use as the label. That is because "
        f"{as_encoded[0]} is older, or was written with --as-encoded."
    )


def fingerprint(file: BetonFile) -> str:
    """Return a digest that identifies a file's images, wherever in it their bytes lie."""
    digest = hashlib.sha256()
    for name in ("size", "crc", "width", "height", "mode"):
        digest.update(np.ascontiguousarray(file.entries[name]).data)
    for index in _spread(len(file)):
        if file.entries["crc"][index] == NO_CRC:  # raw images of one size have equal entries
            digest.update(file.read_verified(index))
    return digest.hexdigest()
