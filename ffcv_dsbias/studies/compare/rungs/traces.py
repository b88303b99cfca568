"""The rung of the marks that compression and resampling leave in the stored pixels."""

from collections.abc import Iterator

from ....stats.held_out import Classifier, HeldOut
from ....stats.significance import LEVEL
from ..result import Comparison
from .layout import has_mark
from .measurements import measure
from .metadata import on_the_field
from .rung import LINEAR, Context, Evidence, Pair, Rung

# Traces read a little content. So with many images a significant result is not enough: it must
# also have this size, in accuracy on a pair.
_LEAST_DROP = 0.08
_LEAST_LEAD_OVER_CONTENT = 0.15


def _helpers(context: Context) -> dict[str, Classifier]:
    shrunk = measure(context.sample, context.root).shrunk_traces
    return {"shrunk_traces": Classifier(LINEAR, shrunk)}


def _evidence(held_out: HeldOut, pair: Pair) -> list[Evidence]:
    """Test for traces that the subject cannot explain."""
    drop = held_out.test_drop("traces", "shrunk_traces", pair)
    # A visible mark leaves traces too, so beside one they must tell much more than it does.
    lead_over_layout = held_out.test_drop("traces", "layout", pair)["drop"]
    is_visible = lead_over_layout < _LEAST_LEAD_OVER_CONTENT and has_mark(held_out, pair)
    is_large = drop["drop"] >= _LEAST_DROP and not is_visible
    evidence = [Evidence("traces", drop["p_value"], is_large)]
    if "content" in held_out.classifiers:  # enlarged thumbnails keep their traces when shrunk
        lead = held_out.test_drop("traces", "content", pair)
        is_large = lead["drop"] >= _LEAST_LEAD_OVER_CONTENT and not is_visible
        evidence.append(Evidence("traces_over_content", lead["p_value"], is_large))
    return evidence


def _remarks(comparison: Comparison) -> Iterator[str]:
    if comparison["cause"] in ("history", "both"):
        yield " ".join([_on_history(comparison), *on_the_field(comparison)])


def _on_history(comparison: Comparison) -> str:
    traces = comparison["rungs"]["traces"]
    if traces["adjusted_p_value"] > LEVEL:
        return (
            "History: the stored pixels show no trace of it, though a network may find one. The "
            "metadata describes the originals, so no way of storing them changes it."
        )
    side = comparison["short_side"]
    accuracy_at = {point["side"]: point["accuracy"] for point in comparison["size_curve"]}
    assert side  # it is chosen wherever history shows
    return (
        f"History: traces of resizing and compression in the stored pixels give "
        f"{traces['accuracy']:.1%}, and {accuracy_at[side]:.1%} once every image is stored "
        f"at {side} px."
    )


TRACES = Rung(
    name="traces",
    wording="traces of resizing and compression",
    features=lambda context: measure(context.sample, context.root).traces,
    cause="history",
    evidence=_evidence,
    helpers=_helpers,
    remarks=_remarks,
)
