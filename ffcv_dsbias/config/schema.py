"""Every key of a run's config, with its default. The defaults are the reference recipe."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..common.workspace import VIEWS, view_name
from .checkers import (
    Bool,
    Channels,
    Choice,
    ClassNames,
    CorruptionName,
    CueName,
    Float,
    Int,
    IntOrAuto,
    Ints,
    PositiveFloats,
    ResolutionShares,
    SourceNames,
    Text,
    TraitNames,
    WandbProject,
)
from .input_spec import InputSpec
from .keys import Affects, ForProbes, InRecipe, key, keys_of
from .model_code import names_a_function
from .objectives import KINDS, PROTOCOLS, ObjectiveSpec, find_spec
from .reference import CROP_AREA, ENGINES, FITS, KERNELS, LEVELS, MAX_RESOLUTION, MAX_SEED

IMAGENET_IMAGES = 1_281_167
RANDOM_BACKBONE = "random"
_REFERENCE_MICRO_BATCH = 128


def _idle_in(*kinds: str) -> Callable[["Config"], bool]:
    """Name the objectives that ignore a key, so that a new objective heeds every key.

    If the users were named instead, runs of a new one that differ in the key would count as one.
    """
    return lambda config: config.objective.kind not in kinds


def _takes_steps(config: "Config") -> bool:
    return config.objective.spec.takes_steps


def _builds_arch(config: "Config") -> bool:
    """A probe builds model.arch only as a random backbone that names no architecture."""
    backbone = config.objective.backbone
    return config.objective.kind != "probe" or backbone in (RANDOM_BACKBONE, f"{RANDOM_BACKBONE}:")


def _tries_rates(config: "Config") -> bool:
    return _takes_steps(config) and config.objective.kind not in ("classify", "mae", "moco")


@dataclass(frozen=True)
class DataConfig:
    """Which images a run uses, what the model sees of them, and how they are loaded."""

    root: str | None = key(
        None,
        Text(),
        "The workspace's folder. Unset, it is $DSB_ROOT, or else ./dsb-data.",
        affects=Affects.NOTHING,
        varies_in_sweeps=False,
    )
    sources: tuple[str, ...] = key(
        (),
        SourceNames(),
        "The written sources to tell apart, in the order of their labels, as in a,b,c.",
        in_recipe=InRecipe.NO,
        affects_speed=False,
        self_describing=True,
    )
    labels: tuple[str, ...] = key(
        (),
        ClassNames(),
        "With one source that has class labels, the classes to use. Unset, all are used.",
        in_recipe=InRecipe.NO,
    )
    pool: tuple[str, ...] | None = key(
        None,
        SourceNames(),
        "Pre-training is validated on each of these sources, which must include data.sources.",
        in_recipe=InRecipe.NO,
    )
    n: int | None = key(
        None,
        Int(1),
        "Only the first n training images of each source are used. Unset, all are.",
        affects=Affects.IMAGE_COUNT,
        in_recipe=InRecipe.NO,
        affects_speed=False,
    )
    pseudo: int | None = key(
        None,
        Int(2, 100),
        "The one source is dealt at random into this many classes, as a control.",
        in_recipe=InRecipe.DEFINING,
        affects_speed=False,
    )
    corruption: str = key(
        "none",
        CorruptionName(),
        "Both splits are corrupted by jitter, noise, blur or low_res, as in noise:0.2.",
        for_probes=ForProbes.SHOULD_MATCH,
        self_describing=True,
    )
    cue: str = key(
        "none",
        CueName(),
        "Only this kind of information is left in both splits, as in edges or low_pass.",
        for_probes=ForProbes.SHOULD_MATCH,
        self_describing=True,
    )
    drop_duplicates: bool = key(False, Bool(), "Exact and near duplicates are left out.")
    score_seen: bool = key(
        False,
        Bool(),
        "Scores also count the images whose near copy or patient is in training.",
        added_later=True,
    )
    match: tuple[str, ...] = key(
        (),
        TraitNames(),
        "The sources are cut down to subsets whose originals are alike in these traits, as in "
        "resolution,quality.",
    )
    view: str = key(
        "plain",
        Choice(("plain", *VIEWS)),
        "The sources are read in this view, which `dsb views` writes.",
        in_recipe=InRecipe.VARIED,
        for_probes=ForProbes.SHOULD_MATCH,
        self_describing=True,
    )
    fit: str = key(
        "crop",
        Choice(FITS),
        "An unaugmented image is shown as its centre crop, or whole and stretched to a square. "
        "With patch, both splits are shown as patches at the stored scale.",
        for_probes=ForProbes.SHOULD_MATCH,
    )
    patches: int = key(
        1,
        Int(1, 128),  # an image's patches take one pass
        "With data.fit patch, an image is scored by the mean of so many patches' logits.",
        added_later=True,
    )
    channels: int = key(
        3,
        Channels(),
        "The model's input has 3 channels for colour, or 1 for grey.",
        for_probes=ForProbes.MUST_MATCH,
    )
    normalise: str = key(
        "imagenet",
        Choice(("imagenet", "z_score")),
        "Images are normalised by ImageNet's mean and standard deviation, or each by its own.",
        for_probes=ForProbes.MUST_MATCH,
    )
    corner_patch: int = key(
        0,
        Int(0, 112),
        "Both top corners are blackened by squares of this size, in 224ths of the image's side.",
        for_probes=ForProbes.SHOULD_MATCH,
    )
    resolution: int = key(
        224,
        Int(1, MAX_RESOLUTION),
        "The model's input is a square with this side, in pixels.",
        for_probes=ForProbes.MUST_MATCH,
    )
    resolution_stages: tuple[float, ...] = key(
        (1.0,),
        ResolutionShares(),
        "Training passes through these shares of the resolution, each for an equal part of the "
        "steps.",
        in_recipe=InRecipe.VARIED,  # `departures` names it in pixels instead
    )
    engine: str = key(
        "auto",
        Choice(ENGINES),
        "This engine decodes the images. auto is ffcv or portable, on the host.",
        affects=Affects.NOTHING,
    )
    kernels: str = key(
        "auto",
        Choice(KERNELS),
        "These kernels augment the images. auto uses the GPU's where it can.",
        affects=Affects.NOTHING,
    )
    workers: int | None = key(
        None,
        Int(1, 1024),
        "Each process loads images in this many threads. Unset, it takes its share of the cores, "
        "less one if that is over four.",
        affects=Affects.NOTHING,
    )
    stage_dir: str | None = key(
        None,
        Text(),
        "The sources are first copied to this folder, which should be on a node's own disk.",
        affects=Affects.NOTHING,
    )
    allow_mixed_settings: bool = key(
        False,
        Bool(),
        "Sources that were stored with different settings are accepted, though the difference "
        "can become the label.",
        affects=Affects.NOTHING,
    )

    @property
    def workspace(self) -> Path:
        """The workspace's folder, in a config that has been placed."""
        return Path(str(self.root))

    @property
    def classes(self) -> tuple[str, ...]:
        """The names of the model's outputs: pseudo-datasets, one source's classes, or sources."""
        if self.pseudo:
            return tuple(f"{self.sources[0]}.{number + 1}" for number in range(self.pseudo))
        return self.labels or self.sources

    @property
    def stored(self) -> tuple[str, ...]:
        """The folders of the sources, and then of the rest of the pool."""
        names = dict.fromkeys([*self.sources, *(self.pool or ())])
        return tuple(view_name(name, self.view) for name in names)


@dataclass(frozen=True)
class ModelConfig:
    """The network."""

    arch: str = key(
        "convnext_tiny",
        Text(),
        "The network is this timm model, alexnet, a ConvNeXt with the given widths and depths, as "
        "in convnext_w16-32-64-128_d1-1-3-1, the network for patches with a given width, as in "
        "spectra_w64 or spectra_w64_p24, or your own, as in package.module:function.",
        in_recipe=InRecipe.VARIED,
        applies=_builds_arch,
        self_describing=True,
    )
    pretrained: bool = key(
        False,
        Bool(),
        "Training starts from timm's pretrained weights for model.arch, with their normalisation.",
        applies=_idle_in("probe"),
        added_later=True,
    )
    code_dir: str | None = key(
        None,
        Text(),
        "Your own model's module is looked for in this folder first, then on Python's path, and "
        "then in the current folder.",
        affects=Affects.NOTHING,
    )

    @property
    def is_own(self) -> bool:
        """Whether model.arch names a function of the user's."""
        return names_a_function(self.arch)


@dataclass(frozen=True)
class AugmentConfig:
    """What is done to training images."""

    level: str = key(
        "full",
        Choice(LEVELS),
        "Each level adds to the one before: crop and flip, RandAugment, then MixUp and CutMix.",
        applies=_takes_steps,
    )
    least_crop: float = key(
        CROP_AREA[0],
        Float(1),
        "A random crop covers at least this share of the image's area.",
        applies=_takes_steps,
    )
    mixup: bool = key(False, Bool(), "MixUp is added to a level below full.", applies=_takes_steps)
    intensity: float = key(
        0.0,
        Float(1),
        "Above 0, the X-ray study's 13 intensity transforms are applied, with this chance of "
        "noise.",
        applies=_takes_steps,
    )


@dataclass(frozen=True)
class ObjectiveConfig:
    """What is learnt, and the settings of each objective."""

    kind: str = key(
        "classify",
        Choice(KINDS),
        "The run trains a classifier, pre-trains without labels, or probes a frozen backbone.",
        in_recipe=InRecipe.DEFINING,
    )
    mask_ratio: float = key(
        0.75,
        Float(1, below=True),
        "MAE hides this share of an image's patches.",
        applies=_idle_in("classify", "moco", "probe"),
    )
    temperature: float = key(
        0.2,
        Float(),
        "MoCo divides the similarities in its contrastive loss by this.",
        applies=_idle_in("classify", "mae", "probe"),
    )
    momentum: float = key(
        0.99,
        Float(1),
        "MoCo's key encoder starts with this momentum, which rises to 1 along a cosine.",
        applies=_idle_in("classify", "mae", "probe"),
    )
    backbone: str | None = key(
        None,
        Text(),
        "A probe is fitted on this frozen network. `dsb probe --help` lists the forms.",
        affects=Affects.BACKBONE,
        in_recipe=InRecipe.NO,
    )
    protocol: str = key(
        "features",
        Choice(PROTOCOLS),
        "A probe is fitted on features that are extracted once, or trained as in MAE's paper.",
        applies=_idle_in("classify", "mae", "moco"),
    )
    depths: tuple[float, ...] = key(
        (1.0,),
        PositiveFloats(1),
        "A probe tries the layers at these shares of the backbone's depth.",
        applies=_idle_in("classify", "mae", "moco"),
    )
    rates: tuple[float, ...] = key(
        (1.0,),
        PositiveFloats(1e6),
        "A probe with the paper's protocol tries these multiples of the learning rate.",
        applies=_tries_rates,
    )

    @property
    def spec(self) -> ObjectiveSpec:
        """This objective's row in the table of objectives."""
        return find_spec(self.kind, self.protocol)


@dataclass(frozen=True)
class TrainingConfig:
    """The schedule, the optimiser and the device."""

    epochs: float = key(
        300.0,
        Float(10**6),
        "The run is as long as this many passes over ImageNet-1K, whatever the sources' size.",
        affects=Affects.STEP_COUNT,
        applies=_takes_steps,
    )
    steps: int | None = key(
        None,
        Int(1, 10**9),
        "The run is this many steps long. It beats training.epochs, unless a later file or a flag "
        "sets that.",
        applies=_takes_steps,
        affects_speed=False,
    )
    keep_epochs: tuple[int, ...] | None = key(
        None,
        Ints(1),
        "The weights at the end of these epochs are kept, besides the final ones.",
        affects=Affects.KEPT_WEIGHTS,
        in_recipe=InRecipe.NO,
        applies=_takes_steps,
        affects_speed=False,
    )
    batch_size: int = key(
        4096, Int(1, 1 << 20), "A step takes this many images, over all the processes."
    )
    micro_batch: int | str = key(
        _REFERENCE_MICRO_BATCH,
        IntOrAuto(1),
        "A forward and backward pass takes this many images. auto is as many as fit, or 128 for "
        "a model with BatchNorm.",
        affects=Affects.RESULT_WITH_BATCH_NORM,
    )
    seed: int = key(
        0,
        Int(0, MAX_SEED),
        "This seeds the weights, the order of the images and their augmentation.",
        in_recipe=InRecipe.NO,
        affects_speed=False,
    )
    optimizer: str = key(
        "adamw",
        Choice(("adamw", "muon")),
        "This optimiser takes the steps. Muon leaves biases and other 1-D parameters to AdamW.",
        applies=_idle_in("probe"),
        self_describing=True,
        added_later=True,
    )
    learning_rate: float = key(
        1e-3,
        Float(),
        "The learning rate reaches this at the end of warm-up. It is not scaled with the batch.",
        applies=_takes_steps,
    )
    final_learning_rate: float = key(
        1e-6,
        Float(),
        "The learning rate falls to this along a cosine, by the last step.",
        applies=_takes_steps,
    )
    warmup_share: float = key(
        20 / 300,
        Float(1),
        "The learning rate rises from 0 over this share of the steps.",
        applies=_takes_steps,
    )
    weight_decay: float = key(
        0.3,
        Float(),
        "The optimiser decays all weights by this, except biases and other 1-D parameters.",
        applies=_takes_steps,
    )
    beta1: float = key(
        0.9,
        Float(1, below=True),
        "AdamW's mean gradient decays by this in each step. It is also Muon's momentum, and in a "
        "probe LARS's.",
        applies=_takes_steps,
    )
    beta2: float = key(
        0.95,
        Float(1, below=True),
        "AdamW's mean squared gradient decays by this in each step.",
        applies=_idle_in("probe"),
    )
    label_smoothing: float = key(
        0.1,
        Float(1),
        "A classifier's loss spreads this share of each target evenly over the classes.",
        applies=_idle_in("mae", "moco", "probe"),
    )
    precision: str = key(
        "auto",
        Choice(("auto", "fp32", "bf16", "fp16")),
        "The model computes in this precision. auto is the fastest for this model and device.",
        in_recipe=InRecipe.NO,
    )
    device: str = key(
        "auto",
        Text(),
        "The model runs on cpu, cuda or cuda:N. auto is a GPU where there is one.",
        affects=Affects.NOTHING,
    )
    compile: bool | None = key(
        None,
        Bool(),
        "The model and its loss go through torch.compile. Unset, they do so only on CUDA.",
        affects=Affects.NOTHING,
        applies=_takes_steps,
    )
    log_every: int = key(
        50,
        Int(1),
        "The loss is logged after every so many steps.",
        affects=Affects.CADENCE,
        applies=_takes_steps,
    )
    eval_every: int = key(
        3120,
        Int(0),
        "The model is validated after every so many steps, or with 0 only after the last.",
        affects=Affects.CADENCE,
        applies=_takes_steps,
    )
    checkpoint_every: int = key(
        500,
        Int(0),
        "A checkpoint is saved after every so many steps, but less often if that would take 1% of "
        "the time. With 0 it is saved only when the run ends or is stopped.",
        affects=Affects.CADENCE,
        applies=_takes_steps,
    )

    @property
    def total_steps(self) -> int:
        """The run's length, from training.steps or else from training.epochs."""
        return self.steps or round(self.epochs * (IMAGENET_IMAGES // self.batch_size))

    @property
    def kept_steps(self) -> dict[int, int]:
        """The step that ends each kept epoch. With `steps`, an epoch keeps its share of the run."""
        epochs = self.keep_epochs or ()
        return {epoch: max(round(self.total_steps * epoch / self.epochs), 1) for epoch in epochs}

    @property
    def micro_batch_size(self) -> int:
        """The images in a pass. For a model without BatchNorm, `auto` may find another size."""
        size = self.micro_batch if isinstance(self.micro_batch, int) else _REFERENCE_MICRO_BATCH
        return min(size, self.batch_size)


@dataclass(frozen=True)
class DistConfig:
    """The processes of one run."""

    world_size: int | None = key(
        None,
        Int(1, 1024),
        "This many processes are started on this machine, one for each GPU.",
        affects=Affects.NOTHING,
    )
    timeout: int = key(
        1800,
        Int(1, 10**6),
        "The run fails if one of its processes is silent for this many seconds.",
        affects=Affects.NOTHING,
    )


@dataclass(frozen=True)
class RunConfig:
    """Where a run's files and logs go."""

    dir: str | None = key(
        None,
        Text(),
        "The run's files go into this folder. Unset, it is ROOT/runs/CONFIG_NAME.",
        affects=Affects.NOTHING,
        varies_in_sweeps=False,
    )
    wandb: str | None = key(
        None,
        WandbProject(),
        "The run is also logged to this Weights & Biases project, as PROJECT or ENTITY/PROJECT.",
        affects=Affects.NOTHING,
        varies_in_sweeps=False,
    )

    @property
    def folder(self) -> Path:
        """The run's folder, in a config that has been placed."""
        return Path(str(self.dir))


@dataclass(frozen=True)
class Config:
    """A run's whole config."""

    data: DataConfig
    model: ModelConfig
    augment: AugmentConfig
    objective: ObjectiveConfig
    training: TrainingConfig
    dist: DistConfig
    run: RunConfig

    def input_spec(self, training: bool) -> InputSpec:
        """Return what the model sees of an image, in training or in evaluation."""
        augment = self.augment if training else AugmentConfig()
        return InputSpec(
            fit=self.data.fit,
            patches=1 if training else self.data.patches,
            channels=self.data.channels,
            z_score=self.data.normalise == "z_score",
            corner_patch=self.data.corner_patch,
            cue=self.data.cue,
            least_crop=self.augment.least_crop,  # two views are cropped in evaluation too
            two_views=self.objective.spec.two_views,
            seeds_as_targets=self.objective.spec.pretrains,
            intensity=augment.intensity,
            mixup=augment.mixup,
        )

    @property
    def network(self) -> str:
        """The network's name, for people."""
        title = self.objective.spec.title
        return title.format(arch=self.model.arch, backbone=self.objective.backbone)

    def flat(self) -> dict[str, Any]:
        """Return every value by `section.key`, in the types that JSON and YAML hold."""
        return {
            f"{section}.{name}": _plain(value)
            for section, content in dataclasses.asdict(self).items()
            for name, value in content.items()
        }

    def experiment(self) -> dict[str, Any]:
        """Return the values that can decide the result, as the run will use them.

        A key that does nothing for the objective has its default.
        """
        values = self.flat()
        values["training.steps"] = self.training.total_steps
        values["training.micro_batch"] = self.training.micro_batch_size
        kept = [f"{epoch} (step {step})" for epoch, step in self.training.kept_steps.items()]
        values["training.keep_epochs"] = ", ".join(kept) or None
        return {
            name: values[name] if definition.applies(self) else _plain(definition.default)
            for name, definition in KEYS.items()
            if definition.is_part_of_experiment
        }


def _plain(value: Any) -> Any:
    return list(value) if isinstance(value, tuple) else value


SECTIONS: dict[str, Any] = {section.name: section.type for section in dataclasses.fields(Config)}
KEYS = keys_of(SECTIONS)
