"""Finds the patients who are in one source's training split and in another's validation split.

Equal ids mean one patient only if they come from one register, since many datasets count their
patients from 1. They do if the manifests have one `patient_table`. Other sources are judged by
their images and ids.
"""

import functools
import itertools
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Final

import numpy as np

from ..common.errors import DsbError, say_once
from ..common.privacy import id_span, key_mark
from ..runs.patient_overlap import PatientOverlap
from ..store.manifest import DICOM_HEADERS, SPLITS
from ..store.source import Source
from .classes import Classes

_TABLE: Final = "patient_table"
_FEWEST_SHARED_IDS = 3
_MARGIN = 10  # how many times a sign must exceed what counting or chance would give


def overlaps_of_run(train: Classes, val: Classes) -> list[PatientOverlap]:
    """Return the overlaps among the images that a run uses."""
    data = train.config.data
    if data.pseudo or data.labels:  # the classes are of one source
        return []
    sides = []
    for name in dict.fromkeys([*train.files, *val.files]):
        used = {
            "train": [train.files.get(name), train.held_out.get(name)],
            "val": [val.files.get(name)],
        }
        rows = {
            split: [file.numbers for file in files if file is not None]
            for split, files in used.items()
        }
        source = (train if name in train.files else val).source_of(name)
        sides.append(_Side(name, source, rows))
    return _overlaps(sides)


def overlaps_of_sources(names: Sequence[str], sources: Sequence[Source]) -> list[PatientOverlap]:
    """Return the overlaps among all the images of some sources."""
    rows = {split: [slice(None)] for split in SPLITS}
    return _overlaps(
        [_Side(name, source, rows) for name, source in zip(names, sources, strict=True)]
    )


def of_trained_patients(
    trained: Source, rows: np.ndarray, scored: Source, split: str
) -> np.ndarray | None:
    """Return a mask of the images in a split whose patients have some of a source's training rows.

    It is None if the two sources share no register of patients.
    """
    first = _Side(trained.name, trained, {"train": [rows]})
    second = _Side(scored.name, scored, {})
    if not _are_of_one_register(first, second):
        return None
    patients = first.images_by_patient("train")
    return np.array([patient in patients for patient in second.ids[split]], bool)


def patient_numbers(sources: Sequence[Source]) -> np.ndarray:
    """Number the patients of all the images, source after source and with training first.

    An image that has no patient gets a number of its own.
    """
    numbers: dict[tuple[str, str], int] = {}
    parts = []
    for source in sources:
        side = _Side(source.name, source, {})
        table = repr(side.table or source.name)
        for ids in side.ids.values():
            known = ids != ""
            part = np.full(len(ids), -1)
            part[known] = [numbers.setdefault((table, id_), len(numbers)) for id_ in ids[known]]
            parts.append(part)
    patients = np.concatenate(parts)
    unknown = patients < 0
    patients[unknown] = len(numbers) + np.arange(unknown.sum())
    return patients


class _Side:
    """A source's patients. `rows` holds the runs of each split's images that are in use."""

    def __init__(
        self, name: str, source: Source, rows: Mapping[str, Sequence[np.ndarray | slice]]
    ) -> None:
        self.name = name
        self.origin = source.manifest.origin if source.manifest else {}
        self._source = source
        self._rows = rows

    @property
    def table(self) -> str | None:
        """What tells the table that its patients come from, if that is recorded."""
        table = self.origin.get(_TABLE)
        return None if table == DICOM_HEADERS else table

    @property
    def may_have_patients(self) -> bool:
        """Whether its table is worth reading."""
        if _TABLE in self.origin:
            return self.origin[_TABLE] is not None
        return self.origin.get("split_by", "image") != "image"

    @functools.cached_property
    def ids(self) -> dict[str, np.ndarray]:
        """Each split's patient ids in their one form, with "" for an image that has none."""
        return {split: self._source.patients(split) for split in SPLITS}

    @property
    def span(self) -> int:
        """How widely the numbers in its patients' own ids spread."""
        if "patient_span" in self.origin:
            return self.origin["patient_span"]
        ids = itertools.chain(*(self._source.column(split, "group") for split in SPLITS))
        return id_span(set(filter(None, ids)))

    def images_by_patient(self, split: str) -> Counter[str]:
        """Count each patient's images that are in use in a split."""
        ids = itertools.chain.from_iterable(self.ids[split][rows] for rows in self._rows[split])
        return Counter(filter(None, ids))

    def patients(self) -> set[str]:
        """Return all its patients, in use or not."""
        return set(filter(None, itertools.chain(*self.ids.values())))

    def originals(self) -> set[tuple[str, str]]:
        """Return the patient and the SHA-256 of each original file that has a patient."""
        return {
            (patient, sha256)
            for split, ids in self.ids.items()
            for patient, sha256 in zip(ids, self._source.column(split, "sha256"), strict=True)
            if patient
        }

    def images_listed(self) -> int:
        """Return how many images its dataset was seen to have, before filters and sampling."""
        assert self._source.manifest  # since it has patients
        return self._source.manifest.counts["found"] + sum(self.origin["left_out"].values())


def _overlaps(sides: Sequence[_Side]) -> list[PatientOverlap]:
    overlaps = itertools.starmap(_overlap, itertools.permutations(sides, 2))
    return [overlap for overlap in overlaps if overlap]


def _overlap(first: _Side, second: _Side) -> PatientOverlap | None:
    """Return the patients in the training split of `first` who validate `second`."""
    if not _are_of_one_register(first, second):
        return None
    scored = second.images_by_patient("val")
    shared = scored.keys() & first.images_by_patient("train").keys()
    if not shared:
        return None
    return PatientOverlap(
        train=first.name,
        val=second.name,
        patients=len(shared),
        val_images=sum(scored[patient] for patient in shared),
        certain=_have_one_table(first, second),
    )


def _have_one_table(first: _Side, second: _Side) -> bool:
    return first.table is not None and first.table == second.table


def _are_of_one_register(first: _Side, second: _Side) -> bool:
    """Say whether two sources have one table, share distinctive ids, or share a patient's file."""
    if not (first.may_have_patients and second.may_have_patients):
        return False
    _require_one_key(first, second)
    if _have_one_table(first, second):
        return True
    return _share_distinctive_ids(first, second) or bool(first.originals() & second.originals())


def _require_one_key(first: _Side, second: _Side) -> None:
    """Refuse sources that surely share a register, if their pseudonyms cannot be compared."""
    marks = [key_mark(next(iter(side.patients()), "")) for side in (first, second)]
    if None in marks or marks[0] == marks[1]:
        return
    names = " and ".join(sorted([first.name, second.name]))
    text = (
        f"The patients of {names} were named in two workspaces, so those whom they share cannot "
        "be found. Write the source that came from elsewhere again here. With --like, add its "
        "--table."
    )
    files = [{sha256 for _, sha256 in side.originals()} for side in (first, second)]
    if _have_one_table(first, second) or files[0] & files[1]:
        raise DsbError(text)
    say_once(text)


def _share_distinctive_ids(first: _Side, second: _Side) -> bool:
    """Say whether the ids lie too far apart for a count, and too many are shared for chance."""
    first_patients = first.patients()
    second_patients = second.patients()
    shared = len(first_patients & second_patients)
    if shared < _FEWEST_SHARED_IDS:
        return False
    span = min(first.span, second.span)
    could_be_counted = span < _MARGIN * max(first.images_listed(), second.images_listed())
    shared_by_chance = len(first_patients) * len(second_patients) / span
    return not could_be_counted and shared > _MARGIN * shared_by_chance
