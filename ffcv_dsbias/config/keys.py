"""The definition of a key of a config, a recipe or a write, and the one check of their values."""

import dataclasses
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

import fastargs
import fastargs.config
from fastargs.exceptions import ValidationError

from ..common.errors import DsbError
from .checkers import Checker

Spell = Callable[[str], str]
"""Gives a key's name as the user typed it, for a message. With `str` it stays as it is."""


@dataclass(frozen=True)
class Key:
    """A value that a user may set.

    Attributes:
        default: Its value if it is not set.
        checker: Turns what was typed into a value, or refuses it.
        help: A full statement, with the unit and the scope.
    """

    default: Any
    checker: Checker
    help: str

    def field(self, repr: bool = True) -> Any:
        """Return a dataclass's field that has this definition."""
        metadata = {"key": self}
        if isinstance(self.default, list | dict):
            return dataclasses.field(
                default_factory=self.default.copy, repr=repr, metadata=metadata
            )
        return dataclasses.field(default=self.default, repr=repr, metadata=metadata)


def keys_in(section: Any) -> dict[str, Any]:
    """Return the definitions of a dataclass's fields, by name."""
    return {field.name: field.metadata["key"] for field in dataclasses.fields(section)}


def checked(
    values: Mapping[str, Any], keys: Mapping[str, Key], spell: Spell = str
) -> dict[str, Any]:
    """Return the values in their proper types, without those that are None, or raise DsbError."""
    parser = fastargs.config.Config()  # our own, not fastargs' global one
    section = fastargs.Section("given", config_descriptor=parser)
    results = {}
    for name, value in values.items():
        if value is None:
            continue
        checker = keys[name].checker
        section.params(**{name: fastargs.Param(checker)})
        path = ("given", *name.split("."))
        parser.content[path] = value  # `collect` would take a dictionary apart
        try:
            results[name] = parser[path]
        except ValidationError as error:
            if isinstance(error.__context__, DsbError):
                raise DsbError(f"{spell(name)}: {error.__context__}") from None
            raise DsbError(f"{spell(name)} must be {checker.help()}, not {value!r}.") from None
    return results


class Affects(Enum):
    """What changes with a key's value. This decides when two configs are the same experiment."""

    RESULT = auto()
    RESULT_WITH_BATCH_NORM = auto()
    """In other models it only suits a step to the GPU's memory."""
    KEPT_WEIGHTS = auto()
    """It may change until the run is finished."""
    IMAGE_COUNT = auto()
    """The images' fingerprints stand for it, since all of a file is also its first n."""
    BACKBONE = auto()
    """If it names one of our runs, the fingerprint of that run's weights stands for it."""
    STEP_COUNT = auto()
    """It counts through training.steps alone."""
    CADENCE = auto()
    """It may change when a run resumes, but all the ranks must agree on it."""
    NOTHING = auto()
    """It may change when a run resumes, and may differ between the ranks."""


class InRecipe(Enum):
    """The part that a key plays when a run is compared with a paper."""

    FIXED = auto()
    """Another value is a departure from the paper's recipe."""
    DEFINING = auto()
    """As FIXED, and with another value the paper's figure is not shown at all."""
    VARIED = auto()
    """The papers vary it themselves, so it is named only beside a figure that had another value."""
    NO = auto()
    """It says which data were used, or changes only rounding and chance."""


class ForProbes(Enum):
    """How closely a probe must keep to the value that its backbone was trained with."""

    MUST_MATCH = auto()
    SHOULD_MATCH = auto()
    FREE = auto()


@dataclass(frozen=True)
class ConfigKey(Key):
    """A key of a run's or a sweep's config. Its default is the value in the reference recipe.

    Attributes:
        affects: What changes with its value.
        in_recipe: Its part in a comparison with a paper.
        for_probes: Whether a probe must keep its backbone's value.
        applies: Takes a Config, and says whether the key does anything for its objective.
        affects_speed: Whether a sweep's dry run must time each of its values.
        varies_in_sweeps: Whether a sweep's rows may differ in it.
        self_describing: Whether its value alone can label a sweep's row, as "resnet50" can.
        added_later: Whether it is newer than the first release. At its default it is then left out
            of an experiment's digest, so that older runs keep theirs.
    """

    affects: Affects = Affects.RESULT
    in_recipe: InRecipe = InRecipe.FIXED
    for_probes: ForProbes = ForProbes.FREE
    applies: Callable[[Any], bool] = lambda _config: True
    affects_speed: bool = True
    varies_in_sweeps: bool = True
    self_describing: bool = False
    added_later: bool = False

    @property
    def is_part_of_experiment(self) -> bool:
        return self.affects not in (Affects.STEP_COUNT, Affects.CADENCE, Affects.NOTHING)


def key(default: Any, checker: Checker, help: str, **attributes: Any) -> Any:
    """Declare a field of a config section. The arguments are those of `ConfigKey`."""
    return ConfigKey(default, checker, help, **attributes).field()


def keys_of(sections: Mapping[str, Any]) -> dict[str, ConfigKey]:
    """Return the keys of some sections' dataclasses, by `section.key`."""
    return {
        f"{section}.{name}": key
        for section, section_class in sections.items()
        for name, key in keys_in(section_class).items()
    }
