"""The public Loader."""

import copy
import warnings
import zlib
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..common.errors import DsbError, require_choice, require_int
from ..common.workspace import StrPath, resolve_root, source_names
from ..config.reference import CROP_AREA, LEVELS, MAX_RESOLUTION, MAX_SEED
from ..store.labels import class_names
from ..store.manifest import SPLITS
from ..store.reader import BetonFile
from ..store.source import Source, fingerprint, open_sources, settings_mismatch
from .backends.select import LoaderOptions
from .device import find_device
from .input_config import corruption_of, input_config
from .plan.planner import StreamSpec
from .ranks import RankShare
from .runtime.batches import Batch
from .stream import Stream
from .transforms.finish import BatchTransform, finish

_MAX_BATCH_SIZE = 1 << 20
_MAX_START_STEP = 1 << 40


class Loader:
    """Yields `(images, targets)` from sources written by `dsb-write`.

    Images are normalised, N x C x H x W in channels-last layout. Targets are positions in
    `classes` (int64), or when images are mixed each class's share of the mixed image (float32,
    N x classes, not smoothed). The caller owns the tensors.

    The "train" split is endless, and each `iter()` starts at `start_step`. The "val" split yields
    every image exactly once and unaugmented, whatever `augment` and `start_step` are. The data
    depend on neither `workers` nor `engine`, unless nvJPEG decodes on a GPU. Bad input and damaged
    files raise DsbError.

    A Loader keeps reading the version of its sources that it opened, even if they are written
    again, and so does a copy of it. Unpickling opens them again, and raises DsbError if their
    images have changed.

    Args:
        sources: The names of written sources, as a list or as "a,b,c".
        root: The workspace. The default is `$DSB_ROOT`, or else `./dsb-data`.
        split: "train" or "val".
        batch_size: The number of images in one rank's batch. The last validation batch may be
            smaller.
        resolution: The side of the square images, in pixels.
        augment: "none" takes the centre crop, "crop" takes a random crop and a flip, "randaug"
            adds RandAugment to those, and "full" adds MixUp and CutMix as well.
        engine: What schedules the work and decodes JPEGs: "ffcv", "portable" or "nvjpeg". "auto"
            is "ffcv" where FFCV imports and otherwise "portable", or "nvjpeg" on a GPU that has
            few cores to itself.
        workers: The number of threads. The default is one for each core that this process may
            use, or under torchrun its share of them.
        seed: The seed of the order and of every augmentation. Give every rank the same.
        start_step: The training batch at which each `iter()` starts. Skipping costs nothing.
        device: Where the tensors arrive. A CUDA device also does part of the work.
        dtype: The images' type: `torch.float32`, `torch.bfloat16` or `torch.float16`.
        rank: This process's number, from 0. It goes with `world_size`.
        world_size: The number of processes. Their batches, end to end, are the batch that one
            process gets with `world_size` times the `batch_size`, in both splits.
        with_ids: Whether to yield a third item, N x 2 and int64. It has each image's position in
            `sources`, and its index in that source's split.
        transform: A function on the augmented batch, before it is normalised and mixed. It gets
            floats from 0 to 1, N x C x H x W on `device`, and returns the same shape.
        n: Train on only the first `n` images of each source.
        cue: Leave only this kind of information in each image, as in "edges" or "low_pass:20".
        corruption: Corrupt each image, as in "noise:0.2".
        view: Read each source in this view, which `dsb views` writes.
        fit: "crop" shows an unaugmented image's centre, and "whole" stretches it to a square.
            "patch" takes a patch at the stored scale in place of any crop, at random in training.
        patches: With fit "patch", the number of fixed patches of each validation image. They are
            consecutive rows of one batch, which then has so many times `batch_size` rows.
        channels: 3 for colour, or 1 for grey.
        normalise: "imagenet" for ImageNet's mean and std, or "z_score" for each image's own.
        corner_patch: Blacken both top corners by squares of this size, in 224ths of the side.
        least_crop: The smallest share of an image's area that a random crop takes.
        mixup: Whether to add MixUp to a level of `augment` below "full".
        intensity: Above 0, apply the X-ray study's intensity transforms in training, with this
            chance of noise.

    Attributes:
        classes: What each target stands for. These are the classes of a single source that has
            class labels, and otherwise the names in `sources`.
    """

    def __init__(
        self,
        sources: str | Iterable[str],
        root: StrPath | None = None,
        split: str = "train",
        batch_size: int = 256,
        resolution: int = 224,
        augment: str = "full",
        engine: str = "auto",
        workers: int | None = None,
        seed: int = 0,
        start_step: int = 0,
        device: str | torch.device = "cpu",
        dtype: torch.dtype = torch.float32,
        *,
        rank: int | None = None,
        world_size: int | None = None,
        with_ids: bool = False,
        transform: BatchTransform | None = None,
        n: int | None = None,
        cue: str | None = None,
        corruption: str | None = None,
        view: str = "plain",
        fit: str = "crop",
        patches: int = 1,
        channels: int = 3,
        normalise: str = "imagenet",
        corner_patch: int = 0,
        least_crop: float = CROP_AREA[0],
        mixup: bool = False,
        intensity: float = 0.0,
    ) -> None:
        if dtype not in (torch.float32, torch.bfloat16, torch.float16):
            raise DsbError(f"dtype must be torch.float32, bfloat16 or float16, not {dtype!r}.")
        if transform is not None and not callable(transform):
            raise DsbError(f"transform must be a function on a batch, not {transform!r}.")
        require_choice("split", split, SPLITS)
        require_choice("augment", augment, LEVELS)
        batch_size = require_int("batch_size", batch_size, 1, _MAX_BATCH_SIZE)
        config = input_config(
            sources=source_names(sources),
            resolution=require_int("resolution", resolution, 1, MAX_RESOLUTION),
            n=n,
            cue=cue,
            corruption=corruption,
            view=view,
            fit=fit,
            patches=patches,
            channels=channels,
            normalise=normalise,
            corner_patch=corner_patch,
            least_crop=least_crop,
            mixup=mixup,
            intensity=intensity,
        )
        self._share = RankShare(rank, world_size, batch_size)
        self._split = split
        self._start_step = require_int("start_step", start_step, 0, _MAX_START_STEP)
        self._with_ids = with_ids
        self._transform = transform
        self._dtype = dtype
        self._data = config.data
        self._root = resolve_root(root)

        unfinished = transform is not None
        stream_dtype = torch.float32 if unfinished else dtype
        self._options = LoaderOptions(find_device(device), engine, workers, stream_dtype)
        self._stream_spec = StreamSpec(
            batch_size=self._share.whole_batch_size,
            resolution=config.data.resolution,
            augment=augment,
            seed=require_int("seed", seed, 0, MAX_SEED),
            corruption=corruption_of(config, split, self._options),
            input_spec=replace(config.input_spec(split == "train"), unfinished=unfinished),
        )

        opened = open_sources(self._root, self._data.stored)
        mismatch = settings_mismatch(opened)
        if mismatch:
            warnings.warn(mismatch, stacklevel=2)
        if n is not None and split == "val":
            warnings.warn("n limits only the training split. Validation is whole.", stacklevel=2)
        self._share.warn_if_repeated()
        self._open(opened)

    def _open(self, sources: list[Source]) -> None:
        """Open each source's file, read the labels, and build the stream."""
        names = self._data.sources
        self._files = {
            name: self._first_n(source.open(self._split))
            for name, source in zip(names, sources, strict=True)
        }
        own_classes = class_names(sources[0]) if len(sources) == 1 else []
        self.classes: list[str] = own_classes or list(names)
        self._labels = self._files[names[0]].labels() if own_classes else None
        self._build_stream()

    def _first_n(self, file: BetonFile) -> BetonFile:
        n = self._data.n
        if n is None or self._split == "val":
            return file
        if len(file) < n:
            raise DsbError(
                f"n is {n:,}, but {file.path} has only {len(file):,} images. Lower it, or write "
                f"the source again with `dsb-write --n {n} --overwrite`."
            )
        return file.subset(slice(n))

    def _build_stream(self) -> None:
        self._stream = Stream(
            self._files, self._stream_spec, self._options, self._labels, len(self.classes)
        )

    def _settings(self) -> dict[str, Any]:
        """Return every attribute but what comes from the open files."""
        opened = ("_files", "_labels", "_stream")
        return {key: value for key, value in vars(self).items() if key not in opened}

    def _identity(self) -> tuple[dict[str, str], list[str], int]:
        """Return what tells these images and their labels from any others."""
        images = {name: fingerprint(file) for name, file in self._files.items()}
        return images, self.classes, 0 if self._labels is None else zlib.crc32(self._labels.data)

    def __copy__(self) -> "Loader":
        duplicate = object.__new__(type(self))
        vars(duplicate).update(vars(self))
        return duplicate

    def __deepcopy__(self, memo: dict[int, Any]) -> "Loader":
        duplicate = memo[id(self)] = copy.copy(self)
        vars(duplicate).update(copy.deepcopy(self._settings(), memo))
        duplicate._build_stream()
        return duplicate

    def __getstate__(self) -> tuple[dict[str, Any], object]:
        return self._settings(), self._identity()

    def __setstate__(self, state: tuple[dict[str, Any], object]) -> None:
        settings, identity = state
        vars(self).update(settings)
        find_device(self._options.device)  # which raises if this machine lacks it
        self._open(open_sources(self._root, self._data.stored))
        if self._identity() != identity:
            raise DsbError(
                f"{self._root} holds other images or labels for {', '.join(self._files)} than "
                "when this Loader was made, so its copy cannot give the same batches. Make a new "
                "Loader."
            )

    @property
    def engine(self) -> str:
        """Return the name of the engine in use."""
        return self._stream.engine.name

    def __iter__(self) -> Iterator[tuple[Tensor, ...]]:
        self._share.warn_if_repeated()
        return self._batches()

    def _batches(self) -> Iterator[tuple[Tensor, ...]]:
        planner = self._stream.planner
        size = self._share.batch_size
        if self._split == "val":
            plans = planner.evaluation(self._validation_batches())
        else:
            plans = planner.training(self._start_step, size, self._share.slots)
        soft_targets = self._split == "train" and self._stream_spec.mixes
        with closing(self._stream.run(plans, size * self._stream.patches, soft_targets)) as batches:
            for batch in batches:
                yield self._items_of(batch)

    def _validation_batches(self) -> list[range]:
        return self._share.of_each_batch(sum(self._stream.counts))

    def _items_of(self, batch: Batch) -> tuple[Tensor, ...]:
        images = batch.images
        if self._transform is not None:
            z_score = self._stream_spec.input_spec.z_score
            images = finish(images, batch.plan, self._transform, z_score).to(self._dtype)
        if not self._with_ids:
            return images, batch.targets
        slots = batch.plan[: len(images)]
        ids = torch.from_numpy(np.stack([slots["source"], slots["number"]], axis=1))
        return images, batch.targets, ids.to(images.device, non_blocking=True)

    def __len__(self) -> int:
        """Return the number of this rank's validation batches."""
        if self._split == "train":
            raise TypeError("The training stream is endless, so it has no len().")
        return len(self._validation_batches())

    def __bool__(self) -> bool:
        """Return True. Without this, `if loader:` would ask an endless stream for its length."""
        return True
