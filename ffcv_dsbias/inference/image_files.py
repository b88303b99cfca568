"""Stores loose image files as a source's were stored, so that a model sees the same thing."""

import hashlib
import zlib
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..common.errors import DsbError, Unusable
from ..common.host import in_threads, worker_count
from ..common.progress import tqdm
from ..config.storage import Storage
from ..images.encode import prepare
from ..images.worker import Sample
from ..images.workers import Workers
from ..readers.items import Limits
from ..store.phash import perceptual_hashes
from ..store.reader import BetonFile
from ..store.writer import BetonWriter

_FILES_WORTH_WORKERS = 200  # fewer are done before the writer's processes would have started
_FILES_PER_JOB = 8


@dataclass(frozen=True)
class StoredFiles:
    """Some image files in a .beton.

    Attributes:
        beton: The images of `files`, with their checksums.
        files: The files that could be used, in the order given.
        skipped: The reason for each of the others.
        sha256: The digest of each of `files`, as a samples table has it.
        phash: The perceptual hash of each.
    """

    beton: BetonFile
    files: list[Path]
    skipped: dict[Path, str]
    sha256: np.ndarray
    phash: np.ndarray


def store_files(files: Sequence[Path], storage: Storage, beton: Path) -> StoredFiles:
    """Clean and encode image files into a new .beton. Raises DsbError if none is usable."""
    used = []
    skipped = {}
    crcs = []
    digests = []
    thumbnails = []
    outcomes = _outcomes(files, storage)
    bar = tqdm(files, desc="reading", unit="image", leave=False, delay=2)
    with beton.open("wb") as output, closing(outcomes), bar:
        writer = BetonWriter(output, len(files))
        for file, outcome in zip(bar, outcomes, strict=True):
            if isinstance(outcome, str):
                skipped[file] = outcome
                continue
            writer.add(outcome.stored, label=-1)
            used.append(file)
            crcs.append(zlib.crc32(outcome.stored.data))
            digests.append(outcome.sha256.hex())
            thumbnails.append(outcome.original.thumbnail)
        writer.finish()
    if not used:
        refuse_skipped(skipped)
    opened = BetonFile(beton)
    opened.entries["crc"] = crcs
    phash = perceptual_hashes(b"".join(thumbnails))
    return StoredFiles(opened, used, skipped, np.array(digests), phash)


def refuse_skipped(skipped: dict[Path, str]) -> None:
    """Raise DsbError for the first file that could not be used, if there is one."""
    if skipped:
        file, reason = next(iter(skipped.items()))
        raise DsbError(f"{file} is no usable image ({reason}). Leave it out.")


def _outcomes(files: Sequence[Path], storage: Storage) -> Generator[Sample | str, None, None]:
    """Yield each file's sample, or the reason to skip it."""
    if len(files) < _FILES_WORTH_WORKERS:
        yield from (_prepare_here(_read(file), storage) for file in files)
        return
    with closing(Workers(worker_count(None), storage, Limits.pixels)) as workers:

        def prepare_from(start: int) -> list[Sample | str]:
            return workers.prepare([_read(file) for file in files[start : start + _FILES_PER_JOB]])

        jobs = ((start,) for start in range(0, len(files), _FILES_PER_JOB))
        for outcomes in in_threads(prepare_from, jobs, workers.count):
            yield from outcomes


def _read(file: Path) -> bytes:
    try:
        return file.read_bytes()
    except OSError as error:
        raise DsbError(f"{file} cannot be read ({error.strerror}). Mend or remove it.") from None


def _prepare_here(data: bytes, storage: Storage) -> Sample | str:
    try:
        stored, original = prepare(data, storage, Limits.pixels)
    except Unusable as reason:
        return str(reason)
    return Sample(hashlib.sha256(data).digest(), len(data), original, stored)
