import itertools
import json

import numpy as np
import pytest
from PIL import Image

from ffcv_dsbias import DsbError, train, write
from ffcv_dsbias.store.source import Source
from ffcv_dsbias.studies.blend.pairs import draw_pairs
from ffcv_dsbias.studies.blend.write import Blend

from support import class_folders, dsb, lacking_data, real, rows, stored, tree


@pytest.fixture(scope="module")
def animals(tmp_path_factory):
    return class_folders(tmp_path_factory.mktemp("animals"), 12)


def blend(path, out, *flags):
    return dsb("blend", "--path", path, "--out", out, "--size=32", "--n=20", "--workers=1", *flags)


def test_every_pair_is_drawn_once_before_any_is_swapped():
    labels = np.array([2, 0, 1, 0, 2, 2, 1])
    rng = np.random.default_rng(0)
    every = {(a, b) for a, b in itertools.permutations(range(7), 2) if labels[a] != labels[b]}
    once = draw_pairs(labels, 8, 2, rng).reshape(-1, 2)
    assert {*map(tuple, once), *map(tuple, once[:, ::-1])} == every
    twice = draw_pairs(labels, 10, 3, rng)
    assert len({*map(tuple, twice.reshape(-1, 2))} & every) == 30
    assert all(len(set(map(frozenset, pairs.tolist()))) == 10 for pairs in twice)
    with pytest.raises(DsbError, match="only 16 pairs"):
        draw_pairs(labels, 17, 1, rng)


@pytest.mark.parametrize("normalise", [False, True])
def test_the_pixels_are_the_formulas_and_the_label_is_the_dominant_class(
    animals, tmp_path, normalise
):
    def square(key):
        pixels = np.asarray(Image.open(animals / key), float)[:, 4:36]
        return (pixels - pixels.mean()) / pixels.std() * 63.75 + 127.5 if normalise else pixels

    flags = ["--png", "--normalise"] if normalise else ["--png"]
    assert blend(animals, tmp_path, *flags) == 0
    source = Source.at(tmp_path)
    table = rows(tmp_path)
    assert sorted(row["alpha"] for row in table) == [0.1] * 20 + [0.3] * 20 + [0.5] * 20
    for row, image, label in zip(
        table, stored(tmp_path), source.open("train").labels(), strict=True
    ):
        exact = row["alpha"] * square(row["key_1"]) + (1 - row["alpha"]) * square(row["key_2"])
        assert np.abs(image - exact.clip(0, 255)).max() < 0.501
        assert np.array_equal(image, Image.open(tmp_path / f"png/train/{row['index']}.png"))
        names = [source.manifest.classes[row[f"label_{k}"]] for k in (1, 2)]
        assert names == [row["key_1"][:3], row["key_2"][:3]] and names[0] != names[1]
        assert (row["main_label"], label) == (
            (None, -1) if row["alpha"] == 0.5 else (row["label_2"],) * 2
        )
    assert list(source.find_damage()) == []


def test_it_is_seeded_and_mistakes_lose_nothing(animals, tmp_path, capsys):
    for name, flags in {"a": [], "b": ["--workers=3"], "c": ["--seed=1"]}.items():
        assert blend(animals, tmp_path / name, *flags) == 0
    files = [(tmp_path / name / "train.beton").read_bytes() for name in "abc"]
    assert files[0] == files[1] != files[2]
    mistakes = {
        "--alphas=0.6": "from 0 to 0.5",
        "--alphas=nan": "from 0 to 0.5",
        "--n=300": "only 432 pairs",
    }
    for flag, message in mistakes.items():
        assert blend(animals, tmp_path / "a", flag, "--overwrite") == 2
        assert message in capsys.readouterr().err
    assert blend(animals, tmp_path / "a") == 2
    assert (tmp_path / "a/train.beton").read_bytes() == files[0]
    other = class_folders(tmp_path / "other", 2, "xy")
    write("originals", path=other, root=tmp_path / ".c.work", classes=True)  # as a kill leaves it
    assert blend(animals, tmp_path / "c", "--overwrite", "--png") == 0
    assert (tmp_path / "c/train.beton").read_bytes() == files[0]
    assert blend(animals, tmp_path / "c", "--overwrite") == 0 and not list(
        tmp_path.glob("c/**/*.png")
    )


@pytest.mark.usefixtures("no_plots")
def test_a_run_learns_a_blend_set_and_is_scored_by_alpha(animals, tiny, tmp_path):
    out = tmp_path / "beton/mix"
    assert blend(animals, out, "--n=60", "--n-val=4", "--seed=2") == 0
    used = [
        {row[k] for row in rows(out, split) for k in ("key_1", "key_2")}
        for split in ("train", "val")
    ]
    assert not used[0] & used[1]
    tiny |= {"data.root": tmp_path, "data.sources": "mix", "augment.level": "none"}
    result = train("small_cpu", tiny | {"training.steps": 50, "training.learning_rate": 0.01})
    assert sum(result["train_images"].values()) == 120
    assert dsb("eval", tiny["run.dir"], "--blend", out) == 0
    (scores,) = json.loads((out / "blend-scores.json").read_text())["models"].values()
    per_alpha = [
        (row["alpha"], row["images"], row["dominant"], row["neither"]) for row in scores["alphas"]
    ]
    assert per_alpha == [(alpha, 4, 1, 0) for alpha in (0.1, 0.3, 0.5)]
    assert (out / "plots/blend.png").exists() and dsb("inspect", "mix", "--root", tmp_path) == 0


def test_written_sources_are_blended_from_their_validation_images(root, tmp_path):
    assert dsb("blend", "--sources=a,b", "--root", root, "--out", tmp_path, "--n=10") == 0
    val = {f"{name}/{row['key']}" for name in "ab" for row in rows(root / "beton" / name, "val")}
    assert {row[k] for row in rows(tmp_path) for k in ("key_1", "key_2")} <= val


def test_a_pretrained_model_is_matched_by_wordnet_ids(tmp_path, capsys):
    folder = real("imagenette/val")
    assert dsb("blend", "--path", folder, "--out", tmp_path, "--n=16", "--alphas=0,0.4") == 0
    capsys.readouterr()
    status = dsb("eval", "resnet18.a1_in1k", "--blend", tmp_path, "--json")
    said = capsys.readouterr()
    if "cannot be had" in said.err:
        lacking_data(said.err)
    plain, mixed = json.loads(said.out)["alphas"]
    assert status == 0 and plain["dominant"] > 0.6 > mixed["dominant"] and plain["faint"] == 0


@pytest.mark.parametrize(("change", "made"), [([], 28), (["--seed=1"], 60), (["--n=10"], 30)])
def test_an_interrupted_set_goes_on_unless_the_command_has_changed(
    animals, tmp_path, monkeypatch, change, made
):
    real_blend = Blend._blend
    counts = []

    def counted(self, *arguments):
        counts.append(len(arguments[-1]))
        if counts == [32, 28]:
            raise KeyboardInterrupt
        return real_blend(self, *arguments)

    monkeypatch.setattr(Blend, "_blend", counted)
    assert blend(animals, tmp_path / "cut/set", "--png") == 130
    assert blend(animals, tmp_path / "cut/set", "--png", *change) == 0
    assert sum(counts[2:]) == made
    assert blend(animals, tmp_path / "whole/set", "--png", *change) == 0
    assert tree(tmp_path / "cut/set") == tree(tmp_path / "whole/set")


def test_only_an_earlier_sets_pictures_are_replaced(animals, tmp_path, capsys, monkeypatch):
    users_png = tmp_path / "mine/png/train/0.png"
    users_png.parent.mkdir(parents=True)
    users_png.write_text("a user's")
    assert blend(animals, tmp_path / "mine", "--png") == 2 and "Move it" in capsys.readouterr().err
    assert blend(animals, tmp_path / "mine") == 0 and users_png.read_text() == "a user's"
    assert blend(animals, tmp_path / "set", "--png") == 0
    (tmp_path / "set/png/train/1_marked.png").touch()
    assert blend(animals, tmp_path / "set", "--png", "--n=1", "--overwrite") == 0
    left = sorted(path.stem for path in (tmp_path / "set/png/train").iterdir())
    assert left == ["0", "1", "1_marked", "2"]
    monkeypatch.chdir(users_png.parent)
    assert blend(animals, "..") == 2 and "current folder" in capsys.readouterr().err
