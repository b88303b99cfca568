"""What only a GPU can show, and the order of CUDA calls that it rests on."""

from itertools import islice
from unittest import mock

import numpy as np
import pytest
import torch

from ffcv_dsbias import Loader
from ffcv_dsbias.loader.backends.gpu import GpuDecodeBackend
from ffcv_dsbias.loader.plan.planner import StreamSpec
from ffcv_dsbias.loader.runtime.side_stream import SideStream

from support import batches, levels, need_ffcv, open_stream

SHAPE = {"batch_size": 48, "resolution": 64}


@pytest.fixture(params=["ffcv", "portable", "nvjpeg"])
def any_engine(request):
    if request.param == "ffcv":
        need_ffcv()
    return request.param


def test_the_consumer_waits_on_the_device_and_nvjpeg_waits_on_the_host(monkeypatch):
    cuda = mock.Mock()
    side, model = (mock.create_autospec(torch.cuda.Stream, instance=True) for _ in range(2))
    for name, part in {"side": side, "model": model}.items():
        cuda.attach_mock(part, name)
    monkeypatch.setattr(torch.cuda, "Stream", lambda *_, **__: side)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda _: model)
    side_stream = SideStream(torch.device("cuda", 0))
    cuda.decode.side_effect = ZeroDivisionError
    with pytest.raises(ZeroDivisionError):
        GpuDecodeBackend(None, 8, torch.bfloat16, side_stream, cuda.decode).resized(mock.Mock())
    ready = side_stream.mark()
    side_stream.hand_over(ready, cuda.images)
    assert [call[0] for call in cuda.mock_calls] == [
        *("side.synchronize", "decode", "side.record_event"),
        *("model.wait_event", "images.record_stream"),
    ]
    model.wait_event.assert_called_once_with(ready)
    cuda.images.record_stream.assert_called_once_with(model)


@pytest.mark.gpu
@pytest.mark.parametrize("split", ["train", "val"])
def test_each_engine_gives_the_cpus_batches(root, any_engine, split):
    options = {"augment": "crop" if any_engine == "nvjpeg" else "full", **SHAPE}
    loader = Loader("a,b,c", root, split, engine=any_engine, device="cuda", **options)
    assert (loader.engine, loader._stream.selection.backend.kernels) == (any_engine, "triton")
    expected = batches(10, "a,b,c", root, split, engine="portable", **options)
    for (images, targets), wanted in zip(islice(loader, 10), expected, strict=True):
        assert images.is_cuda and images.is_contiguous(memory_format=torch.channels_last)
        torch.testing.assert_close(targets.cpu(), wanted[1])
        error = np.abs(levels(images) - levels(wanted[0])).mean()
        assert error < (3 if any_engine == "nvjpeg" else 0.01)


@pytest.mark.gpu
@pytest.mark.parametrize("on_another_stream", [False, True])
def test_no_buffer_is_reused_under_a_slow_consumer(root, any_engine, on_another_stream):
    """Each batch is dropped on the host long before the GPU gets to read it."""
    loader = Loader("a,b,c", root, engine=any_engine, device="cuda", dtype=torch.bfloat16, **SHAPE)
    expected = [(images.cpu(), targets.cpu()) for images, targets in islice(loader, 30)]
    copies = []
    with torch.cuda.stream(torch.cuda.Stream() if on_another_stream else None):
        for images, targets in islice(loader, 30):
            torch.cuda._sleep(30_000_000)
            copies.append((images.clone(), targets.clone()))
    torch.cuda.synchronize()
    torch.testing.assert_close(copies, expected, rtol=0, atol=0, check_device=False)


@pytest.mark.gpu
def test_batches_keep_coming_while_the_models_stream_is_busy(root):
    stream = open_stream(root, StreamSpec(48, 64, "full", 0), torch.device("cuda", 0), "portable")
    parts = stream.training(0)
    for _ in range(40):  # so that no memory is left to allocate, which may wait for the device
        next(parts)
    torch.cuda.synchronize()
    torch.cuda.set_sync_debug_mode("error")
    try:
        torch.cuda._sleep(6_000_000_000)
        busy = torch.cuda.current_stream().record_event()
        for _ in range(8):
            next(parts)
        assert not busy.query()
    finally:
        torch.cuda.set_sync_debug_mode("default")
