"""`dsb audit`: from the samples tables to audit.json."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from ...common.errors import DsbError, require_choice, require_int
from ...common.workspace import VIEWS, StrPath, Workspace, resolve_root, source_names, view_name
from ...selection.originals import Originals
from ...selection.patients import overlaps_of_sources
from ...selection.subsets import matched
from ...store.source import open_sources, settings_mismatch
from ..groups import FEWEST_GROUPS
from ..metadata import IMAGES_AUDITED
from ..reports import write_report
from .duplicates import count_duplicates, list_duplicates
from .histograms import histograms
from .metadata import MetadataAudit
from .result import FORMAT_VERSION, Audit, Matched
from .section import AUDIT_FILE
from .shortcut import label_shortcut
from .verdict import verdict

_MAX_FOLDER_NAME = 200


def audit(
    sources: str | Iterable[str],
    *,
    n: int = IMAGES_AUDITED,
    view: str = "plain",
    root: StrPath | None = None,
    out: StrPath | None = None,
) -> Audit:
    """Find what besides content tells some sources apart, and whether the source tells the label.

    This is `dsb audit`. It trains no network, writes audit.json and report.html, and prints
    nothing but progress.

    Args:
        sources: The names of two or more written sources, as a list or as "a,b,c".
        n: The most images to take from each for the test of metadata, which is `compare`'s.
            Duplicates, patients and labels are looked for among all the images.
        view: "plain", or the view of the sources that `dsb views` wrote, such as "cropped".
        root: The workspace. The default is $DSB_ROOT, else ./dsb-data.
        out: The folder for the results. The default is one in ROOT/audits.

    Returns:
        The content of audit.json, as a dictionary, with the `verdict` and its folder in `out`.
        `metadata_separates` says whether the files' sizes and formats tell the source. If sources
        have labels, `labels["linked"]` says whether the source tells the label.

    Raises:
        DsbError: The input or the set-up is at fault. The message names the remedy.
    """
    names = source_names(sources)
    if len(names) < 2:
        raise DsbError("--sources must name at least two sources, as in --sources a,b,c.")
    n = require_int("--n", n, FEWEST_GROUPS)
    require_choice("view", view, ("plain", *VIEWS))
    root = resolve_root(root)
    default = Workspace(root).audits / view_name("+".join(names)[:_MAX_FOLDER_NAME], view)
    folder = Path(out).expanduser() if out else default
    content = _findings(root, names, n, view, folder)
    folder.mkdir(parents=True, exist_ok=True)
    AUDIT_FILE.save(folder, content)
    write_report(folder)
    return AUDIT_FILE.load(folder)


def _findings(root: Path, names: Sequence[str], n: int, view: str, folder: Path) -> Audit:
    sources = open_sources(root, [view_name(name, view) for name in names])
    originals = Originals(sources)
    every_image = np.ones(len(originals), bool)
    metadata = MetadataAudit(originals, names, n)
    found = metadata.findings(every_image)
    overall = found.overall

    mismatch = settings_mismatch(sources)
    warnings = [mismatch] if mismatch else []
    image_counts = {}
    for name, source in zip(names, sources, strict=True):
        assert source.manifest  # Originals has checked it
        warnings += [f"{name}: {text}" for text in source.manifest.origin["warnings"]]
        warnings += source.manifest.caveats
        image_counts[name] = source.manifest.counts["train"] + source.manifest.counts["val"]

    kept_by_matching = matched(originals, ("resolution", "quality"), every_image)
    content = Audit(
        format_version=FORMAT_VERSION,
        verdict="",
        sources=list(names),
        view=view,
        images=image_counts,
        synthetic=any(source.manifest and source.manifest.synthetic for source in sources),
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
        duplicate_counts=count_duplicates(originals),
        duplicates=list_duplicates(originals, names),
        patient_overlap=overlaps_of_sources(names, sources),
        labels=label_shortcut(names, sources),
        histograms=histograms(originals, sources),
        out=str(folder),
    )
    content["verdict"] = verdict(content).text
    return content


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
