"""How many images each split is to have, and what to say when there are too few."""

from collections import Counter
from dataclasses import dataclass

from ..common.errors import DsbError, printable
from ..readers.containers import IN_PYTHON, UNREAD
from ..readers.items import EITHER_SPLIT
from ..readers.locate import how_to_get
from .fetch.draw import Drawn
from .fetch.groups import has_patients
from .reasons import main_cause, remedies
from .scan.scanner import Scan

_MOST_VALIDATION = 10_000
_SPARE_CANDIDATES = 2000
_WARNINGS_SHOWN = 5


class TooFew(DsbError):
    """There are images, but fewer than were asked for."""


@dataclass(frozen=True)
class Sizes:
    """The sizes that the user asked for, where None stands for the default.

    With `eighty_twenty`, as for the X-ray sets, validation is a fifth of both splits. With
    `for_a_study` nothing is split, equal files are all kept, and fewer than `n` images will do.
    """

    n: int | None
    n_val: int | None
    eighty_twenty: bool
    for_a_study: bool = False

    @property
    def are_open(self) -> bool:
        """Whether every usable image is to be stored, in splits of no exact size."""
        return self.n is None and self.n_val is None

    def val_share(self, total: int) -> float:
        """Return the share of `total` images that validates when the sizes are open."""
        return 1 / 5 if self.eighty_twenty else min(1 / 6, _MOST_VALIDATION / total)

    def to_keep(self, splits_may_be_fixed: bool) -> dict[str, int | None]:
        """Return how many candidates the scan keeps for each split, or None for all.

        There are enough to spare that a second scan is seldom needed.
        """
        n_val = self.n_val
        if n_val is None and self.n:
            n_val = self.n // 4
        elif n_val is None and not (splits_may_be_fixed or self.eighty_twenty):
            n_val = _MOST_VALIDATION
        return {"train": _with_spares(self.n), "val": _with_spares(n_val)}

    def wanted(self, listed: Counter[str], keeps_split: bool) -> dict[str, int]:
        """Return the most to draw for each split. `listed` counts candidates by their `split`."""
        total = listed.total()
        fixed = not listed[EITHER_SPLIT]
        n_val = self.n_val
        if n_val is None:
            n_val = self._default_n_val(total)
            if fixed and total:
                takes_all = keeps_split or not self.n
                n_val = listed["val"] if takes_all else min(n_val, listed["val"])
        available = listed["train"] if fixed else total - n_val
        n_train = min(self.n, available) if self.n and self.for_a_study else self.n or available
        return {"train": n_train, "val": n_val}

    def _default_n_val(self, total: int) -> int:
        if self.eighty_twenty:
            return max(self.n // 4 if self.n else total // 5, 1)
        n_val = self.n // 5 if self.n else total // 6
        return min(max(n_val, 1), _MOST_VALIDATION)

    def fewest(self, wanted: dict[str, int], fixed: bool) -> dict[str, int]:
        """Return the fewest images that each split may have.

        A fixed validation split of no stated size may lose its bad images.
        """
        lenient = fixed and self.n_val is None
        n_train = self.n if self.n and not self.for_a_study else 1
        return {"train": n_train, "val": min(wanted["val"], 1) if lenient else wanted["val"]}


def _with_spares(count: int | None) -> int | None:
    return None if count is None else count * 3 // 2 + _SPARE_CANDIDATES


def too_few(
    name: str, scan: Scan, have: dict[str, int], need: dict[str, int], drawn: Drawn
) -> DsbError:
    """Return the error that says how many images there are, and what may give more."""
    progress = scan.progress
    location = scan.contents.location
    where = location.path(location.roots[0][0]) if len(location.roots) == 1 else location.base
    skips = drawn.skips
    counts = _reasons("skipped", skips) + _reasons("left out", progress.left_out)
    if not progress.found:
        how = how_to_get(name, scan.contents.recipe)
        sentences = [f"{where} has 0 images{counts}.", *_commonest_kind(scan), *_notes(scan, skips)]
        return DsbError(printable(" ".join([*sentences, how])))
    held = f"{sum(have.values())} usable images" if skips else f"{sum(have.values())} images"
    if not progress.found[EITHER_SPLIT]:
        held += f", {have['train']} in its training split and {have['val']} in the other"
    shortfall = (
        f"{where} has only {held}{counts}, and {sum(need.values())} are needed: "
        f"{need['train']} for training and {need['val']} for validation."
    )
    cause = main_cause(skips, drawn.written, drawn.examples(scan.ranking))
    if cause:
        return TooFew(" ".join([shortfall, cause, *_notes(scan, Counter())]))
    return TooFew(
        " ".join([shortfall, "Lower --n or --n-val, or add images.", *_notes(scan, skips)])
    )


def _commonest_kind(scan: Scan) -> list[str]:
    """Name the commonest kind of file that was not read, if no image was even seen."""
    progress = scan.progress
    if progress.shapes or not progress.suffixes:
        return []
    suffix = min(progress.suffixes, key=lambda suffix: (-progress.suffixes[suffix], suffix))
    kind = "files with no suffix" if suffix == "." else f"{suffix} files"
    count, example = progress.suffixes[suffix], progress.examples[suffix][0]
    seen = f"Of what it holds, {count:,} are {kind}, such as {example}, in which no image is read."
    return [seen] if suffix[1:] in UNREAD else [seen, IN_PYTHON]


def _notes(scan: Scan, skips: Counter[str]) -> list[str]:
    progress = scan.progress
    notes = [*progress.warnings[:_WARNINGS_SHOWN], *remedies(progress.left_out + skips)]
    if progress.left_out["filtered"]:
        notes.append(
            f"The rows that were filtered out have {', '.join(progress.examples['filtered'])}."
        )
    if progress.layout.follows:
        notes.append("The dataset's own splits are followed, and --pool-splits draws others.")
    if scan.contents.reads_headers and has_patients(scan.ranking.ends["train"].table()):
        notes.append(
            "The DICOM files of one PatientID stay in one split. If the ids are not real ones, "
            "give the patients with --table, or give --ungrouped."
        )
    if scan.subset:
        notes.append(
            f"Only {scan.subset['used']} of {scan.subset['of']} shards were read: raise --shards."
        )
    elif scan.unread_tables and not scan.contents.patients:
        notes.append(
            "Tables beside images are not read: to use a list of URLs, point --path at it."
        )
    return notes


def _reasons(label: str, counts: Counter[str]) -> str:
    reasons = ", ".join(f"{count} {reason}" for reason, count in sorted(counts.items()))
    return f" ({label}: {reasons})" if counts else ""
