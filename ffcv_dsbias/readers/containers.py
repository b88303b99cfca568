"""The kinds of file that hold many images. Each is a row here and a module in `formats`."""

from dataclasses import dataclass

ARCHIVE = "archive"
ARRAYS = "arrays"
DATASET = "dataset"
PARQUET = "parquet"
TABLE = "table"


@dataclass(frozen=True)
class Container:
    """How a kind of container is recognised and described."""

    layout: str  # what the manifest calls it
    summary: str  # what a message calls it, among the things that --path takes
    suffixes: tuple[str, ...]  # in lower case, with no dot
    signatures: tuple[tuple[int, bytes], ...] = ()  # offsets and bytes, for an unknown suffix
    compressible: bool = False  # its module also reads it as .gz, .bz2 or .xz
    name_gives_split: bool = True  # "train" or "val" in a file's name is the dataset's split
    keeps_listing: bool = False  # in the workspace, as it is far smaller than the file
    has_columns: bool = False  # of which --label-column may name one


# With --shards, the shards are chosen among the first of these kinds that a source has.
CONTAINERS = {
    ARCHIVE: Container(
        "archives",
        "tar, tar.gz and zip shards",
        ("tar", "tgz", "tbz2", "txz", "zip"),
        signatures=((257, b"ustar"), (0, b"PK\3\4")),
        compressible=True,
        keeps_listing=True,
    ),
    PARQUET: Container(
        "parquet",
        "parquet with image bytes",
        ("parquet", "pq"),
        signatures=((0, b"PAR1"),),
        keeps_listing=True,
        has_columns=True,
    ),
    "arrow": Container(
        "Arrow", "Hugging Face's Arrow files", ("arrow",), keeps_listing=True, has_columns=True
    ),
    ARRAYS: Container("arrays", ".npy and .npz arrays", ("npy", "npz")),
    "beton": Container("beton", ".beton files", ("beton",), name_gives_split=False),
    DATASET: Container("a dataset in Python", "", (), has_columns=True),
    TABLE: Container(
        "base64 tables",
        "a list of URLs (TSV, CSV, parquet or SQLite)",
        ("csv", "tsv", "sql", "sqlite", "sqlite3", "db"),
        compressible=True,
    ),
}

KIND_BY_SUFFIX = {suffix: kind for kind, row in CONTAINERS.items() for suffix in row.suffixes}
KINDS_WITH_COLUMNS = {kind for kind, row in CONTAINERS.items() if row.has_columns}
IN_PYTHON = "To sample them, give `ffcv_dsbias.write` a dataset in Python that loads their images."
_ROUTES = {
    "7z rar zst lz4 z01": "Unpack them, and give the folder.",
    "tfrecord tfrecords tfrec h5 hdf5 mdb rec lance mds": IN_PYTHON,
    "nii nii.gz": "Save the slices that you want as PNG.",
    "mp4 avi mov mkv webm": "Save the frames that you want as images, as with ffmpeg.",
}
UNREAD = {suffix: route for suffixes, route in _ROUTES.items() for suffix in suffixes.split()}
"""The suffixes of containers that no row reads, each with the way to its images."""


def describe_layouts() -> str:
    """Return the list of what a source may be, for a message."""
    *others, last = (row.summary for row in CONTAINERS.values() if row.summary)
    return f"a folder tree of images; {'; '.join(others)}; or {last}"
