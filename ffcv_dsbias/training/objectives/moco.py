"""MoCo v3, of Chen, Xie and He (2021). In training, the ranks act as one on their joined batch."""

import copy
import itertools
import math
from contextlib import closing
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize

from ...common.errors import DsbError
from ...loader.backends.select import LoaderOptions
from ...loader.stream import Stream
from ..data.split import Split, evaluation_stream
from ..stopping import until_stopped
from ..tuning.shard import RankShard
from .pretraining import Pretraining

_HIDDEN_WIDTH = 4096
_OUTPUT_WIDTH = 256
_VIT_S_WIDTH = 384


class Moco(Pretraining):
    """Learns to tell an image's second view from the other images' in its batch."""

    def build_model(self) -> nn.Module:
        temperature = self.config.objective.temperature
        return MocoModel(self.build_encoder(), temperature, self.world.rank, self.world.size)

    def summed_loss(self, images: Tensor, targets: Tensor) -> Tensor:
        return self.model(images)

    def before_step(self, progress: float) -> None:
        """Update the key encoder, with a momentum that rises to 1 along a cosine."""
        first_share = 1 - self.config.objective.momentum
        self.model.update_key_encoder(first_share * (1 + math.cos(math.pi * progress)) / 2)

    def shard(self) -> RankShard:
        """Take the rank's images in one pass, since each is contrasted with all the others.

        Past training.micro_batch images, memory is saved by recomputing the activations.
        """
        training = self.config.training
        if training.batch_size % self.world.size:
            raise DsbError(
                f"MoCo v3 needs equal shares, and {self.world.size} processes do not divide a "
                f"batch of {training.batch_size}. Change their number."
            )
        slots = self.world.shard(training.batch_size)
        self.model.encoder.set_grad_checkpointing(len(slots) > training.micro_batch_size)
        return RankShard(slots, len(slots))

    def validation_stream(self, split: Split, options: LoaderOptions, most: int | None) -> Stream:
        """Use one batch size for every source, since a contrastive loss grows with the batch."""
        size = min(self.config.training.batch_size, *map(len, split.files.values()))
        return evaluation_stream(split.files, split.split, self.config, options, exactly=size)

    def losses(self, stream: Stream, images: range) -> np.ndarray:
        size = stream.batch_size
        whole_batches = self.world.shard(len(images) // size * size, unit=size)
        positions = images[whole_batches.start : whole_batches.stop]
        with closing(stream.each_image_once(positions)) as batches:
            sums = [
                self.model(batch_images) for batch_images, _ in until_stopped(batches, self.world)
            ]
        by_rank = self.world.gather(torch.stack(sums).tolist() if sums else [])
        return np.concatenate(by_rank) / size


class MocoModel(nn.Module):
    """The query encoder with its heads, and `slow`, the key encoder that follows it.

    The heads shrink for encoders below ViT-S.
    """

    def __init__(
        self, encoder: Any, temperature: float, rank: int = 0, world_size: int = 1
    ) -> None:
        super().__init__()
        self._temperature = temperature
        self._rank = rank
        self._world_size = world_size
        width = encoder.embed_dim
        hidden = _HIDDEN_WIDTH if width >= _VIT_S_WIDTH else 8 * width
        encoder.patch_embed.requires_grad_(False)  # which the paper finds to steady training
        with torch.no_grad():
            nn.init.zeros_(encoder.patch_embed.proj.bias)
            for block in encoder.blocks:  # Xavier's, as for three matrices
                block.attn.qkv.weight.uniform_(-math.sqrt(3 / width), math.sqrt(3 / width))
        self.encoder = encoder
        self.projector = _mlp([width, hidden, hidden, _OUTPUT_WIDTH], world_size)
        self.predictor = _mlp([_OUTPUT_WIDTH, hidden, _OUTPUT_WIDTH], world_size)
        self.slow = copy.deepcopy(nn.Sequential(encoder, self.projector)).requires_grad_(False)

    @torch.no_grad()
    def update_key_encoder(self, share: float) -> None:
        """Move the key encoder's weights this share of the way to the query encoder's."""
        query_weights: Any = [*self.encoder.parameters(), *self.projector.parameters()]
        key_weights: Any = list(self.slow.parameters())
        torch._foreach_lerp_(key_weights, query_weights, share)

    def forward(self, images: Tensor) -> Tensor:
        """Return the summed loss of images whose six channels are two views.

        In training the keys are those of all the ranks, and in evaluation this rank's alone.
        """
        world_size = self._world_size if self.training else 1
        first = self._rank * len(images) if self.training else 0
        views = images.chunk(2, dim=1)
        queries = [normalize(self.predictor(self.projector(self.encoder(view)))) for view in views]
        with torch.no_grad():
            local_keys = torch.stack([normalize(self.slow(view)) for view in views])
            keys = local_keys.new_zeros(2, world_size * len(images), _OUTPUT_WIDTH)
            keys[:, first : first + len(images)] = local_keys
            keys = _all_reduce_sum(keys, world_size)
        labels = torch.arange(first, first + len(images), device=images.device)
        with torch.autocast(images.device.type, enabled=False):
            logits = torch.cat([queries[0] @ keys[1].T, queries[1] @ keys[0].T])
            total = cross_entropy(logits / self._temperature, labels.repeat(2), reduction="sum")
        return 2 * self._temperature * total


class JointBatchNorm(nn.Module):
    """BatchNorm over every rank's rows, of which each has as many. torch's own needs CUDA."""

    def __init__(self, width: int, affine: bool, world_size: int) -> None:
        super().__init__()
        self._world_size = world_size
        self.weight = nn.Parameter(torch.ones(width), requires_grad=affine)
        self.bias = nn.Parameter(torch.zeros(width), requires_grad=affine)
        self.running: Tensor
        self.register_buffer("running", torch.stack([torch.zeros(width), torch.ones(width)]))

    def forward(self, rows: Tensor) -> Tensor:
        rows = rows.float()
        mean, variance = self.running
        if self.training:
            count = len(rows) * self._world_size
            mean = _all_reduce_sum(rows.sum(dim=0), self._world_size) / count
            variance = _all_reduce_sum((rows - mean).square().sum(dim=0), self._world_size) / count
            with torch.no_grad():
                unbiased = variance * count / max(count - 1, 1)
                self.running.lerp_(torch.stack([mean, unbiased]), 0.1)
        return (rows - mean) * (variance + 1e-5).rsqrt() * self.weight + self.bias


def _mlp(widths: list[int], world_size: int) -> nn.Sequential:
    *inner, last = itertools.pairwise(widths)
    layers: list[nn.Module] = []
    for inputs, outputs in inner:
        linear = nn.Linear(inputs, outputs, bias=False)
        layers += [linear, JointBatchNorm(outputs, True, world_size), nn.ReLU()]
    layers += [nn.Linear(*last, bias=False), JointBatchNorm(last[1], False, world_size)]
    return nn.Sequential(*layers)


class _SumOverRanks(torch.autograd.Function):
    @staticmethod
    def forward(_context: Any, values: Tensor) -> Tensor:
        total = values.clone(memory_format=torch.contiguous_format)
        dist.all_reduce(total)
        return total

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> Tensor:
        return _SumOverRanks.forward(context, gradients[0])


_sum_over_ranks: Any = torch.compiler.disable(_SumOverRanks.apply)


def _all_reduce_sum(values: Tensor, world_size: int) -> Tensor:
    """Return the sum over the ranks, through which gradients flow."""
    return _sum_over_ranks(values) if world_size > 1 else values
