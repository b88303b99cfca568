"""Every option of `dsb-write` and `write`. Those that change pixels are in config/storage.py."""

# ruff: noqa: RUF009 (the calls return dataclass fields)

import dataclasses
import functools
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from ..common.errors import DsbError
from ..common.workspace import StrPath
from ..config.checkers import AsGiven, Bool, Int, Text
from ..config.keys import Spell, checked
from ..config.storage import STORAGE_KEYS, Storage
from ..config.write_keys import Decides, WriteKey, as_flag, option
from ..download.network import Hosts, Network, UserAgent
from ..readers.items import Limits
from ..readers.tables.filters import Filters
from ..store.manifest import Settings

DEFAULT_TASKS = 16
_sample_option = functools.partial(option, decides=Decides.SAMPLE)
_limit_option = functools.partial(option, decides=Decides.REACH, group="storage", metavar="N")
_table_option = functools.partial(_sample_option, group="tables", metavar="NAME")
_work_option = functools.partial(option, decides=Decides.NOTHING)
_download_option = functools.partial(_work_option, group="downloads")


@dataclass(frozen=True)
class WriteOptions:
    """The checked options of one write."""

    path: StrPath | Any | None = option(
        None,
        AsGiven(),
        "Read the images from this folder, file, glob or URL (default: as in ROOT/sources.yaml, "
        "else ROOT/raw/NAME).",
        Decides.REACH,
        in_python="It may also be a map-style torch dataset, or a Hugging Face `Dataset` or "
        "`DatasetDict`.",
    )
    root: StrPath | None = _work_option(
        None, AsGiven(), "Use this workspace (default: $DSB_ROOT, else ./dsb-data).", metavar="DIR"
    )
    n: int | None = _sample_option(
        None,
        Int(1, math.inf),
        "Write exactly this many training images (default: all that validation leaves).",
    )
    n_val: int | None = _sample_option(
        None,
        Int(0, math.inf),
        "Write this many validation images (default: a fifth of {n}, else a sixth of the usable "
        "ones; at most 10,000).",
        metavar="N",
        in_python="The X-ray recipes split 80:20, and a dataset's fixed split is kept.",
    )
    seed: int = _sample_option(
        0, Int(0, math.inf), "Choose the sample with this seed (default: {default})."
    )
    classes: bool = _sample_option(
        False,
        Bool(),
        "Keep the dataset's class labels, and its train and val split (default: off).",
    )
    class_depth: int | None = _sample_option(
        None,
        Int(0, 99),
        "Take the classes from this depth of folders, where 0 joins them all. It implies "
        "{classes} (default: the only depth that fits).",
        metavar="K",
    )
    keep_companions: bool = _sample_option(
        False, Bool(), "Also sample masks, thumbnails and previews (default: off)."
    )
    pool_splits: bool = _sample_option(
        False,
        Bool(),
        "Draw both splits from all of the dataset's own splits (default: follow them).",
    )
    ungrouped: bool = _sample_option(
        False,
        Bool(),
        "Split image by image, even near copies and the DICOM files of one patient (default: off).",
    )
    shards: int | None = _sample_option(
        None,
        Int(1, math.inf),
        "Sample from only this many shards, chosen at random (default: all).",
        metavar="K",
    )
    workers: int | None = _work_option(
        None,
        Int(1, 1024),
        "Prepare the images in this many processes (default: one per core).",
        metavar="K",
    )
    overwrite: bool = _work_option(
        False, Bool(), "Replace the source if it is already written (default: off)."
    )

    storage: Storage = dataclasses.field(default_factory=Storage.parse)
    max_pixels: int = _limit_option(
        Limits.pixels,
        Int(1, 10**9),
        "Skip images of more than this many pixels (default: {default}).",
    )
    max_bytes: int = _limit_option(
        Limits.bytes,
        Int(1, math.inf),
        "Skip files of more than this many bytes (default: {default}).",
    )

    table: StrPath | None = _table_option(
        None,
        Text(),
        "Use only the images that this table names (default: the recipe's table, if it has one).",
        metavar="FILE",
    )
    file_column: str | None = _table_option(
        None,
        Text(),
        "Read file names or paths from this column of the table (default: the recipe's).",
    )
    patient_column: str | None = _table_option(
        None,
        Text(),
        "Read patients from this column of the table, and keep each in one split (default: the "
        "recipe's, if it has one).",
    )
    label_column: str | None = _table_option(
        None,
        Text(),
        "Read classes from this column of the table. It implies {classes} (default: none).",
        in_python="It may also be a column of parquet files, a list of URLs or a dataset.",
    )
    filter: Any = _table_option(
        (),
        Filters(),
        "Keep only the rows with one of these values in that column. In place of =, use !=, ~ "
        "(contains), <, >, <= or >=, in quotes (default: the recipe's filters).",
        metavar="COLUMN=A,B",
        in_python='It is text such as "view=PA,AP", or a list of conditions that must all hold.',
    )
    url_column: str | None = _table_option(
        None,
        Text(),
        "Read a list's URLs from this column (default: a column with a usual name).",
        decides=Decides.REACH,
    )

    connections: int = _download_option(
        Network.connections,
        Int(1, 4096),
        "Make at most this many requests at once (default: {default}).",
        metavar="N",
    )
    per_host: int = _download_option(
        Network.per_host,
        Int(1, 4096),
        "Make at most this many requests at once to one host of a list of URLs (default: "
        "{default}).",
        metavar="N",
    )
    timeout: int = _download_option(
        Network.timeout,
        Int(1, 3600),
        "Give up on a server that is silent for this many seconds (default: {default}).",
        metavar="S",
        in_python="A whole download may take three times as long.",
    )
    allow_private: bool = _download_option(
        False, Bool(), "Also fetch from private addresses (default: off)."
    )
    user_agent: str | None = _download_option(
        None,
        UserAgent(),
        "Tell hosts this e-mail address or URL. Wikimedia requires one (default: none).",
        metavar="CONTACT",
    )
    skip_host: Any = _download_option(
        (),
        Hosts(),
        "Skip this host's URLs (default: none).",
        decides=Decides.REACH,
        metavar="HOST",
        in_python="It is one host, or a list of them.",
    )

    like: StrPath | None = _work_option(
        None,
        Text(),
        "Write the very sample that this folder's manifest.json and samples.parquet describe, from "
        "the images in {path}.",
        metavar="SOURCE_FOLDER",
    )
    dry_run: bool = _work_option(
        False,
        Bool(),
        "Project the bytes read, the disk and the time from a few shards, and write nothing.",
    )
    tasks: int | None = _work_option(
        None,
        Int(1, 10_000),
        "List the shards in this many Slurm jobs, and fetch and encode in as many (default: "
        f"{DEFAULT_TASKS} on a cluster).",
        group="on a cluster",
        metavar="K",
    )
    slurm: Mapping[str, Any] | None = _work_option(
        None,
        AsGiven(),
        'Ask for this in each job, by the `slurm` keys, as in {{"partition": "cpu"}}.',
        has_flag=False,
    )

    @classmethod
    def parse(cls, given: Mapping[str, Any], spell: Spell, grey_square: bool) -> "WriteOptions":
        """Check what the user gave, and fill in the rest. `grey_square` is the recipe's."""
        values = checked(given, KEYS, spell)
        if "like" in values:
            idle = (name for name in values if name in _IDLE_WITH_LIKE)
            refuse_with_like([name for name in idle if values[name] != KEYS[name].default], spell)
        if values.keys() & {"label_column", "class_depth"}:
            values["classes"] = True
        if grey_square:
            values["grey_square"] = True
        of_storage = {name: values.pop(name) for name in STORAGE_KEYS if name in values}
        return cls(storage=Storage.parse(spell=spell, **of_storage), **values)

    def remembered(self) -> dict[str, Any]:
        """Return the options that decide a source's content, by name."""
        values = vars(self) | vars(self.storage)
        return {name: values[name] for name in KEYS if KEYS[name].decides is not Decides.NOTHING}


def option_fields() -> Iterator[dataclasses.Field[Any]]:
    """Yield each option's field, with those of the storage in its place."""
    for field in dataclasses.fields(WriteOptions):
        yield from dataclasses.fields(Storage) if field.type is Storage else [field]


KEYS: dict[str, WriteKey] = {field.name: field.metadata["key"] for field in option_fields()}
NAMING_PATIENTS = ("table", "file_column", "patient_column")
"""The options with which a write `like` another gives the patients this workspace's pseudonyms."""
_IDLE_WITH_LIKE = {
    "dry_run",
    *(name for name, key in KEYS.items() if key.decides in (Decides.PIXELS, Decides.SAMPLE)),
}.difference(NAMING_PATIENTS)


def explained(key: WriteKey, spell: Spell) -> str:
    """Return an option's help, with the options that it names spelled as the reader types them."""
    return key.help.format(default=key.default, **{name: spell(name) for name in KEYS})


def refuse_with_like(given: Iterable[str], spell: Spell) -> None:
    """Raise DsbError if any of some given options has no meaning beside `like`."""
    idle = [spell(name) for name in given if name in _IDLE_WITH_LIKE]
    if idle:
        raise DsbError(
            f"{spell('like')} takes the sample and its settings from the other source, and draws "
            f"and projects nothing. Drop {' and '.join(idle)}."
        )


def options_in_manifest(settings: Settings) -> dict[str, Any]:
    """Return the options that a manifest records, by name: those of the storage, then the rest."""
    names = sorted(KEYS.keys() & Settings.__annotations__.keys() - STORAGE_KEYS.keys())
    others = {name: settings.get(name, KEYS[name].default) for name in names}
    return vars(Storage.from_settings(settings)) | others


def flags_for(options: Mapping[str, Any]) -> list[str]:
    """Return the words of a command that sets some options. Those at their defaults have none."""
    words = []
    for name, value in options.items():
        if value != KEYS[name].default:
            words += [as_flag(name)] if value is True else [as_flag(name), str(value)]
    return words
