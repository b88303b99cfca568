"""The public Loader."""

import copy
import itertools
import warnings
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..common.errors import DsbError, require_choice, require_int
from ..common.workspace import StrPath, resolve_root
from ..config.reference import CROP_AREA, LEVELS, MAX_RESOLUTION, MAX_SEED
from ..store.manifest import SPLITS
from ..store.reader import BetonFile
from ..store.source import Source, fingerprint, settings_mismatch
from .backends.select import LoaderOptions
from .device import find_device
from .epochs import epoch_batches, epoch_steps
from .input_config import corruption_of, input_config, with_normalisation
from .locate import Sources, locate
from .plan.planner import StreamSpec
from .ranks import Ranks, RankShare
from .runtime.batches import Batch
from .stream import Stream
from .targets import TARGETS, read_targets
from .transforms.finish import BatchTransform, as_dtype, finish

_MAX_BATCH_SIZE = 1 << 20
_MAX_START_STEP = 1 << 40
_MAX_EPOCH = 1 << 24
_DTYPES = (torch.float32, torch.bfloat16, torch.float16, torch.uint8)
# The ways to go through the images.
_EPOCHS, _ENDLESS, _IN_ORDER = "in epochs", "endless", "in order"


class _Position(NamedTuple):
    """A batch of an epoch. The endless stream is all epoch 0."""

    epoch: int
    batch: int


class Loader:
    """Yields `(images, targets)` from written sources, .beton files or folders of images.

    Images are normalised, N x C x H x W in channels-last layout. Targets are positions in
    `classes` (int64), or when images are mixed each class's share of the mixed image (float32,
    N x classes, not smoothed). The caller owns the tensors.

    Each pass over the "train" split is a new epoch, with a new order and new augmentation. An
    epoch of one source has every image once. Several sources have equal shares of it, and it lasts
    until the largest has been seen. The "val" split yields every image exactly once, in order and
    unaugmented, whatever `augment` and `start_step` are. The data depend on neither `workers` nor
    `engine`, unless nvJPEG decodes on a GPU. Bad input and damaged files raise DsbError.

    A Loader keeps reading the version of its sources that it opened, even if they are written
    again, and so does a copy of it. Unpickling opens them again, and raises DsbError if their
    images have changed.

    Args:
        sources: One source, or several as a list or as "a,b,c". Each is the name of a written
            source, a .beton file, or a folder. A folder of images is written into `root` once.
        root: The workspace. The default is `$DSB_ROOT`, or else `./dsb-data`.
        split: "train" or "val".
        batch_size: The number of images in one rank's batch. The last batch may be smaller.
        resolution: The side of the square images, in pixels.
        augment: "none" takes the centre crop, "crop" takes a random crop and a flip, "randaug"
            adds RandAugment to those, and "full" adds MixUp and CutMix as well.
        engine: What decodes the JPEGs that our kernels decline: "ffcv" or "portable". "auto" is
            "ffcv" where FFCV is installed. "nvjpeg" has a GPU decode them all.
        workers: The number of threads. The default is one for each core that this process may
            use, or under torchrun its share of them.
        seed: The seed of the order and of every augmentation. Give every rank the same.
        start_step: The training batches to skip, over any number of epochs. That costs nothing.
        device: Where the tensors arrive. A CUDA device also does part of the work.
        dtype: The images' type: `torch.float32`, `torch.bfloat16` or `torch.float16`, or
            `torch.uint8` for grey levels that are not normalised.
        rank: This process's number, from 0. It goes with `world_size`. Without them, shuffled
            training takes both from the process group, and any other pass is whole on each rank.
        world_size: The number of processes. Their batches, end to end, are the batch that one
            process gets with `world_size` times the `batch_size`, in both splits.
        shuffle: False reads the "train" split as "val" is read: once, in order and unaugmented.
        endless: Whether training is one stream without epochs, as in `dsb-train`. It has no
            `len()`, and each pass goes on where the last one stopped.
        drop_last: Whether a training epoch ends with its last whole batch.
        target: "source", or "class" for the sources' class labels, which are matched by name.
            "auto" is "class" for a single source that has labels, and otherwise "source".
        mean: What to subtract, on a scale of 0 to 1, as a number or one for each channel. It goes
            with `std`. The default is ImageNet's.
        std: What to divide by then.
        with_ids: Whether to yield a third item, N x 2 and int64. It has each image's position in
            `sources`, and its index in that source's split.
        transform: A function on the augmented batch, before it is normalised and mixed. It gets
            floats from 0 to 1, N x C x H x W on `device`, and returns the same shape and
            scale, or uint8. Its values are checked in the first batch of each pass.
        train_transform: Such a function for shuffled training alone. It runs before `transform`.
        n: Train on only the first `n` images of each source.
        cue: Leave only this kind of information in each image, as in "edges" or "low_pass:20".
        corruption: Corrupt each image, as in "noise:0.2".
        view: Read each source in this view, which `dsb views` writes.
        fit: "crop" shows an unaugmented image's centre, and "whole" stretches it to a square.
            "patch" takes a patch at the stored scale in place of any crop, at random in training.
        patches: With fit "patch", the number of fixed patches of each validation image. They are
            consecutive rows of one batch, which then has so many times `batch_size` rows.
        channels: 3 for colour, or 1 for grey.
        normalise: "imagenet" for one mean and std throughout, or "z_score" for each image's own.
        corner_patch: Blacken both top corners by squares of this size, in 224ths of the side.
        least_crop: The smallest share of an image's area that a random crop takes.
        mixup: Whether to add MixUp to a level of `augment` below "full".
        intensity: Above 0, apply the X-ray study's intensity transforms in training, with this
            chance of noise.

    Attributes:
        classes: What each target stands for: the sources' names, or their classes.
        counts: The number of images that are read of each source, by its name.
    """

    batch_sampler = None  # Lightning reads this of whatever has a `sampler`

    def __init__(
        self,
        sources: Sources,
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
        shuffle: bool | None = None,
        endless: bool = False,
        drop_last: bool = False,
        target: str = "auto",
        mean: float | Sequence[float] | None = None,
        std: float | Sequence[float] | None = None,
        with_ids: bool = False,
        transform: BatchTransform | None = None,
        train_transform: BatchTransform | None = None,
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
        if dtype not in _DTYPES:
            raise DsbError(f"dtype must be one of {', '.join(map(str, _DTYPES))}, not {dtype!r}.")
        require_choice("target", target, TARGETS)
        require_choice("split", split, SPLITS)
        require_choice("augment", augment, LEVELS)
        batch_size = require_int("batch_size", batch_size, 1, _MAX_BATCH_SIZE)
        config = input_config(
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
        self._order = _order_of(split, shuffle, endless, drop_last, augment)
        is_training = self._order != _IN_ORDER
        start_step = require_int("start_step", start_step, 0, _MAX_START_STEP)
        # Where the next pass begins, and the batch after the last one that was handed out.
        self._next_pass = self._reached = _Position(0, start_step if is_training else 0)
        self._ranks = Ranks(rank, world_size, batch_size, follows_group=is_training)
        self._transforms = _transforms_of(train_transform, transform, is_training)
        self._drop_last = drop_last
        self._target = target
        self._with_ids = with_ids
        self._dtype = dtype
        self._n = config.data.n if split == "train" else None

        unfinished = bool(self._transforms)
        stream_dtype = torch.float32 if unfinished else dtype
        input_spec = with_normalisation(config.input_spec(is_training), mean, std, dtype)
        self._options = LoaderOptions(find_device(device), engine, workers, stream_dtype)
        self._stream_spec = StreamSpec(
            batch_size=batch_size,
            resolution=config.data.resolution,
            augment=augment,
            seed=require_int("seed", seed, 0, MAX_SEED),
            corruption=corruption_of(config, split, self._options),
            input_spec=replace(input_spec, unfinished=unfinished),
        )

        self._located = locate(sources, resolve_root(root), split, view, target)
        opened = [located.open() for located in self._located]
        mismatch = settings_mismatch(opened)
        if mismatch:
            warnings.warn(mismatch, stacklevel=2)
        if n is not None and split == "val":
            warnings.warn("n limits only the training split. Validation is whole.", stacklevel=2)
        self._ranks.warn_if_repeated()
        self._open(opened)

    def _open(self, sources: list[Source]) -> None:
        """Open each source's file, read the labels, and build the stream."""
        self._files = {
            located.name: self._first_n(source.open(located.split))
            for located, source in zip(self._located, sources, strict=True)
        }
        self.counts = {name: len(file) for name, file in self._files.items()}
        self.classes, self._labels = read_targets(self._target, sources, self._files)
        self._build_stream()

    def _first_n(self, file: BetonFile) -> BetonFile:
        n = self._n
        if n is None:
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
        self._open([located.open() for located in self._located])
        if self._identity() != identity:
            raise DsbError(
                f"The disk holds other images or labels for {', '.join(self._files)} than when "
                "this Loader was made, so its copy cannot give the same batches. Make a new Loader."
            )

    @property
    def engine(self) -> str:
        """Return the name of the engine in use."""
        return self._stream.engine.name

    @property
    def batch_size(self) -> int:
        """Return the number of images in one rank's batch."""
        return self._stream_spec.batch_size

    @property
    def epoch(self) -> int:
        """Return the epoch that is under way, or between two epochs the next. The first is 0."""
        return self._carried(self._reached).epoch

    @property
    def sampler(self) -> "Loader | None":
        """Return what has `set_epoch`, since Lightning and many loops look for that here."""
        return None if self._order == _ENDLESS else self

    def set_epoch(self, epoch: int) -> None:
        """Make the next pass this epoch. If a loaded state is within it, the pass goes on there."""
        if self._order == _ENDLESS:
            raise DsbError("An endless Loader has no epochs. Unset endless, or give start_step.")
        epoch = require_int("epoch", epoch, 0, _MAX_EPOCH)
        if self._carried(self._next_pass).epoch != epoch:
            self._next_pass = _Position(epoch, 0)
        self._reached = self._next_pass

    def state_dict(self) -> dict[str, Any]:
        """Return how far the batches have been handed out. It is the same on every rank."""
        return {**self._carried(self._reached)._asdict(), **self._what_decides_batches()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next pass begin with the batch that followed a `state_dict`.

        Within an epoch that takes the same images, seed and batch size over all ranks.
        """
        ours = self._what_decides_batches()
        if not {*_Position._fields, *ours} <= state.keys():
            raise DsbError("This is no Loader's state. Give what `state_dict` returned.")
        for key in ours if state["batch"] else ["order"]:
            if state[key] != ours[key]:
                raise DsbError(
                    f"The state was saved with {key} {state[key]}, and this Loader has "
                    f"{ours[key]}, so it cannot go on with the same batches. Make the Loader as it "
                    "was, or begin an epoch afresh with `set_epoch`."
                )
        self._next_pass = self._reached = _Position(state["epoch"], state["batch"])

    def _what_decides_batches(self) -> dict[str, Any]:
        return {
            "order": self._order,
            "seed": self._stream_spec.seed,
            "whole_batch_size": self._ranks.share().whole_batch_size,
            "drop_last": self._drop_last,
            "images": [f"{name}:{fingerprint(file)[:16]}" for name, file in self._files.items()],
        }

    def _carried(self, position: _Position) -> _Position:
        """Return the same position, with whole epochs of batches counted as epochs."""
        if self._order == _ENDLESS:
            return position
        epochs, batch = divmod(position.batch, len(self._whole_batches(self._ranks.share())))
        return _Position(position.epoch + epochs, batch)

    def _whole_batches(self, share: RankShare) -> list[range]:
        """Return the batches of one pass, over all ranks."""
        if self._order == _IN_ORDER:
            return share.whole_batches(sum(self._stream.counts))
        return epoch_batches(self._stream.counts, share, self._drop_last)

    def __len__(self) -> int:
        """Return the number of this rank's batches in a whole pass."""
        if self._order == _ENDLESS:
            raise TypeError("An endless Loader has no len().")
        share = self._ranks.share()
        return sum(bool(share.of(batch)) for batch in self._whole_batches(share))

    def __bool__(self) -> bool:
        """Return True. Without this, `if loader:` would ask an endless stream for its length."""
        return True

    def __iter__(self) -> Iterator[tuple[Tensor, ...]]:
        self._ranks.warn_if_repeated()
        return self._batches()

    def _batches(self) -> Iterator[tuple[Tensor, ...]]:
        """Yield a pass. It begins at its first batch, so `set_epoch` may still follow `iter`."""
        start = self._carried(self._next_pass)
        if self._order != _ENDLESS:
            self._next_pass = _Position(start.epoch + 1, 0)
        rows = self.batch_size * self._stream.patches
        soft_targets = self._order != _IN_ORDER and self._stream_spec.mixes
        with closing(self._stream.run(self._plans(start), rows, soft_targets)) as batches:
            for number, batch in enumerate(batches, start.batch):
                items = self._items_of(batch, is_first=number == start.batch)
                self._reached = _Position(start.epoch, number + 1)
                if self._order == _ENDLESS:
                    self._next_pass = self._reached
                yield items

    def _plans(self, start: _Position) -> Iterator[np.ndarray]:
        """Return this rank's plans from a position to the end of its pass."""
        planner = self._stream.planner
        share = self._ranks.share()
        if self._order == _IN_ORDER:
            batches = self._whole_batches(share)[start.batch :]
            return planner.evaluation(filter(None, map(share.of, batches)))
        if self._order == _ENDLESS:
            steps = planner.endless_steps(start.batch, share.whole_batch_size)
        else:
            steps = epoch_steps(self._stream.counts, self._whole_batches(share), start.epoch)
            steps = itertools.islice(steps, start.batch, None)
        return (planner.part_of(step, share.of(range(len(step.slots)))) for step in steps)

    def _items_of(self, batch: Batch, is_first: bool) -> tuple[Tensor, ...]:
        images = batch.images
        if self._transforms:
            input_spec = self._stream_spec.input_spec
            images = finish(images, batch.plan, self._transforms, input_spec, is_first)
            images = as_dtype(images, self._dtype)
        if not self._with_ids:
            return images, batch.targets
        slots = batch.plan[: len(images)]
        ids = torch.from_numpy(np.stack([slots["source"], slots["number"]], axis=1))
        return images, batch.targets, ids.to(images.device, non_blocking=True)


def _order_of(
    split: str, shuffle: bool | None, endless: bool, drop_last: bool, augment: str
) -> str:
    """Return the way to go through the images, or say which arguments disagree."""
    if split == "val":
        if shuffle:
            raise DsbError("The val split is read in order. Unset shuffle.")
        return _IN_ORDER
    if shuffle is None or shuffle:
        if endless and drop_last:
            raise DsbError("An endless Loader has no last batch. Unset endless or drop_last.")
        return _ENDLESS if endless else _EPOCHS
    if endless or drop_last or augment in ("crop", "randaug"):
        raise DsbError(
            "shuffle=False reads every image once and unaugmented. Unset endless, drop_last and "
            "augment."
        )
    return _IN_ORDER


def _transforms_of(
    train_transform: BatchTransform | None, transform: BatchTransform | None, is_training: bool
) -> dict[str, BatchTransform]:
    """Return the functions that run, in order and by their arguments' names."""
    given = {"train_transform": train_transform, "transform": transform}
    transforms = {name: function for name, function in given.items() if function is not None}
    for name, function in transforms.items():
        if not callable(function):
            raise DsbError(f"{name} must be a function on a batch, not {function!r}.")
    if not is_training:
        transforms.pop("train_transform", None)
    return transforms
