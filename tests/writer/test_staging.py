import errno
import os
from pathlib import Path

import pytest

from ffcv_dsbias import DsbError, write
from ffcv_dsbias.common.files import is_locked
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


def test_a_source_that_is_open_on_nfs_can_be_replaced_again_and_again(own_root, monkeypatch):
    """NFS renames a deleted file that is open to .nfsXXXX, which cannot be moved or deleted."""
    folder = own_root / "beton/a"
    unlink, rename = os.unlink, os.rename

    def guarded_rename(old, new, **folders):
        if Path(old).name.startswith(".nfs"):
            raise OSError(errno.EBUSY, "Device or resource busy")
        rename(old, new, **folders)

    def nfs_unlink(path, *, dir_fd=None):
        if not os.path.samestat(os.stat(path, dir_fd=dir_fd), os.fstat(held.fileno())):
            return unlink(path, dir_fd=dir_fd)
        guarded_rename(path, Path(path).with_name(".nfs01"), src_dir_fd=dir_fd, dst_dir_fd=dir_fd)

    with (folder / "train.beton").open("rb") as held, monkeypatch.context() as patch:
        patch.setattr(os, "unlink", nfs_unlink)
        patch.setattr(os, "rename", guarded_rename)
        for n in (5, 10):
            assert len(rows(write("a", root=own_root, n=n, overwrite=True), "train")) == n
        assert len(list(own_root.rglob(".nfs01"))) == 1
    write("a", root=own_root, n=5, overwrite=True)
    assert not any(path.is_dir() for path in own_root.glob("beton/.*"))


@pytest.mark.parametrize("number", [errno.ENOSYS, errno.ENOLCK])
def test_a_file_system_without_flock_is_named_before_any_work(tmp_path, monkeypatch, number):
    def flock(*_):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr("fcntl.flock", flock)
    with pytest.raises(DsbError, match=r"has no flock.*Lustre"), staged(tmp_path / "a", False):
        pass
    assert not is_locked(tmp_path / ".a.lock") and not (tmp_path / ".a.work").exists()
