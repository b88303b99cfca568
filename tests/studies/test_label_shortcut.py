import json

import numpy as np
import pytest

from ffcv_dsbias import DsbError, audit
from ffcv_dsbias.store.labels import match_names
from ffcv_dsbias.studies.labels.link import link_test

from support import dsb, pictures, put, write_small


def cohort(rng, shares_ill, patients, images_each=1):
    """Sources, labels and patients. All of a patient's images have one label."""
    sources = np.repeat(np.arange(len(shares_ill)), patients)
    labels = (rng.random(len(sources)) < np.array(shares_ill)[sources]).astype(int)
    return [np.repeat(values, images_each) for values in (sources, labels, np.arange(len(labels)))]


@pytest.mark.parametrize(
    ("shares_ill", "patients", "images_each"),
    [((0.5, 0.5), 200, 1), ((0.5, 0.5), 30, 40), ((0.05, 0.05, 0.05), 200, 1)],
)
def test_an_independent_label_is_rarely_flagged(shares_ill, patients, images_each):
    rng = np.random.default_rng(0)
    cohorts = [cohort(rng, shares_ill, patients, images_each) for _ in range(100)]
    assert np.mean([link_test(*images)["linked"] for images in cohorts]) <= 0.05
    if images_each > 1:  # and it would be, if images counted as independent
        naive = [link_test(s, y, np.arange(len(y)))["linked"] for s, y, _ in cohorts]
        assert np.mean(naive) > 0.3


@pytest.mark.parametrize(
    ("shares_ill", "images_each", "expected"),
    [((0.2, 0.8), 10, 0.8), ((0.01, 0.09), 1, (0.09 / 0.10 + 0.99 / 1.90) / 2)],
)
def test_a_planted_link_is_flagged_even_if_most_of_each_source_is_well(
    shares_ill, images_each, expected
):
    found = link_test(*cohort(np.random.default_rng(0), shares_ill, 3000, images_each))
    assert found["linked"] and found["p_value"] < 1e-4 and found["baseline"] == 0.5
    assert found["accuracy"] == pytest.approx(expected, abs=0.03)


def test_names_match_across_case_and_spacing_unless_a_side_tells_those_apart():
    matches = match_names(["No Finding", "a", "A", "-1", "x"], ["no_finding", "a", "1"])
    assert matches == {"No Finding": "no_finding", "a": "a"}


def hospital(root, name, patients_by_class):
    """A source with two images of each patient."""
    lines = ["file,patient,finding"]
    for finding, count in patients_by_class.items():
        for patient in (f"{name}{finding}{number}" for number in range(count)):
            lines += [f"{patient}-{view}.jpg,{patient},{finding}" for view in "lr"]
    folder = put(root / "raw" / name, pictures(line.split(",")[0] for line in lines[1:]))
    table = root / f"{name}.csv"
    table.write_text("\n".join(lines))
    columns = {"file_column": "file", "patient_column": "patient", "label_column": "finding"}
    write_small(folder, root, name, table=table, n_val=8, **columns)


def test_the_audit_matches_classes_by_name_and_tells_of_the_link(own_root, capsys, no_study_plots):
    hospital(own_root, "x", {"ill": 18, "well": 2})
    hospital(own_root, "y", {"Cyst": 1, "Ill": 2, "Well": 18})  # whose labels have other numbers
    assert dsb("audit", "--sources", "x,y,a", "--root", own_root, "--model", "none") == 0
    (out,) = own_root.glob("audits/x+y+a-*")
    labels = json.loads((out / "audit.json").read_text())["labels"]
    assert labels["classes"] == ["Cyst", "ill", "well"]
    assert labels["counts"] == {"x": [0, 36, 4], "y": [2, 4, 36]}
    assert (labels["accuracy"], labels["linked"]) == (pytest.approx(0.9), True)
    assert (labels["images"], labels["patients"]) == (80, 40)
    for text in (capsys.readouterr().out, (out / "report.html").read_text()):
        text = " ".join(text.split())
        assert "The source alone predicts the label: " in text and "90.0 (36)" in text
        assert "x has no Cyst" in text and "too rare: Cyst" in text and "of labels: a" in text

    assert "Only x has labels" in audit("x,a", root=str(own_root), model="none")["verdict"]
    with pytest.raises(DsbError, match="view must be"):
        audit(["x", "y"], view="crop", root=own_root)
