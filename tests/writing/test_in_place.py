"""A folder's images go straight to their places, and the bytes are those that copying gives."""

import itertools
import shutil
import threading
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import pytest

from ffcv_dsbias import DsbError, write
from ffcv_dsbias.beton import writer
from ffcv_dsbias.beton.source import Source
from ffcv_dsbias.sources.contents import Contents
from ffcv_dsbias.writing import assemble, draw, fetch, in_place, journal, space, staging

from support import fill_folder, flip_bit, keys, tree

OPTIONS = {"n": 40, "n_val": 6, "workers": 1}


@pytest.fixture(autouse=True)
def _small_parts(monkeypatch):
    monkeypatch.setattr(writer, "_SMALLEST_PAGE", 8192)
    monkeypatch.setattr(fetch, "_FILES_AT_ONCE", 4)
    monkeypatch.setattr(journal, "SECONDS_BETWEEN_COMMITS", 0)
    monkeypatch.setattr(staging, "_WORTH_KEEPING", 0)


@pytest.fixture
def folder(tmp_path):
    """With copies and broken files, so that candidates are passed over."""
    folder = fill_folder(tmp_path / "images", 54)
    for number, path in enumerate(sorted(folder.rglob("*.jpg"))[:8]):
        shutil.copy(path, folder / f"copy{number}.jpg")
        (folder / f"broken{number}.jpg").write_bytes(path.read_bytes()[:300])
    return folder


@pytest.fixture
def check(folder, tmp_path, monkeypatch):
    """Writes, compares with a fresh write that copies all, and counts the images copied."""

    def check(**changes):
        options, put, copied = OPTIONS | changes, writer.BetonWriter.put, []
        with monkeypatch.context() as patch:
            patch.setattr(writer.BetonWriter, "put", lambda *a: copied.append(1) or put(*a))
            found = tree(write("a", path=folder, root=tmp_path, **options))
            count = len(copied) - options["n_val"]
            patch.setattr(draw, "is_loose", lambda _: False)
            assert found == tree(write("a", path=folder, root=tmp_path / "copied", **options))
        return count

    return check


def interrupt(monkeypatch, folder, owner, name, call=1):
    real, calls = getattr(owner, name), itertools.count(1)

    def failing(*arguments):
        if next(calls) >= call:
            raise KeyboardInterrupt
        return real(*arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(owner, name, failing)
        patch.setattr(fetch, "until_one_fails", lambda work, *_: work(0))  # at a set point
        write("a", path=folder, root=folder.parent, **OPTIONS)


@pytest.mark.parametrize("changes", [{}, {"n": None}, {"workers": 3, "quality": "raw"}])
def test_no_training_image_is_copied(check, changes):
    assert check(**changes) == 0


def test_a_slow_file_holds_the_others_back_only_so_far(check, folder, tmp_path, monkeypatch):
    slow = keys(write("b", path=folder, root=tmp_path, **OPTIONS), "train")[10]
    read, let_go, passed = Contents._read_whole, in_place.InPlace.let_go, threading.Event()

    def slowly(self, file):
        assert file != slow or passed.wait(60)
        return read(self, file)

    monkeypatch.setattr(Contents, "_read_whole", slowly)
    monkeypatch.setattr(in_place.InPlace, "let_go", lambda self: (let_go(self), passed.set())[0])
    monkeypatch.setattr(in_place, "_MOST_HELD_BYTES", 1)
    assert check() >= 30


@pytest.mark.parametrize(
    ("owner", "name", "call", "all_in_place"),
    [
        (journal.Journal, "_put", 30, False),
        (assemble.Assembly, "_save_state", 1, True),
        (Path, "rename", 1, True),
        (writer.BetonWriter, "finish", 1, True),
    ],
)
def test_an_interrupted_write_keeps_what_is_in_place(
    check, folder, monkeypatch, owner, name, call, all_in_place
):
    interrupt(monkeypatch, folder, owner, name, call)
    copied = check()
    assert copied == 0 if all_in_place else 0 < copied < 30


@pytest.mark.parametrize("renamed", [False, True])
@pytest.mark.parametrize("changes", [{"n": 35}, {"n": 20}, {"n": 46}, {"n_val": 12}])
def test_a_changed_command_is_not_mixed_with_it(check, folder, monkeypatch, renamed, changes):
    interrupt(
        monkeypatch, folder, *((writer.BetonWriter, "finish") if renamed else (Path, "rename"))
    )
    check(**changes)


def test_an_image_that_is_no_longer_drawn_leaves_no_trace(check, folder, tmp_path, monkeypatch):
    """It was the last of its page, so the images after it are where they belong without it."""
    whole = write("b", path=folder, root=tmp_path, **OPTIONS)
    entries = Source.at(whole).open("train").entries[["offset", "size"]].tolist()
    last = next(
        index
        for index, ((start, _), (offset, size)) in enumerate(itertools.pairwise(entries))
        if writer.next_place(start, size) == offset
    )
    interrupt(monkeypatch, folder, assemble.Assembly, "_take_over")
    (folder / keys(whole, "train")[last]).write_bytes(b"spoilt")
    assert check() == 1


def test_damage_while_no_process_ran_is_found(check, folder, tmp_path, monkeypatch):
    interrupt(monkeypatch, folder, assemble.Assembly, "_take_over")
    path = max(tmp_path.glob("beton/.a.work/*/*.segment"), key=lambda path: path.stat().st_size)
    flip_bit(path, path.stat().st_size - 9)
    with pytest.raises(DsbError, match="damaged on the disk"):
        check()
    assert check() == 1


@pytest.mark.parametrize(("n", "moved"), [(40, False), (20, True)])
def test_the_room_for_a_copy_is_checked_first(folder, tmp_path, monkeypatch, n, moved):
    """There is room for the validation images, which are always copied, and for no more."""
    whole = Source.at(write("b", path=folder, root=tmp_path, **OPTIONS))
    room = SimpleNamespace(free=int(whole.open("val").entries["size"].sum()))
    interrupt(monkeypatch, folder, assemble.Assembly, "_take_over")
    monkeypatch.setattr(space.Watch, "_check", lambda _: None)
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "disk_usage", lambda _: room)
        patch.setattr(fetch.Fetcher, "fetch", lambda *_, **__: pytest.fail("prepared again"))
        with pytest.raises(DsbError, match="Make room") if moved else nullcontext():
            write("a", path=folder, root=tmp_path, **OPTIONS | {"n": n})
        if moved:
            room.free = int(whole.open("train").entries["size"][:n].sum())
            write("a", path=folder, root=tmp_path, **OPTIONS | {"n": n})
    assert keys(tmp_path / "beton/a", "train") == keys(whole.folder, "train")[:n]
