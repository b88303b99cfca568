"""The Triton kernels against the CPU kernels: on a GPU, or else in Triton's interpreter."""

import random

import numpy as np
import pytest
import torch

from ffcv_dsbias import write
from ffcv_dsbias.loader.cpu import randaug
from ffcv_dsbias.loader.gpu.params import params_of
from ffcv_dsbias.loader.plan.operations import GEOMETRIC, OPERATIONS
from ffcv_dsbias.loader.plan.planner import StreamSpec
from ffcv_dsbias.loader.plan.schema import blank_plan, set_normalisation
from ffcv_dsbias.loader.runtime.side_stream import side_stream_for

from support import levels, open_stream, padded, picture, python, real, timm_argument

CPU = torch.device("cpu")


def augmented(images, plan, device, dtype=torch.float32):
    from ffcv_dsbias.loader.gpu.augment import augment

    pixels = torch.tensor(np.stack(images), device=device)
    return augment(pixels, plan, len(plan), dtype, side_stream_for(device)).permute(0, 3, 1, 2)


def pictures(side):
    noise = np.random.default_rng(side).integers(0, 256, (side, side, 3), np.uint8)
    flat = [np.full_like(noise, colour) for colour in (255, (7, 200, 0))]
    return [np.asarray(picture(side, side, side)), noise, noise // 4 + 90, *flat]


@pytest.mark.parametrize("side", [1, 3, 35])
def test_each_operation_is_exact_or_if_geometric_within_a_level(triton_device, side):
    random.seed(side)
    cases = [(operation, image) for operation in range(len(OPERATIONS)) for image in pictures(side)]
    plan = blank_plan(len(cases), side)
    expected = []
    for slot, (operation, image) in enumerate(cases):
        magnitude = random.choice([10, random.uniform(0, 10), random.uniform(7, 10)])
        argument = timm_argument(operation, magnitude)
        flip = random.randrange(2)
        layer = slot % 2
        plan["flip"][slot] = flip
        plan["operation"][slot, layer] = operation
        plan["argument"][slot, layer] = argument
        pixels = padded(image[:, ::-1] if flip else image)
        randaug.apply(pixels, side, side, operation, argument)
        expected.append(pixels[: image.size].reshape(image.shape))
    actual = levels(augmented([image for _, image in cases], plan, triton_device))
    error = np.abs(actual - np.stack(expected)).reshape(len(OPERATIONS), -1)
    assert error[~GEOMETRIC].max() < 0.001
    assert error[GEOMETRIC].max() < 1.001 and error[GEOMETRIC].mean() < 0.002


def test_the_plans_own_mean_and_std_are_applied(triton_device):
    plan = blank_plan(5, 3)
    mean, std = np.array([0.1, 0.5, 0.9]), np.array([0.5, 0.2, 1.0])
    set_normalisation(plan, mean, std)
    images = augmented(pictures(3), plan, triton_device).permute(0, 2, 3, 1).cpu()
    np.testing.assert_allclose(images, (np.stack(pictures(3)) / 255 - mean) / std, atol=1e-5)


def test_an_operation_that_is_not_in_the_table_never_reaches_the_gpu():
    plan = blank_plan(1, 8)
    plan["operation"][0, 1] = len(OPERATIONS)
    with pytest.raises(ValueError, match="no RandAugment operation"):
        params_of(plan, 8)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_half_precision_is_written_directly(triton_device, dtype):
    exact = augmented(pictures(9), blank_plan(5, 9), triton_device)
    half = augmented(pictures(9), blank_plan(5, 9), triton_device, dtype)
    assert half.dtype == dtype and half.is_contiguous(memory_format=torch.channels_last)
    # One whole unit, since the interpreter truncates where a GPU rounds.
    torch.testing.assert_close(half.float(), exact, rtol=torch.finfo(dtype).eps, atol=1e-6)


@pytest.fixture
def unchecked(monkeypatch):
    """The start-up check is slow in the interpreter, and has tests of its own."""
    monkeypatch.setattr("ffcv_dsbias.loader.backends.select.check", lambda *_: 0.0)


def triton_stream(root, stream_spec, device, engine, **options):
    """On a GPU too the host decodes, so that the kernels get the CPU's input."""
    stream = open_stream(root, stream_spec, device, engine, kernels="triton", **options)
    backend = stream.selection.backend
    assert (backend.kernels, stream.engine.name) == ("triton", engine)
    if engine == "nvjpeg":
        decode = backend.decode
        vars(backend)["decode"] = lambda jpegs, to: [image.to(to) for image in decode(jpegs, CPU)]
    return stream


@pytest.mark.usefixtures("unchecked")
@pytest.mark.parametrize("engine", ["portable", "nvjpeg"])
def test_a_ranks_part_of_the_full_recipe_matches(root, thumbnails, triton_device, engine):
    if (engine, triton_device) == ("nvjpeg", CPU):
        root = thumbnails
    stream_spec = StreamSpec(12, 35, "full", 2)
    ours = triton_stream(root, stream_spec, triton_device, engine).training(0, slots=range(2, 9))
    expected = open_stream(root, stream_spec, CPU, "portable")
    errors = []
    plans = expected.planner.training(0, 12)
    assert {int(next(plans)["cutmix"][0]) for _ in range(4)} == {0, 1}
    for _, (images, targets), whole in zip(range(4), ours, expected.training(0), strict=False):
        torch.testing.assert_close(targets.cpu(), whole[1][2:9])
        errors.append(np.abs(levels(images) - levels(whole[0][2:9])).mean())
    assert max(errors) < 0.005


@pytest.mark.usefixtures("unchecked")
def test_ragged_images_are_resized_exactly(tmp_path, triton_device):
    folder = tmp_path / "raw/a"
    folder.mkdir(parents=True)
    for seed, size in enumerate([(1, 1), (3, 40), (333, 500), (2000, 90), (37, 37), (70, 45)]):
        image = picture(seed, *size)
        (image.convert("L") if seed == 5 else image).save(folder / f"{seed}.jpg")
    write("a", root=tmp_path, n_val=0)
    for level in ("none", "crop"):
        stream_spec = StreamSpec(6, 33, level, 0)
        actual, _ = next(
            triton_stream(tmp_path, stream_spec, triton_device, "nvjpeg", names="a").training(0)
        )
        expected, _ = next(
            open_stream(tmp_path, stream_spec, CPU, "portable", names="a").training(0)
        )
        assert np.abs(levels(actual) - levels(expected)).max() < 0.001


@pytest.mark.usefixtures("unchecked")
def test_photographs_match_at_full_size(tmp_path, triton_device):
    write("a", path=real("photos/imagenet"), root=tmp_path, n=2)
    stream_spec = StreamSpec(2, 224, "full", 3)
    actual, _ = next(
        triton_stream(tmp_path, stream_spec, triton_device, "nvjpeg", names="a").training(0)
    )
    expected, _ = next(open_stream(tmp_path, stream_spec, CPU, "portable", names="a").training(0))
    assert np.abs(levels(actual) - levels(expected)).mean() < 0.005


@pytest.mark.usefixtures("unchecked")
@pytest.mark.parametrize(("engine", "expected"), [("portable", 5), ("nvjpeg", 7)])
def test_the_launches_do_not_grow_with_the_batch(
    root, triton_device, monkeypatch, engine, expected
):
    launched = []
    for module in ("augment", "resize"):
        name = f"ffcv_dsbias.loader.gpu.{module}.launch"
        monkeypatch.setattr(name, lambda kernel, *_, **__: launched.append(kernel))
    for size in (16, 700):
        launched.clear()
        stream = triton_stream(root, StreamSpec(size, 8, "full", 0), triton_device, engine)
        plan = next(stream.planner.training(0, size))
        assert len(list(stream.run(iter([plan]), size, soft_targets=True))) == 1
        assert len(launched) == expected


COMPILE = """
import re, subprocess, sys, torch, triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from triton.runtime.jit import mangle_type
from ffcv_dsbias.store.source import Source
from ffcv_dsbias.loader.backends import select
from ffcv_dsbias.loader.gpu import augment, launch, resize
from ffcv_dsbias.loader.plan.planner import StreamSpec
from ffcv_dsbias.loader.stream import Stream
from pathlib import Path

def build(kernel, grid, *tensors, **constants):
    signature = dict(zip(kernel.arg_names, map(mangle_type, tensors)))
    aligned = {(i,): [["tt.divisibility", 16]] for i in range(len(tensors))}
    signature |= dict.fromkeys(constants, "constexpr")
    for capability in (80, 90):
        source = ASTSource(kernel, signature, constants, aligned)
        built = triton.compile(source, GPUTarget("cuda", capability, 32), launch.OPTIONS)
        assert built.asm["cubin"] and f".target sm_{capability}" in built.asm["ptx"]
        assert "fma.rn.f32" not in built.asm["ptx"]
        cubin = Path(sys.argv[2], "kernel.cubin")
        cubin.write_bytes(built.asm["cubin"])
        dump = [triton.knobs.nvidia.cuobjdump.path, "--dump-resource-usage", cubin]
        usage = re.search(r"REG:(\\d+) STACK:(\\d+)", subprocess.check_output(dump, text=True))
        assert int(usage[1]) <= 128 and usage[2] == "0", (kernel.__name__, capability, usage[0])
        print(kernel.__name__, capability)

augment.launch = resize.launch = build
select.check = lambda *_: 0.0
select._wants_triton = lambda _: True
for dtype in (torch.bfloat16, torch.float16, torch.float32):
    files = {"a": Source(Path(sys.argv[1]), "a").open("train")}
    options = select.LoaderOptions(torch.device("cpu"), "nvjpeg", dtype=dtype)
    stream = Stream(files, StreamSpec(16, 224, "full", 0), options)
    plan = next(stream.planner.training(0, 16))
    list(stream.run(iter([plan]), 16, soft_targets=True))
"""


def test_every_kernel_compiles_for_sm_80_and_sm_90_in_128_registers(root, tmp_path, monkeypatch):
    """With the arguments that the pipeline passes."""
    pytest.importorskip("triton")
    monkeypatch.delenv("TRITON_INTERPRET", raising=False)
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    names = "filter_pass", "make_tables", "apply_layer", "mix_and_normalise"
    built = set(python(COMPILE, root, tmp_path).stdout.splitlines())
    assert built == {f"{name} {capability}" for name in names for capability in (80, 90)}
