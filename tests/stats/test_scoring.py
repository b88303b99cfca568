import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import f1_score

from ffcv_dsbias.stats.scoring import score


def test_naming_only_the_larger_source_scores_chance():
    result = score(["big", "small"], np.repeat([0, 1], [90, 10]), np.zeros(100, int))
    assert (result["accuracy"], result["per_source"]) == (0.5, {"big": 1.0, "small": 0.0})
    assert result["confusion"] == [[90, 0], [10, 0]]


@pytest.mark.parametrize("wrong", [0, 13, 100])
def test_for_equal_sources_the_interval_is_wilsons(wrong):
    labels = np.arange(100) % 2
    predicted = np.where(np.arange(100) < wrong, 1 - labels, labels)
    expected = stats.binomtest(100 - wrong, 100).proportion_ci(method="wilson")
    assert score("ab", labels, predicted)["ci95"] == pytest.approx(list(expected))


def test_the_interval_covers_the_truth_for_unequal_sources():
    random, labels = np.random.default_rng(0), np.repeat([0, 1], [400, 30])
    covered = 0
    for _ in range(1000):
        right = random.random(430) < np.where(labels, 0.6, 0.8)
        low, high = score("ab", labels, np.where(right, labels, 1 - labels))["ci95"]
        covered += low <= 0.7 <= high
    assert 920 < covered < 990


def test_ten_copies_of_each_patient_are_no_more_evidence_than_one():
    labels = np.arange(200) % 2
    predicted = np.where(np.random.default_rng(0).random(200) < 0.7, labels, 1 - labels)
    copies = labels.repeat(10), predicted.repeat(10), np.arange(200).repeat(10)
    expected = score("ab", labels, predicted)["ci95"]
    assert score("ab", *copies)["ci95"] == pytest.approx(expected, abs=0.012)


def test_f1_is_scikit_learns():
    random = np.random.default_rng(0)
    labels, named = random.integers(0, 3, 200), random.integers(0, 2, 200)
    found, expected = score("abc", labels, named), f1_score(labels, named, average=None)
    assert list(found["per_source_f1"].values()) == pytest.approx(expected)
    assert found["macro_f1"] == pytest.approx(expected.mean())
