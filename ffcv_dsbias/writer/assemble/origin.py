"""The manifest's `origin`: what was found in a source, apart from where it lay."""

import itertools
import os
from collections import Counter

import numpy as np
import pyarrow as pa

from ...common.privacy import id_span
from ...config.storage import Storage
from ...download.host_loss import host_loss
from ...readers.containers import CONTAINERS
from ...readers.contents import Contents
from ...readers.items import A_TABLE, EITHER_SPLIT
from ...store.manifest import DICOM_HEADERS, SPLITS, HostLoss, Origin, Repeat
from ..fetch.draw import Drawn
from ..fetch.groups import has_patients
from ..reasons import main_cause, main_reason
from ..scan.progress import FOLDER, URLS
from ..scan.reading import rows_without_file, split_warnings, table_warnings
from ..scan.scanner import Scan
from .caveats import count_caveats
from .notes import Notes, without_names
from .table import public_form

_KEYS_FOR_VARIANT = 5000  # from each end of the ranking
_TOP_REPEATS = 5


def describe_origin(
    scan: Scan,
    drawn: Drawn,
    records: dict[str, np.ndarray],
    items: dict[str, pa.Table],
    class_warnings: list[str],
    storage: Storage,
) -> tuple[Origin, Notes]:
    """Return the manifest's `origin` and the notes. `records` and `items` are of the draw."""
    contents = scan.contents
    progress = scan.progress
    all_records = np.concatenate(list(records.values()))
    keys: list[str] = []
    for end in scan.ranking.ends.values():
        keys += map(os.fsdecode, end.table()["key"][:_KEYS_FOR_VARIANT].to_pylist())
    passed_over = progress.passed_over + Counter({A_TABLE: scan.unread_tables})
    listed = {reason: progress.examples.get(reason) for reason in progress.left_out}
    examples = {reason: shown for reason, shown in listed.items() if shown}
    examples |= drawn.examples(scan.ranking)
    hosts, host_warnings = _hosts(scan, drawn)
    warnings = [
        *progress.warnings,
        *split_warnings(contents, progress),
        *class_warnings,
        *table_warnings(progress),
        *_loss_warnings(scan, drawn, examples),
        *host_warnings,
    ]
    patients = {
        os.fsdecode(name)
        for table in items.values()
        for name in table["group"].unique().to_pylist()
    }
    origin: Origin = {
        "layouts": sorted(map(_layout_name, progress.layouts)),
        "variant": contents.recipe.variant_of(keys),
        "split_by": _split_by(scan, items),
        "shards": scan.subset,
        "left_out": dict(sorted(progress.left_out.items())),
        "rows_without_file": rows_without_file(contents, progress),
        "passed_over": dict(sorted(passed_over.items())),
        "examples": dict(sorted(examples.items())),
        "hosts": hosts,
        "patient_table": _patient_table(contents, items),
        "top_repeats": _top_repeats(drawn, records, items),
        "grey_levels": all_records["levels"].sum(axis=0).tolist(),
        "caveats": count_caveats(all_records, storage.as_encoded),
        "warnings": warnings,
    }
    if any(patients):
        origin["patient_span"] = id_span(patients)
    shards = (key for key, unit in progress.units.items() if unit.kind != FOLDER)
    return without_names(
        origin, [*shards, *progress.named, *itertools.chain(*progress.examples.values())]
    )


def _hosts(scan: Scan, drawn: Drawn) -> tuple[list[HostLoss], list[str]]:
    """Return what a download lost on each host, and the warnings about that."""
    if URLS not in scan.progress.layouts:
        return [], []
    urls: list[str] = []
    for split in SPLITS:
        tried = scan.ranking.ends[split].table()["key"][: len(drawn.outcomes[split])]
        urls += map(os.fsdecode, tried.to_pylist())
    return host_loss(urls, [reason for split in SPLITS for reason in drawn.outcomes[split]])


def _loss_warnings(scan: Scan, drawn: Drawn, examples: dict[str, list[str]]) -> list[str]:
    """Warn if most images were lost to one cause that nobody asked for, or any to damage."""
    progress = scan.progress
    failed = drawn.skips - Counter(listed_twice=drawn.skips["listed_twice"])
    unasked = Counter({reason: progress.left_out[reason] for reason in ("no_class", "no_patient")})
    causes = [
        main_cause(failed, drawn.written, examples),
        main_cause(unasked, progress.found.total(), examples),
    ]
    if failed["damaged"] and main_reason(failed, drawn.written) != "damaged":
        causes.append(
            "Images that were altered on the disk or on the way are not stored: "
            f"{failed['damaged']:,}, such as {', '.join(examples['damaged'])}."
        )
    return [cause for cause in causes if cause]


def _layout_name(kind: str) -> str:
    if kind == FOLDER:
        return "image files"
    if kind == URLS:
        return "urls"
    return CONTAINERS[kind].layout


def _split_by(scan: Scan, items: dict[str, pa.Table]) -> str:
    if not scan.progress.found[EITHER_SPLIT]:
        return "the dataset"
    return "patient" if any(map(has_patients, items.values())) else "image"


def _patient_table(contents: Contents, items: dict[str, pa.Table]) -> str | None:
    if contents.patients and contents.patients.are_given:
        return contents.patients.identity()
    return DICOM_HEADERS if any(map(has_patients, items.values())) else None


def _top_repeats(
    drawn: Drawn, records: dict[str, np.ndarray], items: dict[str, pa.Table]
) -> list[Repeat]:
    """Describe the stored images of which the most copies were skipped."""
    commonest = sorted(drawn.repeats, key=lambda digest: (-drawn.repeats[digest], digest))
    repeats = []
    for digest in commonest[:_TOP_REPEATS]:
        for split in SPLITS:
            for index in np.flatnonzero(records[split]["sha256"] == np.void(digest)).tolist():
                key = items[split]["key"][index].as_py().decode(errors="backslashreplace")
                copies = drawn.repeats[digest]
                repeats.append(
                    Repeat(key=public_form(key), sha256=digest.hex(), copies_skipped=copies)
                )
    return repeats
