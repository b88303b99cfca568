"""`train`: from a config to a finished run."""

import platform
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from importlib import metadata
from pathlib import Path
from typing import Any

import torch
from torch._dynamo.exc import TorchDynamoException

from ..errors import DsbError
from ..pipeline.stream import find_device
from ..version import VERSION
from ..workspace import StrPath
from . import checkpoint
from .config import Config
from .config_file import load_config
from .data import Split, open_run_sources
from .learner import Learner
from .loop import Loop
from .models import build_model, has_batch_norm
from .precision import Precision
from .run_folder import RunFolder


def train(config: StrPath, overrides: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """Train, resume or just look up a run, and return the content of its result.json.

    `config` is a YAML file or the name of a shipped one, and `overrides` maps `section.key` to a
    value, as the flags of `dsb-train` do. Bad input raises DsbError.
    """
    return run(load_config(config, overrides or {}))


def run(config: Config) -> dict[str, Any]:
    names, training = config.data.sources, config.training
    sources = open_run_sources(config)
    train_split, val_split = Split(sources, "train", config), Split(sources, "val", config)
    device = find_device(training.device)
    if device.type not in ("cpu", "cuda"):
        raise DsbError(f"training.device must be auto, cpu, cuda or cuda:N, not {device}.")
    precision = Precision.choose(training.precision, device)
    train_stream, val_stream = train_split.for_training(device), val_split.for_evaluation(device)
    groups = val_split.groups()
    manifests = [source.manifest for source in sources if source.manifest]
    folder = RunFolder(Path(str(config.run.dir)))

    with _torch_set_up(device, training.seed):
        model = build_model(config.model.arch, len(names), config.data.resolution)
        if has_batch_norm(model):
            _check_micro_batches(config)
        data = {**train_split.fingerprints(), **val_split.fingerprints()}
        with folder.claimed(config, data, manifests[0].settings if manifests else None):
            if folder.result.exists():
                print(f"{folder.path} is already finished.", file=sys.stderr)
                return folder.read_result()
            learner = Learner(model, training, precision)
            print(
                f"Training {config.model.arch} on {', '.join(names)}: {training.total_steps:,} "
                f"steps of {training.batch_size} images, {device} {precision.name}, "
                f"{train_stream.engine.name} engine",
                file=sys.stderr,
            )
            loop = Loop(config, learner, train_stream, val_stream, folder)
            predictions = loop.run()
            about = {"arch": config.model.arch, "sources": names}
            checkpoint.save(folder.model, model.state_dict(), about)
            predictions.save(folder.predictions, names)
            folder.write_result(  # last: its presence says that the run is finished
                {
                    **predictions.score(names, groups),
                    "synthetic": any(manifest.synthetic for manifest in manifests),
                    "steps": loop.step,
                    **loop.clock.rates(),
                    "engine": train_stream.engine.name,
                    "device": str(device),
                    "device_name": _device_name(device),
                    "precision": precision.name,
                    "compiled": learner.compiled,
                    "versions": _versions(train_stream.engine.name),
                }
            )
            return folder.read_result()


def _check_micro_batches(config: Config) -> None:
    """BatchNorm on a micro-batch that lacks some sources would hand the model the label."""
    training, classes = config.training, len(config.data.sources)
    smallest = training.batch_size % training.pass_size or training.pass_size
    if smallest < classes:
        raise DsbError(
            f"A micro-batch of {smallest} cannot hold all {classes} sources, so BatchNorm would "
            f"leak the label. Make training.batch_size ({training.batch_size}) a multiple of "
            f"training.micro_batch ({training.pass_size}), and both at least {classes}."
        )


@contextmanager
def _torch_set_up(device: torch.device, seed: int) -> Iterator[None]:
    """Seed and tune torch, leave the caller's settings as they were, and explain its failures."""
    cuda = device.type == "cuda"
    with ExitStack() as stack:
        stack.enter_context(torch.random.fork_rng([device] if cuda else [], device_type="cuda"))
        stack.enter_context(torch.enable_grad())
        torch.default_generator.manual_seed(seed)
        if cuda:
            stack.enter_context(torch.cuda.device(device))
            stack.callback(
                setattr, torch.backends.cudnn, "benchmark", torch.backends.cudnn.benchmark
            )
            torch.backends.cudnn.benchmark = True
        try:
            yield
        except torch.OutOfMemoryError:
            raise DsbError(
                "The GPU ran out of memory. Lower training.micro_batch; with BatchNorm, that "
                "departs from the reference's 128."
            ) from None
        except TorchDynamoException as error:
            reason = str(error).strip().splitlines()[0]
            raise DsbError(
                f"torch.compile failed ({reason}). Pass --training.compile false."
            ) from error


def _device_name(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return str(torch.cpu.get_capabilities().get("cpu_name") or platform.machine())


def _versions(engine: str) -> dict[str, str]:
    packages = ["torch", "timm", "numba", "numpy", "pillow"]
    packages.append("ffcv" if engine == "ffcv" else "simplejpeg")
    ours = {"ffcv_dsbias": VERSION, "python": platform.python_version()}
    return {**ours, **{name: metadata.version(name) for name in packages}}
