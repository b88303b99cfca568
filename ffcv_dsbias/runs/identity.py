"""Decides when two runs are the same experiment. Resuming and sweeps both ask here."""

import hashlib
import json
from dataclasses import dataclass
from typing import Any

from ..config.keys import Affects
from ..config.model_code import read_model_code
from ..config.schema import KEYS, Config

BACKBONE = "backbone"
"""Among the fingerprints, the name of the one for the weights of a probe's backbone."""
MODEL_CODE = "model code"
"""Among the fingerprints, the name of the one for the code of a user's own model."""
_MOST_NAMED = 6


@dataclass(frozen=True)
class Experiment:
    """A config on some data.

    Attributes:
        config: The run's config.
        fingerprints: Those of each class's images in each split, and of a probe's backbone.
        has_batch_norm: False if the model is known to have none.
        finished: False if the run can still keep the weights of other epochs.
    """

    config: Config
    fingerprints: dict[str, str]
    has_batch_norm: bool = True
    finished: bool = True

    def deciding_values(self) -> dict[str, Any]:
        """Return the config's values, with None for those that cannot change this result."""
        waived = {Affects.IMAGE_COUNT}
        if BACKBONE in self.fingerprints:  # which tells a run by its weights, wherever it lies
            waived.add(Affects.BACKBONE)
        if not self.has_batch_norm:
            waived.add(Affects.RESULT_WITH_BATCH_NORM)
        if not self.finished:
            waived.add(Affects.KEPT_WEIGHTS)
        return {
            name: None if KEYS[name].affects in waived else value
            for name, value in self.config.experiment().items()
        }

    def digest(self) -> str:
        """Return a text that is equal for two runs exactly when they are the same experiment."""
        values = {
            name: value
            for name, value in self.deciding_values().items()
            if not (KEYS[name].added_later and value == KEYS[name].default)
        }
        content = json.dumps([values, self.fingerprints], sort_keys=True)
        return hashlib.sha256(content.encode()).hexdigest()

    def changes_since(self, earlier: "Experiment") -> list[str]:
        """Describe what makes this another experiment. The list is empty if it is the same."""
        if self.digest() == earlier.digest():
            return []
        old_deciding = earlier.deciding_values()
        names = [
            name for name, value in self.deciding_values().items() if value != old_deciding[name]
        ]
        if self.fingerprints != earlier.fingerprints:  # another count of images explains that
            names += [name for name, key in KEYS.items() if key.affects is Affects.IMAGE_COUNT]
        old = earlier.config.experiment()
        new = self.config.experiment()
        changes = [
            f"{name} was {old[name]}, now {new[name]}" for name in names if old[name] != new[name]
        ]
        return (
            changes or changed_data(earlier.fingerprints, self.fingerprints) or ["the data changed"]
        )


def code_fingerprint(config: Config) -> dict[str, str]:
    """Return the fingerprint of the code of a user's own model, or nothing for another model.

    With it, a run is neither resumed nor taken for finished once that code has been edited.
    """
    model = config.model
    if not (model.is_own and KEYS["model.arch"].applies(config)):
        return {}
    code = read_model_code(model.arch, model.code_dir)
    return {MODEL_CODE: code.digest} if code else {}


def changed_data(old: dict[str, str], new: dict[str, str]) -> list[str]:
    """Describe the first few of the `new` fingerprints that differ from the `old` ones."""
    names = [name for name in new if new[name] != old.get(name)]
    others = {BACKBONE: "the backbone changed", MODEL_CODE: "the code of model.arch changed"}
    return [others.get(name, f"the data in {name}.beton changed") for name in names[:_MOST_NAMED]]
