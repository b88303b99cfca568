"""Converts an image from its colour profile to sRGB, with Pillow's LittleCMS."""

import functools
import io
import itertools

import numpy as np
from PIL import Image, ImageCms

from . import pixels

Transform = ImageCms.ImageCmsTransform
_UNSEEN = 1  # the mean grey levels by which the many profiles that are called sRGB differ


def transform_for(image: Image.Image) -> Transform | None:
    """Return what takes an opened image to sRGB, or None if it is there already.

    A profile that is damaged, or is for other channels, raises ValueError.
    """
    profile = image.info.get("icc_profile")
    if not profile or image.mode == "LAB":
        return None
    mode = image.mode if image.mode == "CMYK" else Image.getmodebase(image.mode)
    return _transform(profile, "RGBX" if mode in ("P", "RGB") else mode)


def is_srgb(image: Image.Image) -> bool:
    """Return whether an image would lose nothing with its profile."""
    try:
        return transform_for(image) is None
    except ValueError:
        return True


@functools.lru_cache(64)
def _transform(profile: bytes, mode: str) -> Transform | None:
    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        transform = ImageCms.buildTransform(source, ImageCms.createProfile("sRGB"), mode, "RGBX")
    except (ImageCms.PyCMSError, OSError, TypeError) as error:
        raise ValueError(error) from None
    plain_mode = mode.removesuffix("X")
    colours = bytes(itertools.chain(*itertools.product(range(15, 256, 30), repeat=len(plain_mode))))
    chart = Image.frombytes(plain_mode, (len(colours) // len(plain_mode), 1), colours)
    converted = transform.apply(chart.convert(mode)).convert("RGB")
    change = np.asarray(converted, int) - np.asarray(chart.convert("RGB"))
    return transform if np.abs(change).mean() > _UNSEEN else None


def to_srgb(image: Image.Image, transform: Transform) -> Image.Image:
    """Apply a transform. A grey image stays grey, and any other becomes RGBX.

    That is the mode of our decoder and of our encoder, so the pixels are not copied on the way.
    """
    converted = pixels.as_image(pixels.allocate(image.width * image.height * 4), "RGBX", image.size)
    mode = transform.input_mode
    transform.apply(image if image.mode == mode else image.convert(mode), converted)
    return converted.convert("L") if image.mode == "L" else converted
