"""How many images each split is to have, and what to say when there are too few."""

from collections import Counter
from dataclasses import dataclass

from ..errors import DsbError
from ..sources import names
from ..sources.contents import Contents
from ..sources.locate import how_to_get
from .scan import Scan

_MOST_VALIDATION = 10_000
_HINTS = {
    "unsupported": "Convert unsupported files to PNG first.",
    "private_address": "--allow-private allows addresses on your own network.",
    "too_large": "--max-pixels and --max-bytes raise the limits.",
    "no_class": "With --classes, each image must lie in a folder named after its class, or in a "
    "shard with a .cls file or a `label` column.",
    "not_in_table": "The table must name the images as their paths end.",
    "other_split": "This name takes only one of the dataset's splits.",
    "folders_or_shards_of_other_splits": "This name takes only one of the dataset's splits.",
}


class TooFew(DsbError):
    """There are images, but fewer than were asked for."""


@dataclass(frozen=True)
class Sizes:
    """With `eighty_twenty`, as for the X-ray sets, validation is a fifth of both splits."""

    n: int | None
    n_val: int | None
    eighty_twenty: bool

    def to_keep(self, splits_may_be_fixed: bool) -> dict[str, int | None]:
        """Candidates, with enough to spare that a second scan is seldom needed."""
        n_val = self.n_val
        if n_val is None and self.n:
            n_val = self.n // 4
        elif n_val is None and not (splits_may_be_fixed or self.eighty_twenty):
            n_val = _MOST_VALIDATION
        counts = {"train": self.n, "val": n_val}
        return {split: None if n is None else n * 3 // 2 + 2000 for split, n in counts.items()}

    def wanted(self, found: Counter[str], keeps_split: bool) -> dict[str, int]:
        """The most to draw. `found` counts the candidates by their fixed split, or ""."""
        total, fixed, n_val = found.total(), not found[""], self.n_val
        if n_val is None:
            if self.eighty_twenty:
                n_val = max(self.n // 4 if self.n else total // 5, 1)
            else:
                n_val = min(max(self.n // 5 if self.n else total // 6, 1), _MOST_VALIDATION)
            if fixed and total:
                n_val = found["val"] if keeps_split or not self.n else min(n_val, found["val"])
        return {"train": self.n or (found["train"] if fixed else total - n_val), "val": n_val}

    def fewest(self, wanted: dict[str, int], fixed: bool) -> dict[str, int]:
        """A fixed validation split of no stated size may lose its bad images."""
        lenient = fixed and self.n_val is None
        return {"train": self.n or 1, "val": min(wanted["val"], 1) if lenient else wanted["val"]}


def too_few(
    name: str,
    contents: Contents,
    scan: Scan,
    have: dict[str, int],
    need: dict[str, int],
    skips: Counter[str],
) -> DsbError:
    progress, location = scan.progress, contents.location
    where = location.path(location.roots[0][0]) if len(location.roots) == 1 else location.base
    passed_over = progress.left_out + skips
    notes = [*progress.warnings[:5], *dict.fromkeys(_HINTS[r] for r in _HINTS if passed_over[r])]
    if scan.subset:
        notes.append(
            f"Only {scan.subset['used']} of {scan.subset['of']} shards were read: raise --shards."
        )
    if (
        any(kind == names.TABLE and cursor == 0 for kind, cursor, *_ in progress.units.values())
        and not contents.patients
        and not scan.subset
    ):
        notes.append(
            "Tables beside images are not read: to use a list of URLs, point --path at it."
        )

    def listed(label: str, counts: Counter[str]) -> str:
        reasons = ", ".join(f"{count} {reason}" for reason, count in sorted(counts.items()))
        return f" ({label}: {reasons})" if counts else ""

    counts = listed("skipped", skips) + listed("left out", progress.left_out)
    if not progress.found:
        return DsbError(
            " ".join([f"{where} has 0 images{counts}.", *notes, how_to_get(name, contents.recipe)])
        )
    held = f"{sum(have.values())} usable images" if skips else f"{sum(have.values())} images"
    if not progress.found[""]:
        held += f", {have['train']} in its training split and {have['val']} in the other"
    return TooFew(
        " ".join(
            [
                f"{where} has only {held}{counts}, and {sum(need.values())} are needed: "
                f"{need['train']} for training and {need['val']} for validation.",
                "Lower --n or --n-val, or add images.",
                *notes,
            ]
        )
    )
