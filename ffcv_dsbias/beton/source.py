"""A written source: the folder ROOT/beton/NAME."""

import hashlib
import io
import shlex
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL.JpegImagePlugin import JpegImageFile, get_sampling
from tqdm import tqdm

from ..errors import DamagedFileError, DsbError, did_you_mean
from ..workspace import VIEWS, source_folder
from .digest import sha256_of
from .manifest import MANIFEST, PIXEL_SETTINGS, SAMPLES, SPLITS, Manifest
from .reader import NO_CRC, REMEDY, BetonFile
from .samples import read_column
from .stored import RAW


class Source:
    """Files from FFCV's own DatasetWriter come with no manifest, and so with no checksums."""

    def __init__(
        self, root: Path, name: str, remedy: str = REMEDY, folder: Path | None = None
    ) -> None:
        self.name, self._remedy = name, remedy
        self.folder = folder or source_folder(root, name)
        self.manifest = None
        if (self.folder / MANIFEST).exists():
            self.manifest = Manifest.load(self.folder)
        elif (self.folder / SAMPLES).exists():
            raise DamagedFileError(
                f"{self.folder / MANIFEST} is missing. Restore it from a copy, "
                "or write the source again with `dsb-write --overwrite`."
            )

    @classmethod
    def at(cls, folder: Path) -> "Source":
        """One that lies outside a workspace."""
        return cls(folder, folder.name, folder=folder)

    def beton_path(self, split: str) -> Path:
        return self.folder / f"{split}.beton"

    def open(self, split: str) -> BetonFile:
        """The split's file, with its index verified and each sample's checksum attached."""
        path = self.beton_path(split)
        if not path.is_file():
            raise DsbError(
                f"{path} is missing. Restore it, or write the source again with "
                "`dsb-write --overwrite`."
            )
        file = BetonFile(path, self._remedy)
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
        return read_column(self.folder / SAMPLES, split, name)

    def pixel_settings(self) -> str:
        if self.manifest:
            settings = self.manifest.settings
            listed = ", ".join(f"{key} {settings[key]}" for key in PIXEL_SETTINGS)
            listed += ", grey squares" if settings.get("grey_square") else ""
            return f"{listed}, {settings['view']}" if settings.get("view") else listed
        files = [self.open(split) for split in SPLITS if self.beton_path(split).is_file()]
        seen = {_encoding(file, index) for file in files for index in _spread(len(file))}
        return f"no manifest; its images are {' and '.join(sorted(seen))}"

    def find_damage(self) -> Iterator[str]:
        """Read everything, and describe each thing that fails its checksum."""
        if not self.manifest:
            return
        for name, checksums in self.manifest.checksums.items():
            path = self.folder / name
            if not path.is_file():
                yield f"{path} is missing"
            elif sha256_of(path) != checksums["sha256"]:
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
    """Up to 64 indices, evenly spaced."""
    return sorted({i * count // 64 for i in range(64)}) if count else []


def _encoding(file: BetonFile, index: int) -> str:
    if file.entries["mode"][index] == RAW:
        return "raw"
    try:
        image = JpegImageFile(io.BytesIO(file.read_verified(index)))
    except (OSError, SyntaxError):
        raise file.damage("it is not a valid JPEG", index) from None
    tables = repr((image.quantization, get_sampling(image))).encode()
    return f"JPEG with tables {zlib.crc32(tables):08x}"


def _commands(root: Path, name: str, written: set[str]) -> Iterator[str]:
    plain, _, view = name.rpartition(".")
    plain, place = plain if plain and view in VIEWS else name, f"--root {shlex.quote(str(root))}"
    if plain not in written:
        yield f"dsb-write --source {plain} {place} --path IMAGE_FOLDER"
    if plain != name:
        yield f"dsb views --sources {plain} {place}"


def open_sources(root: Path, names: Sequence[str]) -> list[Source]:
    """The named sources, or an error with the commands that write the missing ones."""
    written = {path.parent.name for path in (root / "beton").glob("[!.]*/*.beton")}
    missing = [name for name in names if name not in written]
    if missing:
        hints = "".join(did_you_mean(name, written - set(names)) for name in missing)
        commands = "".join(
            dict.fromkeys(
                f"\n  {line}" for name in missing for line in _commands(root, name, written)
            )
        )
        raise DsbError(
            f"Not written yet in {root}: {', '.join(missing)}.{hints} "
            f"Run these (--n 1000000 is the paper's sample size):{commands}"
        )
    return [Source(root, name) for name in names]


def settings_mismatch(sources: Sequence[Source]) -> str | None:
    """A description of the sources' storage settings if they differ."""
    if len({source.pixel_settings() for source in sources}) == 1:
        return None
    listed = "".join(f"\n  {source.name}: {source.pixel_settings()}" for source in sources)
    return (
        "The sources were written with different settings, which a network can see and use as "
        f"the label:{listed}"
    )


def fingerprint(file: BetonFile) -> str:
    """Identifies a file's images, wherever in it their bytes lie."""
    digest = hashlib.sha256()
    for name in ("size", "crc", "width", "height", "mode"):
        digest.update(np.ascontiguousarray(file.entries[name]).data)
    for index in _spread(len(file)):
        if file.entries["crc"][index] == NO_CRC:  # raw images of one size have equal entries
            digest.update(file.read_verified(index))
    return digest.hexdigest()
