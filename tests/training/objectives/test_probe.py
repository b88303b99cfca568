import json

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from ffcv_dsbias import DsbError, sweep, train, write
from ffcv_dsbias.config.loading import config_from
from ffcv_dsbias.inference.trained_run import TrainedRun
from ffcv_dsbias.models.load_backbone import load_backbone
from ffcv_dsbias.models.renormalise import Renormalised
from ffcv_dsbias.runs.predictions import load_predictions
from ffcv_dsbias.stats.linear import LinearHead, clustered

from support import MEAN, STD, class_folders, crash_at, dsb, objective_of

SMALL = "--data.resolution=32", "--training.precision=fp32"


def backbone(name, side=32):
    return load_backbone(config_from({"objective.backbone": name, "data.resolution": side}))


def result_in(folder):
    return json.loads((folder / "result.json").read_text())


@pytest.fixture
def animals(own_root):
    for seed, (split, count) in enumerate([("train", 10), ("val", 4)]):
        class_folders(own_root / "raw/animals" / split, count, seed=seed)
    write("animals", root=own_root, classes=True)
    return own_root


@pytest.mark.parametrize("sources", ["a,b", "a,b,c"])
def test_the_default_agrees_with_scikit_learn_and_resumes(root, tmp_path, monkeypatch, sources):
    words = "probe", "--model=random:test_resnet", f"--sources={sources}", "--root", root, *SMALL
    with monkeypatch.context() as patch:
        patch.setattr(LinearHead, "fit", lambda *_: 1 / 0)
        assert dsb(*words, "--out", tmp_path) == 2
    assert dsb(*words, "--out", tmp_path) == 0
    result, saved = result_in(tmp_path), np.load(tmp_path / "features.npz")
    assert result["images_per_second"] == 0 and len(saved["train"]) == sum(
        result["train_images"].values()
    )
    oracle = LogisticRegression(C=result["head"]["C"], class_weight="balanced", max_iter=1000)
    fitted = make_pipeline(StandardScaler(), oracle).fit(saved["train"], saved["train_labels"])
    logits = torch.from_numpy(load_predictions(tmp_path / "predictions.parquet")["logits"])
    assert logits.softmax(1).numpy() == pytest.approx(fitted.predict_proba(saved["val"]), abs=0.05)
    assert TrainedRun(tmp_path, "cpu", None).score("val")["confusion"] == result["confusion"]


def test_k_means_is_matched_one_to_one():
    random, labels = np.random.default_rng(0), np.arange(90) % 3
    apart = np.eye(3)[labels] + random.normal(0, 0.05, (90, 3))
    assert np.array_equal(clustered(apart, labels, apart, 0), labels)
    noise = random.normal(size=(2, 3000, 3))
    named = clustered(noise[0], np.arange(3000) % 3, noise[1], 0)
    assert (named == np.arange(3000) % 3).mean() == pytest.approx(1 / 3, abs=0.03)


def test_each_of_the_heads_takes_the_lars_step_that_it_would_alone():
    settings = {"kind": "probe", "protocol": "paper", "backbone": "random:test_vit"}
    settings |= {"depths": "0.5,1", "rates": "1,3"}
    values = {f"objective.{name}": value for name, value in settings.items()}
    objective = objective_of(values | {"training.weight_decay": 0})
    probe = objective.model
    optimizer = objective.optimizer()
    images = torch.randn(8, 3, 32, 32)
    targets = torch.arange(8) % 2
    expected = []
    for number, head in enumerate(probe.heads):
        rows = torch.nn.functional.batch_norm(
            probe.features(images)[number // 2], None, None, training=True, eps=1e-6
        )
        loss = torch.nn.functional.cross_entropy(head(rows), targets, reduction="sum")
        slope, lean = torch.autograd.grad(loss, [head.weight, head.bias])
        rate, trust = (1, 3)[number % 2], 0.001 * head.weight.norm() / slope.norm()
        expected.append((head.weight - rate * trust * slope, head.bias - rate * lean))
    objective.summed_loss(images, targets).backward()
    for group in optimizer.param_groups:
        group["lr"] = group["lr_scale"]
    optimizer.step()
    assert probe.layers == [2, 5] and not any("blocks" in name for name in probe.state_dict())
    for head, (weight, bias) in zip(probe.heads, expected, strict=True):
        assert torch.allclose(head.weight, weight, atol=1e-6) and torch.allclose(
            head.bias, bias, atol=1e-5
        )


def test_the_papers_protocol_learns_the_classes_and_resumes(animals, tiny, tmp_path, monkeypatch):
    tiny |= {"data.root": animals, "data.sources": "animals", "training.steps": 80}
    tiny |= {"objective.backbone": "random:test_vit", "training.learning_rate": 1}
    result = train("probe_paper", tiny)
    assert result["sources"] == ["cat", "dog", "eel"] and result["accuracy"] > 0.9
    assert [head["layer"] for head in result["heads"]] == [4] * 3 + [5] * 3
    crash_at(monkeypatch, 5, tiny := tiny | {"run.dir": tmp_path / "again"}, "probe_paper")
    train("probe_paper", tiny)
    assert (
        len({(tmp_path / name / "model.safetensors").read_bytes() for name in ("run", "again")})
        == 1
    )


@pytest.mark.parametrize("protocol", ["features", "paper"])
def test_a_head_is_chosen_on_training_images_and_never_on_validation(tiny, tmp_path, protocol):
    """Validation's classes have each other's colours, so a head is right on only one split."""
    class_folders(tmp_path / "raw/swapped/train", 10, ("cat", "dog", "eel"))
    class_folders(tmp_path / "raw/swapped/val", 4, ("dog", "eel", "cat"), seed=1)
    write("swapped", root=tmp_path, classes=True)
    tiny |= {"data.root": tmp_path, "data.sources": "swapped", "training.steps": 80}
    tiny |= {"objective.backbone": "random:test_vit", "training.learning_rate": 1}
    result = train(f"probe_{protocol}", tiny | {"objective.rates": "1e-6,1"})
    accuracies = [head["held_out_accuracy"] for head in result["heads"]]
    assert result["head"]["held_out_accuracy"] == max(accuracies) > 0.8
    assert result["accuracy"] < 0.2


@pytest.mark.usefixtures("trained", "no_plots")
def test_tables_7_and_8_run_small_from_their_backbones(animals, small, capsys):
    del small["run.dir"]
    small |= {"model.arch": "test_vit", "training.steps": 6}
    sweep("transfer_backbones", small | {"sweep.first": "2,3"})
    rows = sweep("transfer", small | {"data.sources": "animals"})
    assert [row["status"] for row in rows] == ["done"] * 3 + ["failed"] * 2
    assert "has no row 3" in rows[3]["error"]
    (kept,) = animals.glob("runs/transfer_backbones/runs/a+b-*/model-epoch250.safetensors")
    assert b'\\"step\\": 5' in kept.read_bytes()
    with pytest.raises(DsbError, match="Train it first"):
        train("probe_paper", small | {"objective.backbone": "runs/mae_ycd"})
    train("mae_ycd", small)
    (row,) = sweep(
        "self_supervised", small | {"sweep.cases": {"own": {"objective.backbone": "runs/mae_ycd"}}}
    )
    assert row["status"] == "done"
    words = (
        "probe",
        "--model=mae_ycd",
        "--sources=animals",
        "--root",
        animals,
        "--out",
        animals / "p",
    )
    assert dsb(*words) == 0 and result_in(animals / "p")["kmeans_accuracy"] > 0.9
    (animals / "runs/mae_ycd").rename(animals / "old")
    train("mae_ycd", small | {"training.seed": 1})
    assert dsb(*words) == 2 and "the backbone changed" in capsys.readouterr().err


def test_a_hugging_face_model_gives_its_own_class_token(tmp_path):
    library = pytest.importorskip("transformers")
    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = library.ViTMAEConfig(image_size=32, intermediate_size=16, **sizes)
    (model := library.ViTMAEModel(config).eval()).save_pretrained(tmp_path)
    settings = {"image_mean": [0.5] * 3, "image_std": [0.4] * 3}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(settings))
    pixels, model.config.mask_ratio = torch.rand(2, 3, 32, 32), 0.0
    images = (
        ((pixels.permute(0, 2, 3, 1) - torch.tensor(MEAN)) / torch.tensor(STD))
        .permute(0, 3, 1, 2)
        .float()
    )
    assert torch.allclose(
        Renormalised([0.5] * 3, [0.4] * 3)(images), (pixels - 0.5) / 0.4, atol=1e-5
    )
    (ours,) = backbone(str(tmp_path)).features(images, [1])
    assert torch.allclose(ours, model((pixels - 0.5) / 0.4).last_hidden_state[:, 0], atol=1e-4)
    with pytest.raises(DsbError, match="Did you mean resnet18"):
        backbone("resnett18.a1_in1k")


def test_a_model_without_a_class_token_is_averaged_over_the_image(tmp_path):
    library = pytest.importorskip("transformers")
    config = library.SwinConfig(
        image_size=32, embed_dim=8, depths=[1], num_heads=[1], window_size=2
    )
    library.SwinModel(config).save_pretrained(tmp_path)
    (tmp_path / "preprocessor_config.json").write_text("{}")
    images = torch.zeros(2, 3, 32, 32)
    images[1, :, 16:, 16:] = 1
    (found,) = backbone(str(tmp_path)).features(images, [0])
    assert (found[0] - found[1]).abs().max() > 0.01


def test_a_probe_sees_what_its_run_saw_and_moves_with_the_workspace(own_root, tiny, tmp_path):
    del tiny["run.dir"]
    train("small_cpu", tiny | {"data.root": own_root, "data.cue": "edges"})
    words = "--sources=a,b", "--root", own_root, "--out", own_root / "probe"
    assert dsb("probe", "--model", own_root / "runs/small_cpu", *words) == 0
    moved = own_root.rename(tmp_path / "moved")
    run = TrainedRun(moved / "probe", "cpu", moved)
    assert run.config.data.cue == "edges"
    assert run.score("val")["confusion"] == result_in(moved / "probe")["confusion"]
