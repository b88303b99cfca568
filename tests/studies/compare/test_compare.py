import io
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageFilter

from ffcv_dsbias import DsbError, compare, write
from ffcv_dsbias.studies.compare import run
from ffcv_dsbias.studies.compare.result import Comparison
from ffcv_dsbias.studies.compare.rungs.appearance import PROPERTIES, appearance
from ffcv_dsbias.studies.compare.rungs.forensics import traces

from support import dsb, fill_folder, jpeg_of, picture, real, with_model

pytestmark = pytest.mark.usefixtures("no_study_plots")
RUNGS = ["metadata", "appearance", "traces", "layout", "content", "pixels"]


def saved(folder, images, suffix="png", **options):
    folder.mkdir(parents=True)
    for number, image in enumerate(images):
        image.save(folder / f"{number}.{suffix}", compress_level=1, **options)
    return folder


def osie_halves(count=40):
    paths = sorted(real("photos/osie").glob("*.jpg"))[: 2 * count]
    images = [Image.open(path).convert("RGB").reduce(3) for path in paths]
    return images[::2], images[1::2]


def test_history_that_the_metadata_cannot_see_is_found(tmp_path, capsys):
    folders = [
        saved(
            tmp_path / f"quality <{quality}>",
            [Image.open(io.BytesIO(jpeg_of(image, quality=quality))) for image in half],
        )
        for half, quality in zip(osie_halves(), (50, 95), strict=True)
    ]
    out = tmp_path / "out"
    assert (
        dsb("compare", *folders, "--root", tmp_path / "w", "--out", out, "--fail-if-different") == 1
    )
    result = with_model(json.loads((out / "compare.json").read_text()))
    assert result["cause"] == "history" and "traces" in result["evidence"]["history"]
    assert list(result["rungs"]) == RUNGS and result["rungs"]["pixels"]["accuracy"] > 0.9
    assert (
        capsys.readouterr().out.lstrip().startswith("quality <50> and quality <95> differ in how")
    )
    page = (out / "report.html").read_text()
    assert "<50>" not in page and page.index("differ in how") < page.index("<table")
    assert page.count("data:image/jpeg") == 16
    assert dsb("report", out, "--no-images") == 0
    page = (out / "report.html").read_text()
    assert "data:image/jpeg" not in page and "commands" not in page and str(tmp_path) not in page
    assert "or in fine texture" in result["verdict"] and "dsb-write" not in str(result["commands"])


def test_enlarged_thumbnails_are_history(tmp_path):
    whole, other = osie_halves()
    enlarged = [image.resize((32, 24)).resize(image.size) for image in other]
    folders = saved(tmp_path / "whole", whole), saved(tmp_path / "enlarged", enlarged)
    result = compare(folders, root=tmp_path, model="random:test_resnet")
    assert result["evidence"]["history"] == ["traces_over_content"]


@pytest.mark.usefixtures("offline")
def test_metadata_that_the_stored_pixels_lack_is_only_a_note(tmp_path):
    for half, name in zip(osie_halves(20), ("png", "bmp"), strict=True):
        saved(tmp_path / name, half, name)
    result = compare([tmp_path / "png", tmp_path / "bmp"], root=tmp_path)
    assert (result["cause"], result["field"]) == ("none", "format")
    assert "The original files do differ" in result["verdict"]


@pytest.mark.usefixtures("offline")
def test_the_patients_of_both_sources_are_tested_as_pairs_and_too_few_give_no_verdict(tmp_path):
    for name, level in (("dark", 0.3), ("light", 1)):
        images = [picture([len(name), i]).point(lambda v, k=level: v * k) for i in range(30)]
        folder = saved(tmp_path / name, images)
        for root, patients in ((tmp_path / "nine", 9), (tmp_path / "twelve", 12)):
            table = tmp_path / f"{name}{patients}.csv"
            table.write_text("file,who\n" + "".join(f"{i}.png,{i % patients}\n" for i in range(30)))
            columns = {"table": table, "file_column": "file", "patient_column": "who"}
            write(name, path=folder, root=root, n_val=0, **columns)
    with pytest.raises(DsbError, match=r"only 9 different patients or pictures, so no verdict"):
        compare(["dark", "light"], root=tmp_path / "nine")
    result = compare(["dark", "light"], root=tmp_path / "twelve")
    assert result["cause"] != "none" and "in more than one source: 12" in result["verdict"]


def test_disjoint_classes_differ_in_content_and_are_described(tmp_path, monkeypatch):
    pytest.importorskip("sentencepiece")
    (tmp_path / "shipped.txt").write_text("# Some things\na dog\na fish\n")
    (tmp_path / "mine.txt").write_text("a parachute\r\n\r\na church\r\n", encoding="utf-16")
    monkeypatch.setattr(run, "VOCABULARY", tmp_path / "shipped.txt")
    folders = [real("imagenette/train") / name for name in ("n03028079", "n03888257")]
    result = with_model(compare(folders, n=20, phrases=tmp_path / "mine.txt", root=tmp_path))
    assert result["cause"] == "content" and result["rungs"]["content"]["accuracy"] > 0.85
    assert result["phrases_tried"] == 4
    described = {(item["phrase"], item["source"]) for item in result["phrases"][:2]}
    assert described == {("a church", "n03028079"), ("a parachute", "n03888257")}
    assert result["phrases"][0]["auroc"] > 0.95
    assert set(result) == set(Comparison.__annotations__)


@pytest.mark.usefixtures("offline")
def test_without_a_network_four_rungs_name_a_blur_and_the_verdict_says_what_is_missing(tmp_path):
    sharp, other = osie_halves()
    soft = [image.filter(ImageFilter.GaussianBlur(0.7)) for image in other]
    folders = saved(tmp_path / "sharp", sharp), saved(tmp_path / "soft", soft)
    result = compare(folders, root=tmp_path, describe=True)
    assert list(result["rungs"]) == RUNGS[:4] and result["cause"] == "history"
    assert "sharpness (sharp is sharper)" in result["verdict"]
    assert result["properties"][0]["property"] == "sharpness"
    assert "The content and pixels rungs are missing" in result["verdict"]
    assert "The phrases are missing" in result["verdict"]
    assert json.loads(Path(result["out"], "compare.json").read_text()) == result
    with pytest.raises(DsbError, match="resnet50 cannot be had"):
        compare(folders, root=tmp_path, model="resnet50")


def test_a_fault_in_building_the_default_model_stops_the_comparison(tmp_path, monkeypatch):
    def misfit(*_, **__):
        raise RuntimeError("size mismatch for conv1.weight")

    monkeypatch.setattr("timm.create_model", misfit)
    folders = [fill_folder(tmp_path / name, 12, seed) for seed, name in enumerate("ab")]
    with pytest.raises(DsbError, match=r"cannot be built .*size mismatch"):
        compare(folders, root=tmp_path)


def test_three_sources_give_each_pair_and_only_the_odd_one_differs(tmp_path):
    folders = [
        saved(
            tmp_path / name, [picture([seed, i], 64, 48) for i in range(30)], "jpg", quality=quality
        )
        for seed, (name, quality) in enumerate([("a", 90), ("b", 90), ("c", 40)])
    ]
    result = compare(folders, root=tmp_path, model="random:test_resnet")
    causes = {"+".join(pair["sources"]): pair["cause"] for pair in result["pairs"]}
    assert causes == {"a+b": "none", "a+c": "history", "b+c": "history"}
    assert (result["cause"], result["field"]) == ("history", "jpeg_quality")
    assert "The most alike pair is a and b" in result["verdict"]
    assert [triple["rungs"] for triple in result["triples"]] == [result["rungs"]]


@pytest.mark.usefixtures("offline")
@pytest.mark.parametrize("known_by", ["their patients", "their likeness"])
def test_related_images_are_never_on_both_sides_of_a_fold(tmp_path, known_by, capsys):
    """Each picture is there five times, so a classifier that remembered would be perfect."""
    for seed, name in enumerate("ab"):
        originals = [picture([seed, i], 60, 60) for i in range(14)]
        if known_by == "their likeness":
            images = [image.resize((60 + k, 60 + k)) for image in originals for k in range(5)]
            write(name, path=saved(tmp_path / name, images), root=tmp_path)
            continue
        images = [image.transpose(k) for image in originals for k in range(5)]
        table = tmp_path / f"{name}.csv"
        table.write_text("file,who\n" + "".join(f"{i}.png,{name}{i // 5}\n" for i in range(70)))
        columns = {"table": table, "file_column": "file", "patient_column": "who", "n_val": 10}
        write(name, path=saved(tmp_path / name, images), root=tmp_path, **columns)
    assert dsb("compare", "a", "b", "--root", tmp_path, "--fail-if-different") == 2  # no model
    result = json.loads(next(tmp_path.glob("comparisons/a+b-*/compare.json")).read_text())
    assert (result["cause"], result["groups"], result["images"]) == ("none", 28, {"a": 70, "b": 70})
    assert "could have been missed" in " ".join(capsys.readouterr().out.split())


@pytest.mark.usefixtures("offline")
def test_a_copy_of_a_folder_does_not_differ_and_the_folder_itself_is_refused(tmp_path):
    folder = fill_folder(tmp_path / "x/images", 20)
    result = compare([folder, shutil.copytree(folder, tmp_path / "y/images")], root=tmp_path)
    assert result["sources"] == ["x/images", "y/images"]
    assert (result["cause"], result["accuracy"], result["shared_images"]) == ("none", 0.5, 40)
    (tmp_path / "link").symlink_to(folder)
    with pytest.raises(DsbError, match="are the same images"):
        compare([folder, tmp_path / "link"], root=tmp_path)


@pytest.mark.usefixtures("offline")
def test_work_is_kept_and_resumed_until_a_file_changes(tmp_path, monkeypatch):
    folders = [fill_folder(tmp_path / name, 12, seed) for seed, name in enumerate("ab")]
    seen = []

    def counted(image, side):
        seen.append(image)
        if len(seen) == 15:
            raise KeyboardInterrupt
        return appearance(image, side)

    monkeypatch.setattr("ffcv_dsbias.studies.compare.rungs.appearance.appearance", counted)
    with pytest.raises(KeyboardInterrupt):
        compare(folders, root=tmp_path)
    interrupted = len(seen)
    first = compare(folders, root=tmp_path)
    assert len(seen) == interrupted + 12  # the first folder's were kept
    assert compare(folders, root=tmp_path) == first and len(seen) == interrupted + 12
    part = min(tmp_path.glob("features/*/appearance-*"))
    part.write_bytes(part.read_bytes()[:200] + bytes(99) + part.read_bytes()[299:])
    assert compare(folders, root=tmp_path) == first and len(seen) == interrupted + 24
    picture(99).save(folders[1] / "part0/000.jpg")
    assert compare(folders, root=tmp_path)["out"] != first["out"]
    assert len(seen) == interrupted + 36


@pytest.mark.usefixtures("offline")
def test_a_path_is_stored_as_the_written_source_beside_it(tmp_path):
    write("a", path=fill_folder(tmp_path / "a", 40), root=tmp_path, quality=30, short_side=48)
    result = compare(["a", fill_folder(tmp_path / "b", 50, seed=1)], root=tmp_path, n=36)
    assert (result["cause"], result["images"]) == ("none", {"a": 36, "b": 36})
    write("c", path=tmp_path / "b", root=tmp_path)
    with pytest.raises(DsbError, match="different settings"):
        compare(["a", "c"], root=tmp_path)


def test_bad_input_is_named(tmp_path):
    few = fill_folder(tmp_path / "few", 9)
    more = fill_folder(tmp_path / "more", 12, seed=1)
    (tmp_path / "bare").mkdir()
    run_folder = tmp_path / "runs/trained"
    run_folder.mkdir(parents=True)
    (run_folder / "run.json").touch()
    (run_folder / "model.safetensors").touch()
    (tmp_path / "empty.txt").write_text("# nothing\n")
    (tmp_path / "latin.txt").write_bytes("a dog\na café".encode("latin-1"))
    for sources, options, message in [
        ([few, more], {}, "few has 9 usable images.*at least 10"),
        ([more], {}, "two or more"),
        ([more, tmp_path / "bare"], {}, "bare has 0 images. A source may be a folder"),
        ([few, more], {"model": "trained"}, "is a run, which may have been trained on"),
        ([more, "nowhere"], {}, "neither a source in .* nor a path"),
        ([more, 7], {}, "has a length and can be indexed"),
        (np.zeros((30, 8, 8, 3), np.uint8), {}, "two or more"),
        ([more, few], {"within_class": True, "n": 10}, "no verdict can be given"),
        ([few, more], {"n": 5}, "--n must be"),
        ([few, more], {"phrases": tmp_path / "empty.txt"}, "has no phrases"),
        ([few, more], {"phrases": tmp_path / "latin.txt"}, "line 2, .*is not UTF-8"),
    ]:
        with pytest.raises(DsbError, match=message):
            compare(sources, root=tmp_path, **options)


@pytest.mark.parametrize("size", [(1, 1), (7, 900), (33, 25), (700, 500)])
def test_any_image_has_finite_features_of_one_length(size):
    for image in (Image.new("RGB", size), picture(0, *size)):
        features = np.concatenate([appearance(image), traces(image)])
        assert np.isfinite(features).all()
        assert len(features) == len(PROPERTIES) + len(traces(picture(1)))


def darkened_corners(pixels):
    y, x = np.mgrid[-1 : 1 : pixels.shape[0] * 1j, -1 : 1 : pixels.shape[1] * 1j]
    return pixels * (1 - 0.4 * (x * x + y * y))[..., None]


RAISES = {
    "brightness": lambda pixels: pixels + 30,
    "contrast": lambda pixels: 128 + 1.5 * (pixels - 128),
    "saturation": lambda pixels: pixels + (pixels - pixels.mean(axis=2, keepdims=True)),
    "warmth": lambda pixels: pixels + np.array([20, 0, -20]),
    "greenness": lambda pixels: pixels + np.array([0, 20, 0]),
    "highlights": lambda pixels: pixels + 120,
    "shadows": lambda pixels: pixels - 120,
    "clutter": lambda pixels: np.tile(pixels, (3, 3, 1)),
    "vignetting": darkened_corners,
    "borders": lambda pixels: np.pad(pixels, ((20, 20), (0, 0), (0, 0))),
    "sharpness": lambda pixels: 3 * pixels - np.roll(pixels, 1, 0) - np.roll(pixels, -1, 0),
    "noise": lambda pixels: pixels + np.random.default_rng(0).normal(0, 15, pixels.shape),
}


@pytest.mark.parametrize("name", PROPERTIES)
def test_a_property_rises_with_the_change_that_its_name_says(name):
    image = picture(0, 120, 100)
    changed = RAISES[name](np.asarray(image, float)).clip(0, 255).astype(np.uint8)
    column = list(PROPERTIES).index(name)
    assert appearance(Image.fromarray(changed))[column] > appearance(image)[column] + 0.02
