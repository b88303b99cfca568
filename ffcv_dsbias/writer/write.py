"""`write`: sample a source into ROOT/beton/NAME."""

import dataclasses
import functools
import hashlib
import inspect
import logging
import os
import textwrap
from pathlib import Path
from typing import Any

from ..common.errors import DsbError, printable
from ..common.host import worker_count
from ..common.privacy import PATIENT_KEY, public_url
from ..common.workspace import Workspace, resolve_root
from ..config.keys import Spell
from ..download.network import Network
from ..readers.items import Columns, Limits
from ..readers.locate import choose_path, is_dataset, open_all_images, open_source, stamp_of_files
from ..readers.places.in_memory import InMemory
from ..readers.places.paths import is_remote
from ..readers.recipe import Recipe, load_recipe
from ..store.manifest import DICOM_HEADERS, Manifest
from .dry_run import print_projection
from .job import WriteJob
from .like.job import LikeJob
from .like.template import Template
from .means import Means
from .options import DEFAULT_TASKS, KEYS, NAMING_PATIENTS, WriteOptions, explained, option_fields
from .request import Request
from .sizes import Sizes
from .staging import refuse_written, staged
from .tasks import Tasks


def _taking_every_option(function: Any) -> Any:
    """Spell out a function's `**options` in its signature, and at the end of its docstring."""
    signature = inspect.signature(function)
    parameters = [signature.parameters["source"]]
    lines = [inspect.getdoc(function) or ""]
    for field in option_fields():
        key = KEYS[field.name]
        kind = inspect.Parameter.KEYWORD_ONLY
        parameters.append(
            inspect.Parameter(field.name, kind, default=key.default, annotation=field.type)
        )
        text = f"{field.name}: {explained(key, '`{}`'.format)} {key.in_python}"
        lines.append(textwrap.fill(text, 92, initial_indent=" " * 4, subsequent_indent=" " * 8))
    function.__signature__ = signature.replace(parameters=parameters)
    function.__doc__ = "\n".join(lines)
    return function


@_taking_every_option
def write(source: str, **options: Any) -> Path:
    """Sample a source's images into .beton files, and return the folder that holds them.

    This is `dsb-write` for one source. A call that was cut short goes on when it is repeated. Bad
    input raises DsbError, and leaves a source that was already written as it was.

    Args:
        source: The name to write it under. A recipe's name, such as "yfcc", also brings what is
            known of that dataset.
    """
    for name in options.keys() - KEYS.keys():
        raise TypeError(f"write() got an unexpected keyword argument {name!r}")
    return write_source(source, options, spell=str)


def write_source(source: str, given: dict[str, Any], spell: Spell) -> Path:
    """Do the work of `write`, with options that the user typed as `spell` has them."""
    root = resolve_root(given.get("root"))
    workspace = Workspace(root)
    folder = workspace.source(source)
    recipe = load_recipe(source, root)
    options = WriteOptions.parse(given, spell, recipe.grey_square)
    tasks = _tasks_of(options, workspace.slurm_logs / source, spell)
    means = Means(
        workspace.sources / PATIENT_KEY,
        _network_of(options, recipe),
        worker_count(options.workers),
        tasks,
    )
    template = Template(Path(options.like).expanduser()) if options.like else None
    request = _request_of(source, root, options, recipe, template)
    if not options.overwrite:
        request.refuse_written(folder)
    refuse_written(folder, options.overwrite)

    job: WriteJob | LikeJob
    if template:
        limits = template.widened(Limits(options.max_bytes, options.max_pixels))
        contents = open_all_images(
            root, source, options.path, options.table, _columns_of(options), limits, means.network
        )
        if template.manifest.origin.get("patient_table") == DICOM_HEADERS:
            contents = dataclasses.replace(contents, ungrouped=False)
        missing_file = workspace.sources / f"{source}.missing.json"
        job = LikeJob(source, contents, template, means, missing_file)
    else:
        job = _drawing_job(source, root, options, means)
        if options.dry_run:
            print_projection(job, folder)
            return folder
    run_job(job, folder, options.overwrite, request)
    return folder


def _columns_of(options: WriteOptions) -> Columns:
    return Columns(
        url=options.url_column,
        file=options.file_column,
        patient=options.patient_column,
        filters=options.filter,
        label=options.label_column,
    )


def _drawing_job(source: str, root: Path, options: WriteOptions, means: Means) -> WriteJob:
    limits = Limits(options.max_bytes, options.max_pixels)
    columns = _columns_of(options)
    classes = options.classes
    contents = open_source(
        root, source, options.path, options.table, columns, limits, classes, means.network
    )
    may_draw_val = classes and bool(options.n_val or options.label_column)
    contents = dataclasses.replace(
        contents,
        may_draw_val=may_draw_val,
        keeps_companions=options.keep_companions,
        pools_splits=options.pool_splits,
        ungrouped=options.ungrouped,
    )
    sizes = Sizes(options.n, options.n_val, eighty_twenty=bool(contents.recipe.patients))
    storage, seed = options.storage, options.seed
    return WriteJob(
        source, contents, storage, sizes, seed, options.shards, means, options.class_depth
    )


def _network_of(options: WriteOptions, recipe: Recipe) -> Network:
    return Network(
        connections=options.connections,
        per_host=options.per_host,
        timeout=options.timeout,
        allow_private=options.allow_private,
        user_agent=options.user_agent,
        skip_hosts=options.skip_host,
        needs_contact=recipe.needs_contact,
    )


def _tasks_of(options: WriteOptions, logs: Path, spell: Spell) -> Tasks | None:
    """Return how a write is divided among Slurm jobs, or None if it is not."""
    if options.tasks is None and options.slurm is None:
        return None
    if is_dataset(options.path):
        raise DsbError("A dataset in Python cannot be sent to Slurm jobs. Give its files' path.")
    if options.workers is not None:
        raise DsbError(
            f"A task has a worker for each of its cores. Set slurm.cpus, not {spell('workers')}."
        )
    return Tasks.parse(options.tasks or DEFAULT_TASKS, options.slurm or {}, logs, spell)


def _request_of(
    source: str, root: Path, options: WriteOptions, recipe: Recipe, template: Template | None
) -> Request:
    place = _place_of(root, source, options.path)
    table = _table_identity(os.fspath(options.table)) if options.table else None
    if template:  # which names its images by their content
        of_table = {name: options.remembered()[name] for name in NAMING_PATIENTS} | {"table": table}
        like = {"path": public_url(place), "like": template.identity}
        return Request(like | (of_table if table else {}), lambda: None)
    rules = [recipe.id, recipe.split, recipe.leave_out, recipe.patients]
    asked = options.remembered() | {"path": public_url(place), "table": table, "recipe": rules}
    if is_dataset(options.path):  # whose place is its fingerprint
        return Request(asked, lambda: None)
    network = _network_of(options, recipe)
    stamp = functools.partial(stamp_of_files, root, source, place, options.classes, network)
    return Request(asked, functools.cache(stamp))


def _place_of(root: Path, source: str, path: Any) -> str:
    return (
        InMemory(path).base if is_dataset(path) else _absolute(choose_path(root, source, path)[0])
    )


def _table_identity(table: str) -> str:
    """Return a table's place, and a local file's digest, as editing it makes another request."""
    place = _absolute(table)
    if not Path(place).is_file() or not os.access(place, os.R_OK):
        return public_url(place)
    with Path(place).open("rb") as file:
        return f"{place} {hashlib.file_digest(file, 'sha256').hexdigest()}"


def _absolute(path: str) -> str:
    return path.rstrip("/") if is_remote(path) else os.path.realpath(Path(path).expanduser())


def run_job(
    job: WriteJob | LikeJob, folder: Path, overwrite: bool, request: Request | None = None
) -> None:
    """Carry a job out, and log what its manifest warns of."""
    with staged(folder, overwrite) as (work, partial):
        if request:
            request.originals()  # as they are before any is read
        notes = job.run(work, partial)
        if request:
            request.save(folder, partial, notes)
    manifest = Manifest.load(folder)
    warnings = [f"{job.name}: {warning}" for warning in notes["warnings"]]
    caveats = manifest.caveats if request else []  # a study has them in its report
    for sentence in (*warnings, *caveats):
        logging.getLogger("ffcv_dsbias").warning(printable(sentence))
