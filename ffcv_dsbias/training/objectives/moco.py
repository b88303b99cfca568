"""MoCo v3, of Chen, Xie and He (2021). In training, the ranks act as one on their joined batch."""

import copy
import itertools
import math
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize

from .base import Objective

_HIDDEN, _OUT = 4096, 256


class _SumOverRanks(torch.autograd.Function):
    @staticmethod
    def forward(_context: Any, values: Tensor) -> Tensor:
        dist.all_reduce(total := values.clone(memory_format=torch.contiguous_format))
        return total

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> Tensor:
        return _SumOverRanks.forward(context, gradients[0])


_sum_over_ranks: Any = torch.compiler.disable(_SumOverRanks.apply)


def _summed(values: Tensor, ranks: int) -> Tensor:
    return _sum_over_ranks(values) if ranks > 1 else values


class JointBatchNorm(nn.Module):
    """Over every rank's rows, of which each has as many. torch's own needs CUDA for that."""

    def __init__(self, width: int, affine: bool, ranks: int) -> None:
        super().__init__()
        self._ranks = ranks
        self.weight = nn.Parameter(torch.ones(width), requires_grad=affine)
        self.bias = nn.Parameter(torch.zeros(width), requires_grad=affine)
        self.running: Tensor
        self.register_buffer("running", torch.stack([torch.zeros(width), torch.ones(width)]))

    def forward(self, rows: Tensor) -> Tensor:
        rows, count = rows.float(), len(rows) * self._ranks
        mean, variance = self.running
        if self.training:
            mean = _summed(rows.sum(dim=0), self._ranks) / count
            variance = _summed((rows - mean).square().sum(dim=0), self._ranks) / count
            with torch.no_grad():
                self.running.lerp_(torch.stack([mean, variance * count / max(count - 1, 1)]), 0.1)
        return (rows - mean) * (variance + 1e-5).rsqrt() * self.weight + self.bias


def _mlp(widths: list[int], ranks: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for number, (narrow, wide) in enumerate(itertools.pairwise(widths), start=2):
        inner = number < len(widths)
        layers += [nn.Linear(narrow, wide, bias=False), JointBatchNorm(wide, inner, ranks)]
        layers += [nn.ReLU()] * inner
    return nn.Sequential(*layers)


class Moco(Objective):
    """Its images have two views, as six channels. The heads shrink for encoders below ViT-S."""

    def __init__(
        self, encoder: Any, temperature: float, momentum: float, rank: int = 0, ranks: int = 1
    ) -> None:
        super().__init__()
        self._temperature, self._momentum, self._rank, self._ranks = (
            temperature,
            momentum,
            rank,
            ranks,
        )
        width = encoder.embed_dim
        hidden = _HIDDEN if width >= 384 else 8 * width
        encoder.patch_embed.requires_grad_(False)  # which the paper finds to steady training
        with torch.no_grad():
            nn.init.zeros_(encoder.patch_embed.proj.bias)
            for block in encoder.blocks:  # as three matrices
                block.attn.qkv.weight.uniform_(-math.sqrt(3 / width), math.sqrt(3 / width))
        self.encoder, self.projector = encoder, _mlp([width, hidden, hidden, _OUT], ranks)
        self.predictor = _mlp([_OUT, hidden, _OUT], ranks)
        self.slow = copy.deepcopy(nn.Sequential(encoder, self.projector)).requires_grad_(False)

    @torch.no_grad()
    def before_step(self, progress: float) -> None:
        """The momentum rises to 1 along a cosine."""
        share = (1 - self._momentum) * (1 + math.cos(math.pi * progress)) / 2
        own: Any = [*self.encoder.parameters(), *self.projector.parameters()]
        slow: Any = list(self.slow.parameters())
        torch._foreach_lerp_(slow, own, share)

    def summed_loss(self, images: Tensor, targets: Tensor) -> Tensor:
        """In evaluation the keys are this rank's own."""
        views, ranks = images.chunk(2, dim=1), self._ranks if self.training else 1
        queries = [normalize(self.predictor(self.projector(self.encoder(view)))) for view in views]
        with torch.no_grad():
            keys = torch.stack([normalize(self.slow(view)) for view in views])
            own = slice(first := self._rank * len(images) * (ranks > 1), first + len(images))
            everyones = keys.new_zeros(2, ranks * len(images), _OUT)
            everyones[:, own] = keys
            everyones = _summed(everyones, ranks)
        truth = torch.arange(own.start, own.stop, device=images.device)
        with torch.autocast(images.device.type, enabled=False):
            logits = torch.cat([queries[0] @ everyones[1].T, queries[1] @ everyones[0].T])
            total = cross_entropy(logits / self._temperature, truth.repeat(2), reduction="sum")
        return 2 * self._temperature * total
