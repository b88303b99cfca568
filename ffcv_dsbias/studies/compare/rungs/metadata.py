"""The rung of the originals' sizes and formats, which sees no pixel."""

from collections.abc import Iterator

from ....stats.held_out import HeldOut
from ....stats.significance import LEVEL
from ...metadata import (
    ALL_FIELDS,
    CLASSIFY_ALL_FIELDS,
    FIELD_NAMES,
    Fields,
    all_fields,
    field_classifiers,
    metadata_fields,
)
from ..result import Comparison
from .rung import Context, Evidence, Pair, Rung


def _fields(context: Context) -> Fields:
    """Return the fields. Those of a file say nothing if some side has only pixels."""
    sample = context.sample
    fields = metadata_fields(sample.originals, sample.rows)
    if all(side.has_files for side in sample.sides):
        return fields
    return {name: values * (name in ("size", "aspect")) for name, values in fields.items()}


def _evidence(held_out: HeldOut, pair: Pair) -> list[Evidence]:
    """Bytes per pixel and the aspect ratio are left out, since both follow the subject too."""
    return [
        Evidence("format", held_out.test("format", pair)["p_value"]),
        Evidence("jpeg_quality", held_out.test("jpeg_quality", pair)["p_value"]),
        Evidence("size", _size_p_value(held_out, pair)),
    ]


def _size_p_value(held_out: HeldOut, pair: Pair) -> float:
    """Test the size. Unless one side's is fixed, it must tell more than the shape does."""
    p_value = held_out.test("size", pair)["p_value"]
    has_fixed_size = any(_has_one_size(held_out, label) for label in pair)
    if has_fixed_size or held_out.test("aspect", pair)["p_value"] > LEVEL:
        return p_value
    return max(p_value, held_out.test_drop("size", "aspect", pair)["p_value"])


def _has_one_size(held_out: HeldOut, label: int) -> bool:
    """Return whether all of a side's originals are of one size, which no subject explains."""
    sizes = held_out.classifiers["size"].features[held_out.labels == label]
    return bool((sizes == sizes[0]).all())


def on_the_field(comparison: Comparison) -> Iterator[str]:
    """Name the field that carries the difference, if one does."""
    field = comparison["field"]
    if field:
        accuracy = comparison["fields"][field]["accuracy"]
        yield f"In the metadata, the {FIELD_NAMES[field]} tells most, with {accuracy:.1%} alone."


def _remarks(comparison: Comparison) -> Iterator[str]:
    if comparison["cause"] == "content":  # or else the paragraph on history names the field
        yield from on_the_field(comparison)


METADATA = Rung(
    name=ALL_FIELDS,
    wording="the originals' size, format and quality",
    features=lambda context: all_fields(_fields(context)),
    classify=CLASSIFY_ALL_FIELDS,
    statistics=(),  # a difference that the stored pixels lack is only noted
    cause="history",
    evidence=_evidence,
    helpers=lambda context: field_classifiers(_fields(context)),
    remarks=_remarks,
)
