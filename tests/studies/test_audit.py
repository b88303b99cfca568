import csv
import html
import json

import numpy as np
import pytest
from PIL import Image

from ffcv_dsbias import DsbError, train, write
from ffcv_dsbias.cli.main import main
from ffcv_dsbias.selection.subsets import selected
from ffcv_dsbias.store.phash import NEAR, near_pairs
from ffcv_dsbias.store.source import open_sources
from ffcv_dsbias.studies.audit.run import audit

from support import picture, real, rows

pytestmark = pytest.mark.usefixtures("no_study_plots")


def source(root, name, images, n_val=40):
    """Write a source from pairs of an image and a JPEG quality."""
    (root / "raw" / name).mkdir(parents=True)
    for number, (image, quality) in enumerate(images):
        image.save(root / "raw" / name / f"{number}.jpg", quality=quality)
    write(name, root=root, n_val=n_val, workers=1, ungrouped=True)


def pictures(start, count=120, scale=1.0):
    for seed in range(start, start + count):
        image = picture(seed)
        yield image.resize((round(image.width * scale), round(image.height * scale)))


@pytest.mark.parametrize(
    ("other", "field"),
    [
        (lambda: ((image, 70) for image in pictures(0)), "jpeg_quality"),
        (lambda: ((image, 90) for image in pictures(0, scale=4)), "size"),
        (lambda: ((image, 90) for image in pictures(1000)), None),
    ],
)
def test_a_planted_difference_is_named_and_two_halves_are_at_chance(tmp_path, other, field):
    source(tmp_path, "a", ((image, 90) for image in pictures(0)))
    source(tmp_path, "b", other())
    content = audit(["a", "b"], root=tmp_path, out=tmp_path / "out", model="none")
    assert (content["field"], content["metadata_separates"]) == (field, bool(field))
    twins = content["duplicate_counts"]["across_sources"]
    if field is None:
        assert content["metadata_ci95"][0] < 0.5
        assert twins == 0
    else:
        assert content["metadata_accuracy"] > 0.95
        assert 110 < twins <= 120
        with pytest.raises(DsbError, match="No val images remain"):
            selected(open_sources(tmp_path, ["a", "b"]), "val", False, ["resolution", "quality"])
    assert ("does not tell" in content["verdict"]) == (field is None)
    for counted in content["histograms"].values():
        assert np.shape(counted["before"]) == np.shape(counted["after"])
    assert np.sum(content["histograms"]["quality"]["after"], axis=0)[90] == 240


def test_the_known_pairs_are_found_shown_and_can_be_left_out(tmp_path, tiny, capsys):
    with real("photos-near-duplicates.csv").open() as file:
        known = {tuple(row) for row in list(csv.reader(file))[1:]}
    for name in ("bsds500", "ecssd"):
        write(name, path=real(f"photos/{name}"), root=tmp_path, short_side=64)
    out = tmp_path / "audit"
    assert (
        main(
            [
                "audit",
                "--sources=bsds500,ecssd",
                f"--root={tmp_path}",
                f"--out={out}",
                "--model=none",
            ]
        )
        == 0
    )
    content = json.loads((out / "audit.json").read_text())
    pairs = {tuple(f"{s['source']}/{s['key']}" for s in pair) for pair in content["duplicates"]}
    assert known <= pairs and len(pairs) == 21
    answer = content["verdict"].partition(". ")[0]
    assert f'<p class="answer">{html.escape(answer)}.</p>' in (out / "report.html").read_text()
    tiny |= {"data.root": tmp_path, "data.sources": "bsds500,ecssd", "data.drop_duplicates": True}
    assert sum(train("small_cpu", tiny)["left_out"].values()) == 42
    assert main(["report", str(tiny["run.dir"]), f"--also={out}", "--no-images"]) == 0
    page = (tiny["run.dir"] / "report.html").read_text()
    assert "Metadata alone" in page and "0025.jpg" not in page


def test_within_a_source_one_copy_stays_and_blank_images_are_not_alike(tmp_path):
    copies = [(picture(1, 90, 90), quality) for quality in range(60, 96, 5)]  # 0.jpg to 7.jpg
    black, white = ((Image.new("RGB", (50, 50), (level,) * 3), 90) for level in (0, 255))
    distinct = [(picture(seed), 90) for seed in range(2, 9)]
    source(tmp_path, "a", [*copies, black, white, *distinct[:4]], n_val=7)
    source(tmp_path, "b", [*distinct[4:], black], n_val=2)
    sources = open_sources(tmp_path, ["a", "b"])

    def image_numbers(written, split):
        return np.array([int(row["key"][:-4]) for row in rows(written.folder, split)])

    kept = {"a": [], "b": []}
    for split in ("val", "train"):
        for written, indices in zip(sources, selected(sources, split, True, ()), strict=True):
            kept[written.name] += image_numbers(written, split)[indices].tolist()
    assert any(image_numbers(sources[0], "train") < 8)  # so validation's copy has rivals there
    first_val_copy = next(number for number in image_numbers(sources[0], "val") if number < 8)
    # The black image is the same file in both sources, so both lose it. The white one, 9, stays.
    assert sorted(kept["a"]) == [first_val_copy, 9, 10, 11, 12, 13]
    assert sorted(kept["b"]) == [0, 1, 2]


def test_matching_takes_metadata_to_chance_and_keeps_prefixes_matched(tmp_path, tiny, capsys):
    for name, rare, common in (("a", 60, 90), ("b", 90, 60)):
        qualities = [rare] * 40 + [common] * 200
        source(
            tmp_path, name, ((picture([rare, i], 40, 40), q) for i, q in enumerate(qualities)), 80
        )
    content = audit(["a", "b"], root=tmp_path, out=tmp_path / "out", model="none")
    matched = content["matched"]
    assert content["field"] == "jpeg_quality" and matched["metadata_ci95"][0] < 0.5
    assert (
        matched["train"] + matched["val"] == 80
        and f"{matched['train']} training" in content["verdict"]
    )
    sources = open_sources(tmp_path, ["a", "b"])
    chosen = selected(sources, "train", False, ["quality"])
    qualities = [
        s.column("train", "jpeg_quality")[indices]
        for s, indices in zip(sources, chosen, strict=True)
    ]
    assert sorted(qualities[0]) == sorted(qualities[1])
    assert abs(qualities[0][:26].mean() - qualities[1][:26].mean()) < 9  # unmatched, it is 20
    tiny |= {"data.root": tmp_path, "data.sources": "a,b", "data.match": "true"}
    assert train("small_cpu", tiny)["train_images"] == dict.fromkeys("ab", matched["train"])
    assert f"using {matched['train']} of a" in capsys.readouterr().err


def test_the_search_finds_what_comparing_all_pairs_would():
    random = np.random.default_rng(0)
    hashes = random.integers(0, 256, (50_000, 32), np.uint8)
    hashes[-500:] = hashes[:500] ^ np.packbits(random.random((500, 256)) < 0.08, axis=1)
    bits = np.bitwise_count(hashes[:500] ^ hashes[-500:]).sum(axis=1)
    expected = [[i, 49_500 + i, bits[i]] for i in range(500) if bits[i] <= NEAR]
    assert len(expected) > 490 and near_pairs(hashes).tolist() == expected
    assert near_pairs(hashes[:1]).shape == near_pairs(hashes[:0]).shape == (0, 3)


def test_all_the_pairs_among_many_copies_of_one_picture_are_counted(tmp_path):
    original = np.random.default_rng(0).integers(20, 235, (32, 32, 3), np.uint8)
    for name in "ab":
        (tmp_path / "raw" / name).mkdir(parents=True)
        for number in range(60):
            Image.fromarray(original).save(
                tmp_path / "raw" / name / f"{number}.jpg", comment=str(number)
            )
        write(name, root=tmp_path, n_val=10, workers=1, ungrouped=True)
    assert audit(["a", "b"], root=tmp_path, out=tmp_path / "out", model="none")[
        "duplicate_counts"
    ] == {
        "exact": 60,
        "near": 120 * 119 // 2 - 60,
        "across_sources": 60 * 60,
        "across_splits": 20 * 100,
        "images_dropped": 120,
    }
