"""Images, oracles and helpers that several test files use."""

import io
import json
import os
import subprocess
import sys
import tarfile
import time
import zipfile
import zlib
from importlib import import_module
from itertools import islice
from pathlib import Path
from unittest import mock

import numpy as np
import psutil
import pyarrow.parquet as pq
import pytest
import torch
from PIL import Image, ImageOps

from ffcv_dsbias import Loader, train, write
from ffcv_dsbias.cli.main import main
from ffcv_dsbias.common.privacy import PATIENT_KEY, pseudonym
from ffcv_dsbias.config.loading import config_from
from ffcv_dsbias.kernels.native import allocate
from ffcv_dsbias.loader.backends.select import LoaderOptions
from ffcv_dsbias.loader.device import find_device
from ffcv_dsbias.loader.engines.ffcv_library import ffcv_problem
from ffcv_dsbias.loader.plan.operations import OPERATIONS
from ffcv_dsbias.loader.stream import Stream
from ffcv_dsbias.models.numerics.precision import Precision
from ffcv_dsbias.store.manifest import Manifest
from ffcv_dsbias.store.reader import BetonFile
from ffcv_dsbias.store.source import open_sources
from ffcv_dsbias.training.distributed.world import World
from ffcv_dsbias.training.learner import Learner
from ffcv_dsbias.training.objectives.load import load_objective
from ffcv_dsbias.writer.request import with_notes

REPOSITORY = Path(__file__).resolve().parents[1]
DATA = REPOSITORY.parent / "shared" / "data"
MEAN, STD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])


def lacking_data(reason):
    """Skip a test for want of real images or a pretrained model, or in CI fail it."""
    if os.environ.get("DSB_REQUIRE_DATA") == "1":
        pytest.fail(reason)
    pytest.skip(reason)


def real(relative):
    """A path among the real images."""
    if not (DATA / relative).exists():
        lacking_data(f"the real images in {DATA / relative} are absent")
    return DATA / relative


def need_ffcv():
    if problem := ffcv_problem():
        if os.environ.get("DSB_REQUIRE_FFCV") == "1":
            pytest.fail(f"FFCV is required: {problem}")
        pytest.skip(f"FFCV cannot be used: {problem}")
    threads = torch.get_num_threads()
    with mock.patch("numba.typed.Dict", dict):  # whose compilation is nine tenths of the import
        import_module("ffcv")
    torch.set_num_threads(threads)


def picture(seed, width=None, height=None):
    """Smooth colour, hard edges and noise."""
    random = np.random.default_rng(seed)
    width, height = width or int(random.integers(40, 130)), height or int(random.integers(40, 130))
    coarse = Image.fromarray(random.integers(0, 256, (4, 4, 3), np.uint8))
    pixels = np.asarray(coarse.resize((width, height), Image.BICUBIC)).astype(float)
    pixels[height // 3 : height // 2, width // 4 : width // 2] = random.integers(0, 256, 3)
    pixels += random.normal(0, 8, pixels.shape)
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def fill_folder(folder, count, seed=0, suffix=".jpg", **size):
    for i in range(count):
        path = folder / f"part{i % 3}" / f"{i:03}{suffix}"
        path.parent.mkdir(parents=True, exist_ok=True)
        picture([seed, i], **size).save(path)
    return folder


def jpeg_of(image, **options):
    file = io.BytesIO()
    image.save(file, "JPEG", **options)
    return file.getvalue()


def tar_of(members, compression=""):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode=f"w:{compression}") as archive:
        for name, data in members.items() if isinstance(members, dict) else members:
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return file.getvalue()


def zip_of(members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(file := io.BytesIO(), "w", method) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return file.getvalue()


def put(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder


def pictures(names):
    """A small JPEG for each name, which depends only on the name."""
    seeds = {name: zlib.crc32(os.fsencode(name)) for name in names}
    return {
        name: jpeg_of(picture(seed, 8 + seed % 9, 8 + seed % 7)) for name, seed in seeds.items()
    }


def write_small(path, root, name="x", **options):
    """Write a source in one process, and return its folder and its manifest, with the notes."""
    folder = write(name, path=path, root=root, **{"workers": 1, "overwrite": True, **options})
    return folder, with_notes(Manifest.load(folder), folder)


def decoded(data):
    return np.asarray(Image.open(io.BytesIO(bytes(data))).convert("RGB"))


def padded(data):
    """Bytes or pixels in a buffer that kernels may run past."""
    flat = np.frombuffer(data, np.uint8) if isinstance(data, bytes) else np.asarray(data).ravel()
    buffer = allocate(flat.size)
    buffer[:] = 0xFF
    buffer[: flat.size] = flat
    return buffer


def bicubic(image, width, height):
    """Pillow's resize with the rows first, which Pillow 13 does only for some shapes."""
    return image.resize((width, image.height), Image.BICUBIC).resize((width, height), Image.BICUBIC)


def stored(folder, split="train"):
    """A written split's images, decoded by Pillow."""
    file, images = BetonFile(folder / f"{split}.beton"), []
    for index, entry in enumerate(file.entries):
        data, size = file.read_verified(index), (int(entry["width"]), int(entry["height"]))
        raw = entry["mode"] == 1
        images.append(Image.frombytes("RGB", size, data) if raw else Image.fromarray(decoded(data)))
    return images


def rows(folder, split=None):
    table = pq.read_table(folder / "samples.parquet").to_pylist()
    return [row for row in table if split in (None, row["split"])]


def as_stored(patient, folder):
    """The pseudonym of a patient in the workspace of the source in `folder`."""
    return pseudonym(patient, folder.with_name(PATIENT_KEY).read_bytes())


def put_one_key(*roots):
    """Make some workspaces give a patient the same pseudonym."""
    for root in roots:
        put(root / "beton", {PATIENT_KEY: b"a key"})


def keys(folder, split=None):
    return [row["key"] for row in rows(folder, split)]


def levels(images):
    """A normalised batch as grey levels, N x H x W x 3."""
    return (images.cpu().float().permute(0, 2, 3, 1).numpy() * STD + MEAN) * 255


def batches(count, *arguments, **options):
    return list(islice(Loader(*arguments, endless=True, **options), count))


def open_stream(root, stream_spec, *options, names="abc", split="train", **more):
    files = {source.name: source.open(split) for source in open_sources(root, list(names))}
    return Stream(files, stream_spec, LoaderOptions(*options, **more))


def flip_bit(path, offset, bit=4):
    with path.open("r+b") as file:
        file.seek(offset)
        byte = file.read(1)[0]
        file.seek(offset)
        file.write(bytes([byte ^ 1 << bit]))


def python(code, *arguments, **options):
    """Run code in a new process, and return what it printed."""
    command = [sys.executable, "-c", code, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=800, **options)
    assert done.returncode == 0, done.stderr
    return done


def objective_of(values, precision="fp32"):
    """An objective for three sources at 32 px, in one process on the CPU."""
    config = config_from({"data.sources": "a,b,c", "data.resolution": 32} | values)
    world = World(find_device("cpu"))
    return load_objective(config, world, Precision(precision, world.device))


def crash_at(monkeypatch, fatal_step, options, config="small_cpu.yaml"):
    real_step = Learner.step

    def step(self, number, parts):
        return 1 / 0 if number == fatal_step else real_step(self, number, parts)

    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Learner, "step", step)
        train(config, {**options, "training.checkpoint_every": 2})


def logged_steps(run):
    path = run / "metrics.jsonl"
    lines = path.read_text().split("\n")[:-1] if path.exists() else []
    return [record["step"] for record in map(json.loads, lines) if record["split"] == "train"]


def wait_for_step(process, run, step):
    while max(logged_steps(run), default=0) < step:
        assert process.poll() is None
        time.sleep(0.005)


def flags_of(overrides):
    return ["--config=small_cpu.yaml", *(f"--{key}={value}" for key, value in overrides.items())]


def timm_argument(operation, magnitude):
    """What timm passes at this magnitude to the operation with this id, or 0 if nothing."""
    from timm.data.auto_augment import LEVEL_TO_ARG

    to_arguments = LEVEL_TO_ARG[OPERATIONS[operation].name]
    return float(to_arguments(magnitude, {})[0]) if to_arguments else 0.0


def timm_operation(image, operation, argument):
    """timm's result for the operation with this id."""
    from timm.data.auto_augment import LEVEL_TO_ARG, NAME_TO_OP

    row = OPERATIONS[operation]
    argument = int(argument) if row.rule.integer else float(argument)
    arguments = [argument] if LEVEL_TO_ARG[row.name] else []
    function = NAME_TO_OP[row.name]
    return function(image, *arguments, fillcolor=(124, 116, 104), resample=Image.BICUBIC)


def manual():
    return "".join(path.read_text() for path in (REPOSITORY / "docs").glob("*.md"))


def dsb(*words):
    return main(list(map(str, words)))


def class_folders(folder, count, classes=("cat", "dog", "eel"), seed=0):
    """Each class is brighter in a channel of its own."""
    for number, name in enumerate(classes):
        (folder / name).mkdir(parents=True)
        for i in range(count):
            pixels = np.asarray(picture([seed, number, i], 40, 32)) // 2
            pixels[..., number % 3] += 120
            Image.fromarray(pixels).save(folder / name / f"{i}.png")
    return folder


def tree(folder):
    """Every file's bytes, by its path within the folder."""
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def segment(marker, content):
    """Of a JPEG file."""
    return bytes([0xFF, marker]) + (len(content) + 2).to_bytes(2) + content


def is_alive(process):
    """Of a psutil.Process, which may be reaped at any moment."""
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def with_model(result):
    """Where a model cannot be downloaded the test is skipped, or in CI fails."""
    if result["missing"]:
        lacking_data(" ".join(result["missing"].values()))
    return result


def photographs(relative, count, side):
    """Some real photographs as squares, in a random order that is always the same."""
    paths = sorted(path for path in real(relative).rglob("*") if path.is_file())
    images = [
        Image.open(paths[n]) for n in np.random.default_rng(0).permutation(len(paths))[:count]
    ]
    for image in images:
        image.draft("RGB", (side, side))
    return [ImageOps.fit(image.convert("RGB"), (side, side)) for image in images]


def saved_as(folder, images):
    """Save a mapping from names to images."""
    for name, image in images.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        image.save(folder / name, compress_level=1)
    return folder
