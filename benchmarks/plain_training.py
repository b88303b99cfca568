"""The paper's code path: timm's transforms, optimiser and loss, with Pillow and a DataLoader.

    python benchmarks/plain_training.py PHOTOS ROOT SOURCES SEED EVAL_EVERY METRICS

It trains on the originals of some written sources, and shares a config's numbers with our trainer
and no code. It is spared decoding, as it keeps the images in memory.
"""

import json
import random
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import timm
import timm.optim
import torch
from timm.loss import SoftTargetCrossEntropy
from timm.scheduler import CosineLRScheduler
from torch.utils.data import DataLoader, RandomSampler
from tqdm import tqdm

from ffcv_dsbias.common.host import allowed_cores
from ffcv_dsbias.common.workspace import Workspace
from ffcv_dsbias.config.loading import load_config
from ffcv_dsbias.config.schema import Config

import peers
from samples import files_of

Items = list[tuple[Path, int]]


def labelled_files(root: Path, names: Sequence[str], photos: Path, split: str) -> Items:
    """Return the originals of some sources' split, each with its source's number."""
    return [
        (file, label)
        for label, name in enumerate(names)
        for file in files_of(Workspace(root).source(name), photos / name, split)
    ]


def train_plain(
    config: Config, training: Items, validation: Items, workers: int = 0, log: Path | None = None
) -> float:
    """Train as the reference does, and return the accuracy.

    With `log` it also validates on the way, and writes lines like those of metrics.jsonl.
    """
    recipe = config.training
    steps = recipe.total_steps
    classes = max(label for _, label in training) + 1
    random.seed(recipe.seed)
    np.random.seed(recipe.seed)
    torch.manual_seed(recipe.seed)

    def dataset(items: Items, is_training: bool) -> peers.Images:
        shrunk = [(peers.open_shrunk(file), label) for file, label in items]
        return peers.Images(shrunk, peers.timm_transform(config.data.resolution, is_training))

    def note(**line: object) -> None:
        if log:
            with log.open("a") as file:
                print(json.dumps(line), file=file)

    model = timm.create_model(config.model.arch, num_classes=classes)
    optimizer = timm.optim.create_optimizer_v2(
        model, "adamw", recipe.learning_rate, recipe.weight_decay, betas=(0.9, 0.95)
    )
    warmup = round(steps * recipe.warmup_share)
    schedule = CosineLRScheduler(
        optimizer, steps - warmup, recipe.final_learning_rate, warmup_t=warmup, warmup_prefix=True
    )
    images = dataset(training, True)
    held_out = dataset(validation, False)
    order = RandomSampler(images, num_samples=steps * recipe.batch_size)
    batches = DataLoader(images, recipe.batch_size, sampler=order, num_workers=workers)
    mixup = peers.timm_mixup(classes)
    criterion = SoftTargetCrossEntropy()
    accuracy = 0.0
    for step, batch in enumerate(tqdm(batches, mininterval=10), start=1):
        schedule.step(step - 1)
        inputs, targets = mixup(*batch)
        optimizer.zero_grad()
        criterion(model.train()(inputs), targets).backward()
        optimizer.step()
        if step == steps or (log and step % recipe.eval_every == 0):
            note(step=step, split="train")
            inputs, labels = next(iter(DataLoader(held_out, len(held_out))))
            with torch.no_grad():
                accuracy = (model.eval()(inputs).argmax(dim=1) == labels).double().mean().item()
            note(step=step, split="val", accuracy=accuracy)
    return accuracy


def main(photos: str, root: str, sources: str, seed: str, eval_every: str, log: str) -> None:
    overrides = {"training.seed": seed, "training.eval_every": eval_every}
    config = load_config("small_cpu.yaml", overrides)
    training, validation = (
        labelled_files(Path(root), sources.split(","), Path(photos), split)
        for split in ("train", "val")
    )
    train_plain(config, training, validation, allowed_cores(), Path(log))


if __name__ == "__main__":
    main(*sys.argv[1:])
