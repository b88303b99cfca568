"""The masked autoencoder of He et al. (2022)."""

import functools
from typing import Any

import numpy as np
import torch
from timm.models.vision_transformer import Block
from torch import Tensor, nn

from ...common.errors import DsbError
from ...loader.stream import Stream
from ...models.vit_encoder import sine_positions, xavier
from ..predict import outputs_of
from .pretraining import Pretraining

_DECODER_WIDTH = 512
_DECODER_DEPTH = 8
_HEAD_WIDTH = 32
_LOW_32_BITS = 0xFFFFFFFF


class Mae(Pretraining):
    """Learns to fill in an image's hidden patches."""

    def build_model(self) -> nn.Module:
        return MaskedAutoencoder(self.build_encoder(), self.config.objective.mask_ratio)

    def summed_loss(self, images: Tensor, targets: Tensor) -> Tensor:
        return self.model(images, sample_seeds=targets).sum()

    def losses(self, stream: Stream, images: range) -> np.ndarray:
        return outputs_of(self.model, stream, self.world, images)


class MaskedAutoencoder(nn.Module):
    """The decoder is the paper's for ViT-B and up, and two thirds of a smaller encoder's size."""

    def __init__(self, encoder: Any, mask_ratio: float) -> None:
        super().__init__()
        self.encoder = encoder
        embedding = encoder.patch_embed
        side = embedding.grid_size[0]
        self._patch_size = embedding.patch_size[0]
        self._visible_count = int(side * side * (1 - mask_ratio))
        if not 0 < self._visible_count < side * side:
            raise DsbError(
                f"objective.mask_ratio {mask_ratio:g} leaves {self._visible_count} of "
                f"{side * side} patches to be seen. Change it, or raise data.resolution."
            )
        heads = max(min(encoder.embed_dim * 2 // 3, _DECODER_WIDTH) // _HEAD_WIDTH, 1)
        width = heads * _HEAD_WIDTH
        depth = max(min(len(encoder.blocks) * 2 // 3, _DECODER_DEPTH), 1)
        norm: Any = functools.partial(nn.LayerNorm, eps=1e-6)
        self.narrow = nn.Linear(encoder.embed_dim, width)
        self.decoder = nn.Sequential(
            *(Block(width, heads, qkv_bias=True, norm_layer=norm) for _ in range(depth)),
            norm(width),
            nn.Linear(width, self._patch_size**2 * embedding.proj.in_channels),
        )
        xavier(nn.ModuleList([self.narrow, self.decoder]))
        self.mask_token = nn.Parameter(0.02 * torch.randn(1, 1, width))
        nn.init.normal_(encoder.cls_token, std=0.02)
        self.positions: Tensor
        self.register_buffer("positions", sine_positions(side, width))

    def forward(self, images: Tensor, sample_seeds: Tensor) -> Tensor:
        """Return each image's mean squared error on its hidden patches, each standardised."""
        patch_count = self.encoder.patch_embed.num_patches
        order = mask_noise(sample_seeds, patch_count).argsort(dim=1, stable=True)[..., None]
        encoded = self._encode(images, visible=order[:, : self._visible_count])
        preds = self._decode(encoded, order)
        hidden = order[:, self._visible_count :]
        patches = _take(self._to_patches(images), hidden).float()
        variance, mean = torch.var_mean(patches, dim=2, keepdim=True)
        targets = (patches - mean) * (variance + 1e-6).rsqrt()
        return (preds - targets).square().mean(dim=(1, 2))

    def _encode(self, images: Tensor, visible: Tensor) -> Tensor:
        vit = self.encoder
        tokens = vit.patch_embed(images).flatten(1, -2) + vit.pos_embed[:, 1:]
        class_token = (vit.cls_token + vit.pos_embed[:, :1]).expand(len(images), -1, -1)
        tokens = torch.cat([class_token, _take(tokens, visible)], dim=1)
        return vit.norm(vit.blocks(vit.norm_pre(tokens)))

    def _decode(self, encoded: Tensor, order: Tensor) -> Tensor:
        """Return the predicted pixels of the hidden patches.

        Attention ignores the order of tokens, so they stay shuffled and their positions follow.
        """
        count = len(encoded)
        mask_tokens = self.mask_token.expand(count, order.shape[1] - self._visible_count, -1)
        places = torch.cat([torch.zeros_like(order[:, :1]), order + 1], dim=1)
        positions = _take(self.positions.expand(count, -1, -1), places)
        tokens = torch.cat([self.narrow(encoded), mask_tokens], dim=1) + positions
        tokens = self.decoder[:-1](tokens)
        return self.decoder[-1](tokens[:, 1 + self._visible_count :]).float()

    def _to_patches(self, images: Tensor) -> Tensor:
        size = self._patch_size
        patches = images.unfold(2, size, size).unfold(3, size, size).permute(0, 2, 3, 4, 5, 1)
        return patches.flatten(3).flatten(1, 2)


def mask_noise(sample_seeds: Tensor, patches: int) -> Tensor:
    """Hash each image's seed into a number for each patch.

    So a mask depends on neither the micro-batch nor the rank that its image falls in.
    """
    low = sample_seeds[:, None] & _LOW_32_BITS
    high = sample_seeds[:, None] >> 32
    x = low + torch.arange(patches, device=sample_seeds.device) * 0x1E3779B1
    for salt, factor in ((0, 0x2C1B3C6D), (high, 0x297A2D39), (0, 0x2C1B3C6D)):
        x = (x ^ salt) & _LOW_32_BITS
        x = (x ^ (x >> 15)) * factor & _LOW_32_BITS
    return x


def _take(tokens: Tensor, places: Tensor) -> Tensor:
    return tokens.gather(1, places.expand(-1, -1, tokens.shape[2]))
