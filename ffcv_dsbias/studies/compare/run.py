"""`compare`: from names and paths to compare.json and its report."""

import itertools
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from threadpoolctl import threadpool_limits

from ...common.errors import DsbError, WeightsUnavailable, require_int, say_once
from ...common.files import in_turn
from ...common.workspace import StrPath, Workspace, resolve_root
from ...loader.device import find_device
from ...report.notebook import WithReport
from ...stats.held_out import Classifier
from ...stats.significance import LEVEL, detectable_accuracy
from ..labels.balance import Balance
from ..labels.link import label_link
from ..labels.result import Labels
from ..metadata import FIELD_NAMES, IMAGES_COMPARED, SURE_LEVEL, most_telling_field
from ..pictures import zip_of_pictures
from ..related.copies import colours
from ..related.groups import FEWEST_GROUPS, groups_of, patients_of, renumbered
from ..reports import write_report
from ..sides.cache import of_each_image
from ..sides.embeddings import DEFAULT_MODEL, Model, how_to_get
from ..sides.inputs import Images, Several, each_given, folder_name, open_sides, require_one_storage
from ..sides.sample import Sample, gather
from ..verdict import in_words
from . import siglip
from .attribution.classifier import CLASSIFIER, KeptClassifier
from .attribution.run import attribute
from .cause import Judge
from .findings import examples_of, telling_properties, typical_images
from .ladder import Ladder, classifiers_of
from .next_step import next_step
from .phrases import VOCABULARY, confirmed_phrases, read_phrases
from .related import Related, require_enough
from .result import Comparison, Judgement, Phrase, SizePoint, Subset, Typical
from .rungs.appearance import APPEARANCE
from .rungs.layout import LAYOUT, difference_map
from .rungs.measurements import measure
from .rungs.metadata import METADATA
from .rungs.rung import Context
from .rungs.table import MODEL_RUNGS, PIXELS, RUNGS
from .rungs.traces import TRACES
from .scores import IMAGES, as_parquet, images_table
from .section import COMPARE_FILE, PICTURES
from .verdict import verdict


class ComparisonResult(WithReport):
    """The content of compare.json, as a dictionary. A notebook shows it as its report.

    Attributes:
        images: The content of images.parquet, as an Arrow table.
    """

    def __init__(
        self, content: Mapping[str, Any], page: Path, images: pa.Table, root: Path, device: str
    ) -> None:
        super().__init__(content, page)
        self.images = images
        self._root = root
        self._device = device

    def predict(self, images: Images) -> dict[str, Any]:
        """Name the source of each of some images, and estimate their mixture.

        This is `dsb eval COMPARISON`. `images` is anything that `compare` takes for one dataset.
        It returns the content of attribution.json, which a notebook shows as its report.
        """
        return attribute(Path(self["out"]), images, self._root, self._device)


class _Description(NamedTuple):
    """The phrases that hold, and the number that were tried."""

    phrases: list[Phrase]
    tried: int


def compare(
    sources: Several,
    *,
    n: int = IMAGES_COMPARED,
    within_class: bool = False,
    independent: bool = False,
    model: str | None = None,
    describe: bool = False,
    phrases: StrPath | None = None,
    root: StrPath | None = None,
    out: StrPath | None = None,
    device: str = "auto",
) -> ComparisonResult:
    """Test whether some image datasets differ, by how much, and why.

    This is `dsb compare`. It writes its results and report.html, and prints nothing but progress.

    Args:
        sources: Two or more datasets, or a mapping from names to them. Each is a written source's
            name, any path or dataset that `write` takes, a list of image files, or an array.
        n: The most images to take from each.
        within_class: Whether to hold the class fixed, so that another mix of classes is no
            difference.
        independent: Whether images that only look alike are known to be unrelated.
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
        or "both". It also has the `images` with their scores, and can `predict` other images.

    Raises:
        DsbError: The input or the set-up is at fault. The message names the remedy.
    """
    given = each_given(sources)
    if len(given) < 2:
        raise DsbError("A comparison needs two or more sources or paths, each given on its own.")
    n = require_int("--n", n, FEWEST_GROUPS)
    root = resolve_root(root)
    user_phrases = read_phrases(Path(phrases).expanduser()) if phrases else []
    if describe or user_phrases:
        siglip.require_extra()
    torch_device = find_device(device)
    pretrained = Model(model or DEFAULT_MODEL, root, torch_device)

    sides = open_sides(given, root, n)
    require_one_storage(sides)
    if any(side.is_derived for side in sides):
        say_once("The metadata rung of a derived source describes the originals that it came from.")
    name = folder_name(sides, within_class, independent, model, describe, user_phrases)
    folder = Path(out).expanduser().absolute() if out else Workspace(root).comparisons / name
    whole = gather(sides)
    sample = _balanced(whole) if within_class else whole
    require_enough(sample, np.arange(len(sample)))
    COMPARE_FILE.require_free(folder, [CLASSIFIER, IMAGES, PICTURES])
    folder.mkdir(parents=True, exist_ok=True)
    context = Context(sample, root, pretrained)
    missing: dict[str, str] = {}
    classifiers = _classifiers(context, bool(model), missing)
    likeness = _likeness(context, classifiers)
    related = Related.find(sample, likeness, independent)
    description = None
    if describe or user_phrases:
        try:
            describer = siglip.Siglip(root, torch_device)
            description = _describe(sample, related.for_folds, describer, user_phrases)
        except WeightsUnavailable as error:
            missing["phrases"] = f"The phrases are missing. {how_to_get(siglip.MODEL, error)}"

    # These fits are so small that waking BLAS threads for each product makes them far slower.
    with threadpool_limits(1):
        ladder = Ladder(sample.labels, related.for_folds, classifiers)
        strata = renumbered(sample.classes) if within_class else None
        judge = Judge(ladder, related.known, None if independent else likeness, strata)
        labels = _link(whole, None if within_class else related.known)
        comparison = _comparison(context, ladder, judge, related, labels, description)
        if comparison["cause"] == "none":
            related.require_enough_for_none(
                sample, lambda: Judge(ladder, related.known, None, strata).differ
            )
        kept = KeptClassifier.fit(context, ladder)
    comparison.update({"within_class": within_class, "missing": missing, "out": str(folder)})
    shared = {"root": root, "model": model, "device": None if device == "auto" else device}
    own = {
        "n": n != IMAGES_COMPARED and n,
        "independent": independent,
        "within_class": within_class,
    }
    comparison["commands"], comparison["commands_note"] = next_step(
        comparison, sample.given_as, shared, own
    )
    comparison["verdict"] = verdict(comparison).text
    with in_turn(folder / ".compare.lock"):
        images = images_table(sample, ladder, related.groups)
        beside = {
            CLASSIFIER: kept.as_file(),
            IMAGES: as_parquet(images),
            PICTURES: _pictures(comparison, sample),
        }
        COMPARE_FILE.save(folder, comparison, beside)
        page = write_report(folder)
        return ComparisonResult(COMPARE_FILE.load(folder), page, images, root, device)


def _balanced(sample: Sample) -> Sample:
    balance = Balance(sample.labels, sample.classes)
    balance.require_classes(1, "--within-class")
    return sample.keeping(balance.kept())


def _classifiers(
    context: Context, is_chosen: bool, missing: dict[str, str]
) -> dict[str, Classifier]:
    """Compute every rung's features. If the default model cannot be had, note that in `missing`."""
    try:
        classifiers = classifiers_of(MODEL_RUNGS, context)
    except WeightsUnavailable as error:
        if is_chosen:
            raise
        classifiers = {}
        missing["model"] = (
            f"The {in_words(MODEL_RUNGS)} rungs are missing, so a difference in what the images "
            "show may have gone unseen, and so may related images. "
            + how_to_get(DEFAULT_MODEL, error)
        )
    return classifiers | classifiers_of(
        [name for name in RUNGS if name not in MODEL_RUNGS], context
    )


def _likeness(context: Context, classifiers: Mapping[str, Classifier]) -> np.ndarray:
    """Return the features by which related images are found."""
    if PIXELS.name in classifiers:
        return classifiers[PIXELS.name].features
    return of_each_image(context.sample.sides, context.root, "colours", None, colours)


def _link(sample: Sample, groups: np.ndarray | None) -> Labels | None:
    """Test whether the source tells the label. Without `groups`, only the hash joins images."""
    if groups is None:
        groups = groups_of(patients_of(sample.originals), sample.originals.twins())[sample.rows]
    return label_link(sample.names, sample.labels, sample.classes, groups)


def _comparison(
    context: Context,
    ladder: Ladder,
    judge: Judge,
    related: Related,
    labels: Labels | None,
    description: _Description | None,
) -> Comparison:
    """Fit the ladder, and return all that it shows."""
    sample = context.sample
    names = sample.names
    chance = 1 / len(names)
    overall = judge.judge(range(len(names)))
    rungs = overall["rungs"]
    differ = overall["cause"] != "none"
    has_model = PIXELS.name in rungs
    headline = _headline(overall)
    fields = {}
    if rungs[METADATA.name]["p_value"] <= SURE_LEVEL:
        fields = {name: ladder.test(name) for name in FIELD_NAMES}
    layout_map = []
    if rungs[LAYOUT.name]["adjusted_p_value"] <= LEVEL:
        features = ladder.classifiers[LAYOUT.name].features
        layout_map = difference_map(features, sample.labels).astype(float).round(2).tolist()
    size_curve: list[SizePoint] = []
    if overall["cause"] in ("history", "both"):
        side = measure(sample, context.root).shrunk_side
        size_curve.append({"side": side, **ladder.test("shrunk_traces")})
    comparison = Comparison(
        format_version=COMPARE_FILE.format_version,
        verdict="",
        cause=overall["cause"],
        p_value=overall["p_value"],
        evidence=overall["evidence"],
        rungs=rungs,
        sources=names,
        images={side.name: len(side) for side in sample.sides},
        groups=int(related.groups.max()) + 1,
        look_alikes=bool(related.groups.max() < related.known.max()),
        within_class=False,
        labels=labels,
        skipped=sample.skipped,
        shared_images=related.shared_images,
        shared_patients=related.shared_patients,
        synthetic=sample.is_synthetic,
        has_patients=sample.has_patients,
        caveats=sample.caveats,
        chance=chance,
        headline=headline,
        accuracy=rungs[headline]["accuracy"],
        detectable_accuracy=detectable_accuracy(sample.labels, related.groups, SURE_LEVEL),
        content_side=sample.small_side if has_model else None,
        pairs=_subsets(judge, names, 2),
        triples=_subsets(judge, names, 3),
        field=most_telling_field(fields, chance) if fields else None,
        fields=fields,
        properties=telling_properties(sample, ladder) if differ else [],
        typical=typical_images(sample, ladder, overall, judge.finding.subgroup)
        if differ
        else Typical(),
        layout_map=layout_map,
        size_curve=size_curve,
        short_side=size_curve[0]["side"] if size_curve else None,
        commands=[],
        commands_note=None,
        model=context.model.name if has_model else None,
        phrases=description.phrases if description else None,
        missing={},
        out="",
    )
    if description:
        comparison["phrases_tried"] = description.tried
    return comparison


def _headline(overall: Judgement) -> str:
    """Return the top rung, or without a model the one that stands for the cause."""
    if PIXELS.name in overall["rungs"]:
        return PIXELS.name
    if overall["cause"] in ("none", "history"):
        return TRACES.name
    return max(APPEARANCE.name, LAYOUT.name, key=lambda name: overall["rungs"][name]["accuracy"])


def _subsets(judge: Judge, names: list[str], size: int) -> list[Subset]:
    if len(names) == 2:
        return []
    return [
        Subset(sources=[names[label] for label in labels], **judge.judge(labels))
        for labels in itertools.combinations(range(len(names)), size)
    ]


def _describe(
    sample: Sample, groups: np.ndarray, model: siglip.Siglip, user_phrases: list[str]
) -> _Description:
    shipped = read_phrases(VOCABULARY)
    extra = [phrase for phrase in user_phrases if phrase not in shipped]
    tried = shipped + extra
    similarities = model.similarities(sample, [shipped, extra])
    holding = confirmed_phrases(similarities, tried, sample.names, sample.labels, groups)
    phrases = [
        Phrase(
            phrase=item.phrase,
            source=item.source,
            auroc=item.auroc,
            p_value=item.p_value,
            z=item.z,
            q_value=item.q_value,
            examples=examples_of(sample, item.rows),
        )
        for item in holding
    ]
    return _Description(phrases, len(tried))


def _pictures(comparison: Comparison, sample: Sample) -> bytes:
    """Return the zip of the images that the report shows."""
    strips = list(comparison["typical"].get("images", {}).values())
    strips += [item["examples"] for item in comparison["phrases"] or ()]
    return zip_of_pictures(sample.image, (entry["picture"] for strip in strips for entry in strip))
