"""`dsb audit`: from the samples tables to audit.json."""

from pathlib import Path
from typing import TYPE_CHECKING, cast

import numpy as np

from ...common.errors import DsbError, WeightsUnavailable, require_choice, require_int
from ...common.files import in_turn
from ...common.workspace import VIEWS, StrPath, Workspace, resolve_root, source_names, view_name
from ...config.storage import Storage
from ...report.notebook import WithReport
from ...selection.originals import Originals
from ...selection.patients import overlaps_of_sources, patient_numbers
from ...selection.subsets import matched
from ...store.caveats import describe_caveats
from ...store.groups import connected
from ...store.source import open_sources, settings_mismatch
from ...writer.assemble.notes import without_names
from ..labels.link import label_link
from ..metadata import IMAGES_AUDITED
from ..related.groups import FEWEST_GROUPS, groups_of, patients_of
from ..reports import write_report
from ..sides.inputs import (
    Several,
    Side,
    each_given,
    folder_name,
    open_own_splits,
    open_sides,
    written_source,
)
from ..sides.sample import Sample, gather
from ..verdict import command
from .duplicates import DROP, DUPLICATES, Duplicates
from .histograms import histograms
from .metadata import MetadataAudit
from .result import FORMAT_VERSION, Audit, Leaks, Matched
from .section import AUDIT_FILE, PICTURES
from .verdict import images_to_compare, verdict

if TYPE_CHECKING:
    from ..related.copies import Pairs

NO_MODEL = "none"
_STORED_SIDE = 256  # of a path's images, which is all that the search for copies needs


def audit(
    sources: str | Several,
    *,
    n: int = IMAGES_AUDITED,
    view: str = "plain",
    model: str | None = None,
    root: StrPath | None = None,
    out: StrPath | None = None,
    device: str = "auto",
) -> Audit:
    """Find the leaks between some datasets, and what else could inflate an accuracy on them.

    This is `dsb audit`. It trains no network, writes audit.json, duplicates.csv, drop.txt and
    report.html, and prints nothing but progress.

    Args:
        sources: Some datasets as `compare` takes them, or one that has splits of its own. Written
            sources may also be named as in "a,b,c". Of each leak, the earliest image is kept.
        n: The most images to take from each for the test of metadata, and from each split of a
            written source for the search for crops and mirrors. All else is done on all the images.
        view: "plain", or the view of the sources that `dsb views` wrote, such as "cropped".
        model: The pretrained model that proposes copies, or "none" for the hash alone. If the
            default cannot be downloaded, the hash alone runs and the verdict says so.
        root: The workspace. The default is $DSB_ROOT, else ./dsb-data.
        out: The folder for the results. The default is one in ROOT/audits.
        device: Where the model runs: "cpu", "cuda", "cuda:N", or "auto" for a GPU if there is one.

    Returns:
        The content of audit.json, as a dictionary, with the `verdict` and its folder in `out`.
        `leaks["images"]` counts the leaks. `metadata_separates` says whether the files' sizes and
        formats tell the source. If sources have labels, `labels["linked"]` says whether the source
        tells the label. In a notebook it shows as its report.

    Raises:
        DsbError: The input or the set-up is at fault. The message names the remedy.
    """
    n = require_int("--n", n, FEWEST_GROUPS)
    require_choice("view", view, ("plain", *VIEWS))
    root = resolve_root(root)
    sample = gather(_open(sources, view, root))
    name = folder_name(sample.sides, n, model)
    folder = Path(out).expanduser().absolute() if out else Workspace(root).audits / name
    AUDIT_FILE.require_free(folder, [DUPLICATES, DROP, PICTURES])
    folder.mkdir(parents=True, exist_ok=True)
    searched, pairs, missing = _search(sample, n, model, root, device)
    duplicates = Duplicates(sample, searched, pairs)
    leaks = duplicates.leaks(int(searched.sum()), missing)
    related = duplicates.rows
    if pairs:  # frames of one scene are no copies, but are not independent either
        related = np.concatenate([related, np.flatnonzero(searched)[pairs.rows]])
    content = _findings(sample, duplicates, leaks, sample.rows[related], n)
    content.update({"view": view, "out": str(folder)})
    if len(sample.given_as) > 1:
        options = {
            "root": root,
            "model": model != NO_MODEL and model,
            "device": device != "auto" and device,
        }
        content["commands"] = [
            command("compare", sample.given_as, options | {"n": images_to_compare(content)})
        ]
    content["verdict"] = verdict(content).text
    with in_turn(folder / ".audit.lock"):
        AUDIT_FILE.save(folder, content, duplicates.files(leaks["examples"]))
        return cast(Audit, WithReport(AUDIT_FILE.load(folder), write_report(folder)))


def _open(sources: str | Several, view: str, root: Path) -> list[Side]:
    """Return the sides, each with all its images."""
    is_list = isinstance(sources, str) and "," in sources and not set(sources) & set("/{")
    given = each_given(source_names(str(sources)) if is_list else sources)
    if not given:
        raise DsbError("Give the datasets to audit, as in `dsb audit train/ test/`.")
    if view != "plain":
        names = source_names(str(images) for _, images in given)
        views = open_sources(root, [view_name(name, view) for name in names])
        given = [(name, one.folder) for name, one in zip(names, views, strict=True)]
    storage = Storage.parse(short_side=_STORED_SIDE)
    if len(given) == 1 and not written_source(given[0][1], root):
        return open_own_splits(given[0][1], root, storage)
    return open_sides(given, root, None, storage)


def _search(
    sample: Sample, n: int, model: str | None, root: Path, device: str
) -> tuple[np.ndarray, "Pairs | None", str | None]:
    """Return a mask of the images that were aligned, their pairs, and why none were."""
    nothing = np.zeros(len(sample), bool)
    if model == NO_MODEL:
        return nothing, None, None

    from ...loader.device import find_device  # these import torch
    from ..related.copies import find_pairs
    from ..sides.embeddings import DEFAULT_MODEL, Model, how_to_get

    masks = [
        np.arange(len(file)) < (n if side.is_written else len(file))
        for side in sample.sides
        for file in side.files.values()
    ]
    searched = np.concatenate(masks)
    part = sample.keeping(searched)
    try:
        features = Model(model or DEFAULT_MODEL, root, find_device(device)).usual_view(part)
    except WeightsUnavailable as error:
        if model:
            raise
        return nothing, None, how_to_get(DEFAULT_MODEL, error)
    return searched, find_pairs(part, features), None


def _findings(
    sample: Sample, duplicates: Duplicates, leaks: Leaks, related: np.ndarray, n: int
) -> Audit:
    """Return the audit. `related` has pairs of rows of the sample's originals."""
    names = sample.names
    sources = [side.source for side in sample.sides]
    originals = sample.originals
    every_image = np.ones(len(originals), bool)
    metadata = MetadataAudit(originals, names, n, groups_of(patients_of(originals), related))
    found = metadata.findings(every_image)
    overall = found.overall

    mismatch = settings_mismatch(sources)
    warnings = [mismatch] if mismatch else []
    image_counts = {}
    for name, source in zip(names, sources, strict=True):
        assert source.manifest  # Originals has checked it
        warnings += [
            f"{name}: {text}" for text in without_names(source.manifest.origin)[0]["warnings"]
        ]
        warnings += describe_caveats(name, sample.caveats[name])
        image_counts[name] = source.manifest.counts["train"] + source.manifest.counts["val"]

    kept_by_matching = matched(originals, ("resolution", "quality"), every_image)
    return Audit(
        format_version=FORMAT_VERSION,
        verdict="",
        sources=list(names),
        view="plain",
        images=image_counts,
        synthetic=sample.is_synthetic,
        has_patients=sample.has_patients,
        commands=[],
        chance=1 / len(names),
        metadata_method="cross_validation",
        metadata_images=found.images,
        metadata_accuracy=overall["accuracy"] if overall else None,
        metadata_ci95=overall["ci95"] if overall else None,
        metadata_p_value=overall["p_value"] if overall else None,
        metadata_per_source=overall["per_source"] if overall else None,
        metadata_separates=found.separates,
        field=found.field,
        fields=found.fields,
        matched=_audit_matched(originals, metadata, kept_by_matching),
        warnings=warnings,
        duplicate_counts=duplicates.counts(),
        duplicates=duplicates.listed(),
        likenesses=list(duplicates.likenesses()),
        leaks=leaks,
        skipped=sample.skipped,
        written=all(side.is_written for side in sample.sides),
        patient_overlap=overlaps_of_sources(names, sources),
        labels=label_link(
            names,
            sample.labels,
            sample.classes,
            _with_copies(sample, patient_numbers(sources), related),
        ),
        histograms=histograms(originals, sources),
        out="",
    )


def _with_copies(sample: Sample, patients: np.ndarray, related: np.ndarray) -> np.ndarray:
    """Join the patients of a sample's rows by some pairs of rows of its originals."""
    return connected(patients.max() + 1, patients[np.argsort(sample.rows)[related]])[patients]


def _audit_matched(originals: Originals, metadata: MetadataAudit, kept: np.ndarray) -> Matched:
    """Return how many images of each source matching keeps, and what metadata tells of those."""
    found = metadata.findings(kept)
    overall = found.overall
    return Matched(
        train=int((kept & ~originals.is_val).sum()) // len(originals.sources),
        val=int((kept & originals.is_val).sum()) // len(originals.sources),
        metadata_accuracy=overall["accuracy"] if overall else None,
        metadata_ci95=overall["ci95"] if overall else None,
        metadata_p_value=overall["p_value"] if overall else None,
        metadata_separates=found.separates,
        field=found.field,
    )
