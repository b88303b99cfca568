"""Draws every random decision into a plan, which kernels then only execute."""

import itertools
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from ...config.input_spec import InputSpec
from ...config.reference import MIXING_GROUP
from ...store.reader import ENTRY
from .corruption import Corruption
from .draws import draw_augmentations, draw_mixing, draw_sample_seeds
from .operations import SKIP
from .order import fill_group
from .patches import fixed_places, place_patches, random_places
from .schema import blank_plan, evaluation_length

_EVALUATION_SEED = -1  # which no run has, so that no shuffle is seen in both splits


@dataclass(frozen=True)
class StreamSpec:
    """Holds all that decides a stream's content, besides the files."""

    batch_size: int
    resolution: int
    augment: str
    seed: int
    corruption: Corruption | None = None
    input_spec: InputSpec = field(default_factory=InputSpec)

    @property
    def mixes(self) -> bool:
        """Return whether training images are mixed in pairs, and so have soft targets."""
        return self.augment == "full" or self.input_spec.mixup


class Planner:
    """Makes the plans of a stream.

    Args:
        names: The sources' names.
        entries: Each source's index of samples.
        stream_spec: What the batches hold.
        labels: The class of each image, when there is one source that holds several classes.
    """

    def __init__(
        self,
        names: Sequence[str],
        entries: Sequence[np.ndarray],
        stream_spec: StreamSpec,
        labels: np.ndarray | None = None,
    ) -> None:
        self._entries = entries
        self._stream_spec = stream_spec
        self._labels = labels
        self._counts = np.array([len(source) for source in entries], np.int64)
        # By name, so that a source's stream is the same in every combination.
        self._stream_ids = np.array([zlib.crc32(name.encode()) for name in names], np.int64)

    def training(
        self, start_step: int, part_size: int, slots: range | None = None
    ) -> Iterator[np.ndarray]:
        """Yield the plans for `slots` of every step from `start_step` on, in parts.

        A slot's row is the same in any part, because whole mixing groups are always planned.
        """
        batch_size = self._stream_spec.batch_size
        slots = slots or range(batch_size)
        for step in itertools.count(start_step):
            for start in slots[::part_size]:
                stop = min(start + part_size, slots.stop)
                groups_start = start - start % MIXING_GROUP
                groups_stop = min(stop + -stop % MIXING_GROUP, batch_size)
                plan = self._plan_groups(step, groups_start, groups_stop - groups_start)
                yield _excerpt(plan, start - groups_start, stop - groups_start)

    def each_image_once(self, images: range | None = None) -> Iterator[np.ndarray]:
        """Yield the plans for evaluation views, source after source and in file order."""
        size = self._stream_spec.batch_size
        if images is None:
            images = range(self._counts.sum())
        return self.evaluation(images[at : at + size] for at in range(0, len(images), size))

    def evaluation(self, batches: Iterable[range]) -> Iterator[np.ndarray]:
        """Yield a plan for each range of positions in all the files, laid end to end.

        An image that is evaluated as several patches has a run of rows.
        """
        patches = self._stream_spec.input_spec.patches
        ends = np.cumsum(self._counts)
        starts = ends - self._counts
        for batch in batches:
            numbers = np.repeat(batch, patches)
            plan = blank_plan(len(numbers), self._stream_spec.resolution)
            plan["source"] = np.searchsorted(ends, numbers, side="right")
            plan["index"] = numbers - starts[plan["source"]]
            plan["position"] = plan["index"]
            self._look_up(plan)
            places = np.tile(fixed_places(patches), (len(batch), 1))
            self._plan_pixels(plan, _EVALUATION_SEED, "none", places)
            yield plan

    def _plan_groups(self, step: int, start: int, size: int) -> np.ndarray:
        """Return the plan for `size` slots of a step. Slot `start` must begin a mixing group."""
        spec = self._stream_spec
        plan = blank_plan(size, spec.resolution)
        for first in range(0, size, MIXING_GROUP):
            rows = plan[first : first + MIXING_GROUP]
            group = (start + first) // MIXING_GROUP
            slots_before = step * spec.batch_size + start + first
            fill_group(rows, spec.seed, step, group, slots_before, self._stream_ids, self._counts)
            if spec.mixes:
                allow_cutmix = spec.augment == "full"
                draw_mixing(rows, first, spec.seed, step, group, spec.resolution, allow_cutmix)
        self._look_up(plan)
        self._plan_pixels(plan, spec.seed, spec.augment)
        return plan

    def _look_up(self, plan: np.ndarray) -> None:
        """Fill in each row's index entry and label. The rows already name their images."""
        looked_up = np.empty(len(plan), ENTRY)
        for source, entries in enumerate(self._entries):
            rows = plan["source"] == source
            looked_up[rows] = entries[plan["index"][rows]]
        for name in ENTRY.names or ():
            plan[name] = looked_up[name]
        plan["label"] = plan["source"] if self._labels is None else self._labels[plan["index"]]

    def _plan_pixels(
        self, plan: np.ndarray, seed: int, level: str, places: np.ndarray | None = None
    ) -> None:
        """Fill in what is done to each image before mixing, at this augmentation level.

        Patches lie at `places`, or else at random.
        """
        spec = self._stream_spec
        input_spec = spec.input_spec
        if level != "none" or input_spec.two_views:
            randaug = level in ("randaug", "full")
            draw_augmentations(
                plan, seed, self._stream_ids, randaug, input_spec.least_crop, input_spec.two_views
            )
        elif input_spec.fit != "patch":
            self._plan_evaluation_view(plan)
        if input_spec.fit == "patch":
            if places is None:
                places = random_places(plan, seed, self._stream_ids)
            place_patches(plan, places, spec.resolution)
        if input_spec.is_transformed or input_spec.seeds_as_targets:
            draw_sample_seeds(plan, seed, self._stream_ids)
        if spec.corruption:
            spec.corruption.add_to(plan, self._stream_ids)
        elif input_spec.channels == 1 and not input_spec.two_views:
            plan["luma_is_enough"] = (plan["operation"] == SKIP).all(axis=1)

    def _plan_evaluation_view(self, plan: np.ndarray) -> None:
        """Fill in the centre crop, rounded as torchvision's Resize and CenterCrop round."""
        side = self._stream_spec.resolution
        fit = self._stream_spec.input_spec.fit
        for length, corner in (("width", "window_x"), ("height", "window_y")):
            resized = evaluation_length(plan, length, side, fit)
            plan[f"box_{length}"] = plan[length]
            plan[f"resized_{length}"] = resized
            plan[corner] = np.round((resized - side) / 2)


def _excerpt(plan: np.ndarray, start: int, stop: int) -> np.ndarray:
    """Return rows `start` to `stop`, followed as guests by their partners from other rows."""
    if stop - start == len(plan):
        return plan
    partners = plan["partner"][start:stop]
    guests = partners[(partners < start) | (partners >= stop)]
    rows = np.concatenate([np.arange(start, stop), guests])
    new_slots = np.empty(len(plan), np.int64)
    new_slots[rows] = np.arange(len(rows))
    excerpt = plan[rows]
    excerpt["partner"] = new_slots[excerpt["partner"]]
    excerpt["guest"][stop - start :] = True
    return excerpt
