"""`compare`: from names and paths to compare.json and its report."""

import itertools
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from ...common.errors import DsbError, WeightsUnavailable, require_int, say_once
from ...common.workspace import StrPath, Workspace, resolve_root
from ...loader.device import find_device
from ...report.notebook import WithReport
from ...stats.significance import LEVEL, detectable_accuracy
from ..reports import write_report
from . import findings, siglip
from .cause import Judge
from .inputs import open_sides
from .ladder import Ladder
from .phrases import VOCABULARY, confirmed_phrases, read_phrases
from .remedy import remedy
from .rungs.embeddings import DEFAULT_MODEL, Embeddings, embed, refuse_own_run
from .rungs.measurements import Measurements, measure
from .sample import FEWEST_GROUPS, Sample, gather
from .section import COMPARE_FILE, save_pictures
from .verdict import verdict

_TYPICAL_IMAGES = 8
_LONGEST_FOLDER_NAME = 200


def compare(
    sources: Iterable[StrPath],
    *,
    n: int = 1000,
    model: str | None = None,
    describe: bool = False,
    phrases: StrPath | None = None,
    root: StrPath | None = None,
    out: StrPath | None = None,
    device: str = "auto",
) -> dict[str, Any]:
    """Test whether some image datasets differ, by how much, and why.

    This is `dsb compare`. It writes compare.json and report.html, and prints nothing but progress.

    Args:
        sources: Two or more datasets. Each is a written source's name, or any path that `write`
            takes, which is then sampled into the workspace.
        n: The most images to take from each.
        model: The pretrained model of the `content` and `pixels` rungs: a name from timm or
            Hugging Face, or a folder of the latter's files. If the default cannot be downloaded,
            those rungs are left out and the verdict says so.
        describe: Whether to also find phrases that fit one source better than the others.
        phrases: A text file of further phrases, one on each line. It implies `describe`.
        root: The workspace. The default is $DSB_ROOT, else ./dsb-data.
        out: The folder for the results. The default is one in ROOT/comparisons.
        device: Where the models run: "cpu", "cuda", "cuda:N", or "auto" for a GPU if there is one.

    Returns:
        The content of compare.json. Its `cause` is "none", "history", "content" or "both". In a
        notebook it shows as its report.

    Raises:
        DsbError: The input or the set-up is at fault. The message names the remedy.
    """
    arguments = [sources] if isinstance(sources, str | Path) else list(sources)
    if len(arguments) < 2:
        raise DsbError("A comparison needs two or more sources or paths, each given on its own.")
    n = require_int("--n", n, FEWEST_GROUPS)
    root = resolve_root(root)
    folder = Path(out).expanduser() if out else None
    user_phrases = read_phrases(Path(phrases).expanduser()) if phrases else []
    if describe or user_phrases:
        siglip.require_extra()
    if model:
        refuse_own_run(model, root)
    torch_device = find_device(device)

    sample = gather(open_sides(arguments, root, n, folder))
    if any(side.is_derived for side in sample.sides):
        say_once("The metadata rung of a derived source describes the originals that it came from.")
    folder = folder or Workspace(root).comparisons / _folder_name(sample)
    folder.mkdir(parents=True, exist_ok=True)
    missing = {}
    embeddings = None
    try:
        embeddings = embed(sample, root, model or DEFAULT_MODEL, torch_device)
    except WeightsUnavailable as error:
        if model:
            raise
        missing["model"] = (
            "The content and pixels rungs are missing, so a difference in what the images show "
            f"may have gone unseen. {_how_to_get(DEFAULT_MODEL, error)}"
        )
    content = analyse(sample, root, measure(sample, root), embeddings)
    content |= {"model": (model or DEFAULT_MODEL) if embeddings else None, "phrases": None}
    if describe or user_phrases:
        try:
            content |= _describe(sample, siglip.Siglip(root, torch_device), user_phrases)
        except WeightsUnavailable as error:
            missing["phrases"] = f"The phrases are missing. {_how_to_get(siglip.MODEL, error)}"
    content["missing"] = missing
    return _save(sample, content, folder)


def _how_to_get(model: str, error: WeightsUnavailable) -> str:
    """Log why a model is missing, and return the verdict's words for it."""
    say_once(str(error))
    return f"The weights of {model} cannot be had. Run this again where there is a network."


# These fits are so small that waking BLAS threads for each product makes them several times slower.
@threadpool_limits.wrap(1)
def analyse(
    sample: Sample, root: Path, measurements: Measurements, embeddings: Embeddings | None
) -> dict[str, Any]:
    """Fit the ladder on a sample's features, and return what it shows."""
    ladder = Ladder(sample, measurements, embeddings)
    judge = Judge(ladder)
    names = sample.names
    overall = judge.judge(range(len(names)))
    rungs = overall["rungs"]
    headline = "pixels"
    if not embeddings:
        headline = "appearance" if overall["cause"] == "content" else "traces"
    content = {
        **overall,
        "sources": names,
        "images": {side.name: len(side) for side in sample.sides},
        "groups": int(sample.groups.max()) + 1,
        "shared_images": sample.shared_images,
        "shared_patients": sample.shared_patients,
        "synthetic": any(s.source.manifest and s.source.manifest.synthetic for s in sample.sides),
        "chance": 1 / len(names),
        "headline": headline,
        "accuracy": rungs[headline]["accuracy"],
        "detectable_accuracy": detectable_accuracy(
            sample.labels, sample.groups, LEVEL / len(rungs)
        ),
        "content_side": embeddings.small_side if embeddings else None,
        "pairs": _subsets(judge, names, 2),
        "triples": _subsets(judge, names, 3),
        "field": None,
        "fields": {},
        "properties": [],
        "typical": {},
        "size_curve": [],
        "short_side": None,
        "commands": [],
        "commands_note": None,
    }
    if overall["cause"] == "none":
        return content
    content["properties"] = findings.telling_properties(sample, measurements.appearance)
    if rungs["metadata"]["adjusted_p_value"] <= LEVEL:
        content["field"], content["fields"] = findings.telling_field(sample, ladder)
    # Where content differs, the images that are typical for it are those that a person can read.
    shown_rung = "content" if "content" in overall["evidence"]["content"] else headline
    content["typical"] = {"rung": shown_rung, "images": _typical(sample, ladder, shown_rung)}
    if overall["cause"] in ("history", "both"):
        content |= remedy(sample, root, measurements, ladder, overall)
    return content


def _subsets(judge: Judge, names: list[str], size: int) -> list[dict[str, Any]]:
    if len(names) == 2:
        return []
    return [
        {"sources": [names[label] for label in labels], **judge.judge(labels)}
        for labels in itertools.combinations(range(len(names)), size)
    ]


def _typical(sample: Sample, ladder: Ladder, rung: str) -> dict[str, Any]:
    """Return the rows of each side's images that a rung names most confidently."""
    logits = ladder.logits(rung)
    typical = {}
    for label, name in enumerate(sample.names):
        rows = np.flatnonzero(sample.labels == label)
        lead = logits[rows, label] - np.delete(logits[rows], label, axis=1).max(axis=1)
        ranked = rows[np.argsort(-lead, kind="stable")]
        first_of_groups = np.sort(np.unique(sample.groups[ranked], return_index=True)[1])
        typical[name] = _pictures(sample, ranked[first_of_groups[:_TYPICAL_IMAGES]].tolist())
    return typical


def _pictures(sample: Sample, rows: list[int]) -> list[dict[str, Any]]:
    return [{"key": sample.keys[row], "picture": row} for row in rows]


def _describe(sample: Sample, model: siglip.Siglip, user_phrases: list[str]) -> dict[str, Any]:
    shipped = read_phrases(VOCABULARY)
    extra = [phrase for phrase in user_phrases if phrase not in shipped]
    similarities = model.similarities(sample, [shipped, extra])
    holding = confirmed_phrases(
        similarities, shipped + extra, sample.names, sample.labels, sample.groups
    )
    for item in holding:
        item["examples"] = _pictures(sample, item.pop("rows"))
    return {"phrases": holding, "phrases_tried": len(shipped + extra)}


def _save(sample: Sample, content: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Write the pictures, compare.json and the report, and return what compare.json holds."""
    strips = list(content["typical"].get("images", {}).values())
    strips += [item["examples"] for item in content["phrases"] or ()]
    rows = {entry["picture"] for strip in strips for entry in strip}
    save_pictures(folder, ((row, sample.image(row)) for row in sorted(rows)))
    COMPARE_FILE.save(folder, {"verdict": verdict(content), **content, "out": str(folder)})
    page = write_report(folder)
    return WithReport(COMPARE_FILE.load(folder), page)


def _folder_name(sample: Sample) -> str:
    return re.sub(r"[^\w.+-]+", "_", "+".join(sample.names))[:_LONGEST_FOLDER_NAME]
