"""A model with its optimiser: one step of training, and the state to save."""

from collections.abc import Iterator
from typing import Any

import torch
from timm.optim import param_groups_weight_decay
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from .config import Training
from .precision import Precision
from .schedule import learning_rate


class Learner:
    def __init__(self, model: nn.Module, training: Training, precision: Precision) -> None:
        self.model, self.precision, self._training = model, precision, training
        self.device = precision.device
        model.to(self.device)
        exempt: set[str] = getattr(model, "no_weight_decay", set)()
        self.optimizer = torch.optim.AdamW(
            param_groups_weight_decay(model, training.weight_decay, no_weight_decay_list=exempt),
            betas=(training.beta1, training.beta2),
            eps=1e-8,
            fused=self.device.type in ("cuda", "cpu"),
        )
        self.scaler = precision.scaler()
        self.compiled = self.device.type == "cuda" if training.compile is None else training.compile
        self._loss = torch.compile(self._summed_loss) if self.compiled else self._summed_loss

    def _summed_loss(self, images: Tensor, targets: Tensor) -> Tensor:
        with self.precision.autocast():
            logits = self.model(images)
        smoothing = self._training.label_smoothing
        return cross_entropy(logits.float(), targets, reduction="sum", label_smoothing=smoothing)

    def step(self, step: int, parts: Iterator[tuple[Tensor, Tensor]]) -> Tensor:
        """Train on the next whole batch of `parts`. The loss is returned on the device, unread."""
        training = self._training
        self._seed_dropout(step)
        total, seen = torch.zeros((), device=self.device), 0
        while seen < training.batch_size:
            images, targets = next(parts)
            seen += len(images)
            size = training.pass_size
            for micro_batch in zip(images.split(size), targets.split(size), strict=True):
                loss = self._loss(*micro_batch) / training.batch_size
                self.scaler.scale(loss).backward()
                total += loss.detach()
        for group in self.optimizer.param_groups:
            group["lr"] = learning_rate(training, step)
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.optimizer.zero_grad()
        return total

    def _seed_dropout(self, step: int) -> None:
        """By the step, so that a checkpoint needs no generator's state."""
        seed = (self._training.seed * 0x9E3779B1 + step + 1) % 2**63
        torch.default_generator.manual_seed(seed)
        if self.device.type == "cuda":
            torch.cuda.default_generators[self.device.index].manual_seed(seed)

    def is_finite(self) -> bool:
        values = [value for value in self.model.state_dict().values() if value.is_floating_point()]
        return bool(torch.stack([value.isfinite().all() for value in values]).all())

    def state(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        """The tensors, and the loss scaler's few numbers."""
        tensors = {f"model/{name}": value for name, value in self.model.state_dict().items()}
        for name, parameter in self.model.named_parameters():
            for kind, value in self.optimizer.state.get(parameter, {}).items():
                tensors[f"{kind}/{name}"] = value
        return tensors, self.scaler.state_dict()

    def restore(self, tensors: dict[str, Tensor], scaler: dict[str, Any]) -> None:
        self.model.load_state_dict(
            {name[6:]: value for name, value in tensors.items() if name.startswith("model/")}
        )
        for name, parameter in self.model.named_parameters():
            if f"step/{name}" in tensors:
                state = self.optimizer.state[parameter]
                state["step"] = tensors[f"step/{name}"].to(self.device, copy=True)
                for kind in ("exp_avg", "exp_avg_sq"):
                    # Fused AdamW walks raw memory, so these must be channels-last like the weight.
                    state[kind] = torch.empty_like(parameter).copy_(tensors[f"{kind}/{name}"])
        if scaler:
            self.scaler.load_state_dict(scaler)
