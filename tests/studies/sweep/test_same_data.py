"""A sweep's table never holds runs that were made on different data."""

import json
import shutil
from pathlib import Path

import pytest

from ffcv_dsbias import DsbError, sweep, train, write
from ffcv_dsbias.report.runs.study import read_study
from ffcv_dsbias.runs.run_folder import RunFolder
from ffcv_dsbias.studies.sweep import local, survey

pytestmark = pytest.mark.usefixtures("no_plots", "trained")
SEEDS = {"data.sources": "a,b", "sweep.seeds": "0,1", "training.steps": 1}


def write_a(root, n):
    write("a", root=root, n=n, n_val=7, overwrite=True)


def images_of_a(rows):
    return [RunFolder(Path(row["run"])).read_result()["train_images"]["a"] for row in rows]


def test_a_run_fails_if_its_source_changed_since_the_plan_and_a_repeat_mends_that(
    small, own_root, monkeypatch
):
    attempt = local.Worker.attempt

    def attempt_and_rewrite(*arguments):
        failure = attempt(*arguments)
        write_a(own_root, 10)
        return failure

    with monkeypatch.context() as patch:
        patch.setattr(local.Worker, "attempt", attempt_and_rewrite)
        first, second = sweep("small_cpu", small | SEEDS)
    assert (first["status"], second["status"]) == ("done", "failed")
    assert "the data in a/train.beton changed. Repeat the sweep" in second["error"]
    assert images_of_a(sweep("small_cpu", small | SEEDS)) == [10, 10]
    write_a(own_root, 20)
    assert images_of_a(sweep("small_cpu", small | SEEDS | {"sweep.seeds": "0,1,2"})) == [20, 20, 20]


@pytest.mark.parametrize("has_plan", [True, False])
def test_a_run_on_other_data_is_kept_out_of_the_table_and_trained_again(small, tmp_path, has_plan):
    _, second = sweep("small_cpu", small | SEEDS)
    other = {"data.root": tmp_path / "other", "run.dir": tmp_path / "stray"}
    shutil.copytree(small["data.root"], other["data.root"])
    write_a(other["data.root"], 10)
    train(Path(second["run"], "config.yaml"), other)
    shutil.copytree(other["run.dir"], second["run"], dirs_exist_ok=True)
    if not has_plan:  # as the first release left it
        path = small["run.dir"] / "sweep.json"
        content = json.loads(path.read_text())
        for row in content["rows"]:
            del row["data"]
        path.write_text(json.dumps(content))

    kept, stray = read_study(small["run.dir"]).rows
    assert kept.is_scored and not stray.is_scored
    assert "not made on the sweep's data" in stray.problem
    assert images_of_a(sweep("small_cpu", small | SEEDS)) == [20, 20]


def test_a_source_that_changes_between_the_planning_of_two_rows_stops_the_sweep(
    small, own_root, monkeypatch
):
    survey_of = survey.Survey.of

    def survey_and_rewrite(self, config):
        data = survey_of(self, config)
        write_a(own_root, 10)
        return data

    monkeypatch.setattr(survey.Survey, "of", survey_and_rewrite)
    with pytest.raises(DsbError, match="a was written again while the sweep was planned"):
        sweep("triples", small | {"sweep.combinations": 2})
