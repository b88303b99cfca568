"""The cases of benchmarks/compare.py whose right answer is known, because it was planted."""

import io
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image, ImageFilter
from tqdm import tqdm

from ffcv_dsbias import compare, write
from ffcv_dsbias.selection.originals import Originals
from ffcv_dsbias.stats.significance import LEVEL
from ffcv_dsbias.store.groups import connected
from ffcv_dsbias.store.source import Source
from ffcv_dsbias.studies.audit.metadata import MetadataAudit
from ffcv_dsbias.studies.compare.phrases import VOCABULARY, confirmed_phrases, read_phrases
from ffcv_dsbias.studies.compare.siglip import Siglip
from ffcv_dsbias.studies.sides.inputs import open_sides
from ffcv_dsbias.studies.sides.sample import Sample, gather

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


def rungs_of(result: Mapping[str, Any]) -> str:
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
    """Return all of one source."""
    return gather(open_sides([(None, argument)], root, None))


def audit_halvings(data: Path, work: Path) -> list[Row]:
    """Count the audit's false alarms in 50 halvings of each of the six sources."""
    rng = np.random.default_rng(_SEED)
    sure = doubtful = total = 0
    for name in tqdm(SIX, desc="halving", leave=False):
        write(f"{name}_", path=data / "photos" / name, root=work, short_side=32)
        originals = Originals([Source(work, f"{name}_")])
        audit = MetadataAudit(originals, "ab", _ALL, connected(len(originals), originals.twins()))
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
    pictures = connected(len(sample), sample.originals.twins())[sample.rows]
    rng = np.random.default_rng(_SEED)

    def described(first: np.ndarray, second: np.ndarray) -> list[str]:
        rows = np.concatenate([first, second])
        labels = np.repeat([0, 1], [len(first), len(second)])
        groups = np.unique(pictures[rows], return_inverse=True)[1]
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
