import shutil
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from ffcv_dsbias import DsbError, train, write
from ffcv_dsbias.store.local_copy import local_copy
from ffcv_dsbias.store.source import Source

from support import flip_bit


@pytest.fixture
def copied(monkeypatch):
    """The name and starting offset of each copy that is made."""
    made, copy = [], shutil.copyfileobj

    def watched(reader, *rest):
        made.append((reader.name.rpartition("/")[2], reader.tell()))
        copy(reader, *rest)

    monkeypatch.setattr(shutil, "copyfileobj", watched)
    return made


def contents(source):
    return {path.name: path.read_bytes() for path in source.folder.iterdir()}


def test_many_callers_make_one_copy(root, tmp_path, copied):
    source = Source(root, "a")
    with ThreadPoolExecutor(6) as pool:
        copies = list(pool.map(lambda _: local_copy(source, tmp_path), range(6)))
    assert len(copied) == 4 and all(contents(copy) == contents(source) for copy in copies)


def test_a_cut_short_copy_goes_on_and_a_wrong_one_starts_over(root, tmp_path, copied):
    source = Source(root, "a")
    folder = local_copy(source, tmp_path).folder
    for name, start in (
        ("train.beton", contents(source)["train.beton"][:999]),
        ("val.beton", b"no"),
    ):
        (folder / name).unlink()
        (folder / f".{name}.partial").write_bytes(start)
    copied.clear()
    assert contents(local_copy(source, tmp_path)) == contents(source)
    assert copied == [("train.beton", 999), ("val.beton", 2), ("val.beton", 0)]


@pytest.mark.parametrize("manifest", [True, False])
def test_a_source_that_was_written_again_is_copied_again(own_root, tmp_path, manifest):
    for seed in (1, 2):
        folder = write("a", root=own_root, seed=seed, overwrite=True)
        for name in () if manifest else ("manifest.json", "samples.parquet"):
            (folder / name).unlink()
        source = Source(own_root, "a")
        assert contents(local_copy(source, tmp_path / "scratch")) == contents(source)


def test_a_damaged_original_and_a_full_disk_are_named(own_root, tmp_path, monkeypatch):
    flip_bit(own_root / "beton/a/train.beton", 9000)
    with pytest.raises(DsbError, match=r"train\.beton failed its checksum"):
        local_copy(Source(own_root, "a"), tmp_path / "scratch")
    assert not list(tmp_path.glob("scratch/*/beton/a/*beton*"))
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=10))
    with pytest.raises(DsbError, match=r"needs .* GB in .*data\.stage_dir"):
        local_copy(Source(own_root, "b"), tmp_path / "scratch")


def test_a_run_reads_the_copy_and_damage_there_names_its_remedy(tiny, tmp_path, monkeypatch):
    options = {**tiny, "data.stage_dir": "$NODE_DISK/stage"}
    with pytest.raises(DsbError, match="not set here"):
        train("small_cpu.yaml", options)
    monkeypatch.setenv("NODE_DISK", str(tmp_path))
    plain = train("small_cpu.yaml", {**tiny, "run.dir": tmp_path / "plain"})
    assert train("small_cpu.yaml", options)["confusion"] == plain["confusion"]
    flip_bit(next(tmp_path.glob("stage/a-*/beton/a/train.beton")), 9000)
    with pytest.raises(DsbError, match=r"It is a copy: delete .*stage/a-"):
        train("small_cpu.yaml", {**options, "run.dir": tmp_path / "again", "training.steps": 9})
