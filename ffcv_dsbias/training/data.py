"""A run's sources: opened, checked against each other, and streamed."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..beton.local_copy import local_copy
from ..beton.reader import BetonFile
from ..beton.source import Source, fingerprint, open_sources, settings_mismatch
from ..errors import DsbError
from ..pipeline.choice import Means
from ..pipeline.plan import Sampling
from ..pipeline.stream import Stream
from .config import Config


def evaluation_stream(
    files: dict[str, BetonFile],
    config: Config,
    means: Means,
    limit: int | None = None,
    most: int | None = None,
) -> Stream:
    size = config.training.pass_size
    sampling = Sampling(min(size, most or size), config.data.resolution, "none", 0)
    return Stream(files, sampling, means, limit)


class Split:
    """One split of all of a run's sources."""

    def __init__(self, sources: Sequence[Source], name: str, config: Config) -> None:
        self._sources, self._name, self._config = sources, name, config
        self._limit = config.data.n if name == "train" else None
        self._files = {source.name: source.open(name) for source in sources}

    def for_training(self, means: Means, resolution: int) -> Stream:
        training, level = self._config.training, self._config.augment.level
        sampling = Sampling(training.batch_size, resolution, level, training.seed)
        return Stream(self._files, sampling, means, self._limit)

    def for_evaluation(self, means: Means, most: int | None = None) -> Stream:
        return evaluation_stream(self._files, self._config, means, self._limit, most)

    def fingerprints(self) -> dict[str, str]:
        return {
            f"{name}/{self._name}": fingerprint(file, self._limit)
            for name, file in self._files.items()
        }

    def groups(self) -> np.ndarray:
        """Each image's patient, or None, in the order of evaluation."""
        columns = [
            source.column(self._name, "group") if source.manifest else np.full(len(file), None)
            for source, file in zip(self._sources, self._files.values(), strict=True)
        ]
        return np.concatenate([column[: self._limit] for column in columns])


def open_run_sources(config: Config, stage: bool) -> list[Source]:
    sources = open_sources(Path(str(config.data.root)), config.data.sources)
    if not config.data.allow_mixed_settings and (mismatch := settings_mismatch(sources)):
        raise DsbError(
            f"{mismatch}\nWrite them again with the same --quality and --short-side, "
            "or pass --data.allow_mixed_settings true."
        )
    if not stage or not config.data.stage_dir:
        return sources
    # Here and not in the config, since each node has its own $TMPDIR.
    scratch = os.path.expandvars(config.data.stage_dir)
    if "$" in scratch:
        raise DsbError(f"data.stage_dir is {scratch}, a variable that is not set here. Set it.")
    return [local_copy(source, Path(scratch).expanduser()) for source in sources]
