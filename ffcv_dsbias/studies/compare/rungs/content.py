"""The rung of a model's features, in a view that is too small to hold its file's history."""

from collections.abc import Iterator

from ..result import Comparison
from .rung import LINEAR_PROBE, Rung


def _remarks(comparison: Comparison) -> Iterator[str]:
    accuracy = comparison["rungs"]["content"]["accuracy"]
    text = (
        f"Content: at {comparison['content_side']} px, which hides most of a file's history, a "
        f"pretrained model's features give {accuracy:.1%}."
    )
    if comparison["cause"] == "both" and comparison["size_curve"][-1]["ci95"][0] > accuracy:
        text += (
            " The traces tell more than that even in so small a view. So what counts as content "
            "here may be history too, as when thumbnails have been enlarged."
        )
    yield text


CONTENT = Rung(
    name="content",
    wording="a model's features of a small view",
    features=lambda context: context.model.small_view(context.sample),
    classify=LINEAR_PROBE,
    cause="content",
    needs_model=True,
    remarks=_remarks,
)
