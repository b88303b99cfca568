"""A run's score on another source or on a folder, as text for a terminal."""

import textwrap
from collections.abc import Iterator

import numpy as np

from ...common.errors import listed
from ...runs.transfer import TransferScores
from ..parts.cells import ReportTable
from .text import LINE_WIDTH, align, join_blocks

_MAX_CLASS_COLUMNS = 10  # with more classes, only the commonest predictions are shown
_N_COMMONEST = 3
_MAX_ROWS = 40
_SPLIT_NAMES = {"val": "validation ", "train": "training ", None: ""}


def describe_transfer(scores: TransferScores) -> str:
    """Describe the accuracy, what each class was taken for, and what could not be scored."""
    blocks = [textwrap.fill(_headline(scores), LINE_WIDTH, break_on_hyphens=False)]
    if scores["images"]:
        blocks.append(align(_shares_table(scores)))
    notes = [*_on_classes(scores), *(f"Warning: {text}" for text in scores["warnings"])]
    blocks += [textwrap.fill(note, LINE_WIDTH, break_on_hyphens=False) for note in notes]
    return join_blocks(blocks)


def _headline(scores: TransferScores) -> str:
    images = f"{_SPLIT_NAMES[scores['split']]}images of {scores['target']}"
    if not scores["images"]:
        return f"The run has seen all the {images}, so there is no accuracy."
    if scores["accuracy"] is None or scores["ci95"] is None:
        return (
            f"The {scores['images']:,} {images} have none of the run's classes, so there is no "
            "accuracy. These are the shares of its predictions."
        )
    low, high = scores["ci95"]
    count = sum(sum(scores["counts"][name]) for name in scores["matched"])
    return (
        f"Accuracy {scores['accuracy']:.1%} (95% interval {low:.1%} to {high:.1%}; chance "
        f"{scores['chance']:.1%}) on {count:,} {images}, as the mean over their classes."
    )


def _shares_table(scores: TransferScores) -> ReportTable:
    """Return the share of each true class's images that went to each of the run's classes."""
    classes = scores["classes"]
    shows_all = len(classes) <= _MAX_CLASS_COLUMNS
    columns = classes if shows_all else [str(rank + 1) for rank in range(_N_COMMONEST)]
    table = [["true \\ named", "images", *columns, "accuracy"]]
    for name, counts in list(scores["counts"].items())[:_MAX_ROWS]:
        shares = np.array(counts) / sum(counts)
        if shows_all:
            cells = [f"{share:.1%}" for share in shares]
        else:
            commonest = np.argsort(-shares, kind="stable")[:_N_COMMONEST]
            cells = [f"{classes[i]} {shares[i]:.1%}" if shares[i] else "" for i in commonest]
        accuracy = f"{scores['per_class'][name]:.1%}" if name in scores["matched"] else "-"
        table.append([name, f"{sum(counts):,}", *cells, accuracy])
    return table if scores["matched"] else [line[:-1] for line in table]


def _on_classes(scores: TransferScores) -> Iterator[str]:
    """Name the classes that either side lacks, and those that are spelt in two ways."""
    if len(scores["counts"]) > _MAX_ROWS:
        yield f"These are the first {_MAX_ROWS} classes. --json prints them all."
    matched = scores["matched"]
    if not matched:
        if len(scores["classes"]) > _MAX_CLASS_COLUMNS:
            yield f"The run's classes are {listed(scores['classes'])}."
        return
    respelt = [f"{theirs} for {ours}" for theirs, ours in matched.items() if theirs != ours]
    if respelt:
        yield f"Taken as the same class: {listed(respelt)}."
    unknown = scores["only_in_target"]
    if unknown:
        count = sum(sum(scores["counts"][name]) for name in unknown)
        yield f"The run has no class {listed(unknown)}. The accuracy leaves out {count:,} images."
    if scores["only_in_run"]:
        text = (
            f"No image is of the run's class {listed(scores['only_in_run'])}, and a prediction "
            "of such a class counts as wrong."
        )
        if scores["restricted_accuracy"] is not None:
            text += (
                f" Choosing only among the {len(matched)} shared classes, the accuracy is "
                f"{scores['restricted_accuracy']:.1%} (chance {1 / len(matched):.1%})."
            )
        yield text
