import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from scipy import ndimage
from torch.nn import functional
from torchvision.transforms.v2 import functional as vision

from ffcv_dsbias import DsbError, sweep, train
from ffcv_dsbias.config.input_spec import InputSpec
from ffcv_dsbias.loader.plan.planner import StreamSpec
from ffcv_dsbias.loader.transforms import apply, moco
from ffcv_dsbias.runs.metrics_file import read_metrics
from ffcv_dsbias.training.objectives.moco import JointBatchNorm

from support import bicubic, levels, objective_of, open_stream, stored

CPU = torch.device("cpu")


def test_colour_operations_are_torchvisions_and_the_blur_is_gaussian():
    images, changes = torch.rand(3, 3, 12, 12), torch.tensor([-0.4, 0.07, 0.3])
    oracles = vision.adjust_brightness, vision.adjust_contrast, vision.adjust_saturation
    for operation, oracle in enumerate([*oracles, vision.adjust_hue]):
        for image, change in zip(images, changes.tolist(), strict=True):
            moco.jitter(own := image.numpy().copy(), operation, change)
            assert own == pytest.approx(oracle(image, change + (operation < 3)).numpy(), abs=1e-3)
    for image, sigma in zip(images, [0.1, 1.0, 2.0], strict=True):
        moco.blur(own := image.numpy().copy(), sigma, 6)
        expected = ndimage.gaussian_filter(image, sigma, mode="nearest", radius=6, axes=(1, 2))
        assert own == pytest.approx(expected, abs=1e-5)


def test_each_view_is_greyed_solarised_and_flipped_at_its_rate():
    crops = np.tile(np.array([[240, 230, 220], [60, 30, 10]], np.uint8), (2, 2, 1, 1))
    rows = np.array([moco.recolour(crops, seed * 7919)[0] for seed in range(4000)])
    views = rows.reshape(4000, 2, 2, 3).swapaxes(1, 2)  # image, view, column, channel
    greyed = np.ptp(views, axis=3).max(axis=2) < 1e-3
    assert greyed.mean(axis=0) == pytest.approx([0.2, 0.2], abs=0.03)
    solarised = (views.max(axis=(2, 3)) < 128).mean(axis=0)
    assert solarised == pytest.approx([0, 0.2], abs=0.04)
    assert (views[:, 0, 0].sum(1) < views[:, 0, 1].sum(1)).mean() == pytest.approx(0.5, abs=0.03)


def test_the_two_crops_of_one_decode_are_pillows(root, engine, monkeypatch):
    monkeypatch.setattr(apply, "recolour", lambda crops, _: np.dstack(crops).astype(np.float32))
    stream = open_stream(
        root, StreamSpec(9, 24, "crop", 0, None, InputSpec(two_views=True)), CPU, engine
    )
    plan, (images, _) = next(stream.planner.training(0, 9)), next(stream.training(0))
    originals = [stored(root / "beton" / name) for name in "abc"]
    for row, *views in zip(plan, levels(images[:, :3]), levels(images[:, 3:]), strict=True):
        boxes = (
            row[["box_x", "box_y", "box_width", "box_height"]].item(),
            row["second_box"].tolist(),
        )
        assert list(boxes[0]) != boxes[1]
        for view, (x, y, width, height) in zip(views, boxes, strict=True):
            crop = originals[row["source"]][row["index"]].crop((x, y, x + width, y + height))
            assert np.abs(view - bicubic(crop, 24, 24)).mean() < 0.3


def test_the_loss_is_symmetric_infonce_and_the_keys_follow_slowly():
    objective = objective_of({"objective.kind": "moco", "model.arch": "test_vit"})
    model = objective.model
    for weight in model.encoder.parameters():
        weight.data += 0.01 * torch.randn_like(weight)
    images = torch.randn(6, 6, 32, 32)
    queries = [model.predictor(model.projector(model.encoder(view))) for view in images.chunk(2, 1)]
    keys = [model.slow(view) for view in images.chunk(2, 1)]
    expected = sum(
        -(functional.cosine_similarity(q[:, None], k[None], dim=2) / 0.2).log_softmax(1).trace()
        for q, k in zip(queries, keys[::-1], strict=True)
    )
    assert objective.summed_loss(images, None).item() == pytest.approx(
        0.4 * expected.item(), rel=1e-4
    )
    own, slow = model.encoder.norm.bias, model.slow[0].norm.bias
    objective.before_step(0.5)
    assert torch.allclose(slow, 0.005 * own, atol=1e-8)


def test_the_joint_batch_norm_is_torchs_in_one_process():
    rows, ours, theirs = torch.randn(7, 4) + 3, JointBatchNorm(4, True, 1), torch.nn.BatchNorm1d(4)
    assert torch.allclose(ours(rows), theirs(rows), atol=1e-5)
    assert torch.allclose(ours.eval()(rows), theirs.eval()(rows), atol=1e-5)


def test_two_ranks_have_the_loss_of_one_on_the_joined_batch(tiny, tmp_path):
    tiny |= {"model.arch": "test_vit", "training.log_every": 1, "training.micro_batch": 8}
    results = [
        train("moco_ycd", tiny | {"dist.world_size": size, "run.dir": tmp_path / str(size)})
        for size in (1, 2)
    ]
    one, two = ([r["loss"] for r in read_metrics(tmp_path / k / "metrics.jsonl")] for k in "12")
    assert len(one) == 5 and two == pytest.approx(one, rel=1e-3)
    assert results[1]["per_source_loss"] == pytest.approx(results[0]["per_source_loss"], rel=1e-3)
    moments = [load_file(tmp_path / k / "checkpoint.safetensors") for k in "12"]
    first, second = (own["exp_avg/encoder.blocks.0.attn.qkv.weight"] for own in moments)
    assert (first - second).norm() < 0.01 * first.norm()
    with pytest.raises(DsbError, match="its own views"):
        train("moco_ycd", tiny | {"data.cue": "grey"})


@pytest.mark.usefixtures("trained")
@pytest.mark.parametrize("kind", ["mae", "moco"])
def test_a_cross_sweep_trains_on_equal_amounts_and_scores_alike(small, kind, request):
    if kind == "mae":
        request.getfixturevalue("no_plots")
    rows = sweep(f"cross_{kind}", small | {"model.arch": "test_vit", "training.learning_rate": 0})
    assert [row["name"] for row in rows] == ["a", "b", "c", "combined"]
    results = [train(f"{row['run']}/config.yaml") for row in rows]
    sizes = [{"a": 13}, {"b": 13}, {"c": 13}, dict.fromkeys("abc", 4)]
    assert [result["train_images"] for result in results] == sizes
    assert all(list(result["per_source_loss"]) == list("abc") for result in results)
    if kind == "mae":  # with no learning the models are one, so masks and views must be too
        assert all(r["per_source_loss"] == results[0]["per_source_loss"] for r in results)
    else:
        assert {result["validation_batch"] for result in results} == {5}
        assert (small["run.dir"] / "plots/cross.png").exists()
    assert "| combined |" in (small["run.dir"] / "results.md").read_text().split("loss on")[1]
