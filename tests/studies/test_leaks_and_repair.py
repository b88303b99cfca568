"""`dsb audit` on paths, and `dsb repair`."""

import csv
import io
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageOps
from torchvision.datasets import ImageFolder

from ffcv_dsbias import DsbError, audit, repair
from ffcv_dsbias.studies.labels.balance import Balance

from support import dsb, jpeg_of, lacking_data, photographs, picture, put, saved_as, tree

pytestmark = pytest.mark.usefixtures("no_study_plots")
FAST = {"model": "random:test_resnet"}


def captioned(image):
    framed = ImageOps.expand(image, (0, 0, 0, 28), "white")
    ImageDraw.Draw(framed).text((8, image.height + 6), "A stock picture", "black")
    return framed


EDITS = {
    "same": lambda image: image,
    "compressed": lambda image: Image.open(io.BytesIO(jpeg_of(image, quality=30))),
    "small": lambda image: image.reduce(2),
    "mirrored": ImageOps.mirror,
    "cropped": lambda image: image.crop((10, 45, 150, 185)),
    "captioned": captioned,
}


def table_in(path):
    with Path(path).open(newline="") as file:
        return list(csv.DictReader(file))


def test_edited_copies_in_a_datasets_test_split_are_listed_to_be_dropped(tmp_path, capsys):
    photos = photographs("photos/osie", 36, 200)
    images = {f"train/{n}.png": photo for n, photo in enumerate(photos[:24])}
    images |= {f"test/{n}.png": photos[n] for n in range(24, 36)}
    copies = {f"test/{name}.png": edit(photos[n]) for n, (name, edit) in enumerate(EDITS.items())}
    data = saved_as(tmp_path / "data", images | copies | {"test/twice.png": photos[0]})
    found = audit(data, root=tmp_path)
    if found["leaks"]["missing"]:
        lacking_data(found["leaks"]["missing"])
    assert found["verdict"].startswith(
        "Leaks were found: 7 of the 19 images of test have a copy in train."
    )
    dropped = Path(found["out"], "drop.txt").read_text().splitlines()
    assert dropped == sorted(str(data / name) for name in [*copies, "test/twice.png"])
    pairs = {
        Path(row["path_b"]).stem: row for row in table_in(Path(found["out"], "duplicates.csv"))
    }
    assert pairs["mirrored"]["path_a"] == str(data / "train/3.png")
    assert [name for name, row in pairs.items() if row["mirrored"] == "True"] == ["mirrored"]
    assert float(pairs["cropped"]["overlap"]) == pytest.approx(0.49, abs=0.05)
    assert Path(found["out"], "report.html").read_text().count("data:image/jpeg") >= 14

    words = ["audit", data / "train", data / "test", "--root", tmp_path, "--fail-if-found"]
    assert dsb(*words, "--model", "none") == 1
    assert "Only the hash was compared" in " ".join(capsys.readouterr().out.split())
    for path in dropped:
        Path(path).unlink()
    assert dsb(*words) == 0


def test_links_and_images_outside_the_splits_leak_too_and_no_kept_file_is_listed(tmp_path):
    pool = sorted(saved_as(tmp_path / "pool", {f"{n}.png": picture(n) for n in range(9)}).iterdir())
    for split, paths in {"train": pool[:5], "test": pool[3:8], "holdout": pool[::8]}.items():
        for number, path in enumerate(paths):
            link = tmp_path / "links" / split / "ab"[number % 2] / path.name
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(path)
    found = audit(tmp_path / "links", root=tmp_path, model="none")
    assert found["leaks"]["images"] == {"train": 0, "test": 2, "no split": 1}
    with pytest.raises(DsbError, match="which a repair would pool"):
        repair([tmp_path / "links", tmp_path / "pool"], out=tmp_path / "o", root=tmp_path, **FAST)

    found = audit([pool[:5], pool[3:]], root=tmp_path, model="none")
    assert found["leaks"]["same_path"] == 2 and not Path(found["out"], "drop.txt").read_text()


@pytest.mark.usefixtures("offline")
def test_an_audit_that_could_not_search_does_not_pass(tmp_path, capsys):
    folders = [
        saved_as(tmp_path / name, {"1.png": picture(seed)}) for seed, name in enumerate("ab")
    ]
    assert dsb("audit", *folders, "--root", tmp_path, "--fail-if-found") == 2
    assert "mirrored or captioned were not looked for" in " ".join(capsys.readouterr().out.split())
    with pytest.raises(DsbError, match="has no splits of its own"):
        audit(folders[0], root=tmp_path)


def sites(folder, counts):
    """A class is a little brighter in a channel of its own, and the second site has a mark."""
    for seed, (site, by_class) in enumerate(counts.items()):
        for channel, (name, count) in enumerate(by_class.items()):
            for n in range(count):
                pixels = np.asarray(picture([seed, channel, n], 48, 48)) // 2
                pixels[..., channel] += 30
                pixels[36:44, 4:24] = (
                    255 * (np.arange(20) // 3 % 2)[:, None] if seed else pixels[36:44, 4:24]
                )
                saved_as(folder / site / name, {f"{n}.png": Image.fromarray(pixels)})
    return [folder / site for site in counts]


def test_a_repair_breaks_the_link_and_accounts_for_every_file(tmp_path):
    counts = {"north": {"cat": 108, "dog": 12, "eel": 9}, "south": {"cat": 12, "dog": 108}}
    north, south = sites(tmp_path, counts)
    put(south, {"cat/leak.png": (north / "cat/0.png").read_bytes(), "dog/broken.png": b"none"})
    originals = tree(north), tree(south)
    done = repair([north, south], out=tmp_path / "fixed", root=tmp_path / "w", **FAST)
    assert (tree(north), tree(south)) == originals
    assert done["dropped"] == {"surplus": 192, "lacking_class": 9, "leak": 1}
    assert done["before"]["link"] > 0.6 and done["after"]["link"] == 0.5
    assert done["worst_after"] > done["worst_before"] + 0.1
    assert "no image of eel, which leaves nothing to balance" in done._repr_html_()

    folder = ImageFolder(tmp_path / "fixed")
    assert folder.classes == ["cat", "dog"] and np.bincount(folder.targets).tolist() == [24, 24]
    rows = table_in(tmp_path / "fixed/repair.csv")
    assert {row["original"] for row in rows} == {
        str(p) for s in (north, south) for p in s.rglob("*.png")
    }
    for row in rows:
        assert bool(row["file"]) == (row["action"] == "kept") == (not row["reason"])
        if row["file"]:
            assert (tmp_path / "fixed" / row["file"]).read_bytes() == Path(
                row["original"]
            ).read_bytes()
    for site in counts:
        weights = [
            sum(
                float(row["weight"])
                for row in rows
                if (row["source"], row["class"]) == (site, name)
            )
            for name in ("cat", "dog")
        ]
        assert weights == pytest.approx([60, 60], abs=0.01)
    with pytest.raises(DsbError, match="is not empty"):
        repair([north, south], out=tmp_path / "fixed", root=tmp_path / "w", **FAST)


def test_without_a_link_nothing_is_dropped_and_bad_input_is_named(tmp_path):
    north, south = sites(
        tmp_path, {"north": {"cat": 16, "dog": 12}, "south": {"cat": 12, "dog": 15}}
    )
    words = ["repair", north, south, "--root", tmp_path / "w", "--model", FAST["model"], "--out"]
    assert dsb(*words, tmp_path / "fixed") == 0
    assert len(ImageFolder(tmp_path / "fixed")) == 55
    (west,) = sites(tmp_path, {"west": {"cat": 5}})
    for sources, out, message in [
        ([north, south], north / "fixed", "--out lies inside"),
        (
            [north, west],
            tmp_path / "x",
            "nothing to balance, since some source has no image of dog",
        ),
        ([north / "cat", south / "dog"], tmp_path / "x", "needs classes"),
        ([north, [picture(0)]], tmp_path / "x", "is no file on this disk"),
    ]:
        with pytest.raises(DsbError, match=message):
            repair(sources, out=out, root=tmp_path / "w", **FAST)


@pytest.mark.parametrize("seed", range(5))
def test_balancing_gives_every_source_the_same_shares(seed):
    rng = np.random.default_rng(seed)
    sources = rng.integers(0, 3, 3000)
    shares = rng.dirichlet([4] * 4, 3)
    classes = np.array([rng.choice(list("abcd"), p=shares[source]) for source in sources], object)
    balance = Balance(sources, classes)
    for weights, tolerance in ((balance.kept(), 0.005), (balance.weights(), 1e-9)):
        sums = np.array(
            [[weights[(sources == s) & (classes == c)].sum() for c in "abcd"] for s in range(3)]
        )
        assert np.ptp(sums / sums.sum(axis=1, keepdims=True), axis=0).max() < tolerance
