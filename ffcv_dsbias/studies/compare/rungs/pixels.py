"""The headline rung: a model's features of its usual view, joined with other rungs."""

from collections.abc import Sequence

from .rung import LINEAR_PROBE, Rung


def pixels_rung(joined: Sequence[Rung]) -> Rung:
    """Return the rung that joins those others."""
    return Rung(
        name="pixels",
        wording="everything in the pixels",
        features=lambda context: context.model.usual_view(context.sample),
        classify=LINEAR_PROBE,
        joins=tuple(rung.name for rung in joined),
        needs_model=True,
    )
