"""Where a run departs from the paper's recipe."""

from .config import Config
from .config_file import config_from
from .schedule import stages

# The paper varies the first four itself, and the last two only change rounding.
_NOT_OF_THE_RECIPE = {"data.sources", "data.n", "model.arch", "training.seed"}
_NOT_OF_THE_RECIPE |= {"training.precision", "training.micro_batch"}


def departures(config: Config, has_batch_norm: bool) -> list[str]:
    papers, ours = config_from({}).experiment(), config.experiment()
    keys = [key for key in ours if key not in _NOT_OF_THE_RECIPE | {"data.resolution_stages"}]
    keys += ["training.micro_batch"] * has_batch_norm
    found = [f"{key} {ours[key]}" for key in keys if ours[key] != papers[key]]
    if len(sides := [str(side) for _, side in stages(config)]) > 1:
        found.insert(0, f"progressive resolution ({', '.join(sides)} px)")
    return found
