"""The images that are one picture: found, counted and listed, with the leaks among them."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import numpy as np

from ...report.parts.export import to_csv
from ...store.groups import connected
from ..pictures import Example, zip_of_pictures
from ..related.leaks import leaked
from ..sides.sample import Sample
from .result import Duplicate, DuplicateCounts, Leaks, Likeness
from .section import PICTURES

if TYPE_CHECKING:
    from ..related.copies import Pairs

DUPLICATES = "duplicates.csv"
DROP = "drop.txt"
_MAX_PAIRS_LISTED = 100_000
_PAIRS_SHOWN = 24


class Duplicates:
    """The pairs of copies among all the images of a sample, with the leaks first.

    Args:
        sample: Every image of the audited sources.
        searched: A mask of the images whose copies were aligned, and those `pairs`, numbered
            among them. Between any others, the hash alone decides.
    """

    def __init__(self, sample: Sample, searched: np.ndarray, pairs: "Pairs | None") -> None:
        self._sample = sample
        self._is_val = sample.originals.is_val[sample.rows]
        self._parts = 2 * sample.labels + self._is_val
        hashed = np.sort(np.argsort(sample.rows)[sample.originals.twins()], axis=1)
        rows = hashed[~searched[hashed].all(axis=1)]
        facts = np.full((len(rows), 3), np.nan)
        if pairs:
            copies = pairs.only(pairs.is_copy)
            rows = np.concatenate([rows, np.flatnonzero(searched)[copies.rows]])
            aligned = np.column_stack([copies.correlation, copies.overlap, copies.mirrored])
            facts = np.concatenate([facts, aligned])
        first, second = rows.T
        differ_in = [values[first] != values[second] for values in (self._parts, sample.labels)]
        order = np.lexsort((second, ~differ_in[0], ~differ_in[1]))
        self.rows = rows[order]
        self._facts = facts[order]
        self._is_leak = differ_in[0][order]
        self._dropped = leaked(self._parts, self.rows)

    def listed(self) -> list[list[Duplicate]]:
        """Return the two images of each of the first pairs."""
        sample = self._sample
        digests, indices = sample["sha256"], sample.originals.index[sample.rows]
        return [
            [
                Duplicate(
                    source=sample.names[sample.labels[row]],
                    key=sample.keys[row],
                    split="val" if self._is_val[row] else "train",
                    index=int(indices[row]),
                    sha256=digests[row],
                )
                for row in pair
            ]
            for pair in self.rows[:_MAX_PAIRS_LISTED].tolist()
        ]

    def likenesses(self, most: int | None = _MAX_PAIRS_LISTED) -> Iterator[Likeness]:
        """Yield what is known of each of the first pairs."""
        digests = self._sample["sha256"]
        for (first, second), facts, is_leak in zip(
            self.rows[:most], self._facts, self._is_leak, strict=False
        ):
            correlation, overlap, mirrored = (
                None if np.isnan(x) else round(float(x), 3) for x in facts
            )
            yield Likeness(
                leak=bool(is_leak),
                same_file=digests[first] == digests[second],
                mirrored=bool(mirrored),
                correlation=correlation,
                overlap=overlap,
            )

    def counts(self) -> DuplicateCounts:
        """Count the pairs, where a copy of a copy is that picture too.

        The search finds only enough pairs to join the copies, so n copies are counted as all their
        n (n - 1) / 2 pairs.
        """
        sample = self._sample
        copies = np.unique(self.rows)
        picture = connected(len(sample), self.rows)[copies]

        def pairs_alike_in(values: np.ndarray) -> int:
            levels = np.unique(values[copies], return_inverse=True)[1]
            cells = picture.astype(np.int64) * len(copies) + levels
            sizes = np.unique(cells, return_counts=True)[1]
            return int((sizes * (sizes - 1) // 2).sum())

        pairs = pairs_alike_in(np.zeros(len(sample), bool))
        exact = pairs_alike_in(sample["sha256"])
        return {
            "exact": exact,
            "near": pairs - exact,
            "across_sources": pairs - pairs_alike_in(sample.labels),
            "across_splits": pairs - pairs_alike_in(self._is_val),
            "images_dropped": int((~sample.originals.without_duplicates()).sum()),
        }

    def leaks(self, searched: int, missing: str | None) -> Leaks:
        """Return the leaks. `searched` images had their copies aligned."""
        sample = self._sample
        counts = np.bincount(sample.labels[self._dropped], minlength=len(sample.names))
        among = np.flatnonzero(self._is_leak) if self._is_leak.any() else np.arange(len(self.rows))
        shown = self.rows[among[:: -(-len(among) // _PAIRS_SHOWN) or 1]].ravel().tolist()
        return Leaks(
            images=dict(zip(sample.names, counts.tolist(), strict=True)),
            same_path=int(counts.sum()) - len(self._paths_to_drop()),
            searched=searched,
            missing=missing,
            examples=[
                Example(key=f"{sample.names[sample.labels[row]]}: {sample.keys[row]}", picture=row)
                for row in shown
            ],
        )

    def files(self, shown: Iterable[Example]) -> dict[str, bytes]:
        """Return duplicates.csv, drop.txt and the pictures that the report shows."""
        sample = self._sample
        header = [f"{fact}_{side}" for side in "ab" for fact in ("source", "split", "path")]
        lines: list[list[object]] = [[*header, *Likeness.__annotations__]]
        for pair, likeness in zip(self.rows, self.likenesses(None), strict=True):
            lines.append([*self._described(pair[0]), *self._described(pair[1]), *likeness.values()])
        paths = sorted(self._paths_to_drop())
        return {
            DUPLICATES: to_csv(lines).encode(errors="surrogateescape"),
            DROP: "".join(f"{path}\n" for path in paths).encode(errors="surrogateescape"),
            PICTURES: zip_of_pictures(sample.image, (example["picture"] for example in shown)),
        }

    def _paths_to_drop(self) -> list[str]:
        """Return the leaks' paths, but for those of files that an earlier part has too."""
        if not self._dropped.any():
            return []
        kept = set(self._sample.paths[~self._dropped])
        return [path for path in self._sample.paths[self._dropped] if path not in kept]

    def _described(self, row: int) -> list[str]:
        """Return an image's source, its split if the source is a written one, and its path."""
        side = self._sample.sides[self._sample.labels[row]]
        split = ("val" if self._is_val[row] else "train") if side.is_written else ""
        return [side.name, split, self._sample.paths[row]]
