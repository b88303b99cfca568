"""All that one process needs for a run, built and checked before the run's folder is touched."""

import dataclasses
import platform
from importlib import metadata
from typing import Any

import torch

from ..pipeline.choice import Means
from ..pipeline.routes import DecodedOnGpu
from ..pipeline.stream import Stream
from ..version import VERSION
from .batch_norm import batch_norms
from .classes import open_run_sources
from .config import Config
from .data import Split, staged
from .learner import Learner
from .micro_batch import share_of
from .models import build_model
from .precision import Precision
from .reference import departures
from .schedule import stages
from .world import World


class Job:
    """Building it needs no communication, and so may fail on any one rank."""

    def __init__(
        self, config: Config, world: World, stage: bool = True, gpu_decodes: bool | None = None
    ) -> None:
        self._config, self._world, data = config, world, config.data
        sources = staged(open_run_sources(config), data.stage_dir if stage else None)
        self.manifests = [source.manifest for source in sources if source.manifest]
        self.train_split, val = Split(sources, "train", config), Split(sources, "val", config)
        self.fingerprints = {**self.train_split.fingerprints(), **val.fingerprints()}
        self.val_split = val
        self.precision = Precision.choose(config.training.precision, world.device)
        sides = [side for _, side in stages(config)]
        self.model = build_model(
            config.model.arch, len(data.classes), data.resolution, sides, data.channels
        )
        self.has_batch_norm = bool(batch_norms(self.model.to(world.device)))
        self.share = share_of(config, self.model, self.precision, world)
        dtype = self.precision.input_dtype
        self._open(Means(world.device, data.engine, data.workers, dtype, data.kernels, gpu_decodes))
        if self.decodes_on_gpu != isinstance(self.val.choice.route, DecodedOnGpu):
            self.decode_on_host(force=True)

    def _open(self, means: Means) -> None:
        self.train = self.train_split.for_training(means, self._config.data.resolution)
        self.decodes_on_gpu = isinstance(self.train.choice.route, DecodedOnGpu)
        self.means = dataclasses.replace(means, gpu_decodes=self.decodes_on_gpu)
        self.val = self.val_split.for_evaluation(self.means, self.share.pass_size)

    def decode_on_host(self, force: bool = False) -> None:
        """One decoder for every rank and split: validation gives each rank different sources."""
        if self.decodes_on_gpu or force:
            self._open(dataclasses.replace(self.means, engine="auto", gpu_decodes=False))

    def train_at(self, resolution: int) -> Stream:
        if resolution == self._config.data.resolution:
            return self.train
        return self.train_split.for_training(self.means, resolution)

    def learner(self) -> Learner:
        """All ranks must call this."""
        return Learner(self.model, self._config.training, self.precision, self._world, self.share)

    def describe(self) -> dict[str, Any]:
        """How the work is done, for result.json."""
        choice, device = self.train.choice, self._world.device
        differences = departures(self._config, self.has_batch_norm)
        packages = ["torch", "timm", "numba", "numpy", "pillow", choice.route.engine.package]
        return {
            **self.train_split.describe(),
            "left_out": {"train": self.train_split.left_out, "val": self.val_split.left_out},
            "channels": self._config.data.channels,
            "parameters": sum(weight.numel() for weight in self.model.parameters()),
            "paper_recipe": not differences,
            "departures": differences,
            "engine": choice.route.engine.name,
            "engine_reason": choice.reason,
            "kernels": choice.route.kernels,
            "decoder_error": choice.decoder_error,
            "device": str(device),
            "device_name": _device_name(device),
            "world_size": self._world.size,
            "micro_batch": self.share.pass_size,
            "precision": self.precision.name,
            "versions": {
                "ffcv_dsbias": VERSION,
                "python": platform.python_version(),
                **{name: metadata.version(name) for name in packages},
            },
        }


def _device_name(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return str(torch.cpu.get_capabilities().get("cpu_name") or platform.machine())
