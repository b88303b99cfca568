"""Draws every random decision into a plan, which kernels then only execute."""

import itertools
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ...config.input_spec import InputSpec
from ...config.reference import LAYERS, MIXING_GROUP
from ...store.reader import ENTRY
from .corruption import Corruption
from .draws import (
    CropRule,
    LayerRule,
    MixingRule,
    draw_augmentations,
    draw_mixing,
    draw_sample_seeds,
)
from .operations import SKIP
from .order import fill_group
from .patches import fixed_places, place_patches, random_places
from .schema import blank_plan, evaluation_length, set_normalisation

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


class Step(NamedTuple):
    """One training batch, over all ranks. A pass is an epoch, or the whole of an endless stream."""

    number: int  # which seeds the order of its slots and their mixing
    slots: range  # among all the slots of its pass
    first_positions: np.ndarray  # at which its pass began, in each source's stream


class Planner:
    """Makes the plans of a stream.

    Args:
        names: The sources' names.
        entries: Each source's index of samples.
        stream_spec: What the batches hold.
        labels: The class of each image of the sources, end to end. The default is its source.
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
        self._starts = np.cumsum(self._counts) - self._counts
        # By name, so that a source's stream is the same in every combination.
        self._stream_ids = np.array([zlib.crc32(name.encode()) for name in names], np.int64)

    def training(
        self, start_step: int, part_size: int, slots: range | None = None
    ) -> Iterator[np.ndarray]:
        """Yield the plans for `slots` of every step from `start_step` on, in parts."""
        batch_size = self._stream_spec.batch_size
        slots = slots or range(batch_size)
        for step in self.endless_steps(start_step, batch_size):
            for start in range(0, len(slots), part_size):
                yield self.part_of(step, slots[start : start + part_size])

    def endless_steps(self, start_step: int, batch_size: int) -> Iterator[Step]:
        """Yield the steps of the endless stream, from `start_step` on."""
        for number in itertools.count(start_step):
            slots = range(number * batch_size, (number + 1) * batch_size)
            yield Step(number, slots, np.zeros_like(self._counts))

    def part_of(self, step: Step, slots: range) -> np.ndarray:
        """Return the plan for some of a step's slots, which count from its first.

        A slot's row is the same in any part, because whole mixing groups are always planned.
        """
        start = slots.start - slots.start % MIXING_GROUP
        stop = min(slots.stop + -slots.stop % MIXING_GROUP, len(step.slots))
        plan = self._plan_groups(step, start, stop - start)
        return _excerpt(plan, slots.start - start, slots.stop - start)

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
        ends = self._starts + self._counts
        for batch in batches:
            numbers = np.repeat(batch, patches)
            plan = blank_plan(len(numbers), self._stream_spec.resolution)
            plan["source"] = np.searchsorted(ends, numbers, side="right")
            plan["index"] = numbers - self._starts[plan["source"]]
            plan["position"] = plan["index"]
            self._look_up(plan)
            places = np.tile(fixed_places(patches), (len(batch), 1))
            self._plan_pixels(plan, _EVALUATION_SEED, "none", places)
            yield plan

    def _plan_groups(self, step: Step, start: int, size: int) -> np.ndarray:
        """Return the plan for `size` slots of a step. Slot `start` must begin a mixing group."""
        spec = self._stream_spec
        plan = blank_plan(size, spec.resolution)
        mixing = MixingRule() if spec.augment == "full" else MixingRule(cutmix_probability=0.0)
        for first in range(0, size, MIXING_GROUP):
            rows = plan[first : first + MIXING_GROUP]
            group = (start + first) // MIXING_GROUP
            fill_group(
                rows,
                spec.seed,
                step.number,
                group,
                step.slots[start + first],
                self._stream_ids,
                self._counts,
                step.first_positions,
            )
            if spec.mixes:
                draw_mixing(rows, first, spec.seed, step.number, group, mixing)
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
        if self._labels is None:
            plan["label"] = plan["source"]
        else:
            plan["label"] = self._labels[self._starts[plan["source"]] + plan["index"]]

    def _plan_pixels(
        self, plan: np.ndarray, seed: int, level: str, places: np.ndarray | None = None
    ) -> None:
        """Fill in what is done to each image before mixing, at this augmentation level.

        Patches lie at `places`, or else at random.
        """
        spec = self._stream_spec
        input_spec = spec.input_spec
        set_normalisation(plan, input_spec.mean, input_spec.std)
        if level != "none" or input_spec.two_views:
            crop = CropRule(least_area=float(input_spec.least_crop))
            layers = LAYERS if level in ("randaug", "full") else 0
            draw_augmentations(
                plan, seed, self._stream_ids, crop, layers, LayerRule(), input_spec.two_views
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


def class_shares(plan: np.ndarray, num_classes: int) -> np.ndarray:
    """Return each class's share of each mixed image."""
    slots = np.arange(len(plan))
    labels = plan["label"]
    partner_labels = labels[plan["partner"]]
    shares = np.zeros((len(plan), num_classes), np.float32)
    shares[slots, partner_labels] = 1 - plan["share"]
    shares[slots, labels] = np.where(labels == partner_labels, 1, plan["share"])
    return shares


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
