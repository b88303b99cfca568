"""What each key's definition says of it, against what the key really does."""

import pytest
import torch
from safetensors.torch import load_file

from ffcv_dsbias import DsbError, train
from ffcv_dsbias.config.keys import keys_of
from ffcv_dsbias.config.loading import changed, load_config
from ffcv_dsbias.config.objectives import OBJECTIVES, ObjectiveSpec
from ffcv_dsbias.config.schema import KEYS
from ffcv_dsbias.studies.sweep.expand import expand
from ffcv_dsbias.studies.sweep.schema import SWEEP_SECTIONS
from ffcv_dsbias.studies.sweep.settings import load_settings

from support import REPOSITORY, manual

# A value other than any recipe's, for each key that some objective has no use for.
UNUSUAL = {
    "model.arch": "test_resnet",
    "model.pretrained": True,
    "augment.level": "randaug",
    "augment.least_crop": 0.5,
    "augment.mixup": True,
    "augment.intensity": 0.5,
    "objective.mask_ratio": 0.5,
    "objective.temperature": 0.7,
    "objective.momentum": 0.5,
    "objective.protocol": "paper",
    "objective.depths": 0.5,
    "objective.rates": 7,
    "training.epochs": 9,
    "training.steps": 3,
    "training.keep_epochs": 1,
    "training.optimizer": "muon",
    "training.learning_rate": 0.5,
    "training.final_learning_rate": 0.1,
    "training.warmup_share": 0.5,
    "training.weight_decay": 0.9,
    "training.beta1": 0.5,
    "training.beta2": 0.5,
    "training.label_smoothing": 0.5,
    "training.compile": True,
    "training.log_every": 1,
    "training.eval_every": 1,
    "training.checkpoint_every": 1,
}


@pytest.mark.parametrize("spec", OBJECTIVES, ids=lambda spec: spec.implementation)
def test_an_idle_key_draws_a_warning_and_changes_nothing(spec, tiny, tmp_path, notices):
    recipe = spec.recipe or "convnext_ycd"
    if spec.frozen_backbone:
        tiny["objective.backbone"] = "random:test_vit"
    else:
        tiny["model.arch"] = "test_vit"
    if not spec.takes_steps:
        del tiny["training.steps"]
    plain = train(recipe, tiny)
    assert "does nothing" not in notices.text

    config = load_config(recipe, tiny)
    idle = {name: UNUSUAL[name] for name, key in KEYS.items() if not key.applies(config)}
    unusual = train(recipe, tiny | idle | {"run.dir": tmp_path / "changed"})
    assert [name for name in idle if f"{name} does nothing" not in notices.text] == []
    assert unusual["departures"] == plain["departures"]
    weights = [load_file(tmp_path / run / "model.safetensors") for run in ("run", "changed")]
    torch.testing.assert_close(*weights, rtol=0, atol=0)
    assert train(recipe, tiny | idle) == plain  # it is the same experiment, and already finished


def test_a_new_objective_heeds_every_key(monkeypatch):
    row = ObjectiveSpec("new", "classifier.Classifier", "{arch}")
    monkeypatch.setattr("ffcv_dsbias.config.objectives.OBJECTIVES", (*OBJECTIVES, row))
    config = changed(load_config("small_cpu", {}), {"objective.kind": "new"})
    assert [name for name, key in KEYS.items() if not key.applies(config)] == []


def test_no_shipped_config_sets_an_idle_key(notices):
    for path in (REPOSITORY / "train").glob("*.yaml"):
        if path.stem == "transfer":  # its classes are read from a written source
            expand(load_settings(path, {"data.sources": "a,b"}), estimate=False)
        elif "\nsweep:" in path.read_text():
            expand(load_settings(path, {}), estimate=False)
        elif path.stem.startswith("probe"):
            load_config(path, {"data.sources": "a,b", "objective.backbone": "random"})
        else:
            load_config(path, {})
    assert "does nothing" not in notices.text


def test_a_sweep_warns_of_a_key_that_none_of_its_runs_uses(notices):
    expand(load_settings("triples", {"sweep.grid.objective.mask_ratio": "0.5,0.6"}), False)
    assert "objective.mask_ratio does nothing for objective.kind classify" in notices.text


def test_keeping_another_step_under_one_epochs_name_is_another_experiment(tiny):
    tiny["training.keep_epochs"] = 5
    train("small_cpu", tiny | {"training.epochs": 10})
    with pytest.raises(DsbError, match=r"keep_epochs was 5 \(step 2\), now 5 \(step 1\)"):
        train("small_cpu", tiny | {"training.epochs": 20})


def test_every_key_has_a_whole_sentence_of_help_and_is_in_the_manual():
    keys = KEYS | keys_of(SWEEP_SECTIONS)
    is_sentence = {
        name: key.help[0].isupper() and key.help.endswith(".") and len(key.help.split()) > 4
        for name, key in keys.items()
    }
    assert [name for name in keys if not is_sentence[name]] == []
    assert [name for name in keys if f"`{name}`" not in manual()] == []
