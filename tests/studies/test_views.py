import json
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from scipy import ndimage

from ffcv_dsbias import DsbError, sweep, train, write
from ffcv_dsbias.cli.main import main
from ffcv_dsbias.common.workspace import VIEWS
from ffcv_dsbias.store.source import Source
from ffcv_dsbias.studies.views import draw, pspnet

from support import keys, picture, real, stored, tree


def views(root, *flags, sources="a,b,c"):
    return main(
        ["views", f"--sources={sources}", f"--root={root}", "--map-side=32", *map(str, flags)]
    )


def classes(seed=0):
    """Both lungs, the heart, and a spine."""
    labels = np.zeros((32, 32), np.uint8)
    labels[6 + seed % 3 : 24, 18:28], labels[8:24, 4:14], labels[18:26, 14:18] = 5, 6, 9
    labels[:4, 15:17] = 14
    return labels


@pytest.fixture
def masks(own_root):
    for number, image in enumerate(sorted((own_root / "raw").rglob("*.jpg"))):
        path = own_root / "given" / image.relative_to(own_root / "raw").with_suffix(".png")
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(classes(number)).save(path)
    return own_root / "given"


def test_the_views_follow_real_lung_masks(tmp_path):
    folder = real("xray/openist")
    write("x", path=folder / "images", root=tmp_path, n=6, n_val=2, grey_square=True, quality="raw")
    assert views(tmp_path, "--masks", folder / "masks", "--map-side=512", sources="x") == 0
    made = {view: stored(tmp_path / f"beton/x.{view}") for view in VIEWS}
    shares = []
    for i, (key, image) in enumerate(
        zip(keys(tmp_path / "beton/x"), stored(tmp_path / "beton/x"), strict=False)
    ):
        mask = Image.open(folder / "masks" / f"{Path(key).stem}@.png").convert("L")
        lungs = np.asarray(mask.resize((512, 512), Image.NEAREST)) > 127
        grey = {view: np.asarray(made[view][i])[..., 0] for view in VIEWS}
        assert (grey["lung_heart"] != np.asarray(image)[..., 0] * lungs).mean() < 1e-3
        assert set(np.unique(grey["semantic"])) == {0, 90, 108}
        assert not (grey["semantic"][:, 1:] * 1.0 * grey["semantic"][:, :-1] == 90 * 108).any()
        assert np.nonzero(grey["semantic"] == 90)[1].mean() > 256
        assert (grey["contours"] > 0)[lungs & ~ndimage.binary_erosion(lungs)].mean() > 0.9
        box = np.array(image.crop(Image.fromarray(lungs).getbbox()).resize((512, 512)))[..., 0]
        box[:69, :69] = box[:69, -69:] = 0
        assert np.abs(grey["cropped"] - box.astype(int)).mean() < 1
        shares.append(1 - lungs.mean())
    anatomy = json.loads((tmp_path / "anatomy/anatomy.json").read_text())["shares"]["x"]
    assert list(anatomy) == ["background", "left lung", "right lung"]
    assert anatomy["background"]["mean"] == pytest.approx(np.mean(shares), abs=0.03)
    assert all(list(Source(tmp_path, f"x.{view}").find_damage()) == [] for view in VIEWS)


def test_interrupted_views_go_on_to_the_same_bytes(own_root, masks, monkeypatch):
    (masks / "a" / keys(own_root / "beton/a", "train")[1]).with_suffix(".png").unlink()
    flags = ("--masks", masks, "--workers=1")
    real_shares = draw.shares
    drawn = []
    assert views(own_root, *flags, sources="a") == 0
    expected = {view: tree(own_root / f"beton/a.{view}") for view in VIEWS}

    def counted(bits):
        drawn.append(1)
        if len(drawn) == 10:
            raise KeyboardInterrupt
        return real_shares(bits)

    monkeypatch.setattr(draw, "shares", counted)
    assert views(own_root, *flags, "--overwrite", sources="a") == 130
    before = len(drawn)
    assert views(own_root, *flags, "--overwrite", sources="a") == 0
    assert len(drawn) - before == 26 - 9
    assert {view: tree(own_root / f"beton/a.{view}") for view in VIEWS} == expected


def test_overlapping_masks_each_keep_their_outline_and_their_share():
    lung, heart = np.zeros((2, 20, 20), bool)
    lung[2:14, 2:12], heart[8:18, 8:16] = True, True
    both = (lung * draw.LEFT_LUNG | heart << 8).astype(np.uint16)
    outlines = [mask & ~ndimage.binary_erosion(mask) for mask in (lung, heart)]
    assert np.array_equal(np.asarray(draw.contours(both, 20)) == 255, outlines[0] | outlines[1])
    assert np.array_equal(draw.semantic(both, 20), np.where(heart, 9, lung * 5) * 18)
    assert draw.shares(both)[[0, 5, 9]] * 400 == pytest.approx([400 - 176, 120, 80])


def test_images_without_lungs_are_counted_and_maps_are_lossless(own_root, masks, capsys):
    plain = keys(own_root / "beton/a", "train")
    Image.fromarray((classes() == 9) * np.uint8(9)).save(
        (masks / "a" / plain[0]).with_suffix(".png")
    )
    (masks / "a" / plain[2]).with_suffix(".png").unlink()
    assert views(own_root, "--masks", masks) == 0
    for view in VIEWS:
        source = Source(own_root, f"a.{view}")
        assert source.manifest.skips == {"no_lung": 1, "no_mask": 1}
        assert keys(source.folder, "train") == [plain[1], *plain[3:]]
    labels = np.asarray(Image.open((masks / "a" / plain[1]).with_suffix(".png")))
    assert np.array_equal(stored(own_root / "beton/a.semantic")[0].convert("L"), labels * 18)
    assert views(own_root, "--masks", masks) == 0 and "already written" in capsys.readouterr().err
    Image.fromarray(classes()).save((masks / "a" / plain[2]).with_suffix(".png"))
    assert views(own_root, "--masks", masks) == 2 and "--overwrite" in capsys.readouterr().err
    (masks / "a" / plain[2]).with_suffix(".png").write_text("no image")
    assert views(own_root, "--masks", masks, "--overwrite") == 2
    assert (
        "cannot be read" in capsys.readouterr().err
        and len(keys(own_root / "beton/a.cropped")) == 25
    )


@pytest.mark.usefixtures("trained", "no_plots")
def test_the_studys_sweeps_run_small_and_report_f1(small, masks):
    with pytest.raises(DsbError, match="dsb views --sources a "):
        sweep("xray_views", small)
    assert views(small["data.root"], "--masks", masks) == 0
    few = {"data.view": "cropped"}
    for name, overrides, count in (
        ("views", {}, 12),
        ("augmentation", few, 6),
        ("ablations", {}, 7),
    ):
        rows = sweep(f"xray_{name}", small | overrides)
        assert [(row["status"], 0 < row["macro_f1"] <= 1) for row in rows] == [
            ("done", True)
        ] * count
    assert rows[4]["name"] == "64 px (but resolution=32)"
    assert "macro F1" in (small["run.dir"] / "results.md").read_text()


@pytest.mark.parametrize("arch", ["alexnet", "test_vit"])
def test_networks_take_one_channel(tiny, arch):
    options = {"model.arch": arch, "data.resolution": 64, "training.steps": 1}
    assert train("xray", tiny | options | {"training.micro_batch": "auto"})["channels"] == 1


def test_pspnets_masks_are_its_logits_and_are_made_once(tmp_path, monkeypatch):
    """The real architecture, with random weights."""
    library = pytest.importorskip("torchxrayvision.baseline_models.chestx_det")
    weights = library.pspnet(14).state_dict()
    torch.save({f"module.{k}": v for k, v in weights.items()}, tmp_path / pspnet.WEIGHTS)
    (tmp_path / "raw/x").mkdir(parents=True)
    for level in (0, 255):
        Image.new("L", (40, 30), level).save(tmp_path / f"raw/x/{level}.png")
    write("x", root=tmp_path, n_val=1)
    segmenter = pspnet.Pspnet(tmp_path, tmp_path, "cpu")
    source = Source(tmp_path, "x")
    passes = []
    segmenter._model.register_forward_hook(lambda _, given, out: passes.append((given[0], out)))
    (made,), (again,) = (segmenter.masks(source, "train") for _ in range(2))
    ((given, logits),) = passes
    assert given.shape == (1, 1, 512, 512) and given.abs().unique().tolist() == [1024]
    assert [name.lower() for name in library.PSPNet.targets] == list(draw.CLASSES)
    likely = logits[0].double().sigmoid() > 0.5  # in float32, a logit of 5e-8 gives just 0.5
    assert np.array_equal(made >> np.arange(14)[:, None, None] & 1, likely)
    assert np.array_equal(made, again) and made.any()

    def cut_short(_url, path):
        Path(path).write_bytes(b"half")
        raise OSError

    monkeypatch.setattr("torchxrayvision.utils.get_cache_dir", lambda: tmp_path / "cache")
    monkeypatch.setattr("torchxrayvision.utils.download", cut_short)
    with pytest.raises(DsbError, match="cannot be downloaded"):
        pspnet.Pspnet(tmp_path, None, "cpu")
    assert not list((tmp_path / "cache").iterdir())
    monkeypatch.setitem(sys.modules, "torchxrayvision", None)
    with pytest.raises(DsbError, match=r"\[xray\]"):
        pspnet.Pspnet(tmp_path, None, "cpu")


def test_no_image_gets_anothers_mask_and_a_palette_is_read_by_its_colours(tmp_path, capsys):
    for seed, name in enumerate(["p/one/x", "p/two/x", "p/three/x", "q/one/x"]):
        (tmp_path / "raw" / name).parent.mkdir(parents=True)
        picture(seed).save(tmp_path / "raw" / f"{name}.png")
    inverted = Image.fromarray((classes() != 5).astype(np.uint8))
    inverted.putpalette([255] * 3 + [0] * 3)
    for name in ("one", "two"):
        (tmp_path / "masks/p" / name).mkdir(parents=True)
        inverted.save(tmp_path / "masks/p" / name / "x.png")
    for name in "pq":
        write(name, root=tmp_path, n_val=0)
    assert views(tmp_path, "--masks", tmp_path / "masks", sources="p,q") == 2
    assert "no mask for any image of q" in capsys.readouterr().err
    manifest = Source(tmp_path, "p.semantic").manifest
    assert manifest.skips == {"no_mask": 1}
    assert manifest.origin["anatomy"]["background"]["mean"] == (classes() != 5).mean()
