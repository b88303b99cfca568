"""Single images of a split, as a model gets them in evaluation."""

from contextlib import closing

from PIL import Image

from ...loader.backends.select import LoaderOptions
from ...loader.device import find_device
from ...loader.transforms.pictures import as_pictures
from ...selection.classes import Classes
from .split import evaluation_stream


class InputPictures:
    """Shows a split's images after the crop, the corruption and every other transform."""

    def __init__(self, classes: Classes, corrupts_by_offset: bool) -> None:
        """Start the loader. `corrupts_by_offset` comes from the run's record."""
        options = LoaderOptions(
            find_device("cpu"), "portable", workers=1, corrupts_by_offset=corrupts_by_offset
        )
        self._names = list(classes.files)
        self._input_spec = classes.config.input_spec(training=False)
        self._stream = evaluation_stream(
            classes.files, classes.split, classes.config, options, one_patch=True
        )

    def picture(self, name: str, index: int) -> Image.Image:
        """Return one image of the class `name`, at the model's resolution."""
        position = sum(self._stream.counts[: self._names.index(name)]) + index
        with closing(self._stream.each_image_once(range(position, position + 1))) as batches:
            images, _ = next(batches)
            return Image.fromarray(as_pictures(images, self._input_spec)[0])
