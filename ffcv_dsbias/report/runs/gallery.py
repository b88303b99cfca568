"""Each source's most confidently right and wrong validation images."""

import functools
import io
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from ...config.reference import EVAL_CROP, EVAL_RESIZE
from ...runs.run_folder import RunRecord
from ...selection.classes import Classes, reopened
from ...store.reader import BetonFile
from ...store.source import Source
from ..parts.section import Thumbnail
from .study import ResultRow

_PER_STRIP = 4
_THUMBNAIL_SIDE = 112


def _pictures_of(val: Classes, record: RunRecord) -> Callable[[str, int], Image.Image]:
    """Return a function from a class and a position in it to that image as the model saw it."""
    config = record.config
    if config.data.fit == "patch":  # whose patches come from all over the image
        return lambda name, position: ImageOps.fit(
            val.files[name].image(position), (_THUMBNAIL_SIDE,) * 2
        )
    if config.data.corruption == "none" and not config.input_spec(False).is_transformed:
        return functools.partial(_resized, val)

    from ...training.data.pictures import InputPictures  # which imports torch

    return InputPictures(val, record.corrupts_by_offset).picture


def _resized(val: Classes, name: str, position: int) -> Image.Image:
    """Return an image resized and cropped by Pillow, as evaluation does it."""
    image = val.files[name].image(position)
    side = val.config.data.resolution
    if val.config.data.fit == "whole":
        return image.resize((side, side))
    shorter = side * EVAL_RESIZE // EVAL_CROP
    width = image.width * shorter // min(image.size)
    height = image.height * shorter // min(image.size)
    left = round((width - side) / 2)
    top = round((height - side) / 2)
    return image.resize((width, height)).crop((left, top, left + side, top + side))


def _small_jpeg(image: Image.Image) -> bytes:
    """Return a square image as a thumbnail. A smaller one is enlarged with its pixels showing."""
    is_enlarged = image.width < _THUMBNAIL_SIDE
    resample = Image.Resampling.NEAREST if is_enlarged else Image.Resampling.BICUBIC
    small = image.resize((_THUMBNAIL_SIDE, _THUMBNAIL_SIDE), resample)
    file = io.BytesIO()
    small.save(file, "JPEG", quality=80)
    return file.getvalue()


class Gallery:
    """Finds the images behind runs' predictions. `root` is the workspace, if it has moved since."""

    def __init__(self, root: Path | None) -> None:
        self._root = root
        self._keys: dict[str, np.ndarray] = {}  # by the version of their source

    def thumbnails(self, row: ResultRow) -> dict[str, dict[str, list[Thumbnail]]]:
        """Return each source's "right" and "wrong" images, the most confident first.

        Raises DsbError if the images that the run was scored on are gone or have changed.
        """
        record = row.run.read_record()
        val = reopened(record, "val", self._root)
        columns = row.predictions()
        for name in row.sources:
            is_scored = np.isin(
                val.files[name].numbers, columns["index"][columns["source"] == name]
            )
            val.files[name] = val.files[name].subset(np.flatnonzero(is_scored))
        picture = _pictures_of(val, record)
        gallery = {}
        for label, name in enumerate(row.sources):
            logits = columns["logits"][columns["labels"] == label]
            unnormalised = np.exp(logits - logits.max(axis=1, keepdims=True))
            preds = unnormalised.argmax(axis=1)
            confidences = 1 / unnormalised.sum(axis=1)  # the largest term is exp(0)
            file = val.files[name]
            strips: dict[str, list[Thumbnail]] = {"right": [], "wrong": []}
            for outcome, mask in (("right", preds == label), ("wrong", preds != label)):
                positions = np.flatnonzero(mask)
                ranked = positions[np.argsort(-confidences[positions], kind="stable")]
                for position in ranked[:_PER_STRIP].tolist():
                    thumbnail = Thumbnail(
                        jpeg=_small_jpeg(picture(name, position)),
                        key=self._key(val.source_of(name), file, position),
                        pred=row.sources[preds[position]],
                        confidence=confidences[position],
                    )
                    strips[outcome].append(thumbnail)
            gallery[name] = strips
        return gallery

    def _key(self, source: Source, file: BetonFile, position: int) -> str:
        """Return the name of an image's original, or its number if the source has no manifest."""
        index = file.numbers[position]
        if not source.manifest:
            return f"image {index}"
        version = source.version()
        if version not in self._keys:
            self._keys[version] = source.column("val", "key")
        return self._keys[version][index]
