"""No damage may hang, crash, or give wrong pixels."""

import json
import os

import numpy as np
import pytest
import torch

from ffcv_dsbias import DsbError, Loader, write
from ffcv_dsbias.store.reader import BetonFile

from support import flip_bit


def read_all(root, engine):
    loader = Loader("a", root, "val", batch_size=3, resolution=16, engine=engine)
    return torch.cat([images for images, _ in loader])


def forget_checksums(root):
    for name in ("manifest.json", "samples.parquet"):
        (root / "beton/a" / name).unlink()


@pytest.mark.parametrize("quality", [90, "keep", "raw"])
def test_one_flipped_bit_in_an_image_names_the_file_and_sample(own_root, engine, quality):
    path = write("a", root=own_root, n=20, n_val=7, quality=quality, overwrite=True) / "val.beton"
    entry = BetonFile(path).entries[4]
    flip_bit(path, entry["offset"] + entry["size"] - 9)
    with pytest.raises(DsbError, match=r"a/val\.beton, sample 4: .*checksum.*--overwrite"):
        read_all(own_root, engine)


def test_a_flipped_bit_anywhere_is_caught(own_root, engine):
    path = own_root / "beton/a/val.beton"
    size, random = path.stat().st_size, np.random.default_rng(0)
    index = [*range(44), *range(2106, 2106 + 48), *range(size - 48, size)]
    for offset in [*index, *random.integers(0, size, 40)]:
        bit = int(random.integers(8))
        flip_bit(path, offset, bit)
        with pytest.raises(DsbError, match=r"val\.beton"):
            read_all(own_root, engine)
        flip_bit(path, offset, bit)


@pytest.mark.parametrize("checksums", [True, False])
def test_a_file_cut_short_anywhere_is_caught(own_root, engine, checksums):
    path = own_root / "beton/a/val.beton"
    if not checksums:
        forget_checksums(own_root)
    size = path.stat().st_size
    for length in (size - 1, size - 24, size - 200, size // 2, 2200, 2106, 100, 23, 0):
        os.truncate(path, length)
        with pytest.raises(DsbError, match=r"val\.beton.*truncated"):
            read_all(own_root, engine)


def test_truncation_during_a_loop_is_an_error_not_a_bus_error(own_root, engine):
    stream = iter(Loader("a", own_root, batch_size=4, resolution=16, engine=engine))
    next(stream)
    os.truncate(own_root / "beton/a/train.beton", 3000)
    with pytest.raises(DsbError, match=r"train\.beton, sample \d+: .*truncated"):
        for _ in range(20):
            next(stream)


def test_without_checksums_damage_gives_an_error_or_the_same_pixels_twice(own_root, engine):
    """Stale memory would differ from one reading to the next."""
    forget_checksums(own_root)
    path, random, errors = own_root / "beton/a/val.beton", np.random.default_rng(1), 0
    clean = path.read_bytes()
    for _ in range(120):
        damaged = np.frombuffer(clean, np.uint8).copy()
        at = random.integers(0, len(clean) - 8)
        damaged[at : at + 8] = random.choice([0, 255, *random.integers(0, 256, 6)], 8)
        path.write_bytes(damaged.tobytes())
        try:
            first = read_all(own_root, engine)
        except DsbError as error:
            assert "val.beton" in str(error)
            errors += 1
        else:
            assert torch.equal(first, read_all(own_root, engine))
    assert errors > 40


@pytest.mark.parametrize("name", ["manifest.json", "samples.parquet"])
@pytest.mark.parametrize("content", [None, b"", b"[]", b'{"format_version": 1}'])
def test_a_damaged_companion_file_is_named(own_root, name, content):
    path = own_root / "beton/a" / name
    path.unlink() if content is None else path.write_bytes(content)
    with pytest.raises(DsbError, match=name):
        read_all(own_root, "portable")


def test_another_sources_file_put_in_its_place_is_caught(own_root):
    (own_root / "beton/b/val.beton").replace(own_root / "beton/a/val.beton")
    with pytest.raises(DsbError, match="does not match"):
        read_all(own_root, "portable")


def test_a_newer_format_asks_for_an_upgrade(own_root):
    path = own_root / "beton/a/manifest.json"
    path.write_text(json.dumps({**json.loads(path.read_text()), "format_version": 2}))
    with pytest.raises(DsbError, match=r"format version 2.*Upgrade"):
        read_all(own_root, "portable")
