"""Fine-tuning, from a hub that holds one tiny model with a normalisation of its own."""

import json

import pytest
import timm
import torch
from safetensors.torch import load_file

from ffcv_dsbias import DsbError, sweep, train
from ffcv_dsbias.config.loading import load_config
from ffcv_dsbias.config.reference import MEAN, STD
from ffcv_dsbias.models.load_backbone import load_backbone
from ffcv_dsbias.runs.identity import Experiment
from ffcv_dsbias.runs.run_folder import RunFolder
from ffcv_dsbias.studies.sweep.timing import check_and_time

from support import REPOSITORY, crash_at, dsb, objective_of

ARCH = "test_vit.r160_in1k"  # for 160 px, with a mean and a std of 0.5
PRETRAINED = {"model.arch": ARCH, "model.pretrained": True}


@pytest.fixture
def hub(monkeypatch):
    """Serves one download for each item in the list."""
    weights = timm.create_model(ARCH).state_dict()
    allowed = [weights]

    def download(*_arguments, **_options):
        if not allowed:
            raise ConnectionError("offline")
        return {name: value.clone() for name, value in allowed.pop().items()}

    monkeypatch.setattr("timm.models._builder.load_state_dict_from_hf", download)
    return allowed


@pytest.mark.parametrize("channels", [3, 1])
def test_the_model_gives_the_features_that_timm_does_for_the_same_pixels(hub, channels):
    hub *= 2
    objective = objective_of(PRETRAINED | {"data.channels": channels})
    objective.load_initial_weights()
    objective.model.head = torch.nn.Identity()
    oracle = timm.create_model(ARCH, pretrained=True, num_classes=0, img_size=32).eval()
    pixels = torch.rand(2, channels, 32, 32)
    mean, std = torch.tensor([MEAN, STD]).view(2, channels, -1, 1).mean(dim=2, keepdim=True)
    expected = oracle((pixels.expand(-1, 3, -1, -1) - 0.5) / 0.5)
    found = objective.model.eval()((pixels - mean) / std)
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=0)


def test_a_run_downloads_once_and_then_resumes_scores_and_is_probed(hub, tiny, monkeypatch, capsys):
    published = hub[0]["blocks.0.mlp.fc1.weight"]
    tiny |= PRETRAINED | {"training.learning_rate": 1e-5}
    crash_at(monkeypatch, 3, tiny)
    assert hub == []
    check_and_time(load_config("small_cpu", tiny), timed=False)
    result = train("small_cpu", tiny)
    assert "model.pretrained True" in result["departures"]
    weights = load_file(tiny["run.dir"] / "model.safetensors")
    assert 0 < (weights["blocks.0.mlp.fc1.weight"] - published).abs().max() < 1e-3

    capsys.readouterr()
    assert dsb("eval", tiny["run.dir"], "--json") == 0
    assert json.loads(capsys.readouterr().out)["confusion"] == result["confusion"]
    probe = {name: tiny[name] for name in ("data.root", "data.sources", "data.resolution")}
    probe["objective.backbone"] = tiny["run.dir"]
    backbone = load_backbone(load_config("probe_features", probe))
    model = backbone.network[0]
    images = torch.randn(2, 3, 32, 32)
    (features,) = backbone.features(images, [backbone.depth - 1])
    torch.testing.assert_close(model.head(features), model(images))

    with pytest.raises(DsbError, match="pretrained was True, now False"):
        train(tiny["run.dir"] / "config.yaml", {"model.pretrained": False})
    elsewhere = load_config("small_cpu", tiny | {"run.dir": tiny["run.dir"].with_name("new")})
    with pytest.raises(DsbError, match=rf"weights of {ARCH} cannot be had \(ConnectionError"):
        check_and_time(elsewhere, timed=False)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"model.arch": "alexnet"}, "no pretrained weights for alexnet"),
        ({"model.arch": "resnet18.a1_in1"}, r"one of resnet18\.a1_in1k, "),
        ({"model.arch": "mine:build"}, "let mine:build load the weights"),
        ({"objective.kind": "mae"}, "mae starts from random weights"),
    ],
)
def test_weights_that_cannot_be_used_are_refused(tiny, values, message):
    with pytest.raises(DsbError, match=message):
        train("small_cpu", tiny | PRETRAINED | values)


def test_a_tag_without_its_weights_is_refused_unless_the_run_has_begun(tmp_path):
    message = r"resnet18\.a1_in1k names pretrained weights.*model\.pretrained.*write resnet18\."
    with pytest.raises(DsbError, match=message):
        train("finetune_cpu", {"model.pretrained": False, "data.root": tmp_path})
    with pytest.raises(DsbError, match=message):
        sweep("triples", {"sweep.grid.model.arch": "resnet18,resnet18.a1_in1k"})
    (tmp_path / "run.json").touch()
    (tmp_path / "config.yaml").write_text("extends: finetune_cpu\nmodel: {pretrained: false}")
    assert load_config(tmp_path / "config.yaml", {}).model.arch == "resnet18.a1_in1k"


def test_a_released_run_keeps_the_digest_in_its_folders_name():
    (run,) = (REPOSITORY / "tests/stored/v1/unfinished/workspace/runs/sweep/runs").iterdir()
    record = RunFolder(run).read_record()
    assert run.name.endswith(Experiment(record.config, record.fingerprints).digest()[:8])
