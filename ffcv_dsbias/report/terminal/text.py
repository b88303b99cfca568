"""Results as text for a terminal."""

import textwrap
from collections.abc import Sequence

import numpy as np

from ...common.errors import printable
from ...config.schema import Config
from ...runs.patient_overlap import describe_overlap, describe_seen
from ...runs.predictions import FilePrediction
from ...runs.result import (
    ClassifierEvaluation,
    ClassifierResult,
    ResultOrEvaluation,
)
from ...stats.scoring import Scores
from ..parts.cells import ReportTable
from ..parts.section import Section
from ..runs.paper import describe_departures, has_papers_sources
from ..runs.tables import describe_head

LINE_WIDTH = 100
_MAX_CONFUSION_CLASSES = 20
_MAX_PROBABILITY_COLUMNS = 10  # with more classes, only the likeliest are shown
_N_LIKELIEST = 5


def align(table: ReportTable) -> str:
    """Lay a table out with its first column flush left, and the others flush right."""
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = []
    for first, *others in table:
        cells = [first.ljust(widths[0]), *map(str.rjust, others, widths[1:])]
        lines.append("  ".join(cells))
    return "\n".join(lines)


def join_blocks(blocks: Sequence[str]) -> str:
    """Return blocks of text with blank lines around them, safe for a terminal."""
    return printable("".join(f"\n{block}\n" for block in blocks))


def describe_result(result: ResultOrEvaluation, config: Config | None = None) -> str:
    """Describe one run's result: its score, and each source.

    If its `config` has the papers' sources, or patches, its departures from their recipe are named.
    """
    if "accuracy" in result:
        summary = [_describe_accuracy(result)]
        table = _describe_confusion(result)
    else:
        summary = [f"Mean loss {result['loss']:.3f}"]
        losses = [[name, f"{loss:.3f}"] for name, loss in result["per_source_loss"].items()]
        table = align([["source", "loss"], *losses])
    departures = result["departures"]
    if departures and config and (has_papers_sources(config, result) or config.data.fit == "patch"):
        summary.append(textwrap.fill(describe_departures(departures), LINE_WIDTH))
    if result["seen"]:
        summary.append(textwrap.fill(describe_seen(result["seen"]), LINE_WIDTH))
    for overlap in result["patient_overlap"]:
        summary.append(textwrap.fill(describe_overlap(overlap), LINE_WIDTH))
    head = describe_head(result)
    if head:
        summary.append(textwrap.fill(head, LINE_WIDTH))
    blocks = ["\n".join(summary), table]
    if "train_accuracy" in result:
        blocks.append(_describe_memorising(result))
    return "".join(f"\n{block}\n" for block in blocks)


def _describe_accuracy(result: ClassifierResult | ClassifierEvaluation) -> str:
    low, high = result["ci95"]
    count = f"{np.sum(result['confusion']):,}"
    if result["synthetic"]:
        count += " synthetic"
    split = "training" if "split" in result and result["split"] == "train" else "validation"
    return (
        f"Accuracy {result['accuracy']:.1%} (95% interval {low:.1%} to {high:.1%}; chance "
        f"{result['chance']:.1%}) on {count} {split} images; macro F1 {result['macro_f1']:.1%}"
    )


def _describe_confusion(result: Scores) -> str:
    if len(result["sources"]) > _MAX_CONFUSION_CLASSES:
        return "result.json has each class."
    table = [["true \\ named", *result["sources"], "accuracy", "F1"]]
    for name, counts in zip(result["sources"], result["confusion"], strict=True):
        scores = [
            f"{shares[name]:.1%}" for shares in (result["per_source"], result["per_source_f1"])
        ]
        table.append([name, *map(str, counts), *scores])
    return printable(align(table))


def _describe_memorising(result: ClassifierResult) -> str:
    verdict = "" if result["converged"] else ": it did not converge"
    return f"Accuracy {result['train_accuracy']:.1%} on the unaugmented training images{verdict}"


def describe_section(section: Section) -> str:
    """Return a section's answer, paragraphs, commands, tables and notes, and its parts'."""
    return join_blocks([block for part in section.with_parts() for block in _blocks_of(part)])


def _blocks_of(section: Section) -> list[str]:
    texts = filter(None, [section.answer, *section.paragraphs])
    blocks = [textwrap.fill(text, LINE_WIDTH, break_on_hyphens=False) for text in texts]
    if section.commands:
        blocks.append("\n".join(f"  {command}" for command in section.commands))
    blocks += [align(table) for table in section.tables]
    blocks += [textwrap.fill(note, LINE_WIDTH) for note in section.notes]
    return blocks + [align(table) for table in section.long_tables]


def describe_predictions(predictions: Sequence[FilePrediction]) -> str:
    """Return a table of image files, with the source predicted and the probabilities."""
    classes = list(predictions[0]["probabilities"])
    shows_all = len(classes) <= _MAX_PROBABILITY_COLUMNS
    columns = classes if shows_all else [str(rank + 1) for rank in range(_N_LIKELIEST)]
    table = [["file", "source", *columns]]
    for prediction in predictions:
        file = prediction["file"]
        probs = prediction["probabilities"]
        if shows_all:
            cells = [f"{prob:.1%}" for prob in probs.values()]
        else:
            likeliest = reversed(sorted(probs, key=probs.__getitem__)[-_N_LIKELIEST:])
            cells = [f"{name} {probs[name]:.1%}" for name in likeliest]
        table.append([file if file.isprintable() else ascii(file), prediction["source"], *cells])
    return printable(align(table))
