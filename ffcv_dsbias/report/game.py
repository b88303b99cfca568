"""A user study's part of a report. Scripted players are counted apart, and never as people."""

import statistics
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .game_file import GAME, GameFile
from .section import Findings, Section
from .tables import percent

if TYPE_CHECKING:
    from .figure import Plot

PAPERS_MEAN, PAPERS_SOURCES = 0.454, {"yfcc", "cc", "datacomp"}


def _describe(game: dict[str, Any], _folder: Path, details: bool) -> Section:
    everyone, sources = game["players"], game["sources"]
    people = [player for player in everyone if not player["scripted"]]
    done = [player for player in people if player["answered"] == player["asked"]]
    scores = [player["correct"] / player["asked"] for player in done]
    marks = {"chance": 1 / len(sources), "the paper's participants": PAPERS_MEAN}
    text = (
        f"Each participant names the source of the same {len(game['images'])} validation images. "
    )
    text += f"People who have finished: {len(done)}. "
    if scores:
        mean, median = statistics.mean(scores), statistics.median(scores)
        text += f"Their mean accuracy is {mean:.1%}, and the median {median:.1%}. "
    text += f"Chance is {marks['chance']:.1%}. "
    if run := game["run"]:
        marks["the network"] = run["accuracy"]
        text += f"On the same images, {run['network']} gets {run['accuracy']:.1%}. "
    notes = [f"The paper's {PAPERS_MEAN:.1%} is the mean of 20 people (Liu and He, section 6)."]
    if set(sources) != PAPERS_SOURCES or game["synthetic"]:
        notes[0] += " It is for YFCC, CC and DataComp, and not for these sources."
    notes += ["The images are synthetic."] * game["synthetic"]
    if unfinished := len(people) - len(done):
        notes.append(f"People who have not finished, and are not counted: {unfinished}.")
    if scripted := len(everyone) - len(people):
        notes.append(f"Scripted players, who are not people and are not counted: {scripted}.")
    felt = Counter(filter(None, (player["closing"].get("difficulty") for player in done)))
    texts = [
        text,
        *[f"They found it: {', '.join(f'{k} {n}' for k, n in felt.items())}."] * bool(felt),
    ]
    rows = [["participant", "accuracy", "vision research", "expects of a network"]]
    for player, score in zip(done, scores, strict=True) if details else ():
        said, name = player["closing"], player["name"] or f"participant {player['id']}"
        rows.append([name, percent(score), said.get("experience", ""), said.get("expected", "")])
        remarks = {**said.get("patterns", {}), "the task": said.get("comments")}
        texts += (f"{name}, on {topic}: {words}" for topic, words in remarks.items() if words)
    tables = [rows] if rows[1:] else []
    title = f"People naming {', '.join(sources)}"
    return Section(title, texts, tables, notes, lambda: [_plot(scores, marks)])


def _plot(scores: list[float], marks: dict[str, float]) -> "Plot":
    from .figure import OURS, PAPERS, QUIET, finish, new_figure

    axes = (figure := new_figure(3.0)).subplots()
    percents = [round(100 * score, 6) for score in scores]
    axes.hist(percents, range(0, 101, 5), color=OURS, edgecolor="white", label="people")
    for (name, share), colour in zip(marks.items(), (QUIET, PAPERS, "#2e8b57"), strict=False):
        axes.axvline(100 * share, color=colour, linestyle="--", label=f"{name}, {share:.1%}")
    axes.set(xlim=(0, 101), ylim=(0, max(axes.get_ylim()[1], 1.05)))
    axes.set(xlabel="accuracy, %", ylabel="participants")
    axes.yaxis.get_major_locator().set_params(integer=True)
    figure.legend(loc="outside upper center", ncols=4)
    return finish(figure, "game", "Participants by accuracy")


class _InSqlite(Findings):
    def load(self, folder: Path) -> dict[str, Any]:
        file = GameFile(folder)
        return {**file.about(), "players": file.players()}


ANSWERS = _InSqlite(GAME, _describe)
