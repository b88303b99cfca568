import numpy as np
import pytest
import torch
from PIL import Image

from ffcv_dsbias import train, write
from ffcv_dsbias.cli.main import main
from ffcv_dsbias.models.build import build_model
from ffcv_dsbias.studies.explain.run import heat_maps


@pytest.fixture(scope="module")
def marked(tmp_path_factory):
    """Noise, and in one source a white square in the top right corner."""
    root = tmp_path_factory.mktemp("marked")
    rng = np.random.default_rng(0)
    for name in ("marked", "plain"):
        (root / "raw" / name).mkdir(parents=True)
        for number in range(48):
            pixels = rng.integers(0, 160, (16, 16), np.uint8).repeat(4, 0).repeat(4, 1)
            if name == "marked":
                pixels[2:14, 50:62] = 255
            Image.fromarray(pixels).save(root / "raw" / name / f"{number}.png")
        write(name, root=root, n_val=8, workers=1)
    return root


@pytest.mark.usefixtures("no_plots")
@pytest.mark.parametrize(("arch", "channels"), [("test_resnet", 3), ("test_vit", 1)])
def test_the_heat_is_on_a_planted_marker(marked, tiny, arch, channels):
    tiny |= {"data.root": marked, "data.sources": "marked,plain", "data.resolution": 64}
    tiny |= {"model.arch": arch, "data.channels": channels, "training.steps": 80}
    tiny |= {"data.normalise": "imagenet"}  # a z-score would spread the marker over the image
    assert train("xray", tiny | {"training.learning_rate": 1e-3})["accuracy"] == 1
    assert main(["explain", str(tiny["run.dir"]), "--count=2"]) == 0
    with np.load(tiny["run.dir"] / "explain.npz") as maps:
        assert maps["pictures"].shape == (4, 64, 64, 3)
        for kind in ("mean_last", "mean_average"):
            cells = maps[kind][0].reshape(4, 16, 4, 16).mean(axis=(1, 3))
            assert cells.argmax() == 3 and cells.max() > 1.5 * cells.mean(), (kind, cells)
    assert f"Where {arch} looks" in (tiny["run.dir"] / "report.html").read_text()


@pytest.mark.usefixtures("no_plots")
@pytest.mark.parametrize("protocol", ["features", "paper"])
def test_a_probes_heat_is_on_the_marker_and_stops_at_its_layer(marked, tiny, protocol):
    tiny |= {"data.root": marked, "data.sources": "marked,plain", "data.resolution": 64}
    tiny |= {"objective.backbone": "random:test_resnet", "objective.depths": 0.4}
    if protocol == "paper":
        tiny |= {"training.steps": 40, "augment.level": "none"}
    else:
        del tiny["training.steps"]
    assert train(f"probe_{protocol}", tiny)["accuracy"] > 0.8
    assert main(["explain", str(tiny["run.dir"]), "--count=1"]) == 0
    with np.load(tiny["run.dir"] / "explain.npz") as maps:
        cells = maps["mean_last"][0].reshape(4, 16, 4, 16).mean(axis=(1, 3))
    assert cells.argmax() == 3 and cells.max() > 1.5 * cells.mean(), cells
    report = (tiny["run.dir"] / "report.html").read_text()
    assert "Where a linear probe of random:test_resnet looks" in report
    assert "The last layer is layer1," in report


@pytest.mark.parametrize("arch", ["alexnet", "test_convnext", "test_efficientnet"])
def test_each_family_gives_a_map_for_each_image(arch):
    last, average, _ = heat_maps(build_model(arch, 2, 96), torch.randn(2, 3, 96, 96), [0, 1])
    assert last.shape == average.shape == (2, 96, 96)
    assert average.amax(dim=(1, 2)).tolist() == [1, 1] and average.min() >= 0


def test_a_layer_of_one_pixel_is_left_out():
    *_, layers = heat_maps(build_model("test_resnet", 2, 32), torch.randn(1, 3, 32, 32), [0])
    assert layers[-1] == "layer3"
