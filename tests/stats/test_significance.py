"""The statistics, against their oracles and against simulations whose answer is known."""

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

from ffcv_dsbias.stats.cross_validation import Folds, deal_folds
from ffcv_dsbias.stats.significance import (
    accuracy_test,
    auroc,
    detectable_accuracy,
    drop_test,
    holm,
)
from ffcv_dsbias.studies.compare.phrases import confirmed_phrases


def nearest_mean(train, labels, test):
    means = np.stack([train[labels == label].mean(axis=0) for label in np.unique(labels)])
    return -np.square(test[:, None] - means).sum(axis=2)


def simulated(rng, sizes, copies, shift=0.0):
    """Features of patients with `copies` nearly equal images each, their labels and groups."""
    labels = np.repeat(np.arange(len(sizes)), sizes)
    features = rng.normal(size=(len(labels), 20))
    features[:, 0] += shift * labels
    features = features.repeat(copies, axis=0) + rng.normal(0, 0.1, (len(labels) * copies, 20))
    return features, labels.repeat(copies), np.arange(len(labels)).repeat(copies)


def cross_validated(features, labels, groups):
    preds = Folds(labels, groups).logits(nearest_mean, features).argmax(axis=1)
    return accuracy_test(labels, preds, groups)


@pytest.mark.parametrize(
    ("sizes", "copies"), [((40, 40), 1), ((20, 20), 6), ((10, 150), 1), ((20, 20, 20), 2)]
)
def test_equal_sources_seldom_look_different_and_the_interval_covers_chance(sizes, copies):
    rng = np.random.default_rng(0)
    results = [cross_validated(*simulated(rng, sizes, copies)) for _ in range(300)]
    assert np.mean([result["p_value"] <= 0.05 for result in results]) < 0.075
    assert (
        np.mean([low <= 1 / len(sizes) <= high for low, high in (r["ci95"] for r in results)])
        > 0.92
    )


def test_without_the_groups_the_same_patients_would_look_different():
    features, labels, _ = simulated(np.random.default_rng(0), (20, 20), 6)
    assert cross_validated(features, labels, np.arange(len(labels)))["p_value"] < 0.01


def test_the_stated_detectable_accuracy_is_found_about_four_times_in_five():
    rng = np.random.default_rng(0)
    labels = np.arange(400) % 2
    groups = np.arange(400)
    accuracy = detectable_accuracy(labels, groups, 0.01)
    flips = rng.random((300, 400)) > accuracy
    found = [accuracy_test(labels, labels ^ flip, groups)["p_value"] <= 0.01 for flip in flips]
    assert 0.78 < np.mean(found) < 0.96  # independent images are more precise than folds


def test_a_clear_difference_shows_in_ten_images_against_a_thousand():
    result = cross_validated(*simulated(np.random.default_rng(0), (10, 1000), 1, shift=5))
    assert result["accuracy"] > 0.9 and result["p_value"] < 0.001


def test_accuracy_auroc_the_drop_and_holm_agree_with_their_oracles():
    rng = np.random.default_rng(0)
    labels = (rng.random(200) < 0.3).astype(int)
    groups = np.arange(200)
    values = rng.integers(0, 5, (200, 1)) + labels[:, None]
    preds = (values[:, 0] > 2).astype(int)
    expected = balanced_accuracy_score(labels, preds)
    assert accuracy_test(labels, preds, groups)["accuracy"] == pytest.approx(expected)
    assert auroc(values, labels == 1)[0] == pytest.approx(roc_auc_score(labels, values))
    even = np.arange(200) % 2
    worse = even ^ (groups < 30)  # McNemar's z is then the root of 30
    assert drop_test(even, even, worse, groups) == pytest.approx(
        {"drop": 0.15, "p_value": stats.norm.sf(np.sqrt(30 / 2))}
    )
    assert holm([0.04, 0.01, 0.03, 0.9]) == pytest.approx([0.09, 0.04, 0.09, 0.9])


def test_folds_keep_each_group_whole_and_every_class_in_each():
    rng = np.random.default_rng(0)
    for _ in range(20):
        groups = np.unique(rng.integers(0, 60, 200), return_inverse=True)[1]
        labels = np.where(rng.random(200) < 0.1, rng.integers(0, 3, 200), groups % 3)
        folds = np.array(deal_folds(labels, groups, 5))
        assert (folds.sum(axis=0) == 1).all()
        assert len(set(zip(groups, folds.argmax(axis=0), strict=True))) == groups.max() + 1
        assert all(np.bincount(labels[fold], minlength=3).min() >= 5 for fold in folds)


def test_a_folds_own_labels_have_no_part_in_its_stacked_logits():
    features, labels, groups = simulated(np.random.default_rng(0), (30, 30), 1, shift=1)
    folds = Folds(labels, groups)
    classifiers = [(nearest_mean, features[:, :5]), (nearest_mean, features[:, 5:])]

    def stacked():
        return folds.stacked(classifiers, [folds.logits(*item) for item in classifiers])

    before = stacked()
    first = deal_folds(labels, groups, 5)[0]
    labels[first] = 1 - labels[first]
    after = stacked()
    assert np.array_equal(before[first], after[first]) and not np.allclose(before, after)


def phrases_for(similarities, labels):
    names = [f"phrase {number}" for number in range(similarities.shape[1])]
    return confirmed_phrases(similarities, names, "ab", labels, np.arange(len(labels)))


def test_a_subject_in_a_fifth_of_one_source_is_the_first_phrase():
    similarities = np.random.default_rng(0).normal(size=(600, 300))
    similarities[300:360, 7] += 5
    first = phrases_for(similarities, np.arange(600) // 300)[0]
    assert (first.phrase, first.source) == ("phrase 7", "b")
    assert first.auroc == pytest.approx(0.6, abs=0.06)
    assert all(300 <= row < 360 for row in first.rows)


def test_phrases_that_only_chance_has_chosen_are_seldom_confirmed():
    rng = np.random.default_rng(0)
    labels = np.arange(200) % 2
    assert sum(bool(phrases_for(rng.normal(size=(200, 300)), labels)) for _ in range(60)) <= 5
