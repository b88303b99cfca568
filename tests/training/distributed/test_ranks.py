"""Several gloo processes against one."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pyarrow.parquet as pq
import pytest
import safetensors.torch
import torch

from ffcv_dsbias import DsbError, train
from ffcv_dsbias.models import checkpoint
from ffcv_dsbias.training.distributed.world import World

from support import flags_of, is_alive, logged_steps, python, wait_for_step

# A process takes seconds to start, so one set of them trains several runs.
SEVERAL_RUNS = """
import functools, json, os, pathlib, sys, torch
from torch.nn.parallel import DistributedDataParallel as DDP
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import allreduce_hook
from ffcv_dsbias import DsbError, train

def watched(self, *arguments, build=DDP.__init__, **options):
    def count(group, bucket):
        syncs.append(bucket.is_last())
        return allreduce_hook(group, bucket)
    build(self, *arguments, **options)
    self.register_comm_hook(None, count)

DDP.__init__ = watched
torch.compile = functools.partial(torch.compile, backend="aot_eager")  # Inductor takes minutes
for overrides in json.loads(sys.argv[1]):
    syncs = []
    overrides["training.compile"] = "uneven" in overrides["run.dir"]
    assert train("small_cpu.yaml", overrides)["steps"] == sum(syncs)

rank, folder = int(os.environ["RANK"]), pathlib.Path(sys.argv[0]).parent
for key, values in json.loads(sys.argv[2]).items():
    try:
        train("small_cpu.yaml", overrides | {key: values[rank], "run.dir": folder / key})
    except DsbError as error:
        (folder / f"{key}-{rank}.txt").write_text(str(error))
"""
CASES = {
    "batch_norm_in_uneven_shards": {"training.batch_size": 30, "training.micro_batch": 6},
    "batch_norm_with_an_idle_rank": {},
    "whole_groups": {"training.batch_size": 256, "data.resolution": 16},
    "a_split_group": {"model.arch": "test_vit", "training.batch_size": 13},
    "a_users_model": {
        "model.arch": "partly_frozen:Network",
        "model.code_dir": str(Path(__file__).parent),
        "training.micro_batch": 6,
    },
    "patches": {
        "data.fit": "patch",
        "data.patches": 3,
        "model.arch": "spectra_w8",
        "training.micro_batch": 6,
    },
    "auto": {"model.arch": "test_convnext", "training.micro_batch": "auto"},
}
# Each rank's value, and what the message must name.
DISAGREEMENTS = {
    "training.seed": ([0, 1], "training.seed"),
    "training.log_every": ([1, 2], "training.log_every"),
    "data.n": ([5, 6], "a/train"),
}
# AdamW's first steps are as long for a gradient that is mere rounding as for a real one, so a
# high rate would let the runs drift apart.
GENTLE = {"training.learning_rate": 1e-5, "training.steps": 3, "training.log_every": 1}


def options_of(root, folder, case):
    common = {"data.root": str(root), "data.sources": "a,b,c", "data.resolution": 32}
    common |= {"training.device": "cpu", "training.precision": "fp32", "training.batch_size": 12}
    return {**common, **GENTLE, **CASES[case], "run.dir": str(folder / case)}


@pytest.fixture(scope="module")
def by_torchrun(root, tmp_path_factory):
    folder = tmp_path_factory.mktemp("torchrun")
    (folder / "runs.py").write_text(SEVERAL_RUNS)
    runs = json.dumps([options_of(root, folder, case) for case in CASES])
    disagreements = json.dumps({key: values for key, (values, _) in DISAGREEMENTS.items()})
    flags = "--nproc-per-node=2", "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"
    code = "from torch.distributed.run import main; main()"
    python(code, *flags, "--local-addr=127.0.0.1", folder / "runs.py", runs, disagreements)
    return folder


def assert_same_run(found, expected, tolerance=1e-4):
    def losses(run):
        return [json.loads(line)["loss"] for line in (run / "metrics.jsonl").open()]

    assert losses(found) == pytest.approx(losses(expected), abs=tolerance)
    ours, theirs = (
        safetensors.torch.load_file(r / "checkpoint.safetensors") for r in (found, expected)
    )
    torch.testing.assert_close(ours, theirs, rtol=0, atol=tolerance)
    # The weights have hardly moved, but this is the sum of the gradients themselves.
    averages = [
        torch.cat([t[k].ravel() for k in theirs if "exp_avg/" in k]) for t in (ours, theirs)
    ]
    assert (averages[0] - averages[1]).norm() < 100 * tolerance * averages[1].norm()
    ours, theirs = (pq.read_table(r / "predictions.parquet").to_pydict() for r in (found, expected))
    np.testing.assert_allclose(ours.pop("logits"), theirs.pop("logits"), atol=tolerance)
    assert ours == theirs


@pytest.mark.parametrize("case", CASES)
def test_two_ranks_train_what_one_does(by_torchrun, root, tmp_path, case):
    train("small_cpu.yaml", options_of(root, tmp_path, case))
    assert json.loads((by_torchrun / case / "result.json").read_text())["world_size"] == 2
    assert_same_run(by_torchrun / case, tmp_path / case)


@pytest.mark.parametrize("key", DISAGREEMENTS)
def test_ranks_that_disagree_all_stop_and_leave_no_run(by_torchrun, key):
    for rank in (0, 1):
        message = (by_torchrun / f"{key}-{rank}.txt").read_text()
        assert (
            message.startswith("Processes 0 and 1 differ in") and DISAGREEMENTS[key][1] in message
        )
    assert not (by_torchrun / key).exists()


@pytest.mark.parametrize("size", [1, 2, 3, 7, 40])
@pytest.mark.parametrize(("count", "unit"), [(18, 1), (4096, 128), (30, 4)])
def test_the_shards_cover_everything_once_and_the_main_rank_is_never_idle(size, count, unit):
    shards = [World(torch.device("cpu"), rank, size).shard(count, unit) for rank in range(size)]
    assert [slot for shard in shards for slot in shard] == list(range(count))
    assert shards[0] and all(shard.start % unit == 0 for shard in shards if shard)
    assert max(map(len, shards)) <= -(-count // (size * unit)) * unit


@pytest.fixture
def start():
    started = []

    def start(options):
        command = [sys.executable, "-m", "ffcv_dsbias", "train", *flags_of(options)]
        started.append(subprocess.Popen(command, stderr=subprocess.PIPE, text=True))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()


def test_a_run_outlives_a_dead_rank_a_sigterm_and_a_change_of_size(tiny, tmp_path, start):
    options = {**tiny, **GENTLE, "training.steps": 150, "training.micro_batch": 6}
    options |= {"data.resolution": 16, "data.engine": "portable", "training.eval_every": 0}
    options["training.learning_rate"] = 1e-7
    run, two = tiny["run.dir"], {**options, "dist.world_size": 2, "training.checkpoint_every": 4}

    launcher = start(two)
    wait_for_step(launcher, run, 6)
    ranks = psutil.Process(launcher.pid).children()
    max(ranks, key=lambda rank: rank.environ()["RANK"]).kill()
    assert "Process 1 of this run was killed by signal 9" in launcher.communicate()[1]
    assert launcher.returncode == 2 and not any(rank.is_running() for rank in ranks)

    launcher = start({**two, "training.checkpoint_every": 0})
    wait_for_step(launcher, run, logged_steps(run)[-1] + 2)
    launcher.terminate()
    assert "Stopped and saved" in launcher.communicate()[1] and launcher.returncode == 143
    assert checkpoint.load(run / "checkpoint.safetensors", "")[1]["step"] == logged_steps(run)[-1]

    assert train("small_cpu.yaml", options)["world_size"] == 1
    train("small_cpu.yaml", {**options, "run.dir": tmp_path / "alone"})
    assert_same_run(run, tmp_path / "alone", tolerance=1e-3)


@pytest.mark.parametrize(
    "victim", [pytest.param("a frozen rank", marks=pytest.mark.slow), "the launcher"]
)
def test_nothing_is_left_hanging(tiny, start, victim):
    options = {**tiny, **GENTLE, "training.steps": 10**6, "training.micro_batch": 6}
    options |= {"dist.timeout": 15} if victim == "a frozen rank" else {}
    launcher = start({**options, "dist.world_size": 2, "data.engine": "portable"})
    wait_for_step(launcher, tiny["run.dir"], 2)
    ranks = psutil.Process(launcher.pid).children()
    if victim == "the launcher":
        launcher.kill()
    else:
        ranks[0].send_signal(signal.SIGSTOP)
    message = launcher.communicate()[1]  # returns once every process has let go of the pipe
    assert victim == "the launcher" or "silent for dist.timeout" in message
    assert not any(map(is_alive, psutil.wait_procs(ranks, timeout=3)[1]))


def test_one_ranks_error_is_the_callers(tiny):
    tiny["run.dir"].mkdir()
    (tiny["run.dir"] / "result.json").touch()
    with pytest.raises(DsbError, match=r"^\S+result\.json exists, but"):
        train("small_cpu.yaml", {**tiny, "dist.world_size": 2})


def test_too_few_gpus_are_named_before_anything_starts(tiny, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr("ffcv_dsbias.training.distributed.world.resolve_auto", lambda name: name)
    for device, message in (("cuda", "this machine has 1"), ("cuda:0", "cannot share cuda:0")):
        with pytest.raises(DsbError, match=message):
            train("small_cpu.yaml", {**tiny, "dist.world_size": 2, "training.device": device})


@pytest.mark.gpu
def test_two_gpus_follow_one(root, tmp_path):
    if torch.cuda.device_count() < 2:
        pytest.skip("there is only one GPU")
    case = "batch_norm_in_uneven_shards"
    for size in (1, 2):
        options = {**options_of(root, tmp_path / str(size), case), "training.device": "cuda"}
        train("small_cpu.yaml", {**options, "dist.world_size": size})
    assert_same_run(tmp_path / "2" / case, tmp_path / "1" / case, tolerance=2e-3)
