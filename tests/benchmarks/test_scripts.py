"""The benchmarks run, at a size that measures nothing."""

import json
import subprocess
import sys

import pytest

from support import REPOSITORY, fill_folder, need_ffcv


def figures(script, tmp_path, flags):
    command = [sys.executable, REPOSITORY / "benchmarks" / script, "--out", "out.json"]
    done = subprocess.run([*command, *flags.split()], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads((tmp_path / "out.json").read_text())


def test_throughput_reports_each_ratio_from_its_own_rounds(tmp_path):
    need_ffcv()
    fill_folder(tmp_path / "images", 8)
    flags = "--images images --batch-size 4 --batches 2 --write-images 8 --rounds 1 --workers 2"
    found = figures("throughput.py", tmp_path, flags)
    rates = found["images_per_second"]
    assert len(found["ratios"]) == 6
    assert all(row["ratio"] == rates[row["ours"]] / rates[row["peer"]] for row in found["ratios"])


def test_learning_trains_every_pipeline(tmp_path):
    for seed, name in enumerate("ab"):
        fill_folder(tmp_path / name, 300, seed, width=24, height=24)
    found = figures("learning.py", tmp_path, "--photos . --sources a,b --seeds 2 --steps 1")
    assert [len(seeds) for seeds in (*found["accuracies"].values(), found["halves"])] == [2] * 7


def test_scale_opens_inflated_files(tmp_path):
    fill_folder(tmp_path / "images", 8)
    flags = "--images images --entries 999 --engines portable --qualities 90 --repeats 1"
    assert list(figures("scale.py", tmp_path, flags)["results"]) == ["portable, quality 90"]


def test_a_configs_figures_follow_from_its_timings(tmp_path):
    fill_folder(tmp_path / "images", 8)
    flags = "--config rn50_ycd_fast.yaml --images images --seconds 0 --rounds 1 --world-sizes 1"
    flags += " --model.arch test_resnet --data.resolution 64 --training.batch_size 8"
    found = figures("throughput.py", tmp_path, f"{flags} --training.steps 900")
    rates = [found["steps"][side]["together"][0] for side in ("32", "64")]
    assert found["hours_for_one_run"]["1"] == pytest.approx(1 / rates[0] + 1 / rates[1])
    assert found["hours_for_all_20"]["1"] == pytest.approx(20 * found["hours_for_one_run"]["1"])
    assert {"portable", "nvjpeg"} <= set(found["loader"])
    slower = found["loader"][found["about"]["engine"]] < found["model_alone"]
    assert (found["limit"] == "the loader") == slower and found["times_the_papers_path"] > 0


def test_writing_draws_exactly_what_it_is_asked_for(tmp_path):
    found = figures("writing.py", tmp_path, "--images 200 --rows 1000 --downloads 20")["results"]
    counts = [(row["listed"], row["written"]) for row in found.values()]
    assert counts == [(20, 20), (202, 202), (100, 2), (1000, 20)]
