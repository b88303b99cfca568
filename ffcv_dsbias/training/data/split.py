"""A run's classes as streams of batches."""

from dataclasses import replace

import numpy as np

from ...config.schema import Config
from ...loader.backends.select import LoaderOptions
from ...loader.input_config import corruption_of
from ...loader.plan.planner import StreamSpec
from ...loader.stream import Stream
from ...selection.classes import Classes
from ...store.reader import BetonFile


class Split(Classes):
    """One split's classes, which can be streamed for training or for evaluation."""

    def for_training(self, options: LoaderOptions, resolution: int) -> Stream:
        """Return the augmented stream at a resolution."""
        config = self.config
        spec = StreamSpec(
            config.training.batch_size,
            resolution,
            config.augment.level,
            config.training.seed,
            corruption_of(config, self.split, options),
            config.input_spec(training=True),
        )
        if not config.data.labels:
            return Stream(self.files, spec, options)
        # Drawn as they come, since a batch cannot hold equal shares of a thousand classes.
        files = list(self.files.values())
        labels = np.repeat(np.arange(len(files)), [len(file) for file in files])
        joined = {config.data.sources[0]: files[0].joined(files)}
        return Stream(joined, spec, options, labels, len(files))

    def for_evaluation(self, options: LoaderOptions, most: int | None = None) -> Stream:
        """Return the unaugmented stream, in batches of at most a micro-batch and `most`."""
        return evaluation_stream(self.files, self.split, self.config, options, most)


def evaluation_stream(
    files: dict[str, BetonFile],
    split: str,
    config: Config,
    options: LoaderOptions,
    most: int | None = None,
    exactly: int | None = None,
    one_patch: bool = False,
) -> Stream:
    """Return a stream that shows some files as a config's model sees validation images.

    A batch has `exactly` so many images, or else at most a micro-batch and `most`. There an
    image's patches count as so many images, and are never parted. `one_patch` keeps only the
    central one, for a caller that shows a picture of each image.
    """
    batch_size = config.training.micro_batch_size
    if most:
        batch_size = min(batch_size, most)
    input_spec = config.input_spec(training=False)
    if one_patch:
        input_spec = replace(input_spec, patches=1)
    batch_size = max(batch_size // input_spec.patches, 1)
    spec = StreamSpec(
        exactly or batch_size,
        config.data.resolution,
        "none",
        0,
        corruption_of(config, split, options),
        input_spec,
    )
    return Stream(files, spec, options)
