"""model.arch as package.module:function."""

import re
import sys
from pathlib import Path

import pytest
import torch

from ffcv_dsbias import DsbError, sweep, train
from ffcv_dsbias.models.build import build_model
from ffcv_dsbias.studies.explain.run import heat_maps

from support import crash_at, dsb

NETS = """
from torch import nn
from .parts import activation

def build(num_classes, in_chans=3):
    stem = [nn.Conv2d(in_chans, 4, 3), activation(), nn.Conv2d(4, 5, 3), nn.AdaptiveAvgPool2d(1)]
    return nn.Sequential(*stem, nn.Flatten(), nn.Linear(5, num_classes))

class Viewing(nn.Module):
    def __init__(self, num_classes, img_size):
        super().__init__()
        self.conv = nn.Conv2d(3, 2, 1)
        self.norm = nn.BatchNorm2d(2, momentum=None)
        self.head = nn.Linear(2 * img_size**2, num_classes)

    def forward(self, images):
        return self.head(self.norm(self.conv(images)).view(len(images), -1))

class Auxiliary(Viewing):
    def forward(self, images):
        logits = super().forward(images)
        return (logits, logits) if self.training else logits

instance = build(3)
def no_classes(): ...
def no_module(num_classes): return 7
def ten_classes(num_classes): return build(10)
def grey(num_classes): return build(num_classes, 1)
def frozen(num_classes): return build(num_classes).requires_grad_(False)
def broken(num_classes): return 1 / 0
"""
PARTS = "from torch.nn import ReLU as activation\n"


@pytest.fixture(autouse=True)
def package(tmp_path, monkeypatch):
    """A package in the current folder, which is not on sys.path, as with a console script."""
    package = tmp_path / "project" / "mine"
    package.mkdir(parents=True)
    (package / "nets.py").write_text(NETS)
    (package / "parts.py").write_text(PARTS)
    (package / "needy.py").write_text("import a_missing_library")
    monkeypatch.chdir(package.parent)
    monkeypatch.setattr(sys, "path", [entry for entry in sys.path if entry])
    return package


def test_a_run_is_tied_to_its_code_and_scored_from_any_folder(tiny, package, monkeypatch, capsys):
    tiny |= {"model.arch": "mine.nets:build", "data.channels": 1}
    run = tiny["run.dir"]
    crash_at(monkeypatch, 3, tiny)
    monkeypatch.chdir(run)
    sys.path.remove(str(package.parent))
    parts = package / "parts.py"
    parts.write_text(PARTS.replace("ReLU", "Sigmoid"))
    with pytest.raises(DsbError, match=r"the code of model\.arch changed"):
        train(run / "config.yaml")
    parts.write_text(f"# Only a comment is new.\n{PARTS}")
    assert train(run / "config.yaml")["parameters"] == (9 * 4 + 4) + (36 * 5 + 5) + (5 * 3 + 3)

    parts.write_text(f"{PARTS}unrelated = 1\n")
    assert dsb("eval", run) == 0
    parts.write_text(PARTS.replace("ReLU", "Sigmoid"))
    assert dsb("eval", run) == 2
    assert "with those weights it gives other logits" in capsys.readouterr().err
    parts.write_text(PARTS.replace("ReLU", "PReLU"))
    assert dsb("eval", run) == 2
    assert "the weights do not fit it" in capsys.readouterr().err


@pytest.mark.usefixtures("no_plots")
def test_a_sweep_trains_again_only_the_rows_whose_code_changed(small, package, trained):
    Path("s.yaml").write_text("extends: small_cpu\nsweep: {grid: {model.arch: [mine.nets:build]}}")
    del small["model.arch"]
    small["sweep.grid.model.arch"] = "mine.nets:build,test_resnet"
    own, _ = sweep("s.yaml", small)
    assert own["status"] == "done"
    assert re.fullmatch(r"mine\.nets_build-[0-9a-f]{8}", Path(own["run"]).name)
    assert trained[0].model.code_dir == str(package.parent)  # all that a worker or a job is told
    (package / "parts.py").write_text(PARTS.replace("ReLU", "Sigmoid"))
    again, _ = sweep("s.yaml", small)
    assert [config.model.arch for config in trained[2:]] == ["mine.nets:build"]
    assert again["status"] == "done" and again["run"] != own["run"]


def test_a_model_that_cannot_run_channels_last_still_trains(tiny, notices):
    assert train("small_cpu", tiny | {"model.arch": "mine.nets:Viewing"})["steps"] == 4
    assert "cannot run channels-last" in notices.text


@pytest.mark.parametrize(
    ("arch", "layers"),
    [
        ("mine.nets:build", ["0", "2"]),
        ("torchvision.models:resnet18", ["conv1", "layer1", "layer2", "layer3"]),
    ],
)
def test_its_convolutional_parts_are_explained(arch, layers):
    assert heat_maps(build_model(arch, 2, 32), torch.randn(2, 3, 32, 32), [0, 1]).layers == layers


@pytest.mark.parametrize(
    ("arch", "message"),
    [
        ("mine.absent:build", r"mine\.absent, .* is neither on Python's path nor in .*project"),
        ("mine.nets.py:build", r"Leave out \.py"),
        ("mine/nets.py:build", r"your own model as package\.module:function"),
        ("mine.needy:build", r"ModuleNotFoundError at .*needy\.py:1 .*a_missing_library"),
        ("mine.nets:biuld", r"nets\.py has no biuld.* Did you mean build"),
        ("__main__:build", "name the module by its file"),
        ("mine.nets:instance", "is an instance of Sequential"),
        ("mine.nets:no_classes", "cannot be called with num_classes=3"),
        ("mine.nets:broken", r"ZeroDivisionError at .*nets\.py:\d+"),
        ("mine.nets:no_module", r"must return a torch\.nn\.Module, not int"),
        ("mine.nets:ten_classes", r"shape \(2, 3\), but in evaluation it gives \(2, 10\)"),
        ("mine.nets:Auxiliary", "in training it gives tuple"),
        ("mine.nets:grey", r"On images of shape \(2, 3, 32, 32\).*data\.channels"),
        ("mine.nets:frozen", "no parameter to train"),
    ],
)
def test_a_fault_in_the_model_is_named(arch, message):
    with pytest.raises(DsbError, match=message):
        build_model(arch, 3, 32)
