"""The public Loader's promises."""

import gc
import os
import threading
import time
import weakref
from itertools import islice

import numpy as np
import psutil
import pytest
import torch

from ffcv_dsbias import DsbError, Loader, write
from ffcv_dsbias.loader.plan.planner import Planner, StreamSpec
from ffcv_dsbias.loader.runtime import batches as batch_making

from support import batches, need_ffcv, open_stream, python

SMALL = {"batch_size": 6, "resolution": 16}


def loader_threads():
    return [thread for thread in threading.enumerate() if thread.name.startswith("dsb-loader")]


def test_batches_are_channels_last_floats_with_hard_or_soft_targets(root, engine):
    ((images, soft),) = batches(1, ["a", "b", "c"], root, engine=engine, **SMALL)
    assert (images.shape, images.dtype) == ((6, 3, 16, 16), torch.float32)
    assert images.is_contiguous(memory_format=torch.channels_last)
    torch.testing.assert_close(soft.sum(dim=1), torch.ones(6))
    ((_, hard),) = batches(1, "a,b,c", root, augment="crop", engine=engine, **SMALL)
    assert (hard.dtype, sorted(hard.tolist())) == (torch.int64, [0, 0, 1, 1, 2, 2])


def test_validation_yields_every_image_once_with_targets_in_the_order_given(root, engine):
    loader = Loader("c,a", root, "val", engine=engine, **SMALL)
    images, targets = (torch.cat(parts) for parts in zip(*loader, strict=True))
    assert (len(loader), loader.engine, targets.tolist()) == (3, engine, [0] * 6 + [1] * 7)
    assert len(images.flatten(1).unique(dim=0)) == 13
    ((alone, _),) = Loader("a", root, "val", resolution=16, engine=engine)
    assert torch.equal(images[6:], alone)


def test_an_endless_loader_starts_at_start_step_and_never_rewinds(root, engine):
    loader = Loader("a,b", root, engine=engine, start_step=40, endless=True, **SMALL)
    expected = batches(42, "a,b", root, engine=engine, **SMALL)[40:]
    torch.testing.assert_close([next(iter(loader)), next(iter(loader))], expected, rtol=0, atol=0)
    ((other, _),) = batches(1, "a,b", root, engine=engine, start_step=40, seed=1, **SMALL)
    assert not torch.equal(other, expected[0][0])


def test_the_caller_owns_what_it_keeps_even_as_a_view(root, engine):
    stream = iter(Loader("a,b", root, engine=engine, endless=True, **SMALL))
    views = [next(stream)[0][2, 1], next(stream)[0].numpy()[1:], next(stream)[0].detach()]
    copies = [np.array(view.tolist()) for view in views]
    for _ in range(30):
        next(stream)[0].zero_()
    for view, copy in zip(views, copies, strict=True):
        np.testing.assert_array_equal(view.tolist(), copy)


def test_leaving_a_loop_early_frees_threads_buffers_and_files(root, engine, monkeypatch):
    handed_out = []
    take = batch_making._Recycler.take

    def watched_take(self, count):
        array = take(self, count)
        handed_out.append(weakref.ref(array.base.obj))
        return array

    monkeypatch.setattr(batch_making._Recycler, "take", watched_take)
    gc.collect()
    files = psutil.Process().num_fds()
    gc.disable()  # none of it may wait for the cycle collector
    try:
        loader = Loader("a,b,c", root, engine=engine, **SMALL)
        assert not loader_threads()
        for wait in (0, 0.1):
            for _batch in loader:
                time.sleep(wait)
                break
            assert not loader_threads()
        del loader, _batch
        assert handed_out and all(reference() is None for reference in handed_out)
        assert psutil.Process().num_fds() <= files  # an earlier test's may close meanwhile
    finally:
        gc.enable()


@pytest.mark.parametrize(
    ("owner", "name"), [(Planner, "_look_up"), (batch_making._Recycler, "take")]
)
def test_an_error_in_the_producer_reaches_the_caller(root, engine, monkeypatch, owner, name):
    monkeypatch.setattr(owner, name, lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        batches(1, "a", root, engine=engine, **SMALL)
    assert not loader_threads()


def test_an_error_in_a_worker_reaches_the_caller(root, engine):
    loader = Loader("a", root, engine=engine, **SMALL)
    loader._stream.engine.work = lambda *_: 1 / 0
    with pytest.raises(ZeroDivisionError):
        next(iter(loader))
    assert not loader_threads()


def test_reading_works_where_there_is_no_preadv(root, monkeypatch):
    expected = batches(2, "a,b", root, engine="portable", **SMALL)
    monkeypatch.delattr(os, "preadv")
    torch.testing.assert_close(batches(2, "a,b", root, engine="portable", **SMALL), expected)


def test_the_ffcv_engine_leaves_ffcv_alone_and_a_live_loop_does_not_block_exit(root):
    need_ffcv()
    code = """
import sys, torch
from ffcv_dsbias import Loader
torch.cuda.is_available = lambda: True  # touching CUDA would now raise, or take a GPU's memory
torch.set_num_threads(77)
stream = iter(Loader("a", sys.argv[1], resolution=16, engine="ffcv", workers=99, endless=True))
next(stream)
print(torch.get_num_threads(), "ffcv" in sys.modules)
assert not torch.cuda.is_initialized()
"""
    assert python(code, root).stdout == "77 False\n"


def test_without_ffcv_auto_falls_back_says_so_once_and_imports_no_gpu_code(root):
    code = """
import sys
sys.modules["ffcv"] = None
from ffcv_dsbias import DsbError, Loader
print(Loader("a", sys.argv[1]).engine, Loader("b", sys.argv[1]).engine)
try:
    Loader("a", sys.argv[1], engine="ffcv")
except DsbError as error:
    print(error)
next(iter(Loader("a", sys.argv[1], batch_size=2, resolution=8)))
assert "ffcv_dsbias.loader.gpu" not in sys.modules
"""
    done = python(code, root)
    assert done.stdout.startswith("portable portable\n") and "'.[ffcv]'" in done.stdout
    assert done.stderr.count("portable engine") == 1


def test_mixed_storage_settings_draw_a_warning(own_root):
    write("a", root=own_root, quality=50, overwrite=True)
    with pytest.warns(UserWarning, match="different settings"):
        Loader("a,b", own_root, engine="portable")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sources": "a,zz"}, "dsb-write --source zz"),
        ({"sources": "a,a"}, "listed twice"),
        ({"sources": ["a b"]}, "cannot name a source"),
        ({"sources": ["no/such"]}, "neither a folder nor a .beton file"),
        ({"sources": []}, "No sources"),
        ({"split": "test"}, "one of train, val"),
        ({"augment": "ful"}, "Did you mean full"),
        ({"engine": "dali"}, "one of auto"),
        ({"batch_size": 0}, "batch_size must be"),
        ({"resolution": 2.5}, "resolution must be"),
        ({"workers": -1}, "workers must be"),
        ({"dtype": torch.int64}, "dtype must be"),
        ({"seed": -1}, "seed must be"),
        ({"device": "gpu"}, "device 'gpu' cannot be used"),
    ],
)
def test_the_loader_names_a_bad_argument(root, options, message):
    with pytest.raises(DsbError, match=message):
        Loader(**{"sources": "a", "root": root, **options})


@pytest.mark.parametrize(
    ("micro_batch", "side", "rows"),
    [(128, 224, 128), (48, 224, 384), (100, 224, 300), (8, 1024, 8), (999, 224, 999)],
)
def test_a_steps_parts_keep_to_the_memory_budget(root, monkeypatch, micro_batch, side, rows):
    stream = open_stream(root, StreamSpec(4096, side, "full", 0), torch.device("cpu"), "portable")
    monkeypatch.setattr(stream, "run", lambda plans, size, **_: (plans, size))
    monkeypatch.setattr("ffcv_dsbias.loader.stream._as_pairs", lambda made: made)
    plans, size = stream.training(0, micro_batch)
    ahead = max(len(plan) for plan in islice(plans, 40)) * stream._batches_ahead(size)
    assert size == rows and (ahead * side * side * 12 <= 300e6 or micro_batch == 999)


@pytest.mark.parametrize(("cores", "threads"), [(2, 2), (4, 4), (5, 4), (16, 15)])
def test_the_training_thread_keeps_a_core_where_there_are_enough(root, monkeypatch, cores, threads):
    monkeypatch.setattr("ffcv_dsbias.common.host.allowed_cores", lambda: cores)
    assert Loader("a", root)._stream._workers == threads
    assert Loader("a", root, workers=cores)._stream._workers == cores
