"""Trains a run's objective, by the loop or at once."""

from ..runs.result import Work
from ..runs.run_folder import RunFolder
from .components import RunComponents
from .loop import Loop
from .objectives.base import FitsAtOnce
from .predict import Outcome
from .wandb_log import WandbLog


def fit(
    components: RunComponents, folder: RunFolder, wandb: WandbLog | None
) -> tuple[Outcome, Work]:
    """Train the model from its checkpoint on, and return its final validation and the work done."""
    objective = components.objective
    val, val_split, held_out = components.val, components.val_split, components.held_out
    if isinstance(objective, FitsAtOnce):
        assert held_out
        most = components.shard.micro_batch_size
        train = components.train_split.for_evaluation(components.options, most)
        return objective.fit(train, held_out, val, val_split, folder)

    def validate(final: bool) -> Outcome:
        return objective.validate(val_split, val, held_out, final)

    learner = components.learner()
    loop = Loop(components.config, learner, components.train_at, validate, folder, wandb)
    if loop.step == 0:
        objective.load_initial_weights()
    outcome = loop.run()
    return outcome, {"steps": loop.step, **loop.clock.rates(), "compiled": learner.compiled}
