"""The cases of benchmarks/compare.py whose right answer is known, because it was planted."""

import csv
import io
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image, ImageFilter
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from ffcv_dsbias import compare, write
from ffcv_dsbias.selection.originals import Originals
from ffcv_dsbias.stats.significance import LEVEL
from ffcv_dsbias.store.source import Source
from ffcv_dsbias.studies.audit.metadata import MetadataAudit
from ffcv_dsbias.studies.compare.cause import Judge
from ffcv_dsbias.studies.compare.inputs import open_sides
from ffcv_dsbias.studies.compare.ladder import Ladder, classifiers_of
from ffcv_dsbias.studies.compare.phrases import VOCABULARY, confirmed_phrases, read_phrases
from ffcv_dsbias.studies.compare.result import Comparison
from ffcv_dsbias.studies.compare.rungs.embeddings import DEFAULT_MODEL, Model
from ffcv_dsbias.studies.compare.rungs.rung import Context
from ffcv_dsbias.studies.compare.rungs.table import RUNGS
from ffcv_dsbias.studies.compare.sample import Sample, gather
from ffcv_dsbias.studies.compare.siglip import Siglip

SIX = ("bsds500", "caltech101", "ecssd", "flickr8k", "imagenet", "osie")
IMAGENETTE = {
    "n01440764": "a tench",
    "n02102040": "an English springer",
    "n02979186": "a cassette player",
    "n03000684": "a chain saw",
    "n03028079": "a church",
    "n03394916": "a French horn",
    "n03417042": "a garbage truck",
    "n03425413": "a gas pump",
    "n03445777": "a golf ball",
    "n03888257": "a parachute",
}
_CPU = torch.device("cpu")
_ALL = 10**6
_SEED = 0
Save = Callable[[Image.Image], bytes]


class Row(NamedTuple):
    """One line of the table. `met` is None where there is no target."""

    case: str
    target: str
    found: str
    met: bool | None


def images_in(folder: Path) -> list[Path]:
    """Return the files under a folder, in a fixed order."""
    return sorted(path for path in folder.rglob("*") if path.is_file())


def rungs_of(result: Comparison) -> str:
    """Return a comparison's cause and accuracies as text."""
    rungs = ", ".join(f"{name} {100 * r['accuracy']:.1f}" for name, r in result["rungs"].items())
    return f"{result['cause']} ({rungs})"


def _encoded(image: Image.Image, format_: str, **options: Any) -> bytes:
    file = io.BytesIO()
    image.save(file, format_, **options)
    return file.getvalue()


def _fill(folder: Path, paths: Iterable[Path], save: Save) -> Path:
    folder.mkdir(parents=True)
    for number, path in enumerate(paths):
        data = save(Image.open(path).convert("RGB"))
        suffix = str(Image.open(io.BytesIO(data)).format).lower()
        (folder / f"{number}.{suffix}").write_bytes(data)
    return folder


def _jpeg(quality: int, height: int | None = None) -> Save:
    def save(image: Image.Image) -> bytes:
        if height:
            image = image.resize((height * 4 // 3, height), Image.Resampling.LANCZOS)
        return _encoded(image, "JPEG", quality=quality)

    return save


def _enlarged(first: Save) -> Save:
    def save(image: Image.Image) -> bytes:
        large = Image.open(io.BytesIO(first(image))).resize((880, 660), Image.Resampling.BICUBIC)
        return _encoded(large, "PNG", compress_level=1)

    return save


def _blurred(radius: float) -> Save:
    return lambda image: _jpeg(95)(image.filter(ImageFilter.GaussianBlur(radius)))


def planted(data: Path, work: Path) -> list[Row]:
    """Compare halves of OSIE that were saved differently, and disjoint classes of Imagenette."""
    paths = images_in(data / "photos" / "osie")
    order = np.random.default_rng(_SEED).permutation(len(paths))
    halves = [[paths[at] for at in half] for half in np.array_split(order, 2)]
    qualities = _jpeg(60), _jpeg(95)
    sizes = _jpeg(95, 300), _jpeg(95, 600)
    cases = {
        "halves at JPEG quality 60 and 95": qualities,
        "halves 300 and 600 px high": sizes,
        "those qualities, enlarged to one size as PNG": tuple(map(_enlarged, qualities)),
        "those sizes, enlarged to one size as PNG": tuple(map(_enlarged, sizes)),
        "a blur of 0.8 px on one half": (_blurred(0), _blurred(0.8)),
    }
    rows = []
    for number, (case, saves) in enumerate(cases.items()):
        folders = [_fill(work / f"{number}{'ab'[k]}", halves[k], saves[k]) for k in (0, 1)]
        result = compare(folders, root=work)
        if "blur" in case:
            named = [item["property"] for item in result["properties"]]
            found = f"{', '.join(named)}; {rungs_of(result)}"
            rows.append(Row(case, "sharpness is named", found, "sharpness" in named))
        else:
            rows.append(Row(case, "history", rungs_of(result), result["cause"] == "history"))
    classes = sorted(IMAGENETTE)
    globs = [f"{data}/imagenette/train/{{{','.join(part)}}}" for part in (classes[:5], classes[5:])]
    result = compare(globs, root=work)
    met = result["cause"] == "content"
    return [*rows, Row("disjoint Imagenette classes", "content", rungs_of(result), met)]


def _whole(argument: str | Path, root: Path) -> Sample:
    """Return all of one source, with the groups that the product finds in it."""
    return gather(open_sides([argument], root, _ALL, None))


def _false_alarms(sample: Sample, root: Path, origins: Sequence[str], count: int) -> int:
    """Halve a source at random `count` times, and return how often a difference is reported.

    Images of one origin go to one half. The product is not told the origins.
    """
    classifiers = classifiers_of(RUNGS, Context(sample, root, Model(DEFAULT_MODEL, root, _CPU)))
    origin_of_image = np.unique(origins, return_inverse=True)[1]
    rng = np.random.default_rng(_SEED)
    alarms = 0
    with threadpool_limits(1):
        for _ in tqdm(range(count), desc=sample.names[0], leave=False):
            half_of_origin = rng.permutation(origin_of_image.max() + 1) % 2
            judge = Judge(Ladder(half_of_origin[origin_of_image], sample.groups, classifiers))
            if judge.judge([0, 1])["cause"] != "none":
                alarms += 1
    return alarms


def _with_relatives(
    paths: Sequence[Path], folder: Path, relative: Callable[[Image.Image, int], Image.Image]
) -> None:
    """Save three versions of each photograph as ORIGIN-K.jpg, and a table of their origins."""
    folder.mkdir()
    lines = ["file,patient"]
    for origin, path in enumerate(paths):
        image = Image.open(path).convert("RGB")
        for k in range(3):
            relative(image, k).save(folder / f"{origin}-{k}.jpg", quality=90)
            lines.append(f"{origin}-{k}.jpg,{origin}")
    folder.with_suffix(".csv").write_text("\n".join(lines))


def _another_view(image: Image.Image, k: int) -> Image.Image:
    left = k * image.width // 8
    return image.crop((left, 0, left + image.width * 3 // 4, image.height))


def _another_copy(image: Image.Image, k: int) -> Image.Image:
    return image.resize((image.width - 20 * k, image.height - 15 * k))


def halvings(data: Path, work: Path) -> list[Row]:
    """Count the false alarms in 200 halvings. Features are computed once for each source."""
    counts = {}
    plain = [_whole(data / "photos" / name, work) for name in SIX]
    alarms = sum(_false_alarms(sample, work, list(sample.keys), 20) for sample in plain)
    counts["of the six sources"] = alarms, 20 * len(plain)

    table: dict[str, Any] = {"file_column": "file", "patient_column": "patient"}
    _with_relatives(images_in(data / "photos" / "osie")[:80], work / "views", _another_view)
    write("views", path=work / "views", root=work, table=work / "views.csv", n_val=0, **table)
    _with_relatives(images_in(data / "photos" / "flickr8k")[:80], work / "copies", _another_copy)
    for case, argument in (
        ("with three crops a patient", "views"),
        ("with three resized copies of each picture", str(work / "copies")),
    ):
        sample = _whole(argument, work)
        origins = [key.partition("-")[0] for key in sample.keys]
        counts[case] = _false_alarms(sample, work, origins, 30), 30

    xray = data / "xray" / "hannover"
    columns: dict[str, Any] = {"file_column": "image_id", "patient_column": "patient_id"}
    write("films", path=xray / "images", root=work, table=xray / "data.csv", n_val=0, **columns)
    with (xray / "data.csv").open() as file:
        patients = {row["image_id"]: row["patient_id"] for row in csv.DictReader(file)}
    sample = _whole("films", work)
    origins = [patients[Path(key).stem] for key in sample.keys]
    counts["of chest X-rays, several a patient"] = _false_alarms(sample, work, origins, 20), 20

    rows = [
        Row(f"{total} halvings {case}", "", f"none in {total - alarms}", None)
        for case, (alarms, total) in counts.items()
    ]
    alarms, total = np.sum(list(counts.values()), axis=0).tolist()
    share = 1 - alarms / total
    return [*rows, Row(f"all {total}", "none in 92%", f"none in {share:.1%}", share >= 0.92)]


def audit_halvings(data: Path, work: Path) -> list[Row]:
    """Count the audit's false alarms in 50 halvings of each of the six sources."""
    rng = np.random.default_rng(_SEED)
    sure = doubtful = total = 0
    for name in tqdm(SIX, desc="halving", leave=False):
        write(f"{name}_", path=data / "photos" / name, root=work, short_side=32)
        originals = Originals([Source(work, f"{name}_")])
        audit = MetadataAudit(originals, "ab", _ALL)
        for _ in range(50):
            originals.source = rng.permutation(len(originals)) % 2
            found = audit.findings(np.ones(len(originals), bool))
            assert found.overall and found.overall["p_value"] is not None
            sure += found.separates
            doubtful += not found.separates and found.overall["p_value"] <= LEVEL
            total += 1
    text = f"told apart in {sure}, and may be in {doubtful}"
    return [
        Row(f"{total} audits of halves", "told apart in at most 2%", text, sure <= 0.02 * total)
    ]


def words(data: Path, work: Path) -> list[Row]:
    """Describe Flickr8k against ImageNet, and halves of Imagenette with and without a class."""
    folders = [data / "photos" / name for name in ("flickr8k", "imagenet")]
    result = compare(folders, root=work, describe=True)
    phrases = result["phrases"] or []
    top = [item["phrase"] for item in phrases if item["source"] == "flickr8k"][:5]
    has_people = any(word in " ".join(top) for word in ("people", "someone", "child", "action"))
    met = result["cause"] == "both" and has_people
    found = f"{rungs_of(result)}; {', '.join(top)}"
    first = Row("Flickr8k against ImageNet", "both; people or action", found, met)
    return [first, *_added_classes(data, work)]


def _added_classes(data: Path, work: Path) -> list[Row]:
    """The classes' names are given as the user's phrases, and compete with the vocabulary."""
    sample = _whole(data / "imagenette", work)
    shipped = read_phrases(VOCABULARY)
    names = [name for name in IMAGENETTE.values() if name not in shipped]
    similarities = Siglip(work, _CPU).similarities(sample, [shipped, names])
    classes = np.array([key.split("/")[1] for key in sample.keys])
    rng = np.random.default_rng(_SEED)

    def described(first: np.ndarray, second: np.ndarray) -> list[str]:
        rows = np.concatenate([first, second])
        labels = np.repeat([0, 1], [len(first), len(second)])
        groups = np.unique(sample.groups[rows], return_inverse=True)[1]
        holding = confirmed_phrases(similarities[rows], shipped + names, "ab", labels, groups)
        return [item.phrase for item in holding]

    missed = []
    for wordnet_id, name in IMAGENETTE.items():
        added = np.flatnonzero(classes == wordnet_id)
        others = rng.permutation(np.flatnonzero(classes != wordnet_id))
        first, second = np.split(others, [4 * len(added)])
        if name not in described(np.concatenate([first, added]), second)[:3]:
            missed.append(name)
    plain = [described(*np.array_split(rng.permutation(len(classes)), 2)) for _ in range(50)]
    silent = sum(not phrases for phrases in plain)
    named = len(IMAGENETTE) - len(missed)
    found = f"{named} of 10; missed {', '.join(missed) or 'none'}"
    return [
        Row("a class as 20% of one half", "in the top 3 for 8 of 10", found, named >= 8),
        Row("50 plain halvings of Imagenette", "no phrase", f"none in {silent}", silent >= 46),
    ]
