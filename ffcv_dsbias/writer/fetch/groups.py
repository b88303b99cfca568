"""Keeps a patient's images, and the copies of a picture, in one split when all images are taken.

With stated sizes the draw does that instead, by skipping what validation rules out.
"""

import os
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...common.errors import DsbError
from ...common.privacy import patient_id
from ...store.groups import connected, equal_neighbours
from ...store.phash import HashIndex, near_pairs
from ..scan.ranking import End, rank_of


def has_patients(candidates: pa.Table) -> bool:
    """Return whether any of the candidates has a patient."""
    return bool(pc.max(pc.binary_length(candidates["group"])).as_py())


def hashes_of(records: np.ndarray) -> np.ndarray:
    """Return the perceptual hashes of a journal's records, as a row of bytes for each."""
    return np.frombuffer(records["phash"].tobytes(), np.uint8).reshape(len(records), 32)


def whole_patients(val: End, count: int, share: float, everyone: Sequence[str], seed: int) -> int:
    """Return a number of candidates near `count` at which validation ends between two patients.

    `everyone` has the patient of each row of the source's table. Validation is the last `share`
    of those, so that all sources of one table agree on every patient. A source that has too few
    of the table's patients for that to come near `count` goes by its own.
    """
    ranks = val.table()["rank"].to_numpy()
    if everyone:
        in_table = np.array([rank_of(seed, patient_id(name)) for name in everyone], np.uint64)
        frontier = np.sort(~in_table)[max(int(share * len(in_table)), 1) - 1]
        length = int(np.searchsorted(ranks, frontier, "right"))
        if count / 2 <= length <= 2 * count and length < len(ranks):
            return length
    starts = np.unique(ranks, return_index=True)[1][1:]  # of each patient but the first
    return int(starts[np.abs(starts - count).argmin()]) if len(starts) else count


def with_copies_together(
    records: dict[str, np.ndarray], items: dict[str, pa.Table]
) -> tuple[dict[str, np.ndarray], dict[str, pa.Table]]:
    """Return the same images, with each group of near copies and their patients in one split.

    Validation takes the groups in its own order, as long as they fit into its size. A group's
    place is that of its image with the lowest SHA-256, so that large groups are not favoured.
    """
    n_val = len(records["val"])
    if not HashIndex(hashes_of(records["val"])).has_copy(hashes_of(records["train"])).any():
        return records, items
    backwards = np.arange(len(records["train"]))[::-1]
    rows = np.concatenate([records["val"], records["train"][backwards]])
    table = pa.concat_tables([items["val"], items["train"].take(backwards)])
    groups = _groups(rows, table)
    by_digest = np.argsort(np.frombuffer(rows["sha256"].tobytes(), "S32"))
    places = by_digest[np.unique(groups[by_digest], return_index=True)[1]]
    is_val = _first_that_fit(np.bincount(groups), np.argsort(places), n_val)[groups]
    chosen = {"val": np.flatnonzero(is_val), "train": np.flatnonzero(~is_val)[::-1]}
    return (
        {split: rows[chosen[split]] for split in records},
        {split: table.take(chosen[split]) for split in items},
    )


def _groups(rows: np.ndarray, table: pa.Table) -> np.ndarray:
    names = np.array([patient_id(os.fsdecode(name)) for name in table["group"].to_pylist()])
    known = np.flatnonzero(names != "")
    pairs = [near_pairs(hashes_of(rows))[:, :2], known[equal_neighbours(names[known])]]
    return connected(len(rows), np.concatenate(pairs))


def _first_that_fit(sizes: np.ndarray, order: np.ndarray, room: int) -> np.ndarray:
    """Return a mask of the groups that fill `room`, or of the smallest if none fits."""
    if len(sizes) == 1:
        raise DsbError(
            "All the images are near copies of one another, so none can validate a model that "
            "trains on the rest. Add other images, or give --ungrouped to split them anyway."
        )
    taken = np.zeros(len(sizes), bool)
    for group in order.tolist():
        if sizes[group] <= room:
            taken[group] = True
            room -= sizes[group]
        if not room:
            break
    if not taken.any():
        taken[sizes.argmin()] = True
    return taken
