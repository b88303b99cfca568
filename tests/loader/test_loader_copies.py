"""A Loader that is copied, pickled or forked, or whose files change under it."""

import copy
import os
import pickle
import shutil
import signal
from itertools import islice

import pytest
import torch

from ffcv_dsbias import DsbError, Loader, write

from support import flip_bit

OPTIONS = {"batch_size": 6, "resolution": 16, "seed": 3, "start_step": 2, "workers": 1}


def first_images(loader):
    loader.set_epoch(1)
    return torch.cat([images for images, _ in islice(loader, 2)])


def drop_manifest(folder):
    (folder / "manifest.json").unlink()
    (folder / "samples.parquet").unlink()


def test_an_unpickled_loader_gives_the_same_batches_or_refuses_other_images(own_root, engine):
    loader = Loader("a,b", own_root, engine=engine, **OPTIONS)
    pickled = pickle.dumps(loader)
    assert torch.equal(first_images(pickle.loads(pickled)), first_images(loader))
    write("a", root=own_root, seed=1, overwrite=True)
    for content in (pickled, pickle.dumps(loader)):
        with pytest.raises(DsbError, match="holds other images or labels for a, b"):
            pickle.loads(content)


def test_a_loader_and_its_copies_outlive_their_sources(own_root, engine):
    loader = Loader("a,b", own_root, engine=engine, **OPTIONS)
    expected = first_images(loader)
    shutil.rmtree(own_root / "beton")
    for same in (loader, copy.copy(loader), copy.deepcopy(loader)):
        assert torch.equal(first_images(same), expected)


def test_a_file_without_checksums_that_is_overwritten_in_place_stops_the_loader(own_root):
    folder = write("a", root=own_root, quality="raw", overwrite=True)
    drop_manifest(folder)
    os.utime(folder / "train.beton", (1, 1))
    loader = Loader("a", own_root, **OPTIONS)
    flip_bit(folder / "train.beton", 9000)
    with pytest.raises(DsbError, match="changed while it was being read"):
        first_images(loader)


@pytest.mark.filterwarnings("ignore:.*use of fork")
def test_an_iterator_raises_in_a_forked_child_and_goes_on_in_the_parent(root, engine):
    batches = iter(Loader("a,b", root, engine=engine, **OPTIONS))
    next(batches)
    child = os.fork()
    if not child:
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(20)
        try:
            next(batches)
        except DsbError:
            os._exit(0)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0
    assert len(list(islice(batches, 10))) == 10
