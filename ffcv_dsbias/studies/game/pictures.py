"""The game's images, as a model gets them."""

import io
import threading
from collections.abc import Sequence

import numpy as np

from ...common.errors import say_once
from ...config.schema import Config
from ...selection.classes import Classes, open_run_sources
from ...selection.originals import Originals, has_originals
from ...store.source import Source
from ...training.data.pictures import InputPictures


class Pictures:
    """The images of a config's sources, after the transforms that its model's input gets.

    Attributes:
        names: The classes that a player chooses from.
        splits: The images of "train" and of "val".
        distinct: For each split and class, the indices of the images that are not duplicates.
    """

    def __init__(self, config: Config, corrupts_by_offset: bool = False) -> None:
        sources = open_run_sources(config)
        self.splits = {name: Classes(sources, name, config) for name in ("train", "val")}
        self.names = list(config.data.classes)
        self.distinct = _distinct_images(sources, self.splits)
        self._lock = threading.Lock()
        self._inputs = {
            name: InputPictures(split, corrupts_by_offset) for name, split in self.splits.items()
        }

    def png(self, split: str, source: str, index: int) -> bytes:
        """Return one image as a PNG.

        It is uncompressed, so that every image has the same length and no header tells them apart.
        """
        with self._lock:
            picture = self._inputs[split].picture(source, index)
        file = io.BytesIO()
        picture.save(file, "PNG", compress_level=0)
        return file.getvalue()

    def sample(self, count: int, seed: int, keep_duplicates: bool = False) -> list[tuple[str, int]]:
        """Return the source and index of up to `count` validation images, in near equal shares."""
        rng = np.random.default_rng(seed)
        orders = {}
        for name in self.names:
            order = rng.permutation(len(self.splits["val"].files[name]))
            is_distinct = np.isin(order, self.distinct["val"][name])
            orders[name] = order if keep_duplicates else order[is_distinct]
        turns = rng.permutation(self.names).tolist()
        smallest = min(map(len, orders.values()))
        images = []
        for i in range(min(smallest, count)):
            images += [(name, int(orders[name][i])) for name in turns]
        return images[:count]


def _distinct_images(
    sources: Sequence[Source], splits: dict[str, Classes]
) -> dict[str, dict[str, np.ndarray]]:
    """Return the indices that `data.drop_duplicates` would keep, for each split and class.

    A picture that is in several sources is left out. Any other keeps one copy, in the validation
    split if it is there, so no example is a copy of a validation image.
    """
    for source in sources:
        if not has_originals(source):
            say_once(
                f"{source.name} has no record of its original images, so its duplicates cannot be "
                "left out of the game. Write it from the originals with dsb-write."
            )
    recorded = list(filter(has_originals, sources))
    is_kept = {}
    if recorded:
        table = Originals(recorded)
        kept = table.without_duplicates()
        for number, source in enumerate(recorded):
            is_kept[source, "val"] = kept[(table.source == number) & table.is_val]
            is_kept[source, "train"] = kept[(table.source == number) & ~table.is_val]

    distinct: dict[str, dict[str, np.ndarray]] = {split: {} for split in splits}
    for split, classes in splits.items():
        for name, file in classes.files.items():
            mask = is_kept.get((classes.source_of(name), split))
            indices = np.arange(len(file))
            distinct[split][name] = indices if mask is None else indices[mask[file.numbers]]
    return distinct
