"""timm's ViT as MAE and MoCo v3 both set it up."""

from typing import Any

import torch
from timm.models.vision_transformer import VisionTransformer
from torch import Tensor, nn

from ..common.errors import DsbError


def sine_positions(side: int, width: int) -> Tensor:
    """Return 1 x (1 + side²) x width: zeros for the class token, then waves across and down."""
    rates = 10_000 ** -torch.linspace(0, 1, width // 4 + 1)[:-1]
    angles = torch.arange(side)[:, None] * rates
    waves = torch.cat([angles.sin(), angles.cos()], dim=1)
    grid = torch.cat([waves.repeat(side, 1), waves.repeat_interleave(side, dim=0)], dim=1)
    return nn.functional.pad(grid, (0, width - grid.shape[1], 1, 0))[None]


def xavier(model: nn.Module) -> None:
    """Give every linear layer Xavier's uniform weights and zero biases."""
    for part in model.modules():
        if isinstance(part, nn.Linear):
            nn.init.xavier_uniform_(part.weight)
            if part.bias is not None:
                nn.init.zeros_(part.bias)


def as_encoder(vit: Any, arch: str) -> Any:
    """Give a plain ViT fixed positions and Xavier's weights, and return it."""
    plain = isinstance(vit, VisionTransformer) and vit.num_prefix_tokens == 1
    if not plain or vit.cls_token is None or vit.no_embed_class or vit.global_pool != "token":
        raise DsbError(
            f"Pre-training needs a plain ViT with a class token, which {arch} is not. Set "
            "model.arch to one such as vit_base_patch16_224, or test_vit for a trial."
        )
    patch = vit.patch_embed.patch_size[0]
    if vit.patch_embed.img_size[0] % patch:
        raise DsbError(f"data.resolution must be a multiple of {arch}'s patch size, {patch}.")
    xavier(vit)
    with torch.no_grad():
        weight = vit.patch_embed.proj.weight
        as_linear = nn.init.xavier_uniform_(torch.empty_like(weight.flatten(1)))
        weight.copy_(as_linear.view(weight.shape))
        vit.pos_embed.copy_(sine_positions(vit.patch_embed.grid_size[0], vit.embed_dim))
    vit.pos_embed.requires_grad_(False)
    return vit
