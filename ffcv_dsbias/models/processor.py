"""Finds what a transformers image processor does to colours, by giving it images of one colour.

Processors rescale, offset, normalise and reorder channels, by their files and by their classes'
defaults. All of that is one affine map, so measuring it needs no knowledge of any setting.
"""

from typing import Any

import torch
from PIL import Image
from torch import Tensor, nn

from ..common.errors import DsbError
from ..config.reference import MEAN, STD
from .renormalise import Renormalised

# Four colours fix the map, and the others test it.
_COLOURS = [(0, 0, 0), (255, 0, 0), (0, 255, 0), (0, 0, 255), (200, 100, 20), (90, 130, 170)]
_SIDE = 64
_TOLERANCE = 1e-3  # of the largest value


def colours_as(processor: Any, settings: dict[str, Any], name: str) -> nn.Module:
    """Return what takes the loader's images to a processor's values, or raise DsbError.

    `settings` is the content of the processor's file. The size and the crop stay the loader's.
    """
    theirs = torch.stack([_processed(processor, colour, name) for colour in _COLOURS])
    ours = (torch.tensor(_COLOURS) / 255 - torch.tensor(MEAN)) / torch.tensor(STD)

    def agrees(module: nn.Module) -> bool:
        error = module(ours[:, :, None, None])[:, :, 0, 0] - theirs
        return bool(error.abs().max() <= _TOLERANCE * theirs.abs().max())

    # The usual case is kept exact. The other has weights, which are part of a probe's identity.
    stated = Renormalised(settings.get("image_mean") or MEAN, settings.get("image_std") or STD)
    if agrees(stated):
        return stated
    with_ones = nn.functional.pad(ours[:4].double(), (0, 1), value=1)
    terms = torch.linalg.solve(with_ones, theirs[:4].double()).T.float()
    affine = nn.utils.skip_init(nn.Conv2d, 3, 3, 1).requires_grad_(False)
    affine.load_state_dict({"weight": terms[:, :3, None, None], "bias": terms[:, 3]})
    if not agrees(affine):
        raise DsbError(
            f"The image processor of {name} does more than scale, shift and reorder colours, which "
            "the loader cannot repeat. Choose another model."
        )
    return affine


def _processed(processor: Any, colour: tuple[int, int, int], name: str) -> Tensor:
    """Return the three values that a processor makes of a colour, away from any padding."""
    image = Image.new("RGB", (_SIDE, _SIDE), colour)
    pixels = processor(image, return_tensors="pt").get("pixel_values")
    if pixels is None or pixels.shape[:-2] != (1, 3):
        raise DsbError(
            f"The image processor of {name} does not give one picture in three channels, as the "
            "loader does. Choose another model."
        )
    return pixels[0, :, pixels.shape[2] // 2, pixels.shape[3] // 2].float()
