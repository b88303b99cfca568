"""What a file is, by its name where that is clear and else by its first bytes.

A file's kind is IMAGE, SIDECAR, UNKNOWN or a key of CONTAINERS.
"""

import re
from collections.abc import Iterator

from ..images.dicom.signature import is_dicom
from .containers import CONTAINERS, KIND_BY_SUFFIX, TABLE, UNREAD

IMAGE = "image"
SIDECAR = "sidecar"  # not worth opening: scraped sets have one or two beside every image
UNKNOWN = "unknown"
SNIFFED_BYTES = 512

_SUFFIXES = {
    IMAGE: "jpg jpeg jpe jfif mpo png gif bmp webp avif tif tiff ppm pgm pbm pnm jp2 dcm dicom "
    "heic heif jxl",  # the last is not decoded, but is counted as skipped
    SIDECAR: "txt json jsonl xml cls md html yaml crc",
}
_BY_SUFFIX = {suffix: kind for kind, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}
_BY_SUFFIX |= KIND_BY_SUFFIX
_IMAGE_STARTS = (b"\xff\xd8\xff", b"\x89PNG", b"GIF8", b"II*\0", b"MM\0*")
_UNOPENED = re.compile(
    rf"\.({'|'.join(map(re.escape, UNREAD))})$"
    r"|\.(zip|7z|tar|gz)\.0*1$|\.tfrecord-\d+-of-\d+$",  # the parts of a divided one
    re.IGNORECASE,
)
# The thumbnails and recycle bins of a NAS or of Windows, and raw files, which open as previews.
_KEPT_BESIDE = re.compile(
    r"(?:^|/)(?:@eaDir|[#@]recycle|\$recycle\.bin|recycler|#snapshot|@recently-snapshot)/"
    r"|\.(?:nef|nrw|dng|cr2|arw|sr2|pef|srw|3fr|erf|kdc|iiq)$",
    re.IGNORECASE,
)
_WORD = re.compile(r"[^\W\d_]+")
_SUFFIX = re.compile(r"\.([a-z][a-z0-9]{0,8}(?:\.gz)?)$")


def is_kept_beside(path: str) -> bool:
    """Return whether a path is where a camera or a system keeps its own copies of pictures."""
    return _KEPT_BESIDE.search(path) is not None


def words_of(path: str) -> set[str]:
    """Return the runs of letters in a path, in lower case."""
    return set(_WORD.findall(path.lower()))


def suffix_of(path: str) -> str:
    """Return a file's suffix in lower case and without its dot, or ""."""
    match = _SUFFIX.search(path.lower())
    return match[1] if match else ""


def is_hidden(path: str) -> bool:
    """Return whether a path is hidden, or is a fork that macOS adds to folders and archives."""
    return any(
        (part.startswith(".") and part not in (".", "..")) or part in ("__MACOSX", "lost+found")
        for part in path.split("/")
    )


def endings(path: str) -> Iterator[str]:
    """Yield a path, and then what is left as each leading folder is dropped."""
    parts = path.split("/")
    return ("/".join(parts[start:]) for start in range(len(parts)))


def kind_by_name(path: str) -> str:
    """Return the kind that a file's name gives."""
    name = path[path.rfind("/") + 1 :].lower()
    stem, dot, suffix = name.rpartition(".")
    if dot and suffix in ("gz", "bz2", "xz"):
        inner = kind_by_name(stem)
        return inner if inner in CONTAINERS and CONTAINERS[inner].compressible else SIDECAR
    if name.startswith("yfcc100m_dataset"):  # which is published with no suffix
        return TABLE
    return _BY_SUFFIX.get(suffix, UNKNOWN) if dot else UNKNOWN


def kind_by_content(start: bytes) -> str:
    """Return the kind that a file's first SNIFFED_BYTES give."""
    if start.startswith(_IMAGE_STARTS) or start[8:12] in (b"WEBP", b"avif"):
        return IMAGE
    if is_dicom(start):
        return IMAGE
    for kind, container in CONTAINERS.items():
        if any(start.startswith(signature, offset) for offset, signature in container.signatures):
            return kind
    return UNKNOWN


def is_unopened(path: str) -> bool:
    """Return whether a name is that of a container which may hold images, but is not read."""
    return _UNOPENED.search(path) is not None
