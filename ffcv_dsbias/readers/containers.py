"""The kinds of file that hold many images. Each is a row here and a module in `formats`."""

from dataclasses import dataclass

ARCHIVE = "archive"
DATASET = "dataset"
PARQUET = "parquet"
TABLE = "table"


@dataclass(frozen=True)
class Container:
    """How a kind of container is recognised and described."""

    layout: str  # what the manifest calls it
    suffixes: tuple[str, ...]  # in lower case, with no dot
    signatures: tuple[tuple[int, bytes], ...] = ()  # offsets and bytes, for an unknown suffix
    compressible: bool = False  # its module also reads it as .gz, .bz2 or .xz
    name_gives_split: bool = True  # "train" or "val" in a file's name is the dataset's split
    keeps_listing: bool = False  # in the workspace, as it is far smaller than the file


# With --shards, the shards are chosen among the first of these kinds that a source has.
CONTAINERS = {
    ARCHIVE: Container(
        "archives",
        ("tar", "tgz", "tbz2", "txz", "zip"),
        signatures=((257, b"ustar"), (0, b"PK\3\4")),
        compressible=True,
        keeps_listing=True,
    ),
    PARQUET: Container(
        "parquet", ("parquet", "pq"), signatures=((0, b"PAR1"),), keeps_listing=True
    ),
    "beton": Container("beton", ("beton",), name_gives_split=False),
    DATASET: Container("a dataset in Python", ()),
    TABLE: Container(
        "base64 tables", ("csv", "tsv", "sql", "sqlite", "sqlite3", "db"), compressible=True
    ),
}
