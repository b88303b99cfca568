"""An objective's model with its optimiser: one step of training, and the state to save."""

import hashlib
import inspect
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.nn.parallel import DistributedDataParallel

from ..config.schedule import learning_rate
from .distributed.batch_norm import RunningStatistics
from .loss import CheckedLoss, SummedLoss
from .trainable import Trainable
from .tuning.shard import RankShard

_SYNC_BUFFERS = "forward_sync_buffers"
if _SYNC_BUFFERS not in inspect.signature(DistributedDataParallel).parameters:  # an older torch
    _SYNC_BUFFERS = "broadcast_buffers"


class Learner:
    """Takes the steps of an objective whose model is already on its device."""

    def __init__(self, objective: Trainable, shard: RankShard) -> None:
        training = objective.config.training
        self._objective = objective
        self._training = training
        self.model = objective.model
        self.world = objective.world
        self.device = objective.world.device
        self.shard = shard
        self.optimizer = objective.optimizer()
        self.scaler = objective.precision.scaler()

        compile = self.device.type == "cuda" if training.compile is None else training.compile
        self._checked_loss = CheckedLoss(SummedLoss(objective), compile, self.world)
        self._loss: Any = self._checked_loss
        self._no_sync: Callable[[], Any] = nullcontext
        if self.world.size > 1:
            unsynced_buffers: dict[str, Any] = {_SYNC_BUFFERS: False}  # see RunningStatistics
            self._loss = DistributedDataParallel(
                self._loss,
                gradient_as_bucket_view=True,
                find_unused_parameters=objective.config.model.is_own,
                **unsynced_buffers,
            )
            self._no_sync = self._loss.no_sync

        passes = 0 if shard.idle else shard.passes(len(shard.slots))
        later_passes = shard.passes(training.batch_size - shard.slots.stop)
        self._statistics = RunningStatistics(self.model, self.world, passes, later_passes)

    @property
    def compiled(self) -> bool:
        """Whether the passes run compiled."""
        return self._checked_loss.is_compiled

    def step(self, step: int, parts: Iterator[tuple[Tensor, Tensor]]) -> Tensor:
        """Train on this rank's shard of a batch, and return its part of the mean loss.

        `parts` yields the shard in one or more pieces. The loss stays on the device.
        """
        self._objective.before_step(step / self._training.total_steps)
        with self._statistics.merged():
            loss = self._accumulate_gradients(step, parts)
        for group in self.optimizer.param_groups:
            group["lr"] = learning_rate(self._training, step) * group.get("lr_scale", 1)
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.optimizer.zero_grad()
        return loss

    def _accumulate_gradients(self, step: int, parts: Iterator[tuple[Tensor, Tensor]]) -> Tensor:
        shard = self.shard
        weight = 0.0 if shard.idle else 1 / self._training.batch_size
        total = torch.zeros((), device=self.device)
        slot = shard.slots.start
        while slot < shard.slots.stop:
            part_images, part_targets = next(parts)
            for images, targets in zip(
                part_images.split(shard.micro_batch_size),
                part_targets.split(shard.micro_batch_size),
                strict=True,
            ):
                self._checked_loss.check(images, targets)
                self._seed_dropout(step, slot)
                slot += len(images)
                is_last_pass = slot >= shard.slots.stop
                with nullcontext() if is_last_pass else self._no_sync():
                    loss = self._loss(images, targets)
                    # DDP divides the gradients by the number of ranks.
                    self.scaler.scale(loss * (weight * self.world.size)).backward()
                total.add_(loss.detach(), alpha=weight)
        return total

    def _seed_dropout(self, step: int, slot: int) -> None:
        """Seed by the pass, so that a checkpoint needs no generator's state and no rank matters."""
        name = f"{self._training.seed} {step} {slot}".encode()
        seed = int.from_bytes(hashlib.blake2b(name, digest_size=7).digest())
        torch.default_generator.manual_seed(seed)
        if self.device.type == "cuda":
            torch.cuda.default_generators[self.device.index].manual_seed(seed)

    def broadcast_buffers(self) -> None:
        """Give every rank the main rank's buffers, so that all of them score one model.

        The steps keep only BatchNorm's equal.
        """
        if self.world.size == 1:
            return
        buffers = list(self.model.buffers())
        main_buffers = self.world.broadcast([buffer.cpu() for buffer in buffers])
        for buffer, main_buffer in zip(buffers, main_buffers, strict=True):
            buffer.copy_(main_buffer)

    def is_finite(self) -> bool:
        """Say whether all the weights and buffers are finite."""
        values = [value for value in self.model.state_dict().values() if value.is_floating_point()]
        return bool(torch.stack([value.isfinite().all() for value in values]).all())

    def state(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        """Return the model's and the optimiser's tensors, and the loss scaler's few numbers."""
        tensors = {f"model/{name}": value for name, value in self.model.state_dict().items()}
        for name, parameter in self.model.named_parameters():
            for kind, value in self.optimizer.state.get(parameter, {}).items():
                if isinstance(value, Tensor):  # Muon also notes a choice, which it makes again
                    tensors[f"{kind}/{name}"] = value
        return tensors, self.scaler.state_dict()

    def restore(self, tensors: dict[str, Tensor], scaler: dict[str, Any]) -> None:
        """Load what `state` returned."""
        weights = {}
        optimizer_states = []
        for key, value in tensors.items():
            kind, _, name = key.partition("/")
            if kind == "model":
                weights[name] = value
            else:
                optimizer_states.append((kind, name, value))
        self.model.load_state_dict(weights)
        parameters = dict(self.model.named_parameters())
        for kind, name, value in optimizer_states:
            # Fused AdamW walks raw memory, so its states must be channels-last like the weight.
            like: Tensor = parameters[name]
            if kind == "step":  # which only a fused optimiser keeps on the device
                like = value.to(self.device) if self.optimizer.defaults.get("fused") else value
            self.optimizer.state[parameters[name]][kind] = torch.empty_like(like).copy_(value)
        if scaler:
            self.scaler.load_state_dict(scaler)
