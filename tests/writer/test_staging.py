import pytest

from ffcv_dsbias import DsbError, write
from ffcv_dsbias.store.writer import BetonWriter
from ffcv_dsbias.writer.staging import staged

from support import rows


def content(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_source_is_replaced_only_with_overwrite_and_other_files_survive(own_root):
    folder = own_root / "beton/a"
    (folder / "notes.txt").write_text("mine")
    before = content(folder)
    with pytest.raises(DsbError, match="--overwrite"):
        write("a", root=own_root, n=5)
    assert content(folder) == before
    write("a", root=own_root, n=5, overwrite=True)
    assert (len(rows(folder)), (folder / "notes.txt").read_text()) == (6, "mine")


def test_a_failed_overwrite_leaves_the_old_source_whole(own_root, monkeypatch):
    before = content(own_root / "beton/a")

    def disk_full(self):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(BetonWriter, "finish", disk_full)
    with pytest.raises(OSError, match="No space"):
        write("a", root=own_root, n=5, overwrite=True)
    assert content(own_root / "beton/a") == before


def test_a_kill_between_the_two_renames_loses_nothing(own_root):
    before = content(own_root / "beton/a")
    (own_root / "beton/a").rename(own_root / "beton/.a.old")
    with pytest.raises(DsbError, match="already holds a source"):
        write("a", root=own_root)
    assert content(own_root / "beton/a") == before


def test_a_second_writer_of_one_source_is_refused(own_root):
    with pytest.raises(DsbError, match="Another process"), staged(own_root / "beton/a", True):
        write("a", root=own_root, overwrite=True)


def test_a_source_that_is_a_link_stays_one(own_root, tmp_path):
    (own_root / "beton/a").rename(tmp_path / "other disk")
    (own_root / "beton/a").symlink_to(tmp_path / "other disk")
    write("a", root=own_root, n=5, overwrite=True)
    assert len(rows(tmp_path / "other disk")) == 6
