"""Speed up a training pipeline in the style of ffcv-imagenet, by changing the line of its decoder.

python examples/ffcv_pipeline.py train.beton [--stock]

The file may come from FFCV's DatasetWriter or from dsb-write.
"""

import argparse
import time

import numpy as np
import torch
from ffcv.fields.decoders import IntDecoder, RandomResizedCropRGBImageDecoder
from ffcv.loader import Loader, OrderOption
from ffcv.transforms import (
    NormalizeImage,
    RandomHorizontalFlip,
    Squeeze,
    ToDevice,
    ToTensor,
    ToTorchImage,
)

from ffcv_dsbias.ffcv import RandomResizedCropDecoder

MEAN = 255 * np.array([0.485, 0.456, 0.406])
STD = 255 * np.array([0.229, 0.224, 0.225])


def train_loader(path: str, side: int, device: torch.device, stock: bool, **options) -> Loader:
    """Return FFCV's own Loader, with its own decoder if `stock` and otherwise with ours."""
    if stock:
        decoder = RandomResizedCropRGBImageDecoder((side, side))
    else:
        decoder = RandomResizedCropDecoder((side, side))  # the one line that differs
    to_device = [ToTensor(), ToDevice(device, non_blocking=True), ToTorchImage()]
    if device.type == "cuda":
        finish = [*to_device, NormalizeImage(MEAN, STD, np.float16)]
    else:  # where FFCV normalises only arrays
        finish = [NormalizeImage(MEAN, STD, np.float32), *to_device]
    pipelines = {
        "image": [decoder, RandomHorizontalFlip(), *finish],
        "label": [IntDecoder(), ToTensor(), Squeeze(), ToDevice(device, non_blocking=True)],
    }
    return Loader(path, order=OrderOption.RANDOM, pipelines=pipelines, **options)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("path", help="a .beton file with the fields image and label")
    parser.add_argument("--stock", action="store_true", help="use FFCV's decoder")
    parser.add_argument("--batch-size", type=int, default=128)
    parser.add_argument("--resolution", type=int, default=224)
    parser.add_argument("--workers", type=int, default=-1, help="default: one for each core")
    args = parser.parse_args()
    device = torch.device("cuda:0" if torch.cuda.is_available() else "cpu")
    options = {"batch_size": args.batch_size, "num_workers": args.workers}
    loader = train_loader(args.path, args.resolution, device, args.stock, **options)
    for epoch in range(3):  # the first includes FFCV's compilation
        start = time.perf_counter()
        count = sum(len(images) for images, _ in loader)
        rate = count / (time.perf_counter() - start)
        print(f"epoch {epoch}: {count:,} images, {rate:,.0f} a second")
