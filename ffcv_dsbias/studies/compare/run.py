"""`compare`: from names and paths to compare.json and its report."""

import itertools
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple, cast

from threadpoolctl import threadpool_limits

from ...common.errors import DsbError, WeightsUnavailable, require_int, say_once
from ...common.workspace import StrPath, Workspace, resolve_root
from ...loader.device import find_device
from ...report.notebook import WithReport
from ...stats.significance import LEVEL, detectable_accuracy
from ..groups import FEWEST_GROUPS
from ..metadata import IMAGES_COMPARED, most_telling_field
from ..reports import write_report
from ..verdict import in_words
from . import siglip
from .cause import Judge
from .findings import telling_properties, typical_images
from .inputs import open_sides
from .ladder import Ladder, classifiers_of
from .phrases import VOCABULARY, confirmed_phrases, read_phrases
from .remedy import Remedy, remedy
from .result import Comparison, Judgement, Phrase, Subset, Typical
from .rungs.appearance import APPEARANCE
from .rungs.content import CONTENT
from .rungs.embeddings import DEFAULT_MODEL, Model
from .rungs.measurements import measure
from .rungs.metadata import METADATA
from .rungs.rung import Context
from .rungs.table import MODEL_RUNGS, PIXELS, RUNGS, SURE_LEVEL
from .rungs.traces import TRACES
from .sample import Sample, gather, require_testable
from .section import COMPARE_FILE, save_pictures
from .verdict import verdict

_LONGEST_FOLDER_NAME = 200


class _Description(NamedTuple):
    """The phrases that hold, and the number that were tried."""

    phrases: list[Phrase]
    tried: int


def compare(
    sources: Iterable[StrPath],
    *,
    n: int = IMAGES_COMPARED,
    model: str | None = None,
    describe: bool = False,
    phrases: StrPath | None = None,
    root: StrPath | None = None,
    out: StrPath | None = None,
    device: str = "auto",
) -> Comparison:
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
        The content of compare.json, as a dictionary. Its `cause` is "none", "history", "content"
        or "both". In a notebook it shows as its report.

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
    torch_device = find_device(device)
    pretrained = Model(model or DEFAULT_MODEL, root, torch_device)

    sample = gather(open_sides(arguments, root, n, folder))
    require_testable(sample, SURE_LEVEL)
    if any(side.is_derived for side in sample.sides):
        say_once("The metadata rung of a derived source describes the originals that it came from.")
    folder = folder or Workspace(root).comparisons / _folder_name(sample)
    folder.mkdir(parents=True, exist_ok=True)
    context = Context(sample, root, pretrained)
    missing = {}
    try:
        classifiers = classifiers_of(MODEL_RUNGS, context)
    except WeightsUnavailable as error:
        if model:
            raise
        classifiers = {}
        missing["model"] = (
            f"The {in_words(MODEL_RUNGS)} rungs are missing, so a difference in what the images "
            f"show may have gone unseen. {_how_to_get(DEFAULT_MODEL, error)}"
        )
    classifiers |= classifiers_of([name for name in RUNGS if name not in MODEL_RUNGS], context)
    description = None
    if describe or user_phrases:
        try:
            description = _describe(sample, siglip.Siglip(root, torch_device), user_phrases)
        except WeightsUnavailable as error:
            missing["phrases"] = f"The phrases are missing. {_how_to_get(siglip.MODEL, error)}"
    ladder = Ladder(sample.labels, sample.groups, classifiers)
    return _save(_comparison(context, ladder, description, missing, folder), sample, folder)


def _how_to_get(model: str, error: WeightsUnavailable) -> str:
    """Log why a model is missing, and return the verdict's words for it."""
    say_once(str(error))
    return f"The weights of {model} cannot be had. Run this again where there is a network."


# These fits are so small that waking BLAS threads for each product makes them several times slower.
@threadpool_limits.wrap(1)
def _comparison(
    context: Context,
    ladder: Ladder,
    description: _Description | None,
    missing: dict[str, str],
    folder: Path,
) -> Comparison:
    """Fit the ladder, and return all that it shows."""
    sample = context.sample
    names = sample.names
    chance = 1 / len(names)
    judge = Judge(ladder)
    overall = judge.judge(range(len(names)))
    rungs = overall["rungs"]
    differ = overall["cause"] != "none"
    has_model = PIXELS.name in rungs
    headline = _headline(overall)
    # Where content differs, the images that are typical for it are those that a person can read.
    shown = CONTENT.name if CONTENT.name in overall["evidence"]["content"] else headline
    fields = {}
    if rungs[METADATA.name]["adjusted_p_value"] <= LEVEL:
        fields = {name: ladder.test(name) for name in sample.metadata}
    sizes = Remedy()
    if overall["cause"] in ("history", "both"):
        sizes = remedy(sample, context.root, measure(sample, context.root), ladder, overall)
    comparison = Comparison(
        format_version=COMPARE_FILE.format_version,
        verdict="",
        cause=overall["cause"],
        evidence=overall["evidence"],
        rungs=rungs,
        sources=names,
        images={side.name: len(side) for side in sample.sides},
        groups=int(sample.groups.max()) + 1,
        shared_images=sample.shared_images,
        shared_patients=sample.shared_patients,
        synthetic=any(s.source.manifest and s.source.manifest.synthetic for s in sample.sides),
        caveats={
            side.name: side.source.manifest.origin.get("caveats", {})
            for side in sample.sides
            if side.source.manifest
        },
        chance=chance,
        headline=headline,
        accuracy=rungs[headline]["accuracy"],
        detectable_accuracy=detectable_accuracy(sample.labels, sample.groups, LEVEL / len(rungs)),
        content_side=sample.small_side if has_model else None,
        pairs=_subsets(judge, names, 2),
        triples=_subsets(judge, names, 3),
        field=most_telling_field(fields, chance) if fields else None,
        fields=fields,
        properties=telling_properties(sample, ladder) if differ else [],
        typical=typical_images(sample, ladder, shown) if differ else Typical(),
        size_curve=list(sizes.size_curve),
        short_side=sizes.short_side,
        commands=list(sizes.commands),
        commands_note=sizes.commands_note,
        model=context.model.name if has_model else None,
        phrases=description.phrases if description else None,
        missing=missing,
        out=str(folder),
    )
    if description:
        comparison["phrases_tried"] = description.tried
    comparison["verdict"] = verdict(comparison).text
    return comparison


def _headline(overall: Judgement) -> str:
    """Return the top rung, or without a model the one that stands for the cause."""
    if PIXELS.name in overall["rungs"]:
        return PIXELS.name
    return APPEARANCE.name if overall["cause"] == "content" else TRACES.name


def _subsets(judge: Judge, names: list[str], size: int) -> list[Subset]:
    if len(names) == 2:
        return []
    return [
        Subset(sources=[names[label] for label in labels], **judge.judge(labels))
        for labels in itertools.combinations(range(len(names)), size)
    ]


def _describe(sample: Sample, model: siglip.Siglip, user_phrases: list[str]) -> _Description:
    shipped = read_phrases(VOCABULARY)
    extra = [phrase for phrase in user_phrases if phrase not in shipped]
    tried = shipped + extra
    similarities = model.similarities(sample, [shipped, extra])
    holding = confirmed_phrases(similarities, tried, sample.names, sample.labels, sample.groups)
    phrases = [
        Phrase(
            phrase=item.phrase,
            source=item.source,
            auroc=item.auroc,
            p_value=item.p_value,
            z=item.z,
            q_value=item.q_value,
            examples=sample.examples(item.rows),
        )
        for item in holding
    ]
    return _Description(phrases, len(tried))


def _save(comparison: Comparison, sample: Sample, folder: Path) -> Comparison:
    """Write the pictures, compare.json and the report, and return what compare.json holds."""
    strips = list(comparison["typical"].get("images", {}).values())
    strips += [item["examples"] for item in comparison["phrases"] or ()]
    rows = {entry["picture"] for strip in strips for entry in strip}
    save_pictures(folder, ((row, sample.image(row)) for row in sorted(rows)))
    COMPARE_FILE.save(folder, comparison)
    page = write_report(folder)
    return cast(Comparison, WithReport(COMPARE_FILE.load(folder), page))


def _folder_name(sample: Sample) -> str:
    return re.sub(r"[^\w.+-]+", "_", "+".join(sample.names))[:_LONGEST_FOLDER_NAME]
