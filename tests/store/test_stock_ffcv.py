"""Stock FFCV is the oracle for the file format, in both directions."""

import zlib

import numpy as np
import pytest

from ffcv_dsbias import Loader, write
from ffcv_dsbias.store.reader import BetonFile
from ffcv_dsbias.store.source import Source, fingerprint, settings_mismatch

from support import bicubic, fill_folder, levels, need_ffcv, picture, python, stored

pytestmark = pytest.mark.usefixtures("ffcv")


@pytest.fixture
def ffcv(monkeypatch):
    """Its readers are the same code without its compiler, which takes seconds for each Loader."""
    need_ffcv()
    monkeypatch.setattr("ffcv.pipeline.Compiler.is_enabled", False)


def stock_read(path, **options):
    from ffcv import Loader as StockLoader

    loader = StockLoader(str(path), 4, num_workers=1, drop_last=False, **options)
    pairs = [(images.numpy().copy(), labels.numpy().copy()) for images, labels in loader]
    return [np.concatenate(parts) for parts in zip(*pairs, strict=True)]


@pytest.mark.parametrize("quality", [90, "keep"])
def test_stock_ffcv_reads_our_jpegs(tmp_path, quality):
    fill_folder(tmp_path / "raw/mine", 12, width=70, height=50)
    folder = write("mine", root=tmp_path, n=10, quality=quality)
    images, labels = stock_read(folder / "train.beton")
    assert np.abs(images - np.stack(stored(folder)).astype(int)).mean() < 1.5  # its fast DCT
    assert labels.ravel().tolist() == [zlib.crc32(b"mine")] * 10


def test_stock_ffcv_reads_raw_images_page_by_page(tmp_path):
    fill_folder(tmp_path / "raw/cc", 7, width=2000, height=500)  # two to a page
    folder = write("cc", root=tmp_path, n_val=0, quality="raw")
    images, labels = stock_read(folder / "train.beton", os_cache=False)
    np.testing.assert_array_equal(images, np.stack(stored(folder)))
    assert set(labels.ravel()) == {1}  # the id in its recipe


def test_no_image_crosses_a_page_even_one_larger_than_the_usual_page(tmp_path):
    from ffcv.reader import Reader

    fill_folder(tmp_path / "raw/a", 6, width=2000, height=500)
    picture(0, 500, 7000).save(tmp_path / "raw/a/tall.jpg")
    reader = Reader(str(write("a", root=tmp_path, n_val=0, quality="raw") / "train.beton"))
    table, page = reader.alloc_table, int(reader.page_size)
    assert (reader.field_names, page) == (["image", "label"], 16 << 20)
    np.testing.assert_array_equal(table["ptr"] // page, (table["ptr"] + table["size"] - 1) // page)


@pytest.mark.parametrize("mode", ["jpg", "raw"])
def test_we_read_what_its_writer_writes(tmp_path, mode, engine):
    from ffcv import DatasetWriter
    from ffcv.fields import BytesField, IntField, RGBImageField

    pictures = [picture(i, 80, 80) for i in range(9)]
    (folder := tmp_path / "beton/theirs").mkdir(parents=True)
    fields = {"note": BytesField(), "picture": RGBImageField(mode), "label": IntField()}
    items = [(np.zeros(i, np.uint8), np.asarray(image), 7) for i, image in enumerate(pictures)]
    writer = DatasetWriter(str(folder / "val.beton"), fields, num_workers=2)
    writer.from_indexed_dataset(items, chunksize=2)

    assert set(BetonFile(folder / "val.beton").entries["mode"]) == {mode == "raw"}
    ((images, targets),) = Loader("theirs", tmp_path, "val", resolution=28, engine=engine)
    originals = pictures if mode == "raw" else stored(folder, "val")
    expected = [bicubic(image, 32, 32).crop((2, 2, 30, 30)) for image in originals]
    np.testing.assert_allclose(levels(images), np.stack(expected), atol=0.01)
    assert targets.tolist() == [0] * 9


def test_its_files_are_told_apart_by_their_encoding_and_their_pixels(tmp_path):
    from ffcv import DatasetWriter
    from ffcv.fields import RGBImageField

    def source(name, seed, *mode, **options):
        (folder := tmp_path / "beton" / name).mkdir(parents=True)
        items = [(np.asarray(picture([seed, i], 20, 20)),) for i in range(3)]
        fields = {"image": RGBImageField(*mode, **options)}
        DatasetWriter(str(folder / "val.beton"), fields, num_workers=1).from_indexed_dataset(items)
        return Source(tmp_path, name)

    fine, also_fine = source("a", 0, "jpg"), source("b", 1, "jpg")
    coarse, raw = source("c", 2, "jpg", jpeg_quality=50), source("d", 3, "raw")
    assert settings_mismatch([fine, also_fine]) is None
    assert settings_mismatch([fine, coarse]) and settings_mismatch([fine, raw])
    other = source("e", 4, "raw")
    assert fingerprint(raw.open("val")) != fingerprint(other.open("val"))


def test_our_kernels_compile_and_stock_ffcv_runs_in_one_process(root, tmp_path, monkeypatch):
    """Building a stock Loader marks one of Numba's types read-only."""
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    code = """
import sys, zlib, numpy as np
from ffcv_dsbias.kernels.crc import crc32
from ffcv_dsbias.kernels.native import allocate
import numba.typed
numba.typed.Dict = dict  # whose compilation is nine tenths of FFCV's import
import ffcv
data = allocate(5000)
stock = ffcv.Loader(sys.argv[1], 5, num_workers=1, pipelines={"image": None})
print(crc32(data, 5000) == zlib.crc32(data[:5000]), len(list(stock)))
"""
    assert python(code, root / "beton/a/train.beton").stdout == "True 4\n"
