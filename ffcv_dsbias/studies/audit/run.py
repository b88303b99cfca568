"""`dsb audit`: from the samples tables to audit.json."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from tqdm.auto import tqdm

from ...common.errors import DsbError, require_choice
from ...common.workspace import VIEWS, StrPath, Workspace, resolve_root, source_names, view_name
from ...selection.originals import Originals
from ...selection.patients import overlaps_of_sources
from ...selection.subsets import matched
from ...store.source import open_sources, settings_mismatch
from ..metadata import most_telling_field
from ..reports import write_report
from .duplicates import count_duplicates, list_duplicates
from .histograms import histograms
from .metadata import MetadataClassifier
from .result import FORMAT_VERSION, Audit, FieldScores, Matched
from .section import AUDIT_FILE
from .shortcut import label_shortcut
from .verdict import verdict

_MAX_FOLDER_NAME = 200
_INTERVAL_WIDENING = 1.5  # for a single field, since five are tried


def audit(
    sources: str | Iterable[str],
    *,
    view: str = "plain",
    root: StrPath | None = None,
    out: StrPath | None = None,
) -> Audit:
    """Find what besides content tells some sources apart, and whether the source tells the label.

    This is `dsb audit`. It trains no network, writes audit.json and report.html, and prints
    nothing but progress.

    Args:
        sources: The names of two or more written sources, as a list or as "a,b,c".
        view: "plain", or the view of the sources that `dsb views` wrote, such as "cropped".
        root: The workspace. The default is $DSB_ROOT, else ./dsb-data.
        out: The folder for the results. The default is one in ROOT/audits.

    Returns:
        The content of audit.json, with the `verdict` in words and its folder in `out`.
        `metadata_separates` says whether the files' sizes and formats tell the source. If sources
        have labels, `labels["linked"]` says whether the source tells the label.

    Raises:
        DsbError: The input or the set-up is at fault. The message names the remedy.
    """
    names = source_names(sources)
    if len(names) < 2:
        raise DsbError("--sources must name at least two sources, as in --sources a,b,c.")
    require_choice("view", view, ("plain", *VIEWS))
    root = resolve_root(root)
    default = Workspace(root).audits / view_name("+".join(names)[:_MAX_FOLDER_NAME], view)
    folder = Path(out).expanduser() if out else default
    content = _findings(root, names, view, folder)
    folder.mkdir(parents=True, exist_ok=True)
    AUDIT_FILE.save(folder, content)
    write_report(folder)
    return AUDIT_FILE.load(folder)


def _findings(root: Path, names: Sequence[str], view: str, folder: Path) -> Audit:
    sources = open_sources(root, [view_name(name, view) for name in names])
    originals = Originals(sources)
    every_image = np.ones(len(originals), bool)
    classifier = MetadataClassifier(originals, names, every_image)
    if not classifier.has_enough:
        raise DsbError("An audit needs 5 training images of each source. Write larger ones.")

    chance = 1 / len(names)
    overall = classifier.score()
    field_scores = _score_each_field(classifier)
    # One clear field is enough, even if the others' noise blurs the joint classifier.
    has_clear_field = any(_is_clearly_above(scores, chance) for scores in field_scores.values())
    separates = overall["ci95"][0] > chance or has_clear_field

    mismatch = settings_mismatch(sources)
    warnings = [mismatch] if mismatch else []
    image_counts = {}
    for name, source in zip(names, sources, strict=True):
        assert source.manifest  # Originals has checked it
        warnings += [f"{name}: {text}" for text in source.manifest.origin["warnings"]]
        image_counts[name] = source.manifest.counts["train"] + source.manifest.counts["val"]

    kept_by_matching = matched(originals, ("resolution", "quality"), every_image)
    content = Audit(
        format_version=FORMAT_VERSION,
        verdict="",
        sources=list(names),
        view=view,
        images=image_counts,
        synthetic=any(source.manifest and source.manifest.synthetic for source in sources),
        chance=chance,
        metadata_accuracy=overall["accuracy"],
        metadata_ci95=overall["ci95"],
        metadata_per_source=overall["per_source"],
        metadata_separates=separates,
        field=most_telling_field(field_scores, chance) if separates else None,
        fields=field_scores,
        matched=_audit_matched(originals, names, kept_by_matching),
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


def _is_clearly_above(scores: FieldScores, chance: float) -> bool:
    """Return whether a field's accuracy is above chance by more than its widened interval."""
    margin = _INTERVAL_WIDENING * (scores["accuracy"] - scores["ci95"][0])
    return scores["accuracy"] - margin > chance


def _score_each_field(classifier: MetadataClassifier) -> dict[str, FieldScores]:
    names = tqdm(classifier.fields, desc="fitting", unit="field", leave=False, delay=2)
    return {name: classifier.score(name) for name in names}


def _audit_matched(originals: Originals, names: Sequence[str], kept: np.ndarray) -> Matched:
    """Return how many images of each source matching keeps, and what metadata tells of those."""
    chance = 1 / len(names)
    n_val = int((kept & originals.is_val).sum()) // len(names)
    summary: Matched = {
        "train": int(kept.sum()) // len(names) - n_val,
        "val": n_val,
        "metadata_accuracy": None,
        "metadata_ci95": None,
        "field": None,
    }
    classifier = MetadataClassifier(originals, names, kept)
    if classifier.has_enough:
        scores = classifier.score()
        summary["metadata_accuracy"] = scores["accuracy"]
        summary["metadata_ci95"] = scores["ci95"]
        if scores["ci95"][0] > chance:
            summary["field"] = most_telling_field(_score_each_field(classifier), chance)
    return summary
