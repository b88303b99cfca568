"""The images to be blended, as squares."""

import functools
import shutil
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from ...common.errors import DsbError
from ...common.host import in_threads
from ...common.progress import tqdm
from ...common.workspace import Workspace
from ...store.manifest import SPLITS
from ...store.reader import BetonFile
from ...store.source import Source, fingerprint, open_sources, settings_mismatch
from ...writer.sizes import TooFew
from ...writer.write import write

_MIN_SAMPLE = 2000  # images taken from a folder, however few blends are wanted


@dataclass(frozen=True)
class BlendOriginals:
    """The images that a blend set is made from.

    Attributes:
        classes: The classes' names, in the order of their labels.
        locations: Each image's file, and its index there.
        keys: Each image's name.
        labels: Each image's class.
        for_val: Marks the images that make the validation blends, if there are to be any.
        synthetic: Whether any of the images is made up.
        sources: The written sources whose validation images these are, if they are.
    """

    classes: list[str]
    locations: list[tuple[BetonFile, int]]
    keys: list[str]
    labels: np.ndarray
    for_val: np.ndarray
    synthetic: bool
    sources: Sequence[str] = ()

    def fingerprint(self) -> str:
        """Return text that changes when the images or their labels do."""
        files = dict.fromkeys(file for file, _ in self.locations)
        return " ".join([*map(fingerprint, files), str(zlib.crc32(self.labels.tobytes()))])

    def squares(self, wanted: np.ndarray, side: int, path: Path, workers: int) -> np.ndarray:
        """Return those images' centre squares, kept in `path` as they may not fit in memory."""

        def crop(file: BetonFile, index: int) -> Image.Image:
            return ImageOps.fit(file.image(index), (side, side), Image.Resampling.BICUBIC)

        squares = np.memmap(path, np.uint8, "w+", shape=(len(wanted), side, side, 3))
        crops = in_threads(crop, (self.locations[i] for i in wanted), workers)
        for number, image in enumerate(tqdm(crops, "cropping", len(wanted), leave=False, delay=2)):
            squares[number] = image
        return np.asarray(squares)


def originals_from_folder(
    path: str, work: Path, enough: int, side: int, seed: int, workers: int
) -> BlendOriginals:
    """Return a sample of `enough` images from class folders, or all if there are fewer.

    They go through the writer, into `work`, which cleans them and finds their classes and split.
    """
    write_originals = functools.partial(
        write,
        "originals",
        path=path,
        root=work,
        seed=seed,
        workers=workers,
        classes=True,
        quality="raw",
        short_side=side,
    )
    shutil.rmtree(Workspace(work).source("originals"), ignore_errors=True)  # they may have changed
    try:
        write_originals(n=max(enough, _MIN_SAMPLE))
    except TooFew:
        write_originals()
    source = Source(work, "originals")
    assert source.manifest
    files = [source.open(split) for split in SPLITS]
    return BlendOriginals(
        classes=source.manifest.classes,
        locations=_locations(files),
        keys=[key for split in SPLITS for key in source.column(split, "key")],
        labels=np.concatenate([file.labels() for file in files]),
        for_val=np.repeat([split == "val" for split in SPLITS], list(map(len, files))),
        synthetic=source.manifest.synthetic,
    )


def originals_from_sources(root: Path, names: Sequence[str]) -> BlendOriginals:
    """Return written sources' validation images, on which no run has trained.

    Each source is a class, and the last fifth of each is for the validation blends.
    """
    sources = open_sources(root, names)
    mismatch = settings_mismatch(sources)
    if mismatch:
        raise DsbError(f"{mismatch}\nWrite them again with the same --quality and --short-side.")
    files = [source.open("val") for source in sources]
    keys: list[str] = []
    for source, file in zip(sources, files, strict=True):
        file.require_images(source.name)
        image_names = source.column("val", "key") if source.manifest else range(len(file))
        keys += [f"{source.name}/{name}" for name in image_names]
    return BlendOriginals(
        classes=list(names),
        locations=_locations(files),
        keys=keys,
        labels=np.repeat(np.arange(len(files)), list(map(len, files))),
        for_val=np.concatenate([np.arange(len(file)) >= len(file) * 4 // 5 for file in files]),
        synthetic=any(source.manifest and source.manifest.synthetic for source in sources),
        sources=names,
    )


def _locations(files: Sequence[BetonFile]) -> list[tuple[BetonFile, int]]:
    return [(file, index) for file in files for index in range(len(file))]
