"""Progressive resolution, and the search for a micro-batch."""

import pytest
import torch

from ffcv_dsbias import DsbError, train
from ffcv_dsbias.config.loading import load_config
from ffcv_dsbias.config.paper_recipe import departures
from ffcv_dsbias.config.schedule import stages
from ffcv_dsbias.training.loss import SummedLoss
from ffcv_dsbias.training.tuning.shard import largest_that_fits

from support import crash_at, objective_of


@pytest.mark.parametrize("name", ["rn50", "convnext"])
def test_the_fast_recipe_differs_only_in_its_stages_and_optimiser_and_says_so(name):
    config = load_config(f"{name}_ycd_fast.yaml", {})
    assert stages(config) == [(23_400, 128), (46_800, 160), (70_200, 192), (93_600, 224)]
    expected = ["progressive resolution (128, 160, 192, 224 px)", "training.optimizer muon"]
    assert departures(config, True) == expected


@pytest.mark.parametrize(
    ("side", "steps", "expected"),
    [(64, 8, [(4, 32), (8, 64)]), (20, 8, [(8, 20)]), (224, 2, [(1, 160), (2, 224)])],
)
def test_the_stages_scale_down(side, steps, expected):
    overrides = {"data.resolution": side, "training.steps": steps}
    assert stages(load_config("rn50_ycd_fast.yaml", overrides)) == expected


def test_each_stage_is_compiled_once_and_a_run_resumes_across_them(tiny, tmp_path, monkeypatch):
    compiled, real_compile = [], torch.compile

    def backend(graph, inputs, **_options):
        compiled.extend(x.shape[-1] for x in inputs if x.shape[:2] == (12, 3) and x.ndim == 4)
        return graph

    torch.compiler.reset()
    monkeypatch.setattr(torch, "compile", lambda m, **how: real_compile(m, backend=backend, **how))
    options = {**tiny, "data.resolution": 96, "data.resolution_stages": "1/3,2/3,1"}
    options |= {"training.steps": 9, "training.eval_every": 2}
    result = train("small_cpu.yaml", {**options, "training.compile": True})
    assert compiled == [32, 64, 96] and not result["paper_recipe"]
    assert result["departures"][0].startswith("progressive resolution (32, 64")

    seen, forward = [], SummedLoss.forward
    monkeypatch.setattr(
        SummedLoss, "forward", lambda self, x, y: seen.append(x.shape[-1]) or forward(self, x, y)
    )
    options["run.dir"] = tmp_path / "resumed"
    crash_at(monkeypatch, 5, options)
    assert train("small_cpu.yaml", options)["confusion"] == result["confusion"]
    assert seen == [32, 32, 32, 64, 64, 64, 64, 96, 96, 96]


def test_stages_that_cannot_work_are_refused(tiny):
    options = {**tiny, "data.resolution": 64, "model.arch": "vit_tiny_patch16_224"}
    with pytest.raises(DsbError, match=r"32 px.*data\.resolution_stages"):
        train("rn50_ycd_fast.yaml", options)
    for shares in ("128,160,224", "0.5,0.75", "0,1", ""):
        with pytest.raises(DsbError, match="ending with 1"):
            load_config("rn50_ycd.yaml", {"data.resolution_stages": shares})


def with_room_for(images):
    """An objective that runs out of memory on a larger pass."""

    def check(_model, inputs):
        if len(inputs[0]) > images:
            raise torch.OutOfMemoryError

    objective = objective_of({"model.arch": "convnext_w4-4-4-4_d1-1-1-1"})
    objective.model.register_forward_pre_hook(check)
    return objective


def test_auto_finds_the_largest_pass_that_fits_and_leaves_no_gradient():
    for room, expected in ((500, 100), (99, 64), (40, 32), (1, 1)):
        objective = with_room_for(room)
        assert largest_that_fits(objective, 100) == expected
        assert all(weight.grad is None for weight in objective.model.parameters())
    with pytest.raises(DsbError, match="Not even one image"):
        largest_that_fits(with_room_for(0), 100)


def test_only_batch_norm_ties_a_run_to_its_micro_batch(tiny, tmp_path, monkeypatch):
    monkeypatch.setattr("ffcv_dsbias.training.tuning.shard.largest_that_fits", lambda *_: 5)
    auto = {**tiny, "training.micro_batch": "auto"}
    assert train("small_cpu.yaml", auto)["micro_batch"] == 12
    with pytest.raises(DsbError, match="micro_batch was 12, now 6"):
        train("small_cpu.yaml", {**tiny, "training.micro_batch": 6})
    free = {**auto, "model.arch": "test_convnext", "run.dir": tmp_path / "free"}
    crash_at(monkeypatch, 3, {**free, "training.micro_batch": 4})
    assert train("small_cpu.yaml", free)["micro_batch"] == 5


@pytest.mark.gpu
def test_auto_backs_off_on_a_gpu_that_is_nearly_full(tiny):
    options = {**tiny, "model.arch": "convnext_tiny", "data.resolution": 224, "training.steps": 2}
    options |= {"training.device": "cuda", "training.batch_size": 512, "training.compile": False}
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(min(8e9 / torch.cuda.mem_get_info()[1], 1.0))
    try:
        assert 1 <= train("convnext_ycd.yaml", options)["micro_batch"] < 512
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
