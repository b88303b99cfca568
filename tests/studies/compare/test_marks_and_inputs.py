"""A visible mark, related images, objects in Python, classes, and a kept classifier."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
import torch
from PIL import Image, ImageDraw, ImageEnhance, ImageOps

from ffcv_dsbias import DsbError, compare, write

from support import dsb, fill_folder, photographs, picture, saved_as, with_model

pytestmark = pytest.mark.usefixtures("no_study_plots")


def tagged(image):
    image = image.copy()
    pen = ImageDraw.Draw(image)
    pen.rectangle((6, 76, 40, 88), fill="white")
    pen.text((8, 76), "SOUTH", fill="black")
    return image


@pytest.mark.usefixtures("offline")
def test_a_mark_on_some_images_is_found_mapped_and_ranked_first(tmp_path):
    photos = photographs("imagenette/train", 300, 96)
    marked = {f"S{n}.png": tagged(photos[n]) for n in range(45)}
    marked |= {f"c{n}.png": photos[n] for n in range(45, 150)}
    sides = {"marked": saved_as(tmp_path / "m", marked), "plain": photos[150:]}
    result = compare(sides, root=tmp_path)
    assert result["cause"] == "content" and "at the bottom left" in result["verdict"]
    row, column = np.unravel_index(np.argmax(result["layout_map"]), (16, 16))
    assert 76 // 6 <= row <= 88 // 6 and 6 // 6 <= column <= 40 // 6
    table = pq.read_table(Path(result["out"], "images.parquet"))
    assert table == result.images and table.num_rows == 300
    top = table.sort_by([("layout:marked", "descending")])["path"].to_pylist()[:45]
    assert sum(path.startswith(str(tmp_path / "m/S")) for path in top) >= 40
    assert result["typical"]["rung"] == "layout"
    assert all(one["key"][0] == "S" for one in result["typical"]["images"]["marked"])


def test_drifting_and_mirrored_frames_are_one_group_and_an_edit_is_found_in_pairs(tmp_path):
    scenes = photographs("photos/osie", 24, 160)
    frames = [
        [scene.crop((9 * k, 4 * k, 9 * k + 128, 4 * k + 128)) for k in range(3)] for scene in scenes
    ]
    for burst in frames:
        burst[2] = ImageOps.mirror(burst[2])
    halves = [[frame for burst in frames[k::2] for frame in burst] for k in (0, 1)]
    result = with_model(compare(halves, root=tmp_path, independent=True))
    assert (result["cause"], result["groups"]) == ("none", 24)
    before = [burst[0] for burst in frames[:16]]
    after = [ImageOps.mirror(ImageEnhance.Color(image).enhance(1.3)) for image in before]
    result = compare([before, after], root=tmp_path)
    assert result["cause"] != "none" and (result["groups"], result["shared_images"]) == (16, 32)


@pytest.mark.usefixtures("offline")
def test_a_few_sets_of_look_alikes_give_no_verdict_unless_they_are_called_independent(tmp_path):
    rng = np.random.default_rng(2)
    tints = rng.integers(0, 170, (2, 6, 1, 1, 1, 3))
    strengths = rng.integers(10, 80, (2, 6, 1, 1, 1, 3))
    noise = rng.integers(0, strengths, (2, 6, 6, 40, 40, 3))
    sides = (tints + noise).astype(np.uint8).reshape(2, -1, 40, 40, 3)
    with pytest.raises(DsbError, match=r"only \d sets of look-alikes"):
        compare(list(sides), root=tmp_path)
    assert compare(list(sides), root=tmp_path, independent=True)["cause"] != "none"


@pytest.mark.usefixtures("offline")
def test_files_arrays_and_datasets_are_compared_and_skips_are_counted(tmp_path):
    files = sorted(fill_folder(tmp_path / "files", 14, width=40, height=40).rglob("*.jpg"))
    files[0].write_bytes(b"no image")
    arrays = np.stack([picture([1, n], 40, 40) for n in range(20)])
    tensors = torch.tensor(np.stack([picture([2, n], 40, 40) for n in range(12)])).permute(
        0, 3, 1, 2
    )
    dataset = torch.utils.data.TensorDataset(tensors, torch.ones(12, 3))
    result = compare({"files": files, "array": arrays, "torch": dataset}, n=15, root=tmp_path)
    assert result["images"] == {"files": 13, "array": 15, "torch": 12}
    assert result["skipped"] == {"files": {"unreadable": 1}}
    assert "1 as unreadable in files" in result["verdict"]
    assert set(result.images["path"].to_pylist()[:13]) == set(map(str, files[1:]))


@pytest.mark.usefixtures("offline")
def test_another_mix_of_classes_is_no_difference_within_them(tmp_path):
    for seed, (site, counts) in enumerate({"north": (40, 12), "south": (12, 40)}.items()):
        for channel, (name, count) in enumerate(zip(("cat", "dog"), counts, strict=True)):
            images = [np.asarray(picture([seed, channel, n], 40, 40)) // 2 for n in range(count)]
            for pixels in images:
                pixels[..., channel] += 120
            named = {f"{n}.png": Image.fromarray(pixels) for n, pixels in enumerate(images)}
            saved_as(tmp_path / site / (name.upper() if seed else name), named)
    sites = [tmp_path / "north", tmp_path / "south"]
    result = compare(sites, root=tmp_path)
    assert result["cause"] == "content" and result["labels"]["linked"]
    assert result["labels"]["counts"] == {"north": [40, 12], "south": [12, 40]}
    assert result["commands"][0].startswith("dsb repair ")
    within = compare(sites, root=tmp_path, within_class=True)
    assert (within["cause"], within["images"]) == ("none", {"north": 24, "south": 24})
    assert within["out"] != result["out"] and within["labels"]["linked"]


@pytest.mark.usefixtures("offline")
def test_a_comparison_names_the_sources_of_a_pile(tmp_path, capsys):
    def images(seed, count, channel):
        made = [np.asarray(picture([seed, channel, n], 40, 40)) // 2 for n in range(count)]
        for pixels in made:
            pixels[..., channel] += 120
        return [Image.fromarray(pixels) for pixels in made]

    result = compare({"red": images(0, 60, 0), "green": images(0, 60, 1)}, root=tmp_path)
    noise = np.random.default_rng(0).integers(0, 256, (5, 40, 40, 3), np.uint8)
    pile = [*images(1, 30, 0), *images(1, 10, 1), *map(Image.fromarray, noise)]
    found = result.predict(pile)
    named = [file["source"] for file in found["files"]]
    assert named[40:] == [None] * 5
    assert set(named[:30]) <= {"red", None} and set(named[30:40]) <= {"green", None}
    assert named.count(None) <= 9
    low, high = found["mixture"]["red"]["ci95"]
    assert low < 0.75 < high and abs(found["mixture"]["red"]["share"] - 0.75) < 0.07
    assert "<iframe" in found._repr_html_()
    folder = saved_as(tmp_path / "pile", {f"{n:02}.png": image for n, image in enumerate(pile)})
    capsys.readouterr()
    assert dsb("eval", result["out"], folder, "--root", tmp_path, "--json") == 0
    assert [file["source"] for file in json.loads(capsys.readouterr().out)["files"]] == named


def test_a_name_that_is_both_a_folder_and_another_source_is_refused(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("a", path=fill_folder(tmp_path / "elsewhere", 12))
    with pytest.raises(DsbError, match="a is both a path and a written source"):
        compare([fill_folder(Path("a"), 12, 1).name, fill_folder(Path("b"), 12, 2)])


def test_a_crash_does_not_exit_as_a_difference_does(tmp_path, monkeypatch):
    monkeypatch.setattr("ffcv_dsbias.studies.compare.run.open_sides", lambda *_: 1 / 0)
    assert dsb("compare", "a", "b", "--root", tmp_path, "--fail-if-different") == 2


@pytest.mark.usefixtures("offline")
def test_two_comparisons_run_at_once(tmp_path):
    folders = [fill_folder(tmp_path / name, 12, seed) for seed, name in enumerate("ab")]
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(lambda _: compare(folders, root=tmp_path), range(2))
    assert first == second
