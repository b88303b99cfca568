"""The benchmarks run, at a size that measures nothing."""

import importlib
import io
import itertools
import json
import subprocess
import sys
from contextlib import redirect_stdout
from types import SimpleNamespace

import pytest

from support import REPOSITORY, fill_folder, need_ffcv


def run_script(script, tmp_path, flags):
    command = [sys.executable, REPOSITORY / "benchmarks" / script, "--out", "out.json"]
    done = subprocess.run([*command, *flags.split()], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads((tmp_path / "out.json").read_text())


def test_throughput_times_every_contestant_and_leaves_out_the_warm_up(run_here, monkeypatch):
    need_ffcv()
    monkeypatch.setattr("ffcv.pipeline.Compiler.is_enabled", False)  # it has six Loaders to compile
    monkeypatch.setattr("loader_ratios.SIDE", 16)
    flags = "--images images --batch-size 4 --batches 2 --write-images 8 --rounds 1 --workers 2"
    figures = run_here("throughput", flags)
    contestants = [len(rates) for rates in figures["rounds"].values()]
    has_dali = importlib.import_module("peers").has_dali()
    assert contestants == [1] * (19 if has_dali else 17)
    assert len(figures["ratios"]) == (20 if has_dali else 16)


def test_a_throughput_ratio_is_the_median_of_each_rounds_own_ratio(monkeypatch):
    monkeypatch.syspath_prepend(REPOSITORY / "benchmarks")
    loader_ratios = importlib.import_module("loader_ratios")
    rounds = {}
    for ours, peer, *_ in loader_ratios.COMPARISONS[:6]:
        rounds[ours] = [100, 600, 200]
        rounds[peer] = [50, 200, 400]
    monkeypatch.setattr(loader_ratios, "COMPARISONS", loader_ratios.COMPARISONS[:6])
    figures = loader_ratios.report(rounds)
    assert set(figures["images_per_second"].values()) == {200}  # so the medians' ratio is 1
    assert [row["ratio"] for row in figures["ratios"]] == [2] * 6  # the median of 2, 3 and 0.5


@pytest.mark.slow
def test_learning_trains_every_pipeline(run_here, tmp_path, monkeypatch):
    monkeypatch.setattr("learning.N_TRAIN", 8)
    monkeypatch.setattr("learning.N_VAL", 4)
    monkeypatch.setattr("learning.CONFIG", str(tmp_path / "tiny.yaml"))
    (tmp_path / "tiny.yaml").write_text(
        "extends: small_cpu.yaml\n"
        "data: {resolution: 32}\n"
        "training: {batch_size: 8, precision: fp32}\n"
    )
    for seed, name in enumerate("ab"):
        fill_folder(tmp_path / name, 12, seed, width=24, height=24)
    figures = run_here("learning", "--photos . --sources a,b --seeds 2 --steps 1")
    assert [len(seeds) for seeds in (*figures["accuracies"].values(), figures["halves"])] == [2] * 7


def test_scale_opens_inflated_files(run_here, monkeypatch):
    """Its processes run in this one."""
    scale = importlib.import_module("scale")

    def in_this_process(command):
        monkeypatch.setattr(sys, "argv", command[1:])
        with redirect_stdout(io.StringIO()) as printed:
            scale.main()
        return printed.getvalue()

    monkeypatch.setattr(scale, "subprocess", SimpleNamespace(check_output=in_this_process))
    monkeypatch.setattr(scale, "_FAST_BATCHES", 0)
    monkeypatch.setattr(scale, "_SLOW_BATCHES", 1)
    flags = "--images images --entries 999 --engines portable --qualities 90 --repeats 1"
    assert list(run_here("scale", flags)["results"]) == ["portable, quality 90"]


def test_a_configs_figures_follow_from_its_timings(run_here):
    flags = "--config rn50_ycd_fast.yaml --images images --seconds 0 --rounds 1 --world-sizes 1"
    flags += " --model.arch test_resnet --data.resolution 64 --training.batch_size 8"
    figures = run_here("throughput", f"{flags} --training.steps 900 --training.precision fp32")
    rates = [figures["steps"][side]["together"][0] for side in ("32", "64")]
    assert figures["hours_for_one_run"]["1"] == pytest.approx(1 / rates[0] + 1 / rates[1])
    assert figures["hours_for_all_20"]["1"] == pytest.approx(20 * figures["hours_for_one_run"]["1"])
    assert {"portable", "nvjpeg"} <= set(figures["loader"])
    slower = figures["loader"][figures["about"]["engine"]] < figures["model_alone"]
    assert (figures["limit"] == "the loader") == slower and figures["times_the_papers_path"] > 0


@pytest.mark.slow
def test_the_x_ray_config_is_timed_on_any_folder(run_here):
    flags = "--config xray.yaml --images images --seconds 0 --rounds 1 --model.arch test_resnet"
    figures = run_here("throughput", f"{flags} --data.resolution 32 --training.precision fp32")
    assert figures["about"]["channels"] == 1 and figures["loader"]["portable"] > 0
    assert list(figures["peers"]) == ["our full recipe, loader alone"]


def test_one_table_has_every_input(run_here, monkeypatch):
    monkeypatch.setattr("input_rates.loader_rate", lambda stream, *_: stream.batch_size)
    shares = run_here("throughput", "--inputs --images images --rounds 1")["shares"]
    assert (len(shares), shares["xray.yaml"], shares["edges"]) == (11, 64 / 4096, 1)


def test_the_hosts_profile_gives_microseconds_for_an_image(run_here, monkeypatch):
    """By this clock every call takes a millisecond, and an image has two calls for its filters."""
    clock = SimpleNamespace(perf_counter=itertools.count(step=0.001).__next__)
    monkeypatch.setattr("host_profile.time", clock)
    times = run_here("host_profile", "--images images --crops 4")["microseconds"]
    assert list(times.values()) == pytest.approx([1000, 1000, 2000, 1000, 1000, 1000, 7000])


def test_the_jpeg_kernels_ratio_is_above_one_where_they_are_faster(run_here, monkeypatch):
    """By this clock the 8 images take the kernels 2 seconds, and then the library 6."""
    clock = SimpleNamespace(perf_counter=itertools.cycle([0, 2, 0, 6]).__next__)
    monkeypatch.setattr("jpeg_kernels.time", clock)
    results = run_here("jpeg_kernels", "--images images --rounds 1")["results"]
    expected = {"kernel": 250_000, "library": 750_000, "ratio": 3}
    assert results == {"decode": expected, "encode": expected}


@pytest.mark.slow
def test_writing_draws_exactly_what_it_is_asked_for(tmp_path):
    figures = run_script("writing.py", tmp_path, "--images 200 --rows 1000 --downloads 20")[
        "results"
    ]
    counts = [(row["listed"], row["written"]) for row in figures.values()]
    assert counts == [(20, 20), (202, 202), (100, 2), (1000, 20)]


@pytest.mark.slow
def test_sampling_counts_what_its_server_sends(tmp_path):
    pytest.importorskip("aiohttp")
    fill_folder(tmp_path / "images", 8)
    flags = "--cases ranges --images images --shards 2 --per-shard 100"
    first, second = run_script("sampling.py", tmp_path, flags)["results"]["ranges"]["tar"]
    assert first["read"] > first["shards"] > second["read"] > second["sample"]
