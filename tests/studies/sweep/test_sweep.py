import csv
import functools
import json
import pickle
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import psutil
import pyarrow.parquet as pq
import pytest
import torch
from safetensors.torch import load_file

from ffcv_dsbias import DsbError, sweep, train
from ffcv_dsbias.cli.main import main
from ffcv_dsbias.common.files import exclusive
from ffcv_dsbias.config.loading import load_config
from ffcv_dsbias.studies.sweep import local

from support import flags_of, is_alive, logged_steps, wait_for_step

pytestmark = pytest.mark.usefixtures("no_plots")
PAIRS = {"sweep.combinations": 2}


def table(folder):
    return list(csv.DictReader((folder / "results.csv").read_text().splitlines()))


def flags(overrides):
    return ["sweep", "--config=triples.yaml", *(f"--{k}={v}" for k, v in overrides.items())]


def same_weights(first, second):
    first, second = (load_file(Path(run) / "model.safetensors") for run in (first, second))
    return all(torch.equal(first[name], second[name]) for name in first)


def wait_for_run(process, folder, pattern, step):
    while not (found := list(folder.glob(f"runs/{pattern}"))):
        assert process.poll() is None
        time.sleep(0.01)
    wait_for_step(process, found[0], step)
    return found[0]


def test_each_combination_is_the_run_that_dsb_train_makes_and_is_trained_once(small, trained):
    rows = sweep("triples", small | PAIRS)
    assert [(row["name"], row["sources"]) for row in rows] == [
        ("a+b", "a,b"),
        ("a+c", "a,c"),
        ("b+c", "b,c"),
    ]
    alone = small | {"data.sources": "a,c", "run.dir": small["run.dir"].with_name("alone")}
    result = train("convnext_ycd", alone)
    assert [rows[1][k] for k in ("accuracy", "ci_low", "ci_high")] == [
        result["accuracy"],
        *result["ci95"],
    ]
    assert same_weights(rows[1]["run"], alone["run.dir"])
    assert [float(row["accuracy"]) for row in table(small["run.dir"])] == [
        r["accuracy"] for r in rows
    ]
    assert sweep("triples", small | PAIRS) == rows and len(trained) == 3


def test_a_run_is_shared_between_tables_which_then_need_no_other(small, trained, tmp_path):
    small["data.sources"] = "b,c"
    train("convnext_ycd", small | {"data.n": 5, "run.dir": None})
    first = sweep("training_size", small | {"data.n": "5,13"})
    second = sweep("augmentation", small | {"data.n": 13, "run.dir": tmp_path / "second"})
    assert [(c.data.n, c.augment.level) for c in trained] == [
        (13, level) for level in ("full", "none", "crop", "randaug")
    ]
    assert same_weights(first[1]["run"], second[3]["run"])
    shutil.rmtree(small["run.dir"])
    assert main(["report", str(shutil.move(tmp_path / "second", tmp_path / "moved"))]) == 0
    assert [row["status"] for row in table(tmp_path / "moved")] == ["done"] * 4


def test_all_of_a_file_is_the_same_run_as_its_first_n_but_other_steps_are_not(small, trained):
    small |= {"data.sources": "c", "data.pseudo": 2, "augment.level": "none"}
    rows = sweep("pseudo", small | {"data.n": "8,null"})
    assert rows[0]["run"] == rows[1]["run"] and len(trained) == 1
    longer = sweep("pseudo", small | {"data.n": 8, "training.steps": 3})
    assert longer[0]["run"] != rows[0]["run"] and Path(rows[0]["run"], "result.json").exists()


def test_failures_are_reported_and_stop_nothing_else(small, trained, capsys):
    path = small["data.root"] / "beton/c/val.beton"
    path.write_bytes((whole := path.read_bytes())[:999])
    overrides = small | PAIRS | {"sweep.grid.training.learning_rate": "1e30,1e-3"}
    assert main(flags(overrides)) == 2
    assert "5 of 6 failed" in capsys.readouterr().err
    rows = table(small["run.dir"])
    assert [row["status"] for row in rows] == ["failed"] * 3 + ["done"] + ["failed"] * 2
    assert "not finite" in rows[0]["error"] and "val.beton" in rows[1]["error"]
    path.write_bytes(whole)
    assert [row["status"] for row in sweep("triples", overrides)] == ["failed"] * 3 + ["done"] * 3


def test_missing_data_stops_it_before_any_work(small, trained):
    with pytest.raises(DsbError, match="dsb-write --source d "):
        sweep("triples", small | {"data.sources": "a,b,c,d"})
    assert not trained and not small["run.dir"].exists()


def test_a_run_that_another_process_has_is_waited_for_and_a_second_sweep_is_refused(small, trained):
    (row,) = sweep("triples", small)
    Path(row["run"], "result.json").unlink()
    with exclusive(Path(row["run"], ".lock"), ""):
        (thread := threading.Thread(target=sweep, args=("triples", small))).start()
        while table(small["run.dir"])[0]["status"] != "started":
            time.sleep(0.01)
        with pytest.raises(DsbError, match="A sweep is running"):
            sweep("triples", small)
        assert len(trained) == 1
    thread.join()
    assert table(small["run.dir"])[0]["status"] == "done"


def test_an_estimate_restricts_one_models_logits_and_is_marked_everywhere(small, trained, capsys):
    assert main([*flags(small | PAIRS | {"training.steps": 4}), "--estimate"]) == 0
    assert [(c.data.sources, c.training.steps) for c in trained] == [(("a", "b", "c"), 6)]
    rows = table(small["run.dir"])
    saved = pq.read_table(Path(rows[0]["run"], "predictions.parquet")).to_pylist()
    right = [
        np.mean(
            [(r["logits"][0] > r["logits"][2]) == (own == "a") for r in saved if r["source"] == own]
        )
        for own in "ac"
    ]
    assert float(rows[1]["accuracy"]) == pytest.approx(np.mean(right))
    assert {row["method"] for row in rows} == {"estimate"}
    files = (small["run.dir"] / name for name in ("results.md", "results.tex", "report.html"))
    assert all(
        "a+c (estimate)" in text for text in [capsys.readouterr().out, *map(Path.read_text, files)]
    )


def test_runs_of_one_architecture_are_compiled_once(small, trained, monkeypatch):
    graphs = []

    def backend(graph, _inputs, **_options):
        graphs.append(graph)
        return graph

    torch._dynamo.reset()
    monkeypatch.setattr(torch, "compile", functools.partial(torch.compile, backend=backend))
    rows = sweep("triples", small | PAIRS | {"training.compile": True, "sweep.seeds": "0,1"})
    assert [row["status"] for row in rows] == ["done"] * 6 and len(graphs) == 1


@pytest.mark.parametrize(
    ("size", "parallel", "expected"),
    [(1, None, ["3", "5", "6"]), (2, None, ["3,5"]), (1, 4, ["3", "5", "6", "3"])],
)
def test_each_worker_gets_its_own_gpus(monkeypatch, size, parallel, expected):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,5,6")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 3)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    workers = local.gpus_of_workers(load_config("rn50_ycd", {"dist.world_size": size}), parallel)
    assert [variables["CUDA_VISIBLE_DEVICES"] for variables in workers] == expected


def test_two_real_workers_train_side_by_side_what_one_process_would(small, tmp_path):
    rows = sweep("triples", small | PAIRS | {"sweep.parallel": 2})
    assert [row["status"] for row in rows] == ["done"] * 3
    # TensorBoard puts the writer's process id into its file's name.
    events = [next(Path(row["run"]).glob("events.out.*")).name for row in rows]
    assert len({name.split(".")[-2] for name in events}) == 2
    for row in rows:
        log = Path(row["run"], "log.txt").read_text()
        assert log.count("Training ") == 1 and f"on {row['name'].replace('+', ', ')}:" in log
        alone = tmp_path / row["name"]
        train("convnext_ycd", small | {"data.sources": row["sources"], "run.dir": alone})
        weights = [load_file(Path(run, "model.safetensors")) for run in (row["run"], alone)]
        torch.testing.assert_close(*weights, rtol=0, atol=2e-4)  # a step moves a weight by 1e-3


def test_it_outlives_a_dead_worker_and_its_own_death(small, request, capsys):
    overrides = small | PAIRS | {"training.steps": 120, "training.checkpoint_every": 5}
    folder = small["run.dir"]
    with subprocess.Popen([sys.executable, "-m", "ffcv_dsbias", *flags(overrides)]) as process:
        try:
            wait_for_run(process, folder, "a+b*", 10)
            psutil.Process(process.pid).children()[0].kill()
            wait_for_run(process, folder, "a+c*", 10)
            workers = psutil.Process(process.pid).children()
        finally:
            process.kill()
    while any(map(is_alive, workers)):
        time.sleep(0.05)
    assert main(["report", str(folder)]) == 0
    assert [row["status"] for row in table(folder)] == ["failed", "started", "pending"]
    assert "killed by signal 9" in table(folder)[0]["error"]
    request.getfixturevalue("trained")
    capsys.readouterr()
    assert [row["status"] for row in sweep("triples", overrides)] == ["done"] * 3
    assert capsys.readouterr().err.count("Resuming from step") == 2


def test_a_job_saves_and_is_requeued_at_its_time_limit(small):
    pytest.importorskip("submitit")
    small |= {"training.steps": 80, "training.log_every": 1, "training.checkpoint_every": 0}
    small |= {"slurm.executor": "local", "slurm.gpus": 0}
    command = [sys.executable, "-m", "ffcv_dsbias", *flags(small), "--launcher=slurm"]
    with subprocess.Popen(command) as process:
        run = wait_for_run(process, small["run.dir"], "*", 3)
        (task,) = [
            child
            for child in psutil.Process(process.pid).children(recursive=True)
            if "submitit.core._submit" in child.cmdline()
        ]
        task.send_signal(signal.SIGUSR2)
    (log,) = [path.read_text() for path in small["run.dir"].glob("slurm/*.out")]
    assert process.returncode == 0 and "Requeued job" in log and "Resuming from step" in log
    assert logged_steps(run) == list(range(1, 81))


@pytest.fixture
def fake_slurm(tmp_path, monkeypatch):
    """sbatch keeps each script, and squeue says that job N ended as the Nth of `states`."""
    pytest.importorskip("submitit")
    (folder := tmp_path / "bin").mkdir()
    start = f"#!/bin/sh\ncd {folder}; n=$(ls | grep -c job)\n"
    programs = {
        "srun": "",
        "sbatch": 'cp "$1" job$n; echo "Submitted batch job 1$n"',
        "squeue": "[ $n = 0 ] || echo $(sed -n ${n}p states) $(sed -n 's/.*job-name=//p' job0)",
    }
    for name, body in programs.items():
        (folder / name).write_text(start + body)
        (folder / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(folder), prepend=":")
    monkeypatch.setattr("time.sleep", lambda _: None)
    return folder


def test_a_job_has_its_settings_and_is_submitted_again_unless_it_was_cancelled(small, fake_slurm):
    (fake_slurm / "states").write_text("PREEMPTED\n" * 7 + "NODE_FAIL\nTIMEOUT\nCANCELLED\n")
    settings = {"partition": "gpu", "account": "lab", "time": "1-02:00:00", "nodes": 4, "gpus": 8}
    (row,) = sweep("triples", small | {"slurm": settings}, launcher="slurm")
    assert row["status"] == "failed" and "CANCELLED" in row["error"]
    assert len(list(fake_slurm.glob("job*"))) == 10
    expected = (
        "partition=gpu account=lab time=1560 nodes=4 gpus-per-node=8 ntasks-per-node=8 requeue"
    )
    lines = (fake_slurm / "job0").read_text().splitlines()
    assert {f"#SBATCH --{flag}" for flag in expected.split()} <= set(lines)


def test_one_run_is_submitted_with_the_script_that_its_dry_run_printed(tiny, fake_slurm, capsys):
    (fake_slurm / "states").write_text("FAILED\n")
    settings = {"slurm.gres": "gpu:2", "slurm.setup": "module load gcc", "slurm.options": "nice=5"}
    words = ["train", *flags_of(tiny | settings | {"training.device": "auto"}), "--launcher=slurm"]
    assert main([*words, "--dry-run", "--assume-rate=1"]) == 0
    printed = capsys.readouterr().out
    assert main(words) == 2 and "ended as FAILED" in capsys.readouterr().err
    assert printed.endswith((fake_slurm / "job0").read_text())
    (submitted,) = tiny["run.dir"].glob("slurm/*_submitted.pkl")
    assert pickle.loads(submitted.read_bytes()).function.values["training.device"] == "cuda"


def test_sweep_json_is_versioned(small, trained):
    sweep("triples", small)
    content = json.loads((path := small["run.dir"] / "sweep.json").read_text())
    path.write_text(json.dumps(content | {"format_version": 2}))
    assert content["format_version"] == 1 and main(["report", str(small["run.dir"])]) == 2
