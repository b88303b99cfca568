"""What a scan has listed so far, and its form as JSON."""

import bisect
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

from ...common.stable_names import spelled_as
from ...readers.items import NOT_AN_IMAGE, PASSED_OVER, VALUE_MET, LeftOut
from ...readers.names import suffix_of
from ...readers.splits import Layout, Place
from .namesakes import Namesakes

FOLDER = "folder"  # a unit's kind, beside those of the containers
URLS = "urls"  # the layout of the items that are URLs
FINISHED = -1  # the cursor of a unit that is listed to its end
_MOST_WARNINGS = 20
_MOST_EXAMPLES = 3
_MOST_VALUES = 12  # that a filter ruled out


@spelled_as("Unit", "kind cursor stamp former_kind")
@dataclass
class Unit:
    """A folder or a container file, which is listed in one go."""

    kind: str
    cursor: int
    stamp: int
    former_kind: str | None = None  # if it turned out to be only a table


class Examples(dict[str, list[str]]):
    """The first few examples for each reason, sorted so that the listing's order is no matter."""

    def add(self, reason: str, example: str) -> None:
        """Keep an example if it is among the first."""
        kept = self.setdefault(reason, [])
        most = _MOST_VALUES if reason == "filtered" else _MOST_EXAMPLES
        if (len(kept) < most or example < kept[-1]) and example not in kept:
            bisect.insort(kept, example)
            del kept[most:]


@dataclass
class Tally:
    """The counts of a listing."""

    found: Counter[str] = field(default_factory=Counter)  # by the items' `split`
    stated: Counter[str] = field(default_factory=Counter)  # the same, by their `stated`
    left_out: Counter[str] = field(default_factory=Counter)
    passed_over: Counter[str] = field(default_factory=Counter)  # what is no image
    layouts: Counter[str] = field(default_factory=Counter)
    shapes: Counter[str] = field(default_factory=Counter)  # of all images, even those left out
    # With classes, by a split, a tab and a shard's label or a class path.
    labels: Counter[str] = field(default_factory=Counter)
    class_paths: Counter[str] = field(default_factory=Counter)
    suffixes: Counter[str] = field(default_factory=Counter)  # of the files that are not read
    values_met: Counter[str] = field(default_factory=Counter)
    namesakes: Namesakes = field(default_factory=Namesakes)
    examples: Examples = field(default_factory=Examples)  # by reason, shape and .suffix
    lost: dict[str, str] = field(default_factory=dict)  # as in `Contents`
    warnings: list[str] = field(default_factory=list)
    named: list[str] = field(default_factory=list)  # the files that those name

    def count(self, entry: LeftOut) -> None:
        """Count something that cannot be drawn."""
        if entry.reason == VALUE_MET:
            self.values_met[entry.example] += 1
            return
        if entry.reason:
            counts = self.passed_over if entry.reason in PASSED_OVER else self.left_out
            counts[entry.reason] += 1
        if entry.example:
            self.examples.add(entry.reason, entry.example)
        if entry.reason in (NOT_AN_IMAGE, "unopened"):
            suffix = f".{suffix_of(entry.example)}"
            self.suffixes[suffix] += 1
            self.examples.add(suffix, entry.example)
        if entry.spoils:
            self.lost[entry.spoils] = "damaged"
        if entry.warning and entry.warning not in self.warnings:
            self.warnings.append(entry.warning)
            self.named.append(entry.example)

    def add(self, other: "Tally") -> None:
        """Add another tally's counts."""
        for name, counts in vars(other).items():
            if isinstance(counts, Counter):
                getattr(self, name).update(counts)
        for reason, examples in other.examples.items():
            for example in examples:
                self.examples.add(reason, example)
        self.namesakes.merge(other.namesakes)
        self.lost |= other.lost
        self.warnings = sorted({*self.warnings, *other.warnings})[:_MOST_WARNINGS]
        text = "\n".join(self.warnings)
        self.named = sorted(name for name in {*self.named, *other.named} if name in text)


def by_split(counts: Counter[str]) -> dict[str, Counter[str]]:
    """Return a tally's `labels` or `class_paths` as a count for each split."""
    splits: dict[str, Counter[str]] = defaultdict(Counter)
    for key, count in counts.items():
        split, _, name = key.partition("\t")
        splits[split][name] = count
    return dict(splits)


@dataclass
class Progress(Tally):
    """A whole scan's counts, and how far it has come. The fields are the keys of a saved scan."""

    units: dict[str, Unit] = field(default_factory=dict)
    layout: Layout = field(default_factory=Layout)  # by which the paths were read
    met_links: bool = False

    def to_json(self) -> dict[str, Any]:
        """Return it as what `json` can write."""
        units = {key: list(vars(unit).values()) for key, unit in self.units.items()}
        return {**vars(self), "units": units, "layout": vars(self.layout)}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "Progress":
        """Undo `to_json`. A scan that lacks a field of 0.1.0's raises KeyError."""
        added = "suffixes", "namesakes", "stated", "values_met", "named"
        saved = {name: {} for name in added} | saved
        fields = {name: type(empty)(saved[name]) for name, empty in vars(Tally()).items()}
        places = {shape: Place(*place) for shape, place in saved["layout"]["places"].items()}
        return cls(
            **fields,
            units={key: Unit(*unit) for key, unit in saved["units"].items()},
            layout=Layout(**{**saved["layout"], "places": places}),
            met_links=saved["met_links"],
        )
