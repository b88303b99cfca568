import itertools

import numpy as np
import pytest

from ffcv_dsbias.stats.mixture import calibrated, likeliest_shares, share_intervals
from ffcv_dsbias.stats.neighbours import nearest, unit_rows
from ffcv_dsbias.stats.permutation import Block, deals_of, permutation_test
from ffcv_dsbias.stats.shifts import Subgroups, heavy_tails, mean_shift
from ffcv_dsbias.studies.related.groups import with_look_alikes

ALL = (mean_shift, heavy_tails, Subgroups)


def p_of(features, labels, groups=None, count=199, **more):
    groups = np.arange(len(labels)) if groups is None else groups
    found = permutation_test({"x": Block(features, ALL)}, labels, groups, count=count, **more)
    return found.p_values["x"]


def test_a_deal_keeps_groups_whole_strata_apart_and_pairs_paired():
    labels = np.array([0, 0, 1, 2, 0, 1, 1, 0, 2, 2])
    groups = np.array([0, 0, 1, 2, 3, 4, 4, 5, 5, 5])
    strata = np.array([0, 0, 0, 0, 1, 1, 1, 0, 0, 0])
    deals = deals_of(labels, groups, 999, strata)
    assert deals[:, 0].tolist() == labels.tolist()
    every = {
        (a, a, b, c, d, e, e, f, g, g)
        for a, b, c in itertools.permutations(range(3))
        for d, e in ((0, 1), (1, 0))
        for f, g in ((0, 2), (2, 0))
    }
    assert set(map(tuple, deals.T.tolist())) == every


def test_p_values_are_uniform_where_whole_groups_were_dealt_at_random():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(18), rng.integers(1, 5, 18))
    p_values = []
    for _ in range(150):
        features = rng.normal(size=(18, 6))[groups] + 0.1 * rng.normal(size=(len(groups), 6))
        p_values.append(p_of(features, rng.permutation(18)[groups] % 3, groups, count=99))
    assert np.mean(np.array(p_values) <= 0.05) < 0.12
    assert 0.42 < np.mean(p_values) < 0.6


@pytest.mark.parametrize("sources", [2, 5])
def test_a_small_subgroup_is_found_and_named(sources):
    rng = np.random.default_rng(1)
    labels = np.repeat(np.arange(sources), 150)
    features = rng.normal(size=(len(labels), 420))
    features[:12] = rng.normal(size=420) + 0.5 * features[:12]
    found = permutation_test({"x": Block(features, ALL)}, labels, np.arange(len(labels)))
    assert found.p_values["x"] < 0.01
    assert len(found.subgroup) >= 8 and found.subgroup.max() < 12


def test_a_small_edit_is_found_in_pairs_and_equal_pairs_are_no_difference():
    rng = np.random.default_rng(2)
    originals = rng.normal(size=(20, 30))
    labels, pairs = np.repeat([0, 1], 20), np.tile(np.arange(20), 2)
    edited = np.concatenate([originals, originals + 0.1 + 0.02 * rng.normal(size=(20, 30))])
    assert p_of(edited, labels, pairs) <= 0.01
    assert p_of(edited, labels) > 0.5
    assert p_of(np.tile(originals, (2, 1)), labels, pairs) == 1


def test_look_alikes_are_joined_only_where_they_were_dealt_whole():
    rng = np.random.default_rng(3)
    patients = np.repeat(np.arange(40), 3)
    features = rng.normal(size=(40, 64))[patients] + 0.6 * rng.normal(size=(120, 64))
    alone = np.arange(120)
    labels = rng.permutation(40)[patients] % 2
    groups = with_look_alikes(features, labels, alone)
    assert np.mean(groups[::3] == groups[1::3]) > 0.9
    assert p_of(features, labels) <= 0.01 and p_of(features, labels, groups) > 0.05
    assert with_look_alikes(features, rng.permutation(labels), alone) is alone
    assert (
        with_look_alikes(rng.normal(size=(120, 64)) + 2 * labels[:, None], labels, alone) is alone
    )


@pytest.mark.parametrize("sizes", [(10, 30), (12, 48), (12, 200)])
def test_a_small_distinct_source_is_not_taken_for_look_alikes(sizes):
    labels = np.repeat([0, 1], sizes)
    features = np.random.default_rng(0).normal(size=(len(labels), 64)) + 4 * labels[:, None]
    alone = np.arange(len(labels))
    assert with_look_alikes(features, labels, alone) is alone


def test_the_nearest_are_those_of_the_whole_matrix(monkeypatch):
    monkeypatch.setattr("ffcv_dsbias.stats.neighbours._CELLS_AT_ONCE", 350)
    units = unit_rows(np.random.default_rng(4).normal(size=(50, 5)))
    assert np.array_equal(nearest(units, 4)[0], np.argsort(-units @ units.T, axis=1)[:, 1:5])


def test_a_mixture_is_corrected_for_the_classifiers_errors():
    rng = np.random.default_rng(5)

    def logits_of(labels):
        return 3 * (1.5 * np.eye(3)[labels] + rng.normal(size=(len(labels), 3))) + [2, 0, 0]

    labels = np.repeat(np.arange(3), 400)
    held_out, truth = logits_of(labels), np.array([0.1, 0.2, 0.7])
    pile = logits_of(np.repeat(np.arange(3), (1000 * truth).astype(int)))
    assert np.abs(np.bincount(pile.argmax(axis=1)) / 1000 - truth).max() > 0.12
    assert np.abs(likeliest_shares(calibrated(pile, held_out, labels)) - truth).max() < 0.05
    low, high = share_intervals(pile, held_out, labels).T
    assert (low < truth).all() and (truth < high).all() and (high - low).max() < 0.2
