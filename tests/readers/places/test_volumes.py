"""A damaged archive is named, its whole images are used, and its altered ones are not."""

import gzip
import hashlib
import io
import re
import zipfile

import numpy as np
import pytest
from PIL import Image

from ffcv_dsbias import DsbError

from support import pictures, put, rows, tar_of, write_small, zip_of


def bitmap(seed):
    """An image that no decoder could find fault with, whatever happens to its pixels."""
    pixels = np.random.default_rng(seed).integers(1, 256, (24, 24, 3), np.uint8)
    Image.fromarray(pixels).save(file := io.BytesIO(), "BMP")
    return file.getvalue()


IMAGES = {f"{i:02}.bmp": bitmap(i) for i in range(20)}
FIRST, SECOND = dict(list(IMAGES.items())[:8]), dict(list(IMAGES.items())[8:])
TAR = tar_of(IMAGES)
STORED_ZIP = zip_of(IMAGES, zipfile.ZIP_STORED)
STORED_GZIP = gzip.compress(TAR, compresslevel=0)


def inside(archive, number):
    return archive.index(IMAGES[f"{number:02}.bmp"]) + 500


def overwritten(data, start, stop, fill=b"\0"):
    return data[:start] + fill * (stop - start) + data[stop:]


def flipped(archive, number):
    return overwritten(archive, inside(archive, number), inside(archive, number) + 4, b"x")


CASES = {
    "hole.tar": (overwritten(TAR, inside(TAR, 3), inside(TAR, 6)), {3, 4, 5, 6}),
    "zero tail.tar": (overwritten(TAR, inside(TAR, 5), len(TAR)), set(range(5, 20))),
    "zero head.tar": (overwritten(TAR, 0, inside(TAR, 1)), {0, 1}),
    "zeros.tar": (bytes(len(TAR)), set(range(20))),
    "bad header.tar": (overwritten(TAR, TAR.index(b"07.bmp"), TAR.index(b"07.bmp") + 9, b"x"), {7}),
    "joined.tar": (tar_of(FIRST) + tar_of(SECOND), set()),
    "joined.tgz": (tar_of(FIRST, "gz") + tar_of(SECOND, "gz"), set()),
    "tail.tar": (TAR + b"something else", set()),
    "tail.tgz": (STORED_GZIP + b"something else", set()),
    "cut.tgz": (STORED_GZIP[: inside(STORED_GZIP, 9)], set(range(9, 20))),
    "checksum.tgz": (flipped(STORED_GZIP, 4), set(range(20))),
    "nested checksum.tar": (
        tar_of({"a.tgz": flipped(gzip.compress(tar_of(FIRST), 0), 4), **SECOND}),
        set(range(8)),
    ),
    "checksum.zip": (flipped(STORED_ZIP, 4), {4}),
    "joined.zip": (zip_of(FIRST) + zip_of(SECOND), set(range(8))),
    "tail.zip": (STORED_ZIP + b"something else", set()),
}


@pytest.mark.parametrize("name", CASES)
def test_damage_is_named_and_costs_only_what_it_may_have_touched(tmp_path, name):
    archive, lost = CASES[name]
    others = pictures(f"{i}.jpg" for i in range(2))
    folder, manifest = write_small(put(tmp_path / "data", {name: archive, **others}), tmp_path)
    whole = [data for number, data in enumerate(IMAGES.values()) if number not in lost]
    expected = [hashlib.sha256(data).hexdigest() for data in (*whole, *others.values())]
    assert sorted(row["sha256"] for row in rows(folder)) == sorted(expected)
    assert any(name in warning for warning in manifest.origin["warnings"])


def test_a_zip_that_python_cannot_unpack_says_why(tmp_path):
    method = rb"(PK\x03\x04.{4}|PK\x01\x02.{6})\x08\x00"
    deflate64 = re.sub(method, lambda match: match[1] + b"\x09\x00", zip_of(FIRST), flags=re.S)
    with pytest.raises(DsbError, match=r"Deflate64.*Unpack a\.zip"):
        write_small(put(tmp_path / "data", {"a.zip": deflate64}), tmp_path)
