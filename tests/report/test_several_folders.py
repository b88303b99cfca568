"""Reports on copies of the stored results, so that nothing is trained."""

import csv
import dataclasses
import json
import re
import shutil

import numpy as np
import pytest

from ffcv_dsbias.cli.main import main
from ffcv_dsbias.config.loading import config_from
from ffcv_dsbias.report.contents import Contents
from ffcv_dsbias.report.parts.drawing import COLUMN_WIDTH, Plot, styled
from ffcv_dsbias.report.runs.answer import answer_of
from ffcv_dsbias.report.runs.study import ResultRow, Study, read_study
from ffcv_dsbias.report.runs.tables import tables_of
from ffcv_dsbias.runs.run_folder import RunRecord
from ffcv_dsbias.studies.blend.section import BLEND_SCORES_FILE
from ffcv_dsbias.studies.explain.section import GRADCAM_FILE, MAPS
from ffcv_dsbias.studies.views.section import ANATOMY_FILE

from support import REPOSITORY

STORED = REPOSITORY / "tests/stored/v1/results"
RUN = STORED / "sweep/runs/a+b-5952c083"
LONG = "a_source_from_the_second_hospital_" * 3


def copy_run(folder, changed=None, **result):
    """Copy the stored run, with another fingerprint for `changed` and other results."""
    shutil.copytree(RUN, folder, ignore=shutil.ignore_patterns("explain.*"))
    record = json.loads((folder / "run.json").read_text())
    record["data"] |= {changed: "other"} if changed else {}
    (folder / "run.json").write_text(json.dumps(record))
    stored = json.loads((folder / "result.json").read_text())
    (folder / "result.json").write_text(json.dumps(stored | result))
    return folder


def report(*words):
    assert main(["report", "--no-images", *map(str, words)]) == 0


def read_csv(path):
    return list(csv.DictReader(path.read_text().splitlines()))


@pytest.fixture
def undrawn(monkeypatch, no_plots):
    monkeypatch.setattr(Plot, "render", lambda *_: b"")
    monkeypatch.setattr("ffcv_dsbias.studies.audit.section._plot", lambda *_: Plot("a", "", None))


def test_one_table_marks_the_rows_that_were_made_on_other_images(undrawn, tmp_path):
    runs = [
        copy_run(tmp_path / "one/run", accuracy=0.9, ci95=[0.8, 0.95]),
        copy_run(tmp_path / "two/run", "a/train"),
        copy_run(tmp_path / "rewritten", "b/val"),
    ]
    report(*runs, STORED / "sweep", STORED / "audit", runs[0], "--root", tmp_path)
    (out,) = (tmp_path / "reports").iterdir()
    rows = read_csv(out / "results.csv")
    assert [(row["folder"], row["data"]) for row in rows] == [
        ("one/run", "A"),
        ("two/run", "A2"),
        ("rewritten", "B"),
        ("sweep", "A"),
        ("audit", "C"),
    ]
    audit = json.loads((STORED / "audit/audit.json").read_text())
    assert [float(row["accuracy"]) for row in rows] == [0.9, *[0.5] * 3, audit["metadata_accuracy"]]
    page = (out / "report.html").read_text()
    answer = re.search(r'</h1>\s*<p class="answer">(.*?)</p>', page)[1]
    assert f"in {1 + audit['metadata_separates']} of 5 results" in answer
    for text in (page, (out / "results.tex").read_text(), (out / "results.md").read_text()):
        assert "not all made on the same data" in text
    assert 'download="audit.tex"' in page and read_csv(out / "tables/audit.csv")


def test_also_takes_a_run_and_leaves_the_first_runs_own_results(undrawn, tmp_path):
    run = copy_run(tmp_path / "first")
    report(run, "--also", copy_run(tmp_path / "second"))
    assert [row["name"] for row in read_csv(run / "results.csv")] == ["a+b"]
    assert [row["data"] for row in read_csv(run / "tables/overview.csv")] == ["A", "A"]
    assert "all on the same images" in (run / "report.html").read_text()
    assert "not all" not in (run / "report.html").read_text()


def test_a_run_is_said_to_separate_only_if_its_interval_clears_chance(tmp_path):
    def answer(name, low):
        run = copy_run(tmp_path / name, accuracy=0.7, ci95=[low, 0.9])
        return Contents((), [run], None, False).sections[0].answer

    assert answer("clear", 0.51).startswith("The 2 sources can be told apart: test_resnet has")
    assert "were not clearly told apart" in answer("unclear", 0.49)


def test_pretraining_answers_with_the_loss_on_seen_and_unseen_sources():
    def row(source, losses):
        result = {"loss": 0, "per_source_loss": losses, "synthetic": False}
        return ResultRow(source, [source], None, result=result)

    study = Study("", [row("a", {"a": 1, "b": 6}), row("b", {"a": 4, "b": 2})])
    assert "1.500 under the models that were trained on it, and 5.000" in answer_of(study)


@pytest.mark.parametrize("keys", [("training.seed", "data.n"), ("data.n", "training.seed")])
def test_seeds_are_averaged_wherever_the_seed_stands_in_a_rows_name(keys):
    (stored,) = read_study(RUN).rows

    def row(seed, accuracy):
        labels = {"training.seed": f"seed={seed}", "data.n": "n=5"}
        varied = {key: labels[key] for key in keys}
        result = stored.result | {"accuracy": accuracy}
        name = ", ".join(varied.values())
        return dataclasses.replace(stored, name=name, varied=varied, result=result)

    seeds = tables_of(Study("", [row(0, 0.6), row(1, 0.8)]))[-1]
    assert seeds[1:] == [["n=5", "2", "70.0", "14.1"]]


@pytest.mark.parametrize(
    ("backbone", "shown"),
    [
        ("/data/runs/mae@20", "mae@20"),
        ("/data/runs/mae/", "mae"),
        ("facebook/dinov2-small", "facebook/dinov2-small"),
    ],
)
def test_a_probe_is_named_for_its_backbone_without_the_folders_above_it(backbone, shown):
    config = config_from({"objective.kind": "probe", "objective.backbone": backbone})
    row = ResultRow("a+b", ["a", "b"], None, record=RunRecord(config, {}))
    assert row.model == f"a linear probe of {shown}"


def test_anatomy_blends_and_gradcam_open_with_their_findings(tmp_path):
    anatomy = ANATOMY_FILE.load(STORED / "anatomy")
    lung = {"mean": 0.3, "deviation": 0, "median": 0, "iqr": 0}
    anatomy["shares"]["b"] = anatomy["shares"]["a"] | {"right lung": lung}
    ANATOMY_FILE.save(tmp_path, anatomy)
    answer = ANATOMY_FILE.section(tmp_path).answer
    assert "right lung, which covers 30.0% of an image in b and 12.5% in a" in answer

    answer = BLEND_SCORES_FILE.section(STORED / "blend").answer
    assert "share of 0.3, the model names the dominant class 100.0%" in answer

    shutil.copy(RUN / GRADCAM_FILE.name, tmp_path)
    arrays = dict(np.load(RUN / MAPS))
    arrays["mean_last"][:] = 0.1
    arrays["mean_last"][0, :4, -4:] = 1
    np.savez(tmp_path / MAPS, **arrays)
    answer = GRADCAM_FILE.section(tmp_path).answer
    assert "hottest at the top right for a, nearly even for b" in answer


def test_a_long_name_stays_within_a_plot_whose_axes_are_labelled(tmp_path):
    runs = [copy_run(tmp_path / LONG), copy_run(tmp_path / "short")]
    with styled():
        for section in Contents((), runs, None, False).sections:
            for plot in section.draw_plots():
                figure = plot.figure
                box = figure.get_tightbbox()
                assert box.x0 > -0.02 and box.x1 < COLUMN_WIDTH + 0.02, plot.name
                assert figure.axes[-1].get_position().width > 0.2, plot.name
                assert figure.axes[-1].get_xlabel() or figure.get_supxlabel(), plot.name
                assert figure.axes[-1].get_ylabel() or figure.get_supylabel(), plot.name
