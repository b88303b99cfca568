"""No score counts an image whose near copy or patient was trained on."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image

from ffcv_dsbias import DsbError, load_run, train
from ffcv_dsbias.studies.reports import write_report

from support import dsb, fill_folder, keys, write_small


@pytest.fixture
def leaky(tmp_path, tiny):
    """Three of b's five validation images are copies of a's training images, compressed again."""
    data = tmp_path / "data"
    for seed, part in enumerate(["a/train", "a/val", "b/train", "b/val"]):
        fill_folder(data / part, 12 if "train" in part else 2, seed, width=64, height=64)
    for n in range(3):
        Image.open(data / f"a/train/part{n}/00{n}.jpg").save(
            data / f"b/val/copy{n}.jpg", quality=90
        )
    for name in "ab":
        write_small(data / name, tmp_path / "root", name)
    return tiny | {"data.root": tmp_path / "root", "data.sources": "a,b"}


@pytest.mark.usefixtures("no_plots")
def test_training_evaluation_and_the_report_leave_copies_out(leaky, tmp_path, capsys):
    result = train("small_cpu", leaky)
    assert result["seen"] == {"b": 3}
    assert np.sum(result["confusion"], axis=1).tolist() == [2, 2]
    run = leaky["run.dir"]
    assert not any("copy" in key for key in load_run(run).predictions["key"].to_pylist())
    page = write_report(run).read_text()
    assert "are not scored: 3 of b" in page
    assert "copy0" not in page
    assert all(key in page for key in keys(tmp_path / "root/beton/b", "val") if "copy" not in key)

    def printed(*words):
        capsys.readouterr()
        assert dsb("eval", run, *words, "--json") == 0
        return json.loads(capsys.readouterr().out)

    assert printed()["confusion"] == result["confusion"]
    assert printed("--sources", "a,b")[0]["images"] == 4
    on_folders = printed(tmp_path / "data")
    assert (on_folders["images"], len(on_folders["files"])) == (4, 31)
    assert dsb("eval", run, "--sources", "a", "--split", "train") == 0
    assert "has seen all the training images of a" in capsys.readouterr().out


def test_a_run_with_nothing_left_to_score_is_refused_unless_asked(leaky, tmp_path):
    for part in (tmp_path / "data/b/val").glob("part*"):
        shutil.rmtree(part)
    write_small(tmp_path / "data/b", tmp_path / "root", "b")
    with pytest.raises(DsbError, match="Every validation image of b has a near copy"):
        train("small_cpu", leaky)
    result = train("small_cpu", leaky | {"data.score_seen": True})
    assert np.sum(result["confusion"]) == 5
    assert "data.score_seen True" in result["departures"]
