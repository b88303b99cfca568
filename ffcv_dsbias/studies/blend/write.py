"""`dsb blend`: alpha * first + (1 - alpha) * second, as a source that has class labels."""

import functools
import io
import itertools
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from PIL import Image

from ...common.errors import DsbError
from ...common.host import in_threads
from ...common.progress import tqdm
from ...common.stable_names import WORK_FORMAT, spelled_as
from ...config.storage import Storage
from ...images.encode import encode
from ...report.write import PAGE
from ...store.manifest import SAMPLES, SPLITS, Manifest, Settings
from ...store.samples import save_samples
from ...store.stored import RAW, StoredImage
from ...writer.derived.files import DerivedSource, Made, fill
from ...writer.space import require_space
from ...writer.staging import staged
from .originals import BlendOriginals
from .pairs import draw_pairs
from .section import BLEND_SCORES_FILE

_PNG_FOLDER = "png"
_PNG_MARKER = ".blends"  # marks a folder of PNGs that a later set may replace
_SCHEMA = pa.schema(
    [
        *[(name, pa.string()) for name in ("split", "key", "key_1", "key_2", "group")],
        *[(name, pa.int64()) for name in ("index", "label_1", "label_2", "main_label", "crc")],
        ("alpha", pa.float64()),
    ]
)
_NO_LABEL = -1  # stored for an even blend, which has no dominant class
_NORMALISED_MEAN = 0.5 * 255
_NORMALISED_STD = 0.25 * 255
_BLENDS_PER_TASK = 32
_JPEG_SIZE = 0.2  # estimated, as a share of the raw pixels' bytes
_PNG_SIZE = 0.7


@spelled_as("Blend", "n n_val alphas side normalise seed quality png workers")
@dataclass(frozen=True)
class Blend:
    """The settings of a blend set, as `dsb blend` takes them, and the writing of it."""

    n: int
    n_val: int
    alphas: tuple[float, ...]
    side: int
    normalise: bool
    seed: int
    quality: int | str
    png: bool
    workers: int

    def write(
        self, find_originals: Callable[[Path], BlendOriginals], out: Path, overwrite: bool
    ) -> None:
        """Write the set to `out`. `find_originals` is called with a folder to work in."""
        pngs = out / _PNG_FOLDER
        with staged(out, overwrite) as (work, partial):
            pngs_are_ours = (pngs / _PNG_MARKER).exists()
            if self.png and not pngs_are_ours and (pngs.is_file() or any(pngs.glob("*"))):
                raise DsbError(f"{pngs} is not of a blend set. Move it, or change --out.")
            self._fill(find_originals(work), work, DerivedSource(partial), out.resolve().name)
            _remove_scores(out)
            if pngs_are_ours:
                _remove_numbered_pngs(pngs)
            if self.png:
                pngs.mkdir(parents=True, exist_ok=True)
                (pngs / _PNG_MARKER).touch()
                move: Any = shutil.move
                shutil.copytree(work / _PNG_FOLDER, pngs, copy_function=move, dirs_exist_ok=True)

    def _plan(self, originals: BlendOriginals, split: str) -> tuple[np.ndarray, np.ndarray]:
        """Return a split's pairs of originals and their alphas, in random order."""
        n = self.n if split == "train" else self.n_val
        if not n:
            return np.zeros((0, 2), int), np.zeros(0)
        if split == "val":
            usable = np.flatnonzero(originals.for_val)
        elif self.n_val:
            usable = np.flatnonzero(~originals.for_val)
        else:
            usable = np.arange(len(originals.labels))
        rng = np.random.default_rng([self.seed, SPLITS.index(split)])
        pairs = usable[draw_pairs(originals.labels[usable], n, len(self.alphas), rng)]
        order = rng.permutation(n * len(self.alphas))
        return pairs.reshape(-1, 2)[order], np.repeat(self.alphas, n)[order]

    def _bytes_needed(self, n_blends: int, n_originals: int) -> int:
        """Estimate the disk space for the blends and for the originals' squares."""
        per_blend = 1.0 if self.quality == "raw" else _JPEG_SIZE
        if self.png:
            per_blend += _PNG_SIZE
        return int((n_blends * per_blend + n_originals) * 3 * self.side**2)

    def _fill(
        self, originals: BlendOriginals, work: Path, output: DerivedSource, name: str
    ) -> None:
        """Write both splits, the samples table and the manifest."""
        plans = {split: self._plan(originals, split) for split in SPLITS}
        used = np.unique(np.concatenate([pairs for pairs, _ in plans.values()]))
        total = sum(len(alphas) for _, alphas in plans.values())
        require_space(
            work,
            self._bytes_needed(total, len(used)),
            "lower --n or give a JPEG --quality",
            [output.folder, work / _PNG_FOLDER, work / "squares"],
        )
        squares = originals.squares(used, self.side, work / "squares", self.workers)
        gains_and_offsets = np.array(list(map(self._gain_and_offset, squares)), np.float32)
        blend = functools.partial(self._blend, squares, gains_and_offsets)
        identity = f"{WORK_FORMAT} {replace(self, workers=0)} {originals.fingerprint()}"

        tables = []
        with tqdm(total=total, desc="blending", unit="image", mininterval=1) as bar:
            for split, (pairs, alphas) in plans.items():
                labels = np.where(alphas < 0.5, originals.labels[pairs[:, 1]], _NO_LABEL)
                square_pairs = np.searchsorted(used, pairs)
                pngs = work / _PNG_FOLDER / split
                make = functools.partial(self._make, blend, square_pairs, alphas, labels, pngs)
                for _ in fill([output], split, len(pairs), identity, make):
                    bar.update()
                columns = _sample_columns(originals, split, pairs, alphas, labels)
                tables.append({**columns, "crc": output.crcs[split]})
        checksums = save_samples(output.folder / SAMPLES, tables, _SCHEMA)
        output.finish(self._manifest(originals, name), checksums)

    def _manifest(self, originals: BlendOriginals, name: str) -> Manifest:
        settings: Settings = {
            **Storage(self.quality, self.side).settings(),
            "seed": self.seed,
            "n": self.n,
            "n_val": self.n_val,
            "alphas": self.alphas,
            "normalise": self.normalise,
            "sources": list(originals.sources),
        }
        return Manifest(
            name=name,
            label_kind="class",
            label=-1,
            synthetic=originals.synthetic,
            settings=settings,
            counts={"found": len(originals.keys)},
            skips={},
            checksums={},
            classes=originals.classes,
        )

    def _make(
        self,
        blend: Callable[..., list[tuple[StoredImage, bytes]]],
        pairs: np.ndarray,
        alphas: np.ndarray,
        labels: np.ndarray,
        pngs: Path,
        first: int,
    ) -> Iterator[Made]:
        """Yield a split's blends from number `first` on, and save their PNGs if wanted."""
        if first == 0:  # a call that was killed may have made other pictures
            shutil.rmtree(pngs, ignore_errors=True)
        pngs.mkdir(parents=True, exist_ok=True)
        starts = range(first, len(pairs), _BLENDS_PER_TASK)
        chunks = (slice(start, start + _BLENDS_PER_TASK) for start in starts)
        done = in_threads(blend, ((pairs[chunk], alphas[chunk]) for chunk in chunks), self.workers)
        for index, (image, png) in enumerate(itertools.chain.from_iterable(done), first):
            if self.png:
                (pngs / f"{index}.png").write_bytes(png)
            yield Made([image], labels[index])

    def _gain_and_offset(self, square: np.ndarray) -> tuple[float, float]:
        """Return the terms with which `gain * pixels + offset` normalises an image, if asked to."""
        if not self.normalise:
            return 1.0, 0.0
        gain = _NORMALISED_STD / max(square.std(), 1e-3)
        return gain, _NORMALISED_MEAN - gain * square.mean()

    def _blend(
        self,
        squares: np.ndarray,
        gains_and_offsets: np.ndarray,
        pairs: np.ndarray,
        alphas: np.ndarray,
    ) -> list[tuple[StoredImage, bytes]]:
        """Return each pair's blend as it is stored, and its PNG, which is empty unless wanted."""
        blends: list[Any] = []
        for pair, alpha in zip(pairs, alphas, strict=True):
            weights = np.array([alpha, 1 - alpha], np.float32)
            gains, offsets = gains_and_offsets[pair].T * weights
            levels = squares[pair[0]] * gains[0]
            levels += squares[pair[1]] * gains[1]
            levels += offsets.sum() + np.float32(0.5)  # so that the cast rounds
            if self.normalise:
                levels.clip(0, 255, out=levels)
            pixels = levels.astype(np.uint8)
            if self.quality == "raw":
                stored = StoredImage(pixels.tobytes(), RAW, self.side, self.side)
            else:
                stored = encode(Image.fromarray(pixels), self.quality)
            png = io.BytesIO()
            if self.png:
                Image.fromarray(pixels).save(png, "PNG", compress_level=1)
            blends.append((stored, png.getvalue()))
        return blends


def _sample_columns(
    originals: BlendOriginals, split: str, pairs: np.ndarray, alphas: np.ndarray, labels: np.ndarray
) -> dict[str, Any]:
    """Return a split's part of the samples table, but for the checksums."""
    first_keys = [originals.keys[i] for i in pairs[:, 0]]
    second_keys = [originals.keys[i] for i in pairs[:, 1]]
    return {
        "split": [split] * len(pairs),
        "index": np.arange(len(pairs)),
        "key": [f"{a} + {b}" for a, b in zip(first_keys, second_keys, strict=True)],
        "key_1": first_keys,
        "key_2": second_keys,
        "group": pa.nulls(len(pairs)),
        "label_1": originals.labels[pairs[:, 0]],
        "label_2": originals.labels[pairs[:, 1]],
        "alpha": alphas,
        "main_label": pa.array(labels, mask=labels < 0),
    }


def _remove_scores(out: Path) -> None:
    """Remove the scores on an earlier set in that folder, and their report."""
    if (out / BLEND_SCORES_FILE.name).exists():
        report = [out / PAGE, *out.glob("plots/blend.*"), *out.glob("tables/blend*")]
        for path in (out / BLEND_SCORES_FILE.name, *report):
            path.unlink(missing_ok=True)


def _remove_numbered_pngs(folder: Path) -> None:
    """Remove an earlier set's PNGs, and leave any that the user has added."""
    for split in SPLITS:
        for path in (folder / split).glob("*.png"):
            if path.stem.isdecimal():
                path.unlink()


def parse_alphas(text: str) -> tuple[float, ...]:
    """Return the distinct numbers in the text of --alphas."""
    try:
        alphas = tuple(dict.fromkeys(float(item) for item in text.split(",")))
        if all(0 <= alpha <= 0.5 for alpha in alphas):
            return alphas
    except ValueError:
        pass
    raise DsbError(
        f"--alphas must be numbers from 0 to 0.5, as in 0.1,0.3,0.5, not {text!r}. Alpha is the "
        "fainter image's share, so above 0.5 the two images would only swap."
    )
