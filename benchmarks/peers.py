"""What we are compared with: stock FFCV, and the reference recipe's timm and Pillow code path."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import timm.data
import torch
from PIL import Image

Batches = Iterator[tuple[torch.Tensor, torch.Tensor]]


def open_shrunk(path: Path, short_side: int = 500) -> Image.Image:
    """The reference's storage step: bicubic down to `short_side`, never up."""
    image = Image.open(path).convert("RGB")
    shorter = min(image.size)
    if shorter <= short_side:
        return image
    size = image.width * short_side // shorter, image.height * short_side // shorter
    return image.resize(size, Image.Resampling.BICUBIC)


class Images(torch.utils.data.Dataset):
    def __init__(self, items: Sequence[tuple[Any, int]], load: Callable[[Any], Any]) -> None:
        self.items, self.load = items, load

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, index: int) -> tuple[Any, int]:
        item, label = self.items[index]
        return self.load(item), label


def stock_write(files: Sequence[Path], target: Path, workers: int, quality: int = 90) -> None:
    from ffcv.fields import IntField, RGBImageField
    from ffcv.writer import DatasetWriter

    fields = {"image": RGBImageField("jpg", jpeg_quality=quality), "label": IntField()}
    dataset = Images([(file, 0) for file in files], lambda file: np.asarray(open_shrunk(file)))
    DatasetWriter(str(target), fields, num_workers=workers).from_indexed_dataset(dataset)


def stock_batches(beton: Path, batch_size: int, side: int, workers: int, count: int) -> Any:
    """An FFCV Loader with crop and flip, whose one epoch is `count` batches of uint8."""
    from ffcv.fields.decoders import IntDecoder, RandomResizedCropRGBImageDecoder
    from ffcv.loader import Loader, OrderOption
    from ffcv.reader import Reader
    from ffcv.transforms import RandomHorizontalFlip, ToTensor

    crop = RandomResizedCropRGBImageDecoder((side, side))
    return Loader(
        str(beton),
        batch_size,
        num_workers=workers,
        order=OrderOption.RANDOM,
        indices=np.arange(batch_size * count) % int(Reader(str(beton)).num_samples),
        pipelines={
            "image": [crop, RandomHorizontalFlip(), ToTensor()],
            "label": [IntDecoder(), ToTensor()],
        },
    )


def timm_transform(side: int, training: bool) -> Any:
    return timm.data.create_transform(
        side,
        is_training=training,
        auto_augment="rand-m9-mstd0.5-inc1",
        color_jitter=None,
        interpolation="bicubic",
        crop_pct=224 / 256,
    )


def timm_mixup(classes: int) -> Any:
    return timm.data.Mixup(0.8, 1.0, label_smoothing=0.1, num_classes=classes)


def timm_batches(
    files: Sequence[Path], batch_size: int, side: int, workers: int, count: int
) -> Batches:
    """`count` batches of the full recipe from a PyTorch DataLoader."""
    transform, mixup = timm_transform(side, training=True), timm_mixup(3)
    items = [(files[i % len(files)], i % 3) for i in range(batch_size * count)]
    dataset = Images(items, lambda file: transform(Image.open(file).convert("RGB")))
    for images, labels in torch.utils.data.DataLoader(
        dataset, batch_size, shuffle=True, num_workers=workers, multiprocessing_context="fork"
    ):
        yield mixup(images, labels)
