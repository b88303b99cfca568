"""Which engine and kernels run, and the start-up check behind that."""

import sys

import pytest
import torch

from ffcv_dsbias import DsbError, Loader, train, write
from ffcv_dsbias.loader.backends import select
from ffcv_dsbias.loader.backends.cpu import CpuBackend
from ffcv_dsbias.loader.backends.gpu import GpuAugmentBackend, GpuDecodeBackend
from ffcv_dsbias.loader.engines import nvjpeg_engine
from ffcv_dsbias.loader.plan.operations import POSTERIZE, SKIP
from ffcv_dsbias.loader.plan.planner import StreamSpec
from ffcv_dsbias.store.reader import BetonFile

from support import batches, crash_at, flip_bit, open_stream

CPU = torch.device("cpu")
SMALL = StreamSpec(6, 12, "full", 0)


@pytest.fixture
def root(root, thumbnails):
    return root if torch.cuda.is_available() else thumbnails


@pytest.fixture
def as_on_a_gpu(monkeypatch, triton_device):
    monkeypatch.setattr(select, "_wants_triton", lambda _: True)
    return triton_device


@pytest.fixture(params=["torchcodec", "torchvision"])
def decoder(request, monkeypatch):
    if request.param == "torchcodec":
        if not hasattr(pytest.importorskip("torchcodec.decoders"), "decode_jpeg"):
            pytest.skip("this TorchCodec has no JPEG decoder")
    else:
        monkeypatch.setitem(sys.modules, "torchcodec.decoders", None)
    nvjpeg_engine.find_decoder.cache_clear()
    yield request.param
    nvjpeg_engine.find_decoder.cache_clear()


def test_on_a_cpu_nvjpeg_gives_the_other_engines_pixels_with_either_decoder(root, decoder):
    assert open_stream(root, SMALL, CPU, "nvjpeg").engine.package == decoder
    for split in ("train", "val"):
        actual, expected = (
            batches(2, "a,b,c", root, split, 9, 24, engine=name) for name in ("nvjpeg", "portable")
        )
        torch.testing.assert_close(actual, expected, rtol=0, atol=0)


def test_auto_decodes_on_the_host_even_with_one_core(root, as_on_a_gpu, monkeypatch):
    monkeypatch.setattr(select, "check", lambda *_: 0.0)
    stream = open_stream(root, SMALL, as_on_a_gpu, workers=1)
    assert isinstance(stream.selection.backend, GpuAugmentBackend)
    assert stream.engine.name != "nvjpeg"


def test_images_that_nvjpeg_would_treat_unequally_are_decoded_on_the_host(own_root, notices):
    for name, quality in (("b", "raw"), ("c", "keep")):
        write(name, root=own_root, quality=quality, overwrite=True)
    for name in ("manifest.json", "samples.parquet"):
        (own_root / "beton/a" / name).unlink()
    assert all(Loader(name, own_root, engine="nvjpeg").engine != "nvjpeg" for name in "abc")
    assert notices.text.count("The host decodes in place of nvjpeg") == 3


@pytest.mark.parametrize(("before", "after"), [("nvjpeg", "auto"), ("auto", "nvjpeg")])
def test_a_run_keeps_the_decoder_that_it_began_with(tiny, monkeypatch, before, after):
    monkeypatch.setattr(select, "_wants_triton", lambda _: True)
    monkeypatch.setattr(select, "check", lambda *_: 0.0)
    for backend in (GpuAugmentBackend, GpuDecodeBackend):  # the choice is under test, not kernels
        monkeypatch.setattr(backend, "prepare", CpuBackend.prepare)
        monkeypatch.setattr(backend, "finish", CpuBackend.finish)
    crash_at(monkeypatch, 3, {**tiny, "data.engine": before})
    result = train("small_cpu.yaml", {**tiny, "data.engine": after})
    assert (result["engine"] == "nvjpeg") == (before == "nvjpeg")


def test_a_whole_run_on_the_gpu_backend_follows_the_cpus(tiny, triton_device, tmp_path):
    options = {**tiny, "data.resolution": 16, "training.steps": 2, "training.batch_size": 6}
    expected = train("small_cpu.yaml", {**options, "run.dir": tmp_path / "cpu"})
    options |= {"data.engine": "nvjpeg", "data.kernels": "triton", "training.compile": False}
    result = train("small_cpu.yaml", {**options, "training.device": str(triton_device)})
    assert (result["engine"], result["kernels"], expected["kernels"]) == ("nvjpeg", "triton", "cpu")
    assert result["engine_reason"] == "asked for"
    if triton_device == CPU:
        assert result["confusion"] == expected["confusion"] and result["decoder_error"] < 1e-4


def test_kernels_that_get_one_operation_wrong_give_way_to_the_cpus(
    root, as_on_a_gpu, monkeypatch, notices
):
    finish = GpuAugmentBackend.finish

    def without_posterize(self, prepared, plan, count):
        plan = plan.copy()
        plan["operation"][plan["operation"][:, 1] == POSTERIZE, 1] = SKIP
        return finish(self, prepared, plan, count)

    monkeypatch.setattr(GpuAugmentBackend, "finish", without_posterize)
    stream = open_stream(root, SMALL, as_on_a_gpu, "portable")
    assert stream.selection.backend.kernels == "cpu" and "differ from the CPU's" in notices.text
    expected = next(open_stream(root, SMALL, CPU, "portable", kernels="cpu").training(0))
    torch.testing.assert_close(next(stream.training(0)), expected, check_device=False)


def test_kernels_that_do_not_compile_give_way_to_the_cpus_unless_insisted_on(
    root, as_on_a_gpu, monkeypatch, notices
):
    for module in ("augment", "resize"):
        monkeypatch.setattr(f"ffcv_dsbias.loader.gpu.{module}.launch", lambda *_, **__: 1 / 0)
    stream = open_stream(root, SMALL, as_on_a_gpu, "nvjpeg")
    assert stream.selection.backend.kernels == "cpu" and stream.engine.name != "nvjpeg"
    assert "failed the start-up check" in stream.selection.reason and "ZeroDivision" in notices.text
    with pytest.raises(DsbError, match=r"Triton kernels fail here.*data\.kernels"):
        open_stream(root, SMALL, as_on_a_gpu, "portable", kernels="triton")


def test_a_decoder_that_is_far_off_gives_way_to_the_hosts(root, as_on_a_gpu, monkeypatch, notices):
    name, decode = nvjpeg_engine.find_decoder()

    def swaps_red_and_blue_in_whole_batches(jpegs, device):
        """The first whole batch is the kernels' check, which must pass."""
        nonlocal whole_batches
        if len(jpegs) > 1:
            whole_batches += 1
        return [image.flip(0) if whole_batches > 1 else image for image in decode(jpegs, device)]

    whole_batches = 0
    monkeypatch.setattr(
        nvjpeg_engine, "find_decoder", lambda: (name, swaps_red_and_blue_in_whole_batches)
    )
    stream = open_stream(root, SMALL, as_on_a_gpu, "nvjpeg")
    assert stream.engine.name != "nvjpeg" and stream.selection.backend.kernels == "triton"
    assert "the decoder's pixels differ" in notices.text


@pytest.mark.parametrize("checked", [True, False])
def test_damage_is_an_error_on_the_gpu_backend_too(own_root, as_on_a_gpu, monkeypatch, checked):
    path = own_root / "beton/b/train.beton"
    for entry in BetonFile(path).entries:
        flip_bit(path, int(entry["offset"] + entry["size"] // 2))
    if not checked:
        monkeypatch.setattr(select, "check", lambda *_: 0.0)
    with pytest.raises(DsbError, match=r"b/train\.beton, sample \d+: it does not match"):
        next(open_stream(own_root, SMALL, as_on_a_gpu, "nvjpeg").training(0))
