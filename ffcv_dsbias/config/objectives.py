"""The table of objectives: what can be known of each without importing torch.

A row names its class in `training/objectives`, which holds the model, the loss and the validation.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol


class Sections(Protocol):
    """The sections of a Config that a row may check. The schema itself imports this table."""

    @property
    def data(self) -> Any: ...

    @property
    def augment(self) -> Any: ...

    @property
    def objective(self) -> Any: ...

    @property
    def training(self) -> Any: ...


@dataclass(frozen=True)
class ObjectiveSpec:
    """One row of the table.

    Attributes:
        kind: The value of objective.kind that selects it.
        implementation: Its class, as "module.Class" within `training.objectives`.
        title: The network's name for people, with {arch} or {backbone} filled in.
        protocol: The value of objective.protocol that selects it, if its kind has several rows.
        recipe: The shipped config from which its departures are counted, else the defaults.
        departure: If set, the one departure of an objective that no paper has.
        pretrains: It learns without labels, and keeps its backbone in the attribute `encoder`.
            A batch's second item is then a random seed for each image.
        two_views: Each image comes as two augmented views, in six channels.
        frozen_backbone: It trains heads on objective.backbone, and chooses among them on a
            held-out part of the training split.
        takes_steps: It is trained by the loop. Otherwise its class is a `FitsAtOnce`.
        any_resolution: Its resolution may change during the run.
        conflicts: Yields a message for each value in a config that it cannot work with.
    """

    kind: str
    implementation: str
    title: str
    protocol: str | None = None
    recipe: str | None = None
    departure: str | None = None
    pretrains: bool = False
    two_views: bool = False
    frozen_backbone: bool = False
    takes_steps: bool = True
    any_resolution: bool = False
    conflicts: Callable[[Sections], Iterable[str]] = lambda _config: ()

    @property
    def summary(self) -> str:
        """The keys that select it, for a message."""
        protocol = f" with objective.protocol {self.protocol}" if self.protocol else ""
        return f"objective.kind {self.kind}{protocol}"


def _moco_conflicts(config: Sections) -> Iterator[str]:
    data = config.data
    is_plain_colour = data.channels == 3 and data.normalise == "imagenet"
    is_altered = data.corner_patch or data.cue != "none" or data.corruption != "none"
    is_only_cropped = config.augment.level == "crop" and not config.augment.intensity
    if is_altered or not is_plain_colour or not is_only_cropped:
        yield "MoCo v3 makes its own views. Set augment.level to crop, and add nothing."
    if config.objective.temperature == 0 or config.training.batch_size < 2:
        yield "MoCo v3 needs objective.temperature above 0 and training.batch_size above 1."


OBJECTIVES = (
    ObjectiveSpec("classify", "classifier.Classifier", "{arch}", any_resolution=True),
    ObjectiveSpec("mae", "mae.Mae", "{arch} by MAE", recipe="mae_ycd", pretrains=True),
    ObjectiveSpec(
        "moco",
        "moco.Moco",
        "{arch} by MoCo v3",
        recipe="moco_ycd",
        pretrains=True,
        two_views=True,
        conflicts=_moco_conflicts,
    ),
    ObjectiveSpec(
        "probe",
        "feature_probe.FeatureProbe",
        "a linear probe of {backbone}",
        protocol="features",
        recipe="probe_features",
        departure="fitted on features that were extracted once, without augmentation",
        frozen_backbone=True,
        takes_steps=False,
    ),
    ObjectiveSpec(
        "probe",
        "probe.PaperProbe",
        "a linear probe of {backbone}",
        protocol="paper",
        recipe="probe_paper",
        frozen_backbone=True,
    ),
)
KINDS = tuple(dict.fromkeys(spec.kind for spec in OBJECTIVES))
PROTOCOLS = tuple(dict.fromkeys(spec.protocol for spec in OBJECTIVES if spec.protocol))


def find_spec(kind: str, protocol: str) -> ObjectiveSpec:
    """Return the row for the values of objective.kind and objective.protocol."""
    for spec in OBJECTIVES:
        if spec.kind == kind and spec.protocol in (None, protocol):
            return spec
    raise LookupError(f"No objective has the kind {kind!r} and the protocol {protocol!r}.")
