"""What commit 1611f9f stored, kept in tests/stored/0.1.0. Never write those files again.

The images and the game's answers are made up. Left out are the files that a report writes, locks,
TensorBoard's events, the checkpoints of the sweep's runs, and most of the original images.
"""

import hashlib
import html
import json
import os
import re
import shutil
import tarfile

import numpy as np
import pytest
from PIL import ImageOps

from ffcv_dsbias import Dataset, DsbError, derive, load_run, sweep, train, write

from support import REPOSITORY, dsb, flip_bit, tree

STORED = REPOSITORY / "tests/stored/0.1.0"
EXPECTED = json.loads((STORED / "expected.json").read_text())
UNFINISHED = EXPECTED["unfinished"]
WRITTEN_IN = "/tmp/dsb-release/workspace"
MODIFIED = 1_700_000_000
COLUMNS = {"file_column": "file", "patient_column": "patient", "label_column": "finding"}


@pytest.fixture
def workspace(tmp_path):
    """The finished work, in a workspace that has moved."""
    return shutil.copytree(STORED / "workspace", tmp_path.resolve() / "workspace")


@pytest.fixture
def unfinished(tmp_path):
    """A workspace in which each job was interrupted half way."""
    return shutil.copytree(STORED / "unfinished", tmp_path.resolve() / "unfinished")


def sha256(content):
    return hashlib.sha256(content).hexdigest()


def checksums(folder):
    return {name: sha256((folder / name).read_bytes()) for name in ("train.beton", "val.beton")}


@pytest.mark.parametrize("name", EXPECTED["sources"])
def test_a_source_gives_the_same_pixels_and_labels(workspace, name):
    source, split = name.split("/")
    dataset = Dataset(source, workspace, split)
    images, labels = zip(*dataset, strict=True)
    assert dataset.classes == (["clear", "fluid", "mass"] if source == "c" else ["clear", "mass"])
    assert {
        "pixels": sha256(b"".join(image.tobytes() for image in images)),
        "labels": "".join(map(str, labels)),
    } == EXPECTED["sources"][name]


def test_a_source_is_known_by_the_request_that_wrote_it(workspace):
    request = workspace / "beton/.a.request"
    request.write_text(request.read_text().replace(WRITTEN_IN, str(workspace)))
    options = {"n_val": 10, "short_side": 48, "quality": 75, **COLUMNS}
    options |= {"root": workspace, "table": workspace / "raw/images.csv"}
    with pytest.raises(DsbError, match="is already written"):
        write("a", **options)
    with pytest.raises(DsbError, match=r"differs in --max-bytes\."):
        write("a", **options, max_bytes=10_000)


def blank(archive, already_read):
    """Zero a tar's headers and some of its images, so that listing or reading them again fails."""
    content = bytearray(archive.stat().st_size)
    with tarfile.open(archive) as tar:
        for member in tar:
            if member.name not in already_read:
                start = member.offset_data
                content[start : start + member.size] = tar.extractfile(member).read()
    archive.write_bytes(content)


@pytest.mark.parametrize("name", ["plain", "table"])
def test_an_unfinished_write_keeps_its_scan_and_its_images(unfinished, name):
    stored, raw = UNFINISHED[name], unfinished / "raw"
    blank(raw / "images.tar", stored["already_read"])
    for path in raw.iterdir():
        os.utime(path, (MODIFIED, MODIFIED))

    def named_after(settings):  # which hold the images' absolute path
        return sha256(stored[settings].replace("RAW", str(raw)).encode())[:16]

    work = unfinished / f"beton/.{name}.work" / named_after("journal_settings")
    shutil.copytree(unfinished / name, work)
    (scan,) = work.glob("*.scan")
    scan.rename(work / f"{named_after('scan_settings')}.scan")
    options = {"n": 10}
    if name == "table":
        options = {"table": raw / "images.csv", "filter": "age>18", "seed": 3, **COLUMNS}
        options |= {"quality": "raw", "short_side": 16, "grey_square": True}
    folder = write(name, path=raw / "images.tar", root=unfinished, n_val=2, workers=1, **options)
    assert checksums(folder) == stored["sha256"]


def test_an_unfinished_blend_keeps_its_images(workspace, unfinished):
    beton = shutil.copytree(unfinished / "beton", workspace / "beton", dirs_exist_ok=True)
    (beton / ".blend.work/png/train/0.png").write_bytes(b"made before")
    flags = "--sources=a,b", "--n=3", "--alphas=0.1,0.5", "--size=8", "--png"
    assert dsb("blend", *flags, "--root", workspace) == 0
    assert (beton / "blend/png/train/0.png").read_bytes() == b"made before"
    assert checksums(beton / "blend") == UNFINISHED["blend"]["blend"]


def test_unfinished_views_keep_their_images(unfinished):
    first, _ = Dataset("film", unfinished)[0]
    source = unfinished / "beton/film/train.beton"
    flip_bit(source, source.read_bytes().index(first.tobytes()))  # so that reading it again fails
    flags = "--sources=film", "--map-side=16", "--masks", unfinished / "masks"
    assert dsb("views", *flags, "--root", unfinished) == 0
    views = UNFINISHED["views"]
    assert {name: checksums(unfinished / "beton" / name) for name in views} == views


def test_an_unfinished_derived_source_keeps_its_images(unfinished):
    given = []

    def mirror(images):
        given.extend(images)
        return [ImageOps.mirror(image) for image in images]

    folder = derive("film", "mirrored", mirror, unfinished, batch_size=1, fingerprint="mirror-v1")
    second, _ = Dataset("film", unfinished)[1]  # the first is always made, to estimate the size
    assert second not in given
    assert checksums(folder) == UNFINISHED["derive"]["mirrored"]


def test_a_run_loads_and_predicts_what_it_did(workspace):
    run = load_run(workspace / "runs/run", root=workspace, device="cpu")
    assert (run.classes, run.result["accuracy"]) == (["a", "b", "c"], 0.6)
    stored = {row["key"]: row["probabilities"] for row in run.predictions.to_pylist()}
    files = sorted(workspace.glob("raw/*/*.jpg"))
    expected = np.array(
        [[0.3903, 0.2389, 0.3709], [0.2481, 0.4808, 0.2711], [0.3724, 0.2672, 0.3604]]
    )
    assert np.array([stored[file.name] for file in files]) == pytest.approx(expected, abs=1e-4)
    predicted = run.predict(files)["probabilities"].to_pylist()
    assert np.array(predicted) == pytest.approx(expected, abs=1e-3)


def test_a_run_is_known_to_be_finished(workspace, capfd):
    run = workspace / "runs/run"
    result = train(workspace / "run.yaml", {"data.root": workspace, "run.dir": run})
    assert "is already finished." in capfd.readouterr().err
    assert (result["steps"], result["accuracy"]) == (400, 0.6)
    for name in ("model.safetensors", "metrics.jsonl", "predictions.parquet", "result.json"):
        assert (run / name).read_bytes() == (STORED / "workspace/runs/run" / name).read_bytes()


def test_a_sweep_is_known_to_be_finished_and_trains_nothing(workspace, capfd):
    rows = sweep(workspace / "sweep.yaml", {"data.root": workspace})
    assert "with 0 to train." in capfd.readouterr().err
    assert [(row["name"], row["status"], row["accuracy"]) for row in rows] == [
        ("a+b", "done", pytest.approx(0.65)),
        ("a+c", "done", pytest.approx(0.45)),
        ("b+c", "done", pytest.approx(0.65)),
    ]
    runs = "runs/sweep/runs"
    assert tree(workspace / runs) == tree(STORED / "workspace" / runs)


# Each folder's headline, its number of plots and pictures, and something from each of its parts.
REPORTS = {
    "runs/run": (
        "The 3 sources can be told apart: convnext_w4-4-4-4_d1-1-1-1 has an accuracy of 60.0% (95% "
        "interval 42.3% to 75.4%), where chance is 33.3%, on synthetic images.",
        22,
        ["a+b+c 60.0 42.3 to 75.4 33.3", "2 patients are in both", "b 47% a07.jpg"],
    ),
    "runs/sweep": (
        "The sources are clearly told apart in none of the 3 runs, with accuracies from 45.0% "
        "(a+c) to 65.0% (b+c), where chance is 50.0%, on synthetic images.",
        47,
        ["Every pair", "a+b 65.0 43.3 to 81.9", "a+c 45.0 25.0 to 65.8", "b+c 65.0 43.3 to 85.0"],
    ),
    "comparisons/a+b+c": (
        "a, b and c differ both in what they show and in how their files were made.",
        44,
        [
            "73.6% (95% interval 60.7% to 83.4%, p < 0.0001)",
            "75.0%, and 62.5% once every image is stored at 24 px",
            "the JPEG quality tells most, with 61.1% alone",
            "at 32 px",
            "8 of the images have a duplicate in another source",
            "in more than one source: 12",
            "The images are synthetic.",
            "--short-side 24 --classes --seed 1",
            "52.1 40.7 to 63.2 0.0012",
            "warmth: b is cooler in colour 0.13",
            "a ball game b 0.97",
            "a, c history 77.1 47.9 65.6 50.0 62.5",
        ],
    ),
    "comparisons/small+large": (
        "small and large differ in how their files were made, and no clear difference shows in "
        "their content.",
        18,
        ["39.6% once every image is stored at 64 px", "dsb compare small_alike large_alike"],
    ),
    "comparisons/a+d": (
        "No difference was found between a and d.",
        1,
        [
            "54.2% (95% interval 40.3% to 67.4%, p = 0.28)",
            "less than 78% accuracy could have been missed",
            "The content and pixels rungs are missing",
        ],
    ),
    "audits/a+b+c": (
        "The source alone predicts the label: a guess from the source has a balanced accuracy of "
        "75.0% (95% interval 52.3% to 89.1%), where a guess without it has 33.3% (p < 0.0001, on "
        "144 images of 60 patients).",
        6,
        [
            "a has no fluid.",
            "Metadata alone tells these sources apart",
            "66.7% (95% interval 48.8% to 80.8%)",
            "the JPEG quality, with 63.3% alone",
            "11 training and 0 validation images",
            "the same picture: 8, of which 2 are the same file",
            "2 patients are in both the training split of b and the validation split of a",
            "clear 83.3 (40) 16.7 (8) 33.3 (16)",
            "original size 50.0 33.2 to 66.8 30.0 30.0 90.0",
            "a, train: a09.jpg c, val: c09.jpg",
        ],
    ),
    "audits/a+d": (
        "Metadata does not tell these sources apart: size, shape, format and compression give "
        "45.0% (95% interval 25.0% to 65.8%), where chance is 50.0%.",
        6,
        ["Only a has labels", "aspect ratio 60.0 35.0 to 85.0 40.0 80.0"],
    ),
    "games/a+b+c": (
        "People name the source of an image 70.4% of the time, where chance is 33.3% and "
        "convnext_w4-4-4-4_d1-1-1-1 gets 44.4%.",
        1,
        [
            "first 88.9 no 55",  # 8 of 9
            "second 66.7 yes 60",
            "third 55.6 no 65",
            "first, on b: round shapes",
            "left left 3",
            "midway unfinished 4",
            "script scripted 9",
        ],
    ),
}


def text_of(markup):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", markup)).split())


@pytest.mark.parametrize("folder", REPORTS)
def test_a_report_shows_what_was_stored(workspace, tmp_path, folder):
    headline, pictures, parts = REPORTS[folder]
    places = "--root", workspace, "--out", tmp_path / "out"
    assert dsb("report", workspace / folder, *places, "--images") == 0
    page = (tmp_path / "out/report.html").read_text()
    assert text_of(re.search(r'<p class="answer">(.*?)</p>', page)[1]) == headline
    assert page.count("<img") == pictures
    assert [part for part in parts if part not in text_of(page)] == []
    assert tree(workspace / folder) == tree(STORED / "workspace" / folder)
