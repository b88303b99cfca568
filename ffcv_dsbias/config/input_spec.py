"""How the model's input departs from the reference's normalised colour crop."""

from dataclasses import dataclass

from ..common.errors import DsbError, require_choice
from .cues import CUE_TABLE
from .reference import CROP_AREA, MEAN, STD

CUES = tuple(CUE_TABLE)
SIZED_CUES = tuple(name for name, cue in CUE_TABLE.items() if cue.default_size is not None)
FULL_SIDE = 224
"""Lengths that are not given scale with the resolution, from their values at this one."""


@dataclass(frozen=True)
class InputSpec:
    """Describes the model's input. The defaults give the reference's.

    Attributes:
        fit: A name in FITS. Evaluation shows the centre crop, the whole image squeezed to a square,
            or patches. Only patches also take the place of training's random crop.
        patches: The rows that evaluation makes of each image, which is 1 unless they are patches.
        channels: 3 for colour, or 1 for grey.
        mean: What is subtracted from each of the three channels, on a scale of 0 to 1.
        std: What each is then divided by.
        z_score: Whether each image is normalised by its own mean and std, in place of those.
        corner_patch: The side at FULL_SIDE of the black squares over the two top corners.
        cue: A name in CUES. One in SIZED_CUES may have a size, as in "low_pass:20".
        least_crop: The smallest share of an image's area that a random crop takes.
        two_views: Whether an image comes as MoCo v3's two views, in six channels. Evaluation
            gets them too.
        seeds_as_targets: Whether the targets are each image's random seed, in place of its class.
            MAE draws its masks from them.
        intensity: The probability of noise among the X-ray study's 13 transforms. With 0 none of
            them runs. It is only for training.
        mixup: Whether MixUp runs at every augmentation level. It is only for training.
        unfinished: Whether images come on a scale of 0 to 1, neither normalised nor mixed, and
            followed by the guests. `transforms.finish` then completes them.
    """

    fit: str = "crop"
    patches: int = 1
    channels: int = 3
    mean: tuple[float, ...] = MEAN
    std: tuple[float, ...] = STD
    z_score: bool = False
    corner_patch: int = 0
    cue: str = "none"
    least_crop: float = CROP_AREA[0]
    two_views: bool = False
    seeds_as_targets: bool = False
    intensity: float = 0.0
    mixup: bool = False
    unfinished: bool = False

    @property
    def is_transformed(self) -> bool:
        """Return whether the input takes any of the steps in the `transforms` package."""
        return (
            self.channels != 3
            or self.z_score
            or self.corner_patch > 0
            or self.cue != "none"
            or self.two_views
            or self.intensity > 0
            or self.unfinished
        )

    @property
    def output_channels(self) -> int:
        """Return the number of channels in a batch."""
        return 6 if self.two_views else self.channels

    def cue_at(self, side: int, key: str = "data.cue") -> tuple[str, float | None]:
        """Return the cue's name and its size at this resolution, or None if it takes no size.

        A message calls the cue `key`.
        """
        name, _, given = self.cue.partition(":")
        require_choice(key, name, CUE_TABLE)
        cue = CUE_TABLE[name]
        if cue.default_size is None:
            return name, None
        scaled = cue.default_size * side / FULL_SIDE
        if not cue.size_must_tile:
            return name, float(given) if given else scaled
        divisors = [size for size in range(1, side + 1) if side % size == 0]
        if not given:
            return name, min(divisors, key=lambda size: abs(size - scaled))
        if int(given) not in divisors:
            raise DsbError(
                f"Patches of {given} px do not tile {side} px. In {key}, leave the size out "
                f"or give one of {', '.join(map(str, divisors))}."
            )
        return name, int(given)


def corner_size(patch: int, side: int) -> int:
    """Return the side in pixels, at this resolution, of a corner patch given at FULL_SIDE."""
    return round(patch * side / FULL_SIDE)
