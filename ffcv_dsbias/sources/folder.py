"""A folder tree of image files."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from ..errors import DsbError

_IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".gif", ".bmp", ".webp", ".avif", ".tif"}
    | {".tiff", ".ppm", ".pgm", ".jp2"}
    | {".heic", ".heif", ".jxl", ".dcm", ".dicom"}  # not decoded, but counted as skipped
)
# Not worth opening: scraped sets have one or two of these beside every image.
_SIDECAR_SUFFIXES = frozenset({".txt", ".json", ".xml", ".csv", ".cls", ".parquet"})
_SIGNATURES = (b"\xff\xd8\xff", b"\x89PNG", b"GIF8", b"II*\0", b"MM\0*")


class Folder:
    """Keys are paths relative to the folder, with forward slashes."""

    def __init__(self, path: Path, left_out: Iterable[Path] = ()) -> None:
        self.path = path
        self._left_out = frozenset(map(os.path.realpath, left_out)) - {os.path.realpath(path)}

    def keys(self) -> Iterator[str]:
        """Every image, in no particular order. Hidden files and folders are left out."""
        yield from self._walk(str(self.path), "", self._left_out)

    def read(self, key: str) -> bytes:
        return (self.path / key).read_bytes()

    def _walk(self, folder: str, prefix: str, closed: frozenset[str]) -> Iterator[str]:
        real = os.path.realpath(folder)
        if real in closed:  # left out, or a link that loops
            return
        try:
            with os.scandir(folder) as entries:
                for entry in entries:
                    if entry.name.startswith(".") or entry.name in ("__MACOSX", "lost+found"):
                        continue
                    if _is_folder(entry):
                        key = f"{prefix}{entry.name}/"
                        yield from self._walk(entry.path, key, closed | {real})
                    elif _is_image(entry):
                        yield prefix + entry.name
        except OSError as error:
            raise DsbError(
                f"Cannot list {folder} ({error.strerror}), so the sample would not be uniform. "
                "Make it readable, or move it out of the source."
            ) from None


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # a link to itself
        return False


def _is_image(entry: os.DirEntry[str]) -> bool:
    """By name where that is clear, else by its first bytes."""
    suffix = entry.name[entry.name.rfind(".") :].lower()
    if suffix in _SIDECAR_SUFFIXES:
        return False
    try:
        if not entry.is_file():
            # A dangling link is an image that will be counted as unreadable; a pipe would block.
            return suffix in _IMAGE_SUFFIXES and not Path(entry.path).exists()
        if suffix in _IMAGE_SUFFIXES:
            return True
        with Path(entry.path).open("rb") as file:
            start = file.read(12)
    except OSError:
        return suffix in _IMAGE_SUFFIXES
    return start.startswith(_SIGNATURES) or start[8:] in (b"WEBP", b"avif")
