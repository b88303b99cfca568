import gc
import os
import shutil
import threading
from pathlib import Path

import psutil
import pytest

from ffcv_dsbias import DsbError, write
from ffcv_dsbias.store import snapshot
from ffcv_dsbias.store.held_file import HeldFile
from ffcv_dsbias.store.local_copy import local_copy
from ffcv_dsbias.store.source import Source, open_sources

from support import keys


def replace_with_b(root):
    """Swap the folder of source a for b's, as a writer does."""
    (root / "beton/a").rename(root / "beton/.a.old")
    (root / "beton/b").rename(root / "beton/a")
    shutil.rmtree(root / "beton/.a.old")


def test_an_open_source_keeps_its_version_when_it_is_written_again(root, own_root, tmp_path):
    source = Source(own_root, "a")
    write("a", root=own_root, n=9, n_val=2, seed=1, overwrite=True)
    for held in (source, local_copy(source, tmp_path / "scratch")):
        assert held.column("val", "key").tolist() == keys(root / "beton/a", "val")
        assert held.table()["key"].to_pylist() == keys(root / "beton/a")
        assert len(held.open("train")) == 20
        assert list(held.find_damage()) == []


@pytest.mark.parametrize(
    "last_opened", ["train.beton", "val.beton", "samples.parquet", "manifest.json"]
)
def test_a_source_replaced_while_it_is_opened_is_the_new_one_throughout(
    own_root, monkeypatch, last_opened
):
    def open_and_replace(path):
        file = HeldFile(path)
        if path.name == last_opened and (own_root / "beton/b").exists():
            replace_with_b(own_root)
        return file

    monkeypatch.setattr(snapshot, "HeldFile", open_and_replace)
    source = Source(own_root, "a")
    assert source.manifest.name == "b"
    assert list(source.find_damage()) == []


def test_a_source_is_waited_for_between_a_writers_two_renames(own_root, monkeypatch):
    rename = Path.rename
    opened = []
    reader = threading.Thread(target=lambda: opened.extend(open_sources(own_root, ["a"])))

    def rename_and_linger(path, target):
        rename(path, target)
        if path == (own_root / "beton/a").resolve():
            reader.start()
            reader.join(0.1)

    monkeypatch.setattr(Path, "rename", rename_and_linger)
    write("a", root=own_root, n=9, n_val=2, overwrite=True)
    reader.join()
    assert len(opened[0].open("train")) == 9


def test_a_table_that_is_overwritten_in_place_is_refused_and_a_touched_one_is_read(own_root):
    source = Source(own_root, "a")
    table = source.folder / "samples.parquet"
    os.utime(table, (1, 1))
    assert len(source.column("val", "key")) == 7
    shutil.copyfile(own_root / "beton/b/samples.parquet", table)
    with pytest.raises(DsbError, match="changed after the source was opened"):
        source.column("val", "key")


def test_a_source_takes_four_descriptors_and_gives_them_back_at_once(root):
    process = psutil.Process()
    gc.collect()
    before = process.num_fds()
    source = Source(root, "a")
    files = [source.open("train") for _ in range(5)]
    assert process.num_fds() == before + 4
    del source, files
    assert process.num_fds() == before
