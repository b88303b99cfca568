"""Kills, full disks and dying workers change nothing in the result."""

import errno
import shutil
import subprocess
import sys
from types import SimpleNamespace

import pytest

from ffcv_dsbias import DsbError, write
from ffcv_dsbias.images import workers
from ffcv_dsbias.readers.contents import Contents
from ffcv_dsbias.store.manifest import Manifest
from ffcv_dsbias.store.writer import BetonWriter
from ffcv_dsbias.writer.fetch import journal
from ffcv_dsbias.writer.scan import scanner

from support import jpeg_of, keys, picture, rows, tar_of, tree

OPTIONS = {"n": 40, "n_val": 8, "workers": 2}
KILLED = """
import importlib, itertools, os, sys
from ffcv_dsbias import write
from ffcv_dsbias.writer.fetch import fetcher, journal
from ffcv_dsbias.writer.scan import scanner
journal.SECONDS_BETWEEN_COMMITS = scanner.SECONDS_BETWEEN_SAVES = 0
journal.SEGMENT_BYTES, scanner._BATCH, fetcher._FILES_AT_ONCE = 5000, 4, 4
module, owner, name = sys.argv[3].split(":")
owner = getattr(importlib.import_module("ffcv_dsbias." + module), owner)
real, calls = getattr(owner, name), itertools.count(1)
fatal = int(sys.argv[4])
setattr(owner, name, lambda *a: os.kill(os.getpid(), 9) if next(calls) == fatal else real(*a))
write("a", path=sys.argv[1], root=sys.argv[2], n=40, n_val=8, workers=2)
"""


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shards")
    for shard in range(3):
        members = {f"{i}.jpg": jpeg_of(picture([shard, i])) for i in range(18)}
        members |= {"broken.jpg": b"no", "copy.jpg": members["0.jpg"]}
        (folder / f"{shard}.tar").write_bytes(tar_of(members, "gz" if shard else ""))
    return folder


@pytest.fixture(scope="module")
def expected(shards, tmp_path_factory):
    return tree(write("a", path=shards, root=tmp_path_factory.mktemp("alone"), **OPTIONS))


@pytest.fixture
def work(monkeypatch):
    """Counts the images that this process lists and prepares."""
    done = SimpleNamespace(listed=[], prepared=[])
    admit, prepare = Contents.admit, workers.Workers.prepare
    monkeypatch.setattr("ffcv_dsbias.writer.scan.reading.companion_words", lambda *_: [])
    monkeypatch.setattr(Contents, "admit", lambda *a: done.listed.append(1) or admit(*a))
    monkeypatch.setattr(
        workers.Workers, "prepare", lambda *a: done.prepared.extend(a[1]) or prepare(*a)
    )
    return done


@pytest.mark.parametrize(
    ("where", "call", "most_listed", "most_prepared"),
    [
        ("readers.contents:Contents:admit", 31, 32, 60),
        ("writer.fetch.journal:Journal:add", 12, 0, 30),
        ("store.writer:BetonWriter:put", 25, 0, 0),
        ("store.writer:BetonWriter:put", 44, 0, 0),
        ("store.manifest:Manifest:save", 1, 0, 0),
    ],
)
def test_a_kill_at_any_stage_loses_little_and_changes_no_byte(
    shards, expected, tmp_path, work, where, call, most_listed, most_prepared
):
    command = [sys.executable, "-c", KILLED, shards, tmp_path, where, str(call)]
    assert subprocess.run(command, capture_output=True).returncode == -9
    assert not (tmp_path / "beton/a").exists()
    assert tree(write("a", path=shards, root=tmp_path, **OPTIONS)) == expected
    assert len(work.listed) <= most_listed and len(work.prepared) <= most_prepared
    assert [path.name for path in (tmp_path / "beton").iterdir() if path.is_dir()] == ["a"]


def fail_at(monkeypatch, owner, name, call, shards, root):
    real, calls = getattr(owner, name), []

    def failing(*arguments):
        calls.append(1)
        if len(calls) >= call:
            raise OSError(errno.ENOSPC, "No space left on device")
        return real(*arguments)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(journal, "SECONDS_BETWEEN_COMMITS", 0)
        patch.setattr(journal, "SEGMENT_BYTES", 3000)
        patch.setattr(owner, name, failing)
        write("a", path=shards, root=root, **OPTIONS)


@pytest.mark.parametrize(
    "fault", [(scanner.Scan, "_save", 1), (journal.Journal, "_put", 30), (BetonWriter, "finish", 2)]
)
def test_a_full_disk_changes_no_byte_even_with_a_torn_journal(
    shards, expected, tmp_path, monkeypatch, fault
):
    fail_at(monkeypatch, *fault, shards, tmp_path)
    for path in tmp_path.glob("beton/.a.work/*/journal"):
        path.write_bytes(path.read_bytes() + bytes(300))
    assert tree(write("a", path=shards, root=tmp_path, **OPTIONS)) == expected


@pytest.mark.parametrize("change", [{"n": 30}, {"n_val": 3}, {"seed": 1}, {"quality": 50}, {}])
def test_a_changed_command_or_source_is_not_mixed_with_the_old_work(
    shards, tmp_path, monkeypatch, change
):
    shards = shutil.copytree(shards, tmp_path / "shards")
    fail_at(monkeypatch, BetonWriter, "put", 35, shards, tmp_path / "cut")
    if not change:
        (shards / "0.tar").write_bytes(tar_of({f"{i}.jpg": jpeg_of(picture(i)) for i in range(18)}))
    resumed, fresh = (
        write("a", path=shards, root=tmp_path / r, **OPTIONS | change) for r in ("cut", "new")
    )
    assert tree(resumed) == tree(fresh)


def test_a_damaged_segment_costs_only_its_own_images(shards, expected, tmp_path, monkeypatch, work):
    fail_at(monkeypatch, BetonWriter, "put", 40, shards, tmp_path)
    work.prepared.clear()
    monkeypatch.setattr("ffcv_dsbias.writer.staging._WORTH_KEEPING", 0)
    for path in tmp_path.glob("beton/.a.work/*/*.segment"):
        path.write_bytes(bytes(path.stat().st_size))
    failures = 0
    while not (tmp_path / "beton/a").exists():
        try:
            write("a", path=shards, root=tmp_path, **OPTIONS)
        except DsbError as error:
            failures += 1
            assert "damaged on the disk" in str(error) and failures < 12
    assert tree(tmp_path / "beton/a") == expected and 0 < len(work.prepared) < 30


def test_too_little_space_is_found_before_the_work_and_the_estimate_is_close(
    tmp_path, monkeypatch, work
):
    (tmp_path / "0.tar").write_bytes(
        tar_of({f"{i}.jpg": jpeg_of(picture(i, 60, 50)) for i in range(400)})
    )
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=10**6))
    with pytest.raises(DsbError, match=r"about 3\.[6-8] MB, and 7\.\d MB while.*Make room"):
        write("a", path=tmp_path / "0.tar", root=tmp_path, quality="raw", workers=1)
    assert len(work.prepared) < 120


def test_an_image_that_kills_its_worker_costs_only_itself(tmp_path, monkeypatch):
    code = """
import os
from ffcv_dsbias.images import worker
real = worker.prepare
worker.prepare = lambda data, *rest: os.abort() if data.endswith(b"poison") else real(data, *rest)
worker.serve()
"""
    monkeypatch.setattr(workers, "_CODE", code)
    members = {f"{i}.jpg": jpeg_of(picture(i)) for i in range(20)}
    members["7.jpg"] += b"poison"
    (tmp_path / "0.tar").write_bytes(tar_of(members))
    folder = write("a", path=tmp_path / "0.tar", root=tmp_path)
    assert Manifest.load(folder).skips == {"crashed": 1}
    assert len(rows(folder)) == 19 and "0.tar/7.jpg" not in keys(folder)
