"""The benchmarks run, at a size that measures nothing."""

import json
import subprocess
import sys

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
