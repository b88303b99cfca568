"""The sentence that a run's or a sweep's report opens with."""

import statistics
from collections import Counter
from collections.abc import Sequence

from ..parts.cells import share_span
from .cross_accuracy import cross_answer
from .study import DONE, ResultRow, Study


def answer_of(study: Study) -> str:
    """Return what a study has found, followed by a warning if it is incomplete."""
    finished = [row for row in study.rows if row.result]
    answer = _finding(finished)
    if finished and all(row.is_synthetic for row in finished):
        answer += ", on synthetic images"
    return f"{answer}. {incomplete(study.rows)}".rstrip()


def incomplete(rows: Sequence[ResultRow]) -> str:
    """Count the rows of each status in a sentence, which is empty if they are all done."""
    counts = Counter(row.status for row in rows)
    if counts[DONE] == len(rows):
        return ""
    listed = ", ".join(f"{count} {status}" for status, count in sorted(counts.items()))
    return f"This report is incomplete: {listed}."


def beats_chance(row: ResultRow) -> bool:
    """Return whether the whole interval of a scored row lies above chance."""
    return row.scores["ci95"][0] > row.scores["chance"]


def _finding(rows: Sequence[ResultRow]) -> str:
    scored = [row for row in rows if row.is_scored]
    if not rows:
        return "There is no result yet"
    if not scored:
        return _on_losses(rows)
    return cross_answer(rows) or (_on_one(scored[0]) if len(scored) == 1 else _on_many(scored))


def _told_apart(rows: Sequence[ResultRow]) -> str:
    """Return the word for the rows' classes."""
    configs = [row.record.config.data for row in rows if row.record]
    if all(data.pseudo for data in configs):
        return "pseudo-datasets"
    return "classes" if all(data.labels for data in configs) else "sources"


def _on_one(row: ResultRow) -> str:
    result = row.scores
    low, high = result["ci95"]
    verb = "can be" if beats_chance(row) else "were not clearly"
    kind = "an estimated accuracy" if row.is_estimate else "an accuracy"
    text = (
        f"The {len(row.sources):,} {_told_apart([row])} {verb} told apart: {row.model} has {kind} "
        f"of {result['accuracy']:.1%} (95% interval {low:.1%} to {high:.1%}), where chance is "
        f"{result['chance']:.1%}"
    )
    return text + _on_memorising([row])


def _on_many(rows: Sequence[ResultRow]) -> str:
    count = sum(map(beats_chance, rows))
    how_many = {0: "none of the", len(rows): "each of the"}.get(count, f"{count} of the")
    kind = "estimates" if all(row.is_estimate for row in rows) else "runs"
    ranked = sorted(rows, key=lambda row: row.scores["accuracy"])
    lowest, highest = (
        f"{row.scores['accuracy']:.1%} ({row.name})" for row in (ranked[0], ranked[-1])
    )
    span = f"accuracies from {lowest} to {highest}"
    if ranked[0].scores["accuracy"] == ranked[-1].scores["accuracy"]:
        span = f"an accuracy of {ranked[0].scores['accuracy']:.1%} in each"
    return (
        f"The {_told_apart(rows)} are clearly told apart in {how_many} {len(rows)} {kind}, with "
        f"{span}, where chance is {share_span(row.scores['chance'] for row in rows)}"
        f"{_on_memorising(rows)}"
    )


def _on_memorising(rows: Sequence[ResultRow]) -> str:
    shares = [row.scores["train_accuracy"] for row in rows if "train_accuracy" in row.scores]
    return f", and the accuracy on the training images is {share_span(shares)}" if shares else ""


def _on_losses(rows: Sequence[ResultRow]) -> str:
    """Compare each source's loss under the models that trained on it and under the others."""
    own: dict[str, list[float]] = {}
    others: dict[str, list[float]] = {}
    for row in rows:
        for name, loss in row.losses["per_source_loss"].items():
            (own if name in row.sources else others).setdefault(name, []).append(loss)
    both = [name for name in own if name in others]
    if both:
        seen, unseen = (
            statistics.mean(statistics.mean(losses[name]) for name in both)
            for losses in (own, others)
        )
        return (
            f"On average, a source's validation loss is {seen:.3f} under the models that were "
            f"trained on it, and {unseen:.3f} under the others"
        )
    best = min(rows, key=lambda row: row.losses["loss"])
    if len(rows) == 1:
        return f"The validation loss of {best.model} is {best.losses['loss']:.3f}"
    worst = max(row.losses["loss"] for row in rows)
    return f"The validation loss goes from {best.losses['loss']:.3f} ({best.name}) to {worst:.3f}"
