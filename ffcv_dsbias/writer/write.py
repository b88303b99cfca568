"""`write`: sample a source into ROOT/beton/NAME."""

import dataclasses
import hashlib
import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..common.errors import DsbError, printable, require_int
from ..common.host import worker_count
from ..common.workspace import StrPath, Workspace, resolve_root
from ..download.network import Network
from ..images.encode import Storage
from ..readers.items import Columns, Limits
from ..readers.locate import choose_path, is_dataset, open_all_images, open_source
from ..readers.places.in_memory import InMemory
from ..readers.places.paths import is_remote
from ..readers.recipe import load_recipe
from ..readers.tables.filters import parse_filters
from ..store.manifest import Manifest
from .dry_run import print_projection
from .job import WriteJob
from .like.job import LikeJob
from .like.template import Template, refuse_with_like
from .means import Means
from .request import Request
from .sizes import Sizes
from .staging import refuse_written, staged
from .tasks import Tasks

_DEFAULT_QUALITY = 90


def write(
    source: str,
    *,
    path: StrPath | Any | None = None,
    root: StrPath | None = None,
    n: int | None = None,
    n_val: int | None = None,
    seed: int = 0,
    workers: int | None = None,
    quality: int | str = _DEFAULT_QUALITY,
    short_side: int | None = None,
    overwrite: bool = False,
    grey_square: bool = False,
    classes: bool = False,
    shards: int | None = None,
    table: StrPath | None = None,
    file_column: str | None = None,
    patient_column: str | None = None,
    label_column: str | None = None,
    url_column: str | None = None,
    filter: Sequence[str] | str = (),
    max_pixels: int = Limits.pixels,
    max_bytes: int = Limits.bytes,
    connections: int = Network.connections,
    per_host: int = Network.per_host,
    timeout: int = Network.timeout,
    allow_private: bool = False,
    user_agent: str | None = None,
    skip_host: Sequence[str] | str = (),
    like: StrPath | None = None,
    tasks: int | None = None,
    slurm: Mapping[str, Any] | None = None,
    dry_run: bool = False,
) -> Path:
    """Sample a source's images into .beton files, and return the folder that holds them.

    This is `dsb-write` for one source. A call that was cut short goes on when it is repeated.

    Args:
        source: The name to write it under. A recipe's name, such as "yfcc", also brings
            what is known of that dataset.
        path: The folder, file, glob, brace range or URL that holds the images, or a map-style
            torch dataset, or a Hugging Face `Dataset` or `DatasetDict`. The default is the
            path in ROOT/sources.yaml, else ROOT/raw/SOURCE.
        root: The workspace. The default is $DSB_ROOT, else ./dsb-data.
        n: The exact number of training images. The default is all that validation leaves.
        n_val: The number of validation images. The default is a fifth of `n`, else a sixth of
            the usable images, and at most 10,000. The X-ray recipes split 80:20, and a dataset's
            fixed split is kept.
        seed: The seed that chooses the sample.
        workers: The number of processes that decode and encode. The default is one per core.
        quality: A JPEG quality from 1 to 100, "keep" to store original JPEGs where no pixel has
            to change, or "raw" to store RGB bytes.
        short_side: The length in pixels to which a longer shorter side is shrunk. The default is
            500, or 512 for grey squares.
        overwrite: Whether to replace a source that is already written.
        grey_square: Whether to store grey squares of `short_side`. The X-ray recipes always do.
        classes: Whether to keep the images' class labels and the dataset's official split.
        shards: The number of randomly chosen shards or tables to read. The default is all.
        table: A CSV, TSV, JSONL, parquet or SQLite file that names the only images to use.
        file_column: The column of `table` that holds the images' names or paths.
        patient_column: The column of `table` that holds the patients, to split by.
        label_column: The column that holds the classes, in `table`, the recipe's table, parquet
            files, a list of URLs or a dataset. It implies `classes`.
        url_column: The column of a list of URLs that holds them, if its name is unusual.
        filter: One or more conditions that a table's row must all meet, such as "view=PA,AP",
            "sex!=F", "finding~mass" (contains) or "age>18".
        max_pixels: The most pixels that an original may have. Larger ones are skipped.
        max_bytes: The most bytes that an original may have. Larger ones are skipped.
        connections: The most downloads at once.
        per_host: The most downloads at once from one host.
        timeout: The seconds to wait for a silent server. A whole download may take three times
            as long.
        allow_private: Whether to also download from loopback and private addresses.
        user_agent: Your e-mail address or project's URL, for the User-Agent of downloads.
        skip_host: One or more hosts whose URLs are skipped.
        like: A folder with another source's manifest.json and samples.parquet. That very sample
            is then written from the images in `path`, with its settings, and nothing is drawn.
        tasks: The number of Slurm jobs that list the shards, and then fetch and encode. The
            result is the same as without them.
        slurm: What each of those jobs asks for, by the `slurm` keys, as in {"partition": "cpu"}.
        dry_run: Whether to only print a projection of the bytes read, the disk and the time.

    Raises:
        DsbError: The input is bad. A source that was already written is left as it was.
    """
    root = resolve_root(root)
    folder = Workspace(root).source(source)
    recipe = load_recipe(source, root)
    n = None if n is None else require_int("--n", n, 1)
    n_val = None if n_val is None else require_int("--n-val", n_val, 0)
    limits = Limits(
        require_int("--max-bytes", max_bytes, 1), require_int("--max-pixels", max_pixels, 1, 10**9)
    )
    network = Network(
        require_int("--connections", connections, 1, 4096),
        require_int("--per-host", per_host, 1, 4096),
        require_int("--timeout", timeout, 1, 3600),
        bool(allow_private),
        user_agent,
        (skip_host,) if isinstance(skip_host, str) else tuple(skip_host),
        recipe.needs_contact,
    )
    columns = Columns(url_column, file_column, patient_column, parse_filters(filter), label_column)
    classes = bool(classes or label_column)
    square = bool(grey_square) or recipe.grey_square
    storage = Storage.parse(quality, short_side, square)
    seed = require_int("--seed", seed, 0)
    shards = None if shards is None else require_int("--shards", shards, 1)
    logs = Workspace(root).slurm_logs / source
    means = Means(network, worker_count(workers), _tasks_of(tasks, slurm, logs, path, workers))
    request = Request(
        {
            "path": _place_of(root, source, path),
            "table": _table_identity(os.fspath(table)) if table else None,
            "n": n,
            "n_val": n_val,
            "seed": seed,
            "classes": classes,
            "shards": shards,
            **vars(storage),
            "file_column": file_column,
            "patient_column": patient_column,
            "label_column": label_column,
            "url_column": url_column,
            "filter": columns.filters,
            "max_pixels": limits.pixels,
            "max_bytes": limits.bytes,
            "skip_host": network.skip_hosts,
            "recipe": [recipe.id, recipe.split, recipe.leave_out, recipe.patients],
        }
    )
    template = None
    if like is not None:
        drawing = {"n": n, "n_val": n_val is not None, "seed": seed, "shards": shards}
        storing = {"quality": storage.quality != _DEFAULT_QUALITY, "short_side": short_side}
        tables = {"table": table, "file_column": file_column, "patient_column": patient_column}
        others = {"grey_square": grey_square, "classes": classes, "filter": columns.filters}
        given = drawing | storing | tables | others | {"dry_run": dry_run}
        refuse_with_like(name for name, value in given.items() if value)
        template = Template(Path(like).expanduser())
        request = Request({"path": request.options["path"], "like": template.identity})
    if not overwrite:
        request.refuse_written(folder)
    refuse_written(folder, overwrite)

    if template:
        contents = open_all_images(root, source, path, url_column, template.widened(limits))
        missing_file = Workspace(root).sources / f"{source}.missing.json"
        _run(LikeJob(source, contents, template, means, missing_file), folder, overwrite, request)
        return folder
    contents = open_source(root, source, path, table, columns, limits, classes)
    contents = dataclasses.replace(contents, may_draw_val=classes and bool(n_val or label_column))
    sizes = Sizes(n, n_val, eighty_twenty=bool(contents.recipe.patients))
    job = WriteJob(source, contents, storage, sizes, seed, shards, means)
    if dry_run:
        print_projection(job, folder)
    else:
        _run(job, folder, overwrite, request)
    return folder


def _tasks_of(
    count: int | None, slurm: Mapping[str, Any] | None, logs: Path, path: Any, workers: int | None
) -> Tasks | None:
    """Return how a write is divided among Slurm jobs, or None if it is not."""
    if count is None and slurm is None:
        return None
    if is_dataset(path):
        raise DsbError("A dataset in Python cannot be sent to Slurm jobs. Give its files' path.")
    if workers is not None:
        raise DsbError("A task has a worker for each of its cores. Set slurm.cpus, not --workers.")
    return Tasks.parse(count, slurm or {}, logs)


def _place_of(root: Path, source: str, path: Any) -> str:
    return (
        InMemory(path).base if is_dataset(path) else _absolute(choose_path(root, source, path)[0])
    )


def _table_identity(table: str) -> str:
    """Return a table's place, and a local file's digest, as editing it makes another request."""
    place = _absolute(table)
    if not Path(place).is_file() or not os.access(place, os.R_OK):
        return place
    with Path(place).open("rb") as file:
        return f"{place} {hashlib.file_digest(file, 'sha256').hexdigest()}"


def _absolute(path: str) -> str:
    return path.rstrip("/") if is_remote(path) else os.path.realpath(Path(path).expanduser())


def write_up_to(source: str, path: str, root: Path, n: int, storage: Storage) -> None:
    """Write `n` images of a path, or all that it has, as the training split of a source.

    An earlier source of that name is replaced. Everything else is as `write` has it by default.
    """
    contents = open_source(root, source, path, None, Columns(), Limits())
    sizes = Sizes(n, 0, eighty_twenty=False, at_most=True)
    job = WriteJob(source, contents, storage, sizes, 0, None, Means(Network(), worker_count(None)))
    _run(job, Workspace(root).source(source), overwrite=True)


def _run(
    job: WriteJob | LikeJob, folder: Path, overwrite: bool, request: Request | None = None
) -> None:
    with staged(folder, overwrite) as (work, partial):
        job.run(work, partial)
        if request:
            request.save(folder, partial)
    for warning in Manifest.load(folder).origin["warnings"]:
        logging.getLogger("ffcv_dsbias").warning("%s: %s", job.name, printable(warning))
