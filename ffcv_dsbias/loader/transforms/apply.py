"""The workers' loop for a transformed input: from an augmented image to the model's input."""

import numpy as np

from ...config.input_spec import InputSpec, corner_size
from ...kernels.native import SLACK
from ..cpu.mix import take_pair
from ..cpu.sample import FAULTS, MAX_VIEWS, ONE_CHANNEL, LoadSlot
from .cues import load_cue
from .intensity import vary_intensity
from .luma import to_grey
from .moco import recolour
from .normalise import fixed_statistics, own_statistics, write_mixed


class Transform:
    """Makes one input at one resolution. It raises DsbError at once if that cannot be done.

    The steps are the corner patches, the intensity transforms, the cue, normalisation and mixing.
    Each is a kernel that releases the GIL, and an image stays in its worker's cache throughout.
    """

    def __init__(self, input_spec: InputSpec, side: int) -> None:
        self.channels = input_spec.output_channels
        self._spec = input_spec
        self._side = side
        self._cue = load_cue(*input_spec.cue_at(side))
        self._corner = corner_size(input_spec.corner_patch, side)
        self._statistics = fixed_statistics(input_spec)
        self._z_score = input_spec.z_score and not input_spec.two_views
        if input_spec.unfinished:
            self._statistics[:] = [[0], [255]]
            self._z_score = False

    def work(
        self,
        load: LoadSlot,
        plan: np.ndarray,
        batch: np.ndarray,
        ticket: np.ndarray,
        faults: np.ndarray,
    ) -> None:
        """Make pairs of slots until none is left. It is a loop for `BatchMaker.run_workers`."""
        size = MAX_VIEWS * self._side**2 * 3 + SLACK
        buffer, partner_buffer = np.empty((2, size), np.uint8)
        partners = plan["partner"]
        sample_seeds = plan["sample_seed"]

        def made(slot: int, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
            state = load(slot, pixels)
            if state in FAULTS:
                faults[slot] = state
                return None
            levels = self._levels(pixels, state == ONE_CHANNEL, int(sample_seeds[slot]))
            if self._z_score:
                return levels, own_statistics(levels, self.channels)
            return levels, self._statistics

        while (slot := take_pair(ticket, partners)) < len(plan):
            partner = int(partners[slot])
            own = made(slot, buffer)
            other = own if partner == slot else made(partner, partner_buffer)
            if own and other:
                write_mixed(plan, slot, *own, *other, batch)

    def _levels(self, pixels: np.ndarray, is_grey: bool, sample_seed: int) -> np.ndarray:
        """Return flat bytes as the input's H x W x C grey levels. C may be 1 in place of 3."""
        spec = self._spec
        side = self._side
        if spec.two_views:
            return recolour(pixels[: 2 * side * side * 3].reshape(2, side, side, 3), sample_seed)
        image = pixels[: side * side * (1 if is_grey else 3)].reshape(side, side, -1)
        if self._corner:
            image[: self._corner, : self._corner] = 0
            image[: self._corner, -self._corner :] = 0
        if spec.channels == 1 and not is_grey:
            image = to_grey(image)
        if spec.intensity:
            image = vary_intensity(image, sample_seed, spec.intensity)
        levels = np.ascontiguousarray(self._cue(image, sample_seed))
        if levels.shape not in (image.shape, (side, side, 1)):  # or a kernel would read past it
            raise ValueError(f"the cue {spec.cue} made {levels.shape} from {image.shape}")
        return levels
