import functools
import os
import shutil

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps

from ffcv_dsbias import Dataset, DsbError, derive, write
from ffcv_dsbias.store.source import Source, open_sources, settings_mismatch

from support import class_folders, tree, write_small


def invert(images):
    return [ImageOps.invert(image) for image in images]


class Flaky:
    """Counts its images, and stops at the number in $STOP_AT, where no fingerprint sees it."""

    def __init__(self, error=RuntimeError):
        self.error = error
        self.count = 0

    def __call__(self, images):
        if str(self.count) == os.environ.get("STOP_AT"):
            raise self.error
        self.count += len(images)
        return images if os.environ.get("PLAIN") else invert(images)


def interrupt(root, function, monkeypatch):
    monkeypatch.setenv("STOP_AT", "12")
    with pytest.raises(function.error):
        derive("a", "d", function, root, batch_size=4)
    monkeypatch.delenv("STOP_AT")


def test_only_the_pixels_change(tmp_path):
    write_small(class_folders(tmp_path / "raw", 3), tmp_path, classes=True, quality="keep", n_val=3)
    derive("x", "d", invert, tmp_path, batch_size=4)
    for split in ("train", "val"):
        old, new = (Dataset(name, tmp_path, split) for name in "xd")
        assert len(new) and list(new) == [(ImageOps.invert(image), label) for image, label in old]
        assert new.samples.drop_columns("crc") == old.samples.drop_columns("crc")
        assert new.classes == old.classes
    source = Source(tmp_path, "d")
    assert source.manifest.origin["derived_from"][0]["source"] == "x"
    assert list(source.find_damage()) == []


def test_every_kind_of_image_is_stored_alike(own_root):
    grey = Image.new("L", (9, 6), 51)
    outputs = [grey.convert(mode) for mode in ("L", "P", "RGBA", "LA", "I", "CMYK", "HSV")]
    outputs += [
        Image.new("F", (9, 6), 0.2),
        np.full((6, 9), 51 * 257, np.uint16),
        np.full((6, 9, 3), 51),
        torch.full((3, 6, 9), 0.2, dtype=torch.bfloat16),
        torch.full((1, 6, 9), 0.2, requires_grad=True),
        torch.full((6, 9), 51),
    ]
    derive("b", "d", lambda images: outputs[: len(images)], own_root, quality="raw")
    assert [image for image, _ in Dataset("d", own_root)] == [grey.convert("RGB")] * 13
    derive("b", "e", lambda images: torch.ones(len(images), 600, 660) > 0, own_root)
    assert Dataset("e", own_root)[0][0].tobytes() == b"\xff" * (500 * 550 * 3)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda images: images[1:], "given 20 images and returned 19"),
        (lambda images: images[0], "returned one PIL image"),
        (lambda images: None, "returned None"),
        (lambda images: ["a.png"] * len(images), "no image"),
        (lambda images: np.full((len(images), 8, 8), 3.5), "from 3.5 to 3.5"),
        (lambda images: np.full((len(images), 8, 8), np.nan), "from nan"),
        (lambda images: np.zeros((len(images), 8, 8, 7)), "not the shape"),
        (lambda images: [images[0]] * len(images), "same object or memory"),
        (lambda images: torch.eye(8).expand(len(images), 8, 8), "same object or memory"),
    ],
)
def test_a_wrong_result_is_named_and_writes_nothing(own_root, function, message):
    with pytest.raises(DsbError, match=message):
        derive("a", "d", function, own_root)
    assert not (own_root / "beton/d").exists()


@pytest.mark.parametrize("error", [RuntimeError, KeyboardInterrupt])
def test_the_same_function_goes_on_to_the_same_bytes(own_root, monkeypatch, error):
    function = Flaky(error)
    interrupt(own_root, function, monkeypatch)
    resumed = tree(derive("a", "d", function, own_root, batch_size=5))
    assert function.count - 12 == 5 + 27 - 10  # the check, and all from the broken batch on
    assert tree(derive("a", "d", Flaky(error), own_root, overwrite=True)) == resumed


@pytest.mark.parametrize("change", ["function", "behaviour", "source"])
def test_other_work_is_never_resumed_nor_taken_for_written(own_root, monkeypatch, change):
    function = Flaky()
    derive("a", "done", function, own_root)
    interrupt(own_root, Flaky(), monkeypatch)
    if change == "function":  # which the first batch does not show
        function = lambda images: invert(images)  # noqa: E731
    elif change == "behaviour":
        monkeypatch.setenv("PLAIN", "1")
    else:
        shutil.copytree(own_root / "beton/c", own_root / "beton/a", dirs_exist_ok=True)
    with pytest.raises(DsbError, match="already holds"):
        derive("a", "done", function, own_root)
    with monkeypatch.context() as patch, pytest.raises(DsbError, match="12 images made"):
        patch.setattr("ffcv_dsbias.writer.derived.derive._MOST_MADE_AGAIN_UNASKED", 11)
        patch.setattr("ffcv_dsbias.writer.staging._WORTH_KEEPING", 0)
        derive("a", "d", function, own_root)
    restarted = tree(derive("a", "d", function, own_root))
    assert tree(derive("a", "d", function, own_root, overwrite=True)) == restarted


def test_runs_refuse_sources_from_unlike_weights_or_unlike_storage(own_root, caplog):
    def apply(model, images):
        return [image.resize((8, 8)) for image in images]

    def function():
        return functools.partial(apply, torch.nn.BatchNorm1d(2))

    other_weights = function()
    other_weights.args[0].bias.data += 1
    write_small(own_root / "raw/c", own_root, "low", quality=50, n=2, n_val=0)
    for name, source, made_by in (
        ("a0", "a", function()),
        ("a0", "a", function()),
        ("b0", "b", function()),
        ("b1", "b", other_weights),
        ("low0", "low", function()),
    ):
        derive(source, name, made_by, own_root, quality=90)
    assert caplog.text.count("already written") == 1
    assert not settings_mismatch(open_sources(own_root, ["a0", "b0"]))
    for other in ("b", "b1", "low0"):
        assert settings_mismatch(open_sources(own_root, ["a0", other]))


@pytest.mark.parametrize("as_image", [np.asarray, torch.from_numpy, Image.fromarray])
def test_a_generator_may_draw_every_image_on_one_canvas(own_root, as_image):
    def on_one_canvas(images):
        canvas = np.empty((8, 8), np.uint8)
        for image in images:
            canvas[:] = image.convert("L").resize((8, 8))
            yield as_image(canvas)

    derive("b", "d", on_one_canvas, own_root, quality="raw")
    for (old, _), (new, _) in zip(Dataset("b", own_root), Dataset("d", own_root), strict=True):
        np.testing.assert_array_equal(new.convert("L"), old.convert("L").resize((8, 8)))


def test_blank_images_are_counted_and_one_blank_canvas_may_be_repeated(own_root, caplog):
    blank = np.zeros((8, 8), np.uint8)
    derive("b", "few", lambda images: [blank, blank, *images[2:]], own_root)
    assert Source(own_root, "few").manifest.origin["caveats"] == {"blank": 4}
    assert "4 of the images of few are nearly blank" in caplog.text and "Most" not in caplog.text
    derive("b", "maps", lambda images: [np.asarray(one).argmax(2) for one in images], own_root)
    assert "spread class numbers" in caplog.text


def test_a_name_can_be_written_after_an_unfinished_derive(own_root, monkeypatch):
    interrupt(own_root, Flaky(), monkeypatch)
    write("d", path=own_root / "raw/b", root=own_root, n=13, n_val=5)
    assert list(Dataset("d", own_root)) == list(Dataset("b", own_root))


def test_a_function_that_cannot_be_compared_needs_a_fingerprint(own_root):
    numbers = (number for number in range(99))

    def function(images):
        next(numbers)
        return images

    with pytest.raises(DsbError, match=r"cannot be compared \(generator\).*fingerprint="):
        derive("b", "d", function, own_root)
    assert not (own_root / "beton/d").exists()
    derive("b", "e", function, own_root, fingerprint="v1")
    derive("b", "e", function, own_root, fingerprint="v1")
    assert next(numbers) == 2
    with pytest.raises(DsbError, match="made from"):
        derive("b", "b", function, own_root, overwrite=True)
