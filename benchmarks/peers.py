"""What we are compared with: stock FFCV, DALI, torchvision, and the paper's timm and Pillow."""

from collections.abc import Callable, Generator, Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import timm.data
import timm.loss
import torch
from PIL import Image
from torchvision.io import decode_jpeg, read_file
from torchvision.transforms import v2

Batches = Generator[tuple[torch.Tensor, torch.Tensor], None, None]


def open_shrunk(path: Path, short_side: int = 500) -> Image.Image:
    """Open an image as the reference stores it: bicubic down to `short_side`, never up."""
    image = Image.open(path).convert("RGB")
    shorter = min(image.size)
    if shorter <= short_side:
        return image
    size = image.width * short_side // shorter, image.height * short_side // shorter
    return image.resize(size, Image.Resampling.BICUBIC)


class Images(torch.utils.data.Dataset):
    """Pairs of an item and a label, where `load` makes an image of the item."""

    def __init__(self, items: Sequence[tuple[Any, int]], load: Callable[[Any], Any]) -> None:
        self.items = items
        self.load = load

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, index: int) -> tuple[Any, int]:
        item, label = self.items[index]
        return self.load(item), label


def stock_batches(
    beton: Path, batch_size: int, side: int, workers: int, count: int, our_decoder: bool = False
) -> Any:
    """Return an FFCV Loader with crop and flip, whose one epoch is `count` batches of uint8."""
    from ffcv.fields.decoders import IntDecoder, RandomResizedCropRGBImageDecoder
    from ffcv.loader import Loader, OrderOption
    from ffcv.transforms import RandomHorizontalFlip, ToTensor

    from ffcv_dsbias.ffcv import RandomResizedCropDecoder

    decoder = RandomResizedCropDecoder if our_decoder else RandomResizedCropRGBImageDecoder
    pipelines = {
        "image": [decoder((side, side)), RandomHorizontalFlip(), ToTensor()],
        "label": [IntDecoder(), ToTensor()],
    }
    options = ffcv_options(beton, batch_size, workers, count)
    return Loader(str(beton), order=OrderOption.RANDOM, pipelines=pipelines, **options)


def recipe_in_ffcv(beton: Path, batch_size: int, side: int, workers: int, count: int) -> Any:
    """Return an FFCV Loader that does the full recipe, with our operations where FFCV has none."""
    from ffcv.fields.decoders import IntDecoder
    from ffcv.loader import Loader, OrderOption
    from ffcv.transforms import NormalizeImage, RandomHorizontalFlip, ToTensor

    from ffcv_dsbias.ffcv import MixUpCutMix, RandAugment, RandomResizedCropDecoder

    mix = MixUpCutMix(3)
    mean, std = 255 * np.array([timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD])
    augment = [RandomResizedCropDecoder((side, side)), RandomHorizontalFlip(), RandAugment()]
    pipelines = {
        "image": [*augment, mix.images, NormalizeImage(mean, std, np.float32), ToTensor()],
        "label": [IntDecoder(), mix.labels, ToTensor()],
    }
    options = ffcv_options(beton, batch_size, workers, count)
    return Loader(str(beton), order=OrderOption.RANDOM, pipelines=pipelines, **options)


def ffcv_options(beton: Path, batch_size: int, workers: int, count: int) -> dict[str, Any]:
    """Return the arguments that make an FFCV Loader's one epoch `count` batches long."""
    from ffcv.reader import Reader

    indices = np.arange(batch_size * count) % int(Reader(str(beton)).num_samples)
    return {"batch_size": batch_size, "num_workers": workers, "indices": indices}


def timm_transform(side: int, training: bool) -> Any:
    """Return timm's transform with the paper's settings."""
    return timm.data.create_transform(
        side,
        is_training=training,
        auto_augment="rand-m9-mstd0.5-inc1",
        color_jitter=None,
        interpolation="bicubic",
        crop_pct=224 / 256,
    )


def timm_mixup(classes: int) -> Any:
    """Return timm's Mixup and CutMix with the paper's settings."""
    return timm.data.Mixup(0.8, 1.0, label_smoothing=0.1, num_classes=classes)


def _data_loader(
    dataset: Images, batch_size: int, workers: int, count: int, is_pinned: bool = False
) -> torch.utils.data.DataLoader:
    return torch.utils.data.DataLoader(
        dataset,
        batch_size,
        sampler=torch.utils.data.RandomSampler(dataset, num_samples=batch_size * count),
        num_workers=workers,
        pin_memory=is_pinned,
        multiprocessing_context="fork",
    )


def timm_batches(
    files: Sequence[Path], batch_size: int, side: int, workers: int, count: int, device: Any = "cpu"
) -> Batches:
    """Yield `count` batches of the full recipe from a PyTorch DataLoader, mixed on the device."""
    transform = timm_transform(side, training=True)
    mixup = timm_mixup(3)
    items = [(file, i % 3) for i, file in enumerate(files)]
    dataset = Images(items, lambda file: transform(Image.open(file).convert("RGB")))
    is_pinned = torch.device(device).type == "cuda"
    for images, labels in _data_loader(dataset, batch_size, workers, count, is_pinned):
        yield mixup(images.to(device, non_blocking=True), labels.to(device, non_blocking=True))


def papers_passes(model: Any, batches: Batches, passes: int, precision: Any) -> Iterator[int]:
    """Run the paper's loop in eager mode, with an update after `passes`, and yield batch sizes.

    It gets our mixed precision, and is spared the original's wait for the GPU after each pass.
    """
    optimizer = torch.optim.AdamW(model.parameters(), betas=(0.9, 0.95), weight_decay=0.3)
    criterion = timm.loss.SoftTargetCrossEntropy()
    scaler = precision.scaler()
    for number, (images, targets) in enumerate(batches, start=1):
        with precision.autocast():
            loss = criterion(model(images), targets) / passes
        scaler.scale(loss).backward()
        if number % passes == 0:
            scaler.step(optimizer)
            scaler.update()
            optimizer.zero_grad()
        yield len(images)


def torchvision_batches(
    files: Sequence[Path], batch_size: int, side: int, workers: int, count: int, full: bool
) -> Batches:
    """Yield `count` batches from torchvision's fastest path: its own decoder, and uint8 tensors.

    The workers send bytes, and a batch is normalised in one pass. `full` adds mixing and one
    RandAugment operation, which is as many as the recipe has on average.
    """
    bicubic = v2.InterpolationMode.BICUBIC
    steps = [v2.RandomResizedCrop(side, interpolation=bicubic), v2.RandomHorizontalFlip()]
    if full:  # its warps have no bicubic filter for tensors
        steps.append(v2.RandAugment(num_ops=1, interpolation=v2.InterpolationMode.BILINEAR))
    transform = v2.Compose(steps)
    mix = v2.RandomChoice([v2.MixUp(alpha=0.8, num_classes=3), v2.CutMix(num_classes=3)])
    items = [(file, i % 3) for i, file in enumerate(files)]
    dataset = Images(items, lambda file: transform(decode_jpeg(read_file(file), "RGB")))
    mean = torch.tensor(timm.data.IMAGENET_DEFAULT_MEAN)[:, None, None]
    std = torch.tensor(timm.data.IMAGENET_DEFAULT_STD)[:, None, None]
    floats = torch.empty(batch_size, 3, side, side)
    for images, labels in _data_loader(dataset, batch_size, workers, count):
        torch.addcmul(-mean / std, floats.copy_(images), 1 / (255 * std), out=floats)
        yield mix(floats, labels) if full else (floats, labels)


def has_dali() -> bool:
    """Say whether DALI is installed."""
    return bool(find_spec("nvidia") and find_spec("nvidia.dali"))


def dali_batches(
    files: Sequence[Path],
    batch_size: int,
    side: int,
    workers: int,
    device: torch.device,
    randaug: bool = False,
) -> Iterator[Any]:
    """Crop while decoding, resize by bicubic, flip and normalise. `randaug` adds one operation."""
    from nvidia.dali import fn, pipeline_def, types
    from nvidia.dali.auto_aug.rand_augment import rand_augment

    gpu = device.type == "cuda"

    @pipeline_def(
        batch_size=batch_size,
        num_threads=workers,
        device_id=device.index,
        enable_conditionals=randaug,
    )
    def pipeline() -> Any:
        jpegs, _ = fn.readers.file(files=list(map(str, files)), random_shuffle=True)
        crops = fn.decoders.image_random_crop(jpegs, device="mixed" if gpu else "cpu")
        resized = fn.resize(crops, size=[side, side], interp_type=types.INTERP_CUBIC)
        if randaug:
            resized = rand_augment(resized, n=1, m=9, num_magnitude_bins=11, shape=[side, side])
        return fn.crop_mirror_normalize(
            resized,
            mirror=fn.random.coin_flip(),
            mean=[255 * mean for mean in timm.data.IMAGENET_DEFAULT_MEAN],
            std=[255 * std for std in timm.data.IMAGENET_DEFAULT_STD],
            dtype=types.FLOAT16 if gpu else types.FLOAT,
            output_layout="HWC",
        )

    built = pipeline()
    built.build()
    while True:
        yield built.run()
