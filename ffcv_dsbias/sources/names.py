"""What a file is, by its name where that is clear and else by its first bytes."""

import re

IMAGE, ARCHIVE, PARQUET, BETON, TABLE, SIDECAR = (
    "image",
    "archive",
    "parquet",
    "beton",
    "table",
    "no",
)
UNKNOWN = "unknown"

_KINDS = {
    IMAGE: "jpg jpeg jpe jfif mpo png gif bmp webp avif tif tiff ppm pgm jp2 dcm dicom "
    "heic heif jxl",  # these three are not decoded, but are counted as skipped
    ARCHIVE: "tar tgz tbz2 txz zip",
    PARQUET: "parquet pq",
    BETON: "beton",
    TABLE: "csv tsv sql sqlite sqlite3 db",
    # Not worth opening: scraped sets have one or two of these beside every image.
    SIDECAR: "txt json jsonl xml cls npy npz md html yaml crc",
}
_BY_SUFFIX = {suffix: kind for kind, suffixes in _KINDS.items() for suffix in suffixes.split()}
_SIGNATURES = (b"\xff\xd8\xff", b"\x89PNG", b"GIF8", b"II*\0", b"MM\0*")
SNIFFED_BYTES = 512

_SPLIT = r"(train|val|valid|validation|test)"
_SPLIT_FOLDER = re.compile(rf"(?:image_data_|ilsvrc\d+_img_)?{_SPLIT}(?:_images)?")
_SPLIT_IN_NAME = re.compile(rf"(?:^|[-_.]){_SPLIT}(?=[-_.])")


def is_hidden(path: str) -> bool:
    """Also the forks that macOS adds to folders and archives."""
    return any(
        (part.startswith(".") and part not in (".", "..")) or part in ("__MACOSX", "lost+found")
        for part in path.split("/")
    )


def kind_by_name(path: str) -> str:
    stem, dot, suffix = path[path.rfind("/") + 1 :].lower().rpartition(".")
    if dot and suffix in ("gz", "bz2", "xz"):
        inner = kind_by_name(stem)
        return inner if inner in (ARCHIVE, TABLE) else SIDECAR
    if (suffix if not dot else stem).startswith("yfcc100m_dataset") and suffix != "sql":
        return TABLE
    return _BY_SUFFIX.get(suffix, UNKNOWN) if dot else UNKNOWN


def kind_by_content(start: bytes) -> str:
    if start.startswith(_SIGNATURES) or start[8:12] in (b"WEBP", b"avif"):
        return IMAGE
    if start[128:132] == b"DICM":
        return IMAGE
    if start[257:262] == b"ustar" or start.startswith(b"PK\3\4"):
        return ARCHIVE
    return PARQUET if start.startswith(b"PAR1") else UNKNOWN


def split_of(key: str) -> str | None:
    """The official split that a path names: by a folder, a shard, or ImageNet's file names."""
    for part in key.lower().split("/"):
        named = part.startswith("ilsvrc") or kind_by_name(part) in (ARCHIVE, PARQUET, TABLE)
        found = _SPLIT_FOLDER.fullmatch(part) or (named and _SPLIT_IN_NAME.search(part))
        if found:
            return "val" if found[1].startswith("val") else found[1]
    return None


def class_of(key: str) -> str | None:
    """The folder that holds an image, or the archive for one class, as ImageNet's are packed."""
    *folders, _ = key.split("/")
    if not folders or split_of(folders[-1]):
        return None
    if (kind := kind_by_name(folders[-1])) == ARCHIVE:
        name = folders[-1].partition(".")[0]
        nested = any(kind_by_name(folder) == ARCHIVE for folder in folders[:-1])
        return name if nested or re.fullmatch(r"n\d{8}", name) else None
    return None if kind in (PARQUET, BETON, TABLE) else folders[-1]
