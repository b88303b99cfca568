"""All that one process needs for a run, built and checked before the run's folder is touched."""

import dataclasses
import platform
from importlib import metadata

import torch

from ..common.version import VERSION
from ..config.paper_recipe import departures
from ..config.schema import Config
from ..loader.backends.select import LoaderOptions
from ..loader.stream import Stream
from ..models.numerics.precision import Precision
from ..runs.identity import code_fingerprint
from ..runs.result import Setup
from ..runs.run_folder import RunRecord
from ..selection.classes import open_run_sources
from ..selection.trained_images import leave_out_seen
from .data.split import Split, evaluation_stream
from .data.staging import staged
from .distributed.batch_norm import batch_norms
from .distributed.world import World
from .learner import Learner
from .objectives.load import load_objective
from .tuning.cpu_speed import seconds_per_image
from .wandb_log import import_wandb

_REPORTED_PACKAGES = ("torch", "timm", "numba", "numpy", "pillow")


class RunComponents:
    """A run's data, objective and streams. Building them needs no word with the other ranks."""

    def __init__(
        self, config: Config, world: World, will_run: bool = True, begun: RunRecord | None = None
    ) -> None:
        """Open the data, build the model on its device, and check the loader.

        Args:
            config: A config that can be trained.
            world: This process's place among the run's.
            will_run: False for a run that is only looked up or timed. Its sources are then neither
                staged nor searched for seen images.
            begun: The record of the run's earlier part, whose decoder, precision and seeding of
                corruptions are kept.
        """
        data = config.data
        self.config = config
        self.world = world
        if config.run.wandb and world.is_main:
            import_wandb()
        self._sources = staged(open_run_sources(config), data.stage_dir if will_run else None)
        self.train_split = Split(self._sources, "train", config)
        self.val_split = Split(self._sources, "val", config)
        self.fingerprints = self.train_split.fingerprints() | self.val_split.fingerprints()
        self.fingerprints |= code_fingerprint(config)
        self.seen = leave_out_seen(self.val_split, self.train_split) if will_run else {}
        self._has_begun = begun is not None
        self.precision = Precision.choose(config.training.precision, world.device)
        if begun and begun.precision:
            self.precision = Precision.resumed(begun.precision, world.device)
        self.objective = load_objective(config, world, self.precision)
        self.model = self.objective.model.to(world.device)
        self.has_batch_norm = bool(batch_norms(self.model))
        self.shard = self.objective.shard()
        dtype = self.precision.input_dtype
        options = LoaderOptions(world.device, data.engine, data.workers, dtype, data.kernels)
        if begun:
            options = dataclasses.replace(
                options,
                gpu_decodes=bool(begun.decodes_on_gpu),
                corrupts_by_offset=begun.corrupts_by_offset,
            )
        self._open_streams(options)
        if self.val.decodes_on_gpu != self.decodes_on_gpu:
            self.decode_on_host()

    def _open_streams(self, options: LoaderOptions) -> None:
        self.train = self.train_split.for_training(options, self.config.data.resolution)
        self.decodes_on_gpu = self.train.decodes_on_gpu
        self.options = dataclasses.replace(options, gpu_decodes=self.decodes_on_gpu)
        most = self.shard.micro_batch_size
        self.val = self.objective.validation_stream(self.val_split, self.options, most)
        self.held_out: Stream | None = None
        if self.train_split.held_out:
            files = self.train_split.held_out
            self.held_out = evaluation_stream(files, "train", self.config, self.options, most)

    def choose_precision(self) -> None:
        """On a CPU with bf16, settle `auto` by timing this model. Every rank calls this."""
        is_open = self.config.training.precision == "auto" and not self._has_begun
        if is_open and self.world.device.type == "cpu" and self.precision.name == "bf16":
            seconds = seconds_per_image(self.objective, ("fp32", "bf16"))
            self.precision = Precision(min(seconds, key=seconds.__getitem__), self.world.device)
            self.objective.precision = self.precision

    def decode_on_host(self) -> None:
        """Open the streams again without nvJPEG.

        Every rank and split must use one decoder: validation gives each rank different sources.
        """
        self._open_streams(dataclasses.replace(self.options, engine="auto", gpu_decodes=False))

    def train_at(self, resolution: int) -> Stream:
        """Return the training stream for a stage's resolution."""
        if resolution == self.config.data.resolution:
            return self.train
        return self.train_split.for_training(self.options, resolution)

    def learner(self) -> Learner:
        """Build the optimiser and wrap the model for DDP. All ranks must call this."""
        return Learner(self.objective, self.shard)

    def record(self) -> RunRecord:
        """Return the content of run.json."""
        manifests = [source.manifest for source in self._sources if source.manifest]
        storage = manifests[0].settings if manifests else None
        return RunRecord(
            self.config,
            self.fingerprints,
            storage,
            self.has_batch_norm,
            self.decodes_on_gpu,
            self.precision.name,
            self.options.corrupts_by_offset,
        )

    def describe(self) -> Setup:
        """Return the fields of result.json that say how the work was done."""
        selection = self.train.selection
        engine = selection.backend.engine
        departed = departures(self.config, self.has_batch_norm)
        versions = {name: metadata.version(name) for name in (*_REPORTED_PACKAGES, engine.package)}
        return {
            **self.train_split.describe(),
            "left_out": {"train": self.train_split.left_out, "val": self.val_split.left_out},
            "seen": self.seen,
            "objective": self.config.objective.kind,
            "network": self.config.network,
            "channels": self.config.data.channels,
            "parameters": sum(weight.numel() for weight in self.model.parameters()),
            "paper_recipe": not departed,
            "departures": departed,
            "engine": engine.name,
            "engine_reason": selection.reason,
            "kernels": selection.backend.kernels,
            "decoder_error": selection.decoder_error,
            "device": str(self.world.device),
            "device_name": _device_name(self.world.device),
            "world_size": self.world.size,
            "micro_batch": self.shard.micro_batch_size,
            "precision": self.precision.name,
            "versions": {"ffcv_dsbias": VERSION, "python": platform.python_version(), **versions},
        }


def _device_name(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return str(torch.cpu.get_capabilities().get("cpu_name") or platform.machine())
