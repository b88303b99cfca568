import argparse
import inspect
import re

import numpy as np
import pytest

from ffcv_dsbias import audit, compare, write
from ffcv_dsbias.cli import audit as audit_command
from ffcv_dsbias.stats.significance import LEVEL, detectable_accuracy
from ffcv_dsbias.studies.audit.section import AUDIT_FILE
from ffcv_dsbias.studies.audit.verdict import findings, verdict
from ffcv_dsbias.studies.metadata import SURE_LEVEL

from support import picture


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    """Two thirds of b are at another quality. Each source has patients, and copies across them."""
    root = tmp_path_factory.mktemp("metadata")
    for seed, name in enumerate("ab"):
        folder = root / "raw" / name
        folder.mkdir(parents=True)
        lines = ["file,who"]
        for number in range(72):
            quality = 70 if name == "b" and number % 3 else 90
            image = picture([seed if number > 5 else 9, number], 40, 40)
            image.save(folder / f"{number}.jpg", quality=quality)
            lines.append(f"{number}.jpg,{name}{number // 2}")
        (root / f"{name}.csv").write_text("\n".join(lines))
        columns = {"table": root / f"{name}.csv", "file_column": "file", "patient_column": "who"}
        write(name, root=root, n_val=20, workers=1, **columns)
    return root


@pytest.fixture(autouse=True)
def _no_plots(no_study_plots):
    pass


def test_the_audit_and_compare_give_the_same_figures_for_metadata(workspace):
    """With 60 images a source, both must take all of training and the same part of validation."""
    audited = audit("a,b", n=60, root=workspace, model="random:test_resnet")
    compared = compare(["a", "b"], n=60, root=workspace, model="random:test_resnet")
    rung = compared["rungs"]["metadata"]
    assert audited["metadata_images"] == compared["images"] == {"a": 60, "b": 60}
    for key in ("accuracy", "ci95", "p_value"):
        assert audited[f"metadata_{key}"] == rung[key]
        for name, scores in compared["fields"].items():
            assert audited["fields"][name][key] == scores[key]
    assert audited["metadata_separates"] and rung["adjusted_p_value"] <= LEVEL
    assert audited["field"] == compared["field"] == "jpeg_quality"
    assert "on 120 of the 144 images" in audited["verdict"]

    doubtful = audited | {"metadata_separates": False, "metadata_p_value": 0.03}
    assert findings(doubtful)["Metadata"].answer.startswith("Metadata may tell")
    assert audited["commands"][0].startswith("dsb compare a b ")
    assert "Raise --n" in verdict(doubtful).text

    only_one_field = audited | {"metadata_separates": False, "metadata_p_value": 0.3}
    assert findings(only_one_field)["Metadata"].answer.startswith("Metadata may tell")
    assert "The JPEG quality alone gives" in findings(only_one_field)["Metadata"].grounds


def test_by_default_the_audit_takes_more_images_than_compare():
    """Metadata is cheap, and 1,000 images would miss another quality in 6% of one source's."""
    parser = argparse.ArgumentParser()
    audit_command._add_arguments(parser)
    assert parser.get_default("n") == inspect.signature(audit).parameters["n"].default
    labels = np.repeat([0, 1], parser.get_default("n"))
    assert detectable_accuracy(labels, np.arange(len(labels)), SURE_LEVEL) < 0.52


def test_too_few_patients_give_no_accuracy(workspace, tmp_path):
    audited = audit("a,b", n=10, root=workspace, model="none", out=tmp_path)
    assert (audited["metadata_accuracy"], audited["metadata_separates"]) == (None, False)
    section = AUDIT_FILE.section(tmp_path)
    assert re.search("was not tested.*Raise --n", audited["verdict"])
    assert section.score is None
    one_is_tiny = audited | {"images": {"a": 72, "b": 8}, "metadata_images": {"a": 10, "b": 8}}
    assert "Write larger sources" in verdict(one_is_tiny).text
