"""The ranks of one run, and what they say to each other. A lone process is a world of one."""

import atexit
import functools
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

from ...common.errors import DsbError, say_once
from ...common.progress import tqdm
from ...config.schema import Config
from ...loader.device import find_device, resolve_auto
from ...loader.ranks import shard

T = TypeVar("T")
RENDEZVOUS = "DSB_RENDEZVOUS"
_PATIENCE = timedelta(hours=24)  # for a node that is copying its data


class RankLost(DsbError):
    """Another process failed, so this error is only the echo of its own."""


@dataclass(frozen=True)
class World:
    """This process's device and rank, and the collectives. With one rank they do nothing.

    The two groups use Gloo, so that ranks can agree without waiting for their GPUs.
    """

    device: torch.device
    rank: int = 0
    size: int = 1
    host_group: Any = None
    patient_host_group: Any = None

    @property
    def is_main(self) -> bool:
        """Whether this is rank 0. Only it touches the run's folder, so no other need see that."""
        return self.rank == 0

    def shard(self, count: int, unit: int = 1) -> range:
        """Return this rank's `shard` of range(count)."""
        return shard(count, self.rank, self.size, unit)

    def gather(self, value: T, patiently: bool = False) -> list[T]:
        """Return every rank's value, on every rank. `patiently` waits for up to a day."""
        values: list[Any] = [value] * self.size
        if self.size > 1:
            group = self.patient_host_group if patiently else self.host_group
            dist.all_gather_object(values, value, group)
        return values

    def broadcast(self, value: T) -> T:
        """Return the main rank's value, on every rank."""
        box = [value]
        if self.size > 1:
            dist.broadcast_object_list(box, 0, self.host_group)
        return box[0]

    def all_reduce_max(self, number: int) -> int:
        """Return the largest of the ranks' numbers. It is cheap enough for every step."""
        if self.size == 1:
            return number
        box = torch.tensor(number)
        dist.all_reduce(box, dist.ReduceOp.MAX, self.host_group)
        return int(box)

    def all_reduce_sum(self, values: Tensor) -> Tensor:
        """Sum a tensor over the ranks, in place and on the device, and return it."""
        if self.size > 1:
            dist.all_reduce(values)
        return values

    @contextmanager
    def together(self, patiently: bool = False) -> Iterator[None]:
        """Wrap a block with no communication in it, so that all ranks leave it or all fail."""
        try:
            yield
        except (DsbError, OSError) as error:
            self.gather(str(error), patiently)
            raise
        for rank, failure in enumerate(self.gather("", patiently)):
            if failure:
                raise RankLost(f"Process {rank} of this run failed: {failure}")

    def say(self, message: str) -> None:
        """Print a line above the progress bar, on the main rank alone."""
        if self.is_main:
            tqdm.write(message, file=sys.stderr)


def is_launched() -> bool:
    """Say whether torchrun started this process, or our launcher, which sets the same variables."""
    names = "RANK", "LOCAL_RANK", "WORLD_SIZE"
    return all(os.environ.get(name, "").isdecimal() for name in names)


def device_of_rank(name: str, local_rank: int, world_size: int) -> str:
    """Return the device that training.device means for one of a machine's ranks."""
    name = resolve_auto(name)
    if name.partition(":")[0] not in ("cpu", "cuda"):
        raise DsbError(f"training.device must be auto, cpu, cuda or cuda:N, not {name!r}.")
    if world_size == 1 or not name.startswith("cuda"):
        return name
    if name != "cuda":
        raise DsbError(
            f"{world_size} processes cannot share {name}. Set training.device to cuda, and "
            "choose the GPUs with CUDA_VISIBLE_DEVICES."
        )
    gpu_count = torch.cuda.device_count()
    if local_rank >= gpu_count:
        raise DsbError(
            f"Each process needs a GPU, and this machine has {gpu_count}. Start fewer, with "
            "dist.world_size or torchrun's --nproc-per-node."
        )
    return f"cuda:{local_rank}"


@contextmanager
def joined(config: Config) -> Iterator[World]:
    """Join the run's other ranks, if there are any, and explain the loss of one."""
    size = int(os.environ["WORLD_SIZE"]) if is_launched() else 1
    if config.dist.world_size not in (None, size):
        say_once(f"torchrun started {size} processes, so dist.world_size is ignored.")
    if size == 1:
        yield _lone_world(config)
        return
    local_rank = int(os.environ["LOCAL_RANK"])
    device = find_device(device_of_rank(config.training.device, local_rank, size))
    try:
        yield _connect(device, config.dist.timeout)
    except Exception as error:
        if device.type == "cuda":  # NCCL's farewell would wait for a peer that is gone
            atexit.unregister(_disconnect)
        from_gloo = isinstance(error, RuntimeError) and "gloo" in str(error).lower()
        if not from_gloo and not isinstance(error, dist.DistError):
            raise
        raise RankLost(
            f"Another process of this run ended, or was silent for dist.timeout seconds "
            f"({str(error).splitlines()[0]}). Run this again to resume from the last checkpoint."
        ) from None


def _lone_world(config: Config) -> World:
    device = find_device(device_of_rank(config.training.device, 0, 1))
    left_to_us = config.dist.world_size is None and config.training.device == "auto"
    gpu_count = torch.cuda.device_count()
    if left_to_us and gpu_count > 1:
        say_once(f"This run uses one GPU. For all, add --dist.world_size {gpu_count}.")
    return World(device)


@functools.cache
def _connect(device: torch.device, seconds: int) -> World:
    """Set up the process groups, once for a process, which may train several runs."""
    rank = int(os.environ["RANK"])
    size = int(os.environ["WORLD_SIZE"])
    timeout = timedelta(seconds=seconds)
    if device.type == "cuda":
        torch.cuda.set_device(device)
    if not dist.is_initialized():
        backend = "nccl" if device.type == "cuda" else "gloo"
        dist.init_process_group(backend, os.environ.get(RENDEZVOUS, "env://"), timeout, size, rank)
        atexit.register(_disconnect)
    try:
        host_group = dist.new_group(backend="gloo", timeout=timeout)
        patient_host_group = dist.new_group(backend="gloo", timeout=_PATIENCE)
    except RuntimeError as error:
        raise RankLost(
            f"The processes cannot reach each other ({str(error).splitlines()[0]}). Across nodes, "
            "set GLOO_SOCKET_IFNAME to the network interface that joins them."
        ) from None
    return World(device, rank, size, host_group, patient_host_group)


def _disconnect() -> None:
    if dist.is_initialized():
        dist.destroy_process_group()
