"""The section of `dsb game`. Scripted players are counted apart, and never as people."""

import statistics
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

from ...report.parts.cells import ReportTable, percent
from ...report.parts.export import to_csv
from ...report.parts.section import Section, SectionFile
from ...report.parts.table import Table
from .game_file import GAME, ClosingForm, GameFile, RunScore, Setup, Tally

if TYPE_CHECKING:
    from ...report.parts.drawing import Plot

_PAPER_MEAN = 0.454
_PAPER_SOURCES = {"yfcc", "cc", "datacomp"}

_NO_FORM = ClosingForm(expected="", comments="", patterns={})


class Answers(Setup):
    """What a report reads of a game."""

    players: list[Tally]


class _Player(Tally):
    """A player with the `label` that the page shows, and a closing `form` that may be blank."""

    label: str
    form: ClosingForm


def _make_section(game: Answers, _folder: Path, show_samples: bool) -> Section:
    players = _with_labels(game["players"])
    people = [player for player in players if not player["scripted"]]
    finished = [player for player in players if not _why_not_counted(player)]
    accuracies = [_accuracy(player) for player in finished]
    chance = 1 / len(game["sources"])
    baselines = {"chance": chance, "the paper's participants": _PAPER_MEAN}

    paragraphs = [_summary(game, accuracies, chance)]
    ratings = Counter(filter(None, (player["form"].get("difficulty") for player in finished)))
    if ratings:
        listed = ", ".join(f"{rating} {count}" for rating, count in ratings.items())
        paragraphs.append(f"They found it: {listed}.")
    caveats = ["The images are synthetic."] if game["synthetic"] else []
    task = f"naming the source of n = {len(game['images'])} validation images"
    tables = []
    if finished and show_samples:
        paragraphs += _remarks(finished)
        caption = f"Each participant's accuracy in percent at {task}."
        lines = _participant_table(finished)
        whole = _with_remarks(lines, finished, game["sources"])
        tables.append(
            Table(
                lines,
                "participants",
                caption,
                caveats,
                heading="Each participant",
                csv=to_csv(whole),
            )
        )
    uncounted = list(filter(_why_not_counted, players))
    if uncounted and show_samples:
        caption = f"The players who are not counted, at {task}."
        tables.append(
            Table(
                _uncounted_table(uncounted), "not-counted", caption, caveats, heading="Not counted"
            )
        )

    notes = _notes(game, len(people), finished)
    caption = f"Accuracy in percent at {task}."
    return Section(
        f"People naming {', '.join(game['sources'])}",
        paragraphs,
        tables,
        notes,
        lambda: [_plot(accuracies, baselines, game["run"])],
        long_tables=[
            Table(
                _score_table(game, accuracies, baselines),
                "game",
                caption,
                notes,
                heading="People and baselines",
            )
        ],
        answer=_answer(game, accuracies, chance),
    )


def _answer(game: Answers, accuracies: list[float], chance: float) -> str:
    if not accuracies:
        return "Nobody has finished the game yet."
    text = (
        f"People name the source of an image {statistics.mean(accuracies):.1%} of the time, where "
        f"chance is {chance:.1%}"
    )
    if game["run"]:
        text += f" and {game['run']['network']} gets {game['run']['accuracy']:.1%}"
    return f"{text}."


def _score_table(
    game: Answers, accuracies: list[float], baselines: dict[str, float]
) -> ReportTable:
    """Return the people's mean accuracy and the baselines. It names nobody."""
    table = [["named by", "accuracy"]]
    if accuracies:
        table.append(
            [f"people, the mean of {len(accuracies)}", percent(statistics.mean(accuracies))]
        )
    table += [[name, percent(share)] for name, share in baselines.items()]
    if run := game["run"]:
        table.append([f"the network, {run['network']}", percent(run["accuracy"])])
    return table


def _accuracy(player: _Player) -> float:
    return player["correct"] / player["asked"]


def _why_not_counted(player: _Player) -> str | None:
    if player["scripted"]:
        return "scripted"
    if player["abandoned"]:
        return "left"
    return "unfinished" if player["answered"] < player["asked"] else None


def _with_labels(players: list[Tally]) -> list[_Player]:
    """Give each player a `label`: the name, with the player's number if another has it too."""
    uses = Counter(player["name"].casefold() for player in players)
    labelled: list[_Player] = []
    for player in players:
        name = player["name"]
        label = name or f"participant {player['id']}"
        if name and uses[name.casefold()] > 1:
            label = f"{name} (participant {player['id']})"
        labelled.append({**player, "label": label, "form": player["closing"] or _NO_FORM})
    return labelled


def _number_and_start(player: _Player) -> list[str]:
    started = datetime.fromtimestamp(player["started"], UTC)
    return [str(player["id"]), f"{started:%Y-%m-%d %H:%M}"]


def _summary(game: Answers, accuracies: list[float], chance: float) -> str:
    text = (
        f"Each participant names the source of the same {len(game['images'])} validation images. "
        f"People who have finished: {len(accuracies)}. "
    )
    if accuracies:
        mean = statistics.mean(accuracies)
        median = statistics.median(accuracies)
        text += f"Their mean accuracy is {mean:.1%}, and the median {median:.1%}. "
    text += f"Chance is {chance:.1%}. "
    run = game["run"]
    if run:
        text += f"On the same images, {run['network']} gets {run['accuracy']:.1%}. "
    return text


def _remarks(players: list[_Player]) -> list[str]:
    """Return a paragraph for each thing that a participant wrote at the end of the game."""
    paragraphs = []
    for player in players:
        remarks = {**player["form"]["patterns"], "the task": player["form"]["comments"]}
        for topic, words in remarks.items():
            if words:
                paragraphs.append(f"{player['label']}, on {topic}: {words}")
    return paragraphs


def _participant_table(players: list[_Player]) -> ReportTable:
    header = ["participant", "accuracy", "vision research", "expects of a network", "found it"]
    table = [[*header, "number", "started, UTC"]]
    for player in players:
        accuracy = percent(_accuracy(player))
        experience = player["form"].get("experience", "")
        said = [experience, player["form"]["expected"], player["form"].get("difficulty", "")]
        table.append([player["label"], accuracy, *said, *_number_and_start(player)])
    return table


def _with_remarks(table: ReportTable, players: list[_Player], sources: list[str]) -> ReportTable:
    """Return the participants' table with a column for each thing that they could remark on."""
    header, *lines = table
    whole = [[*header, *(f"on {name}" for name in sources), "comments"]]
    for line, player in zip(lines, players, strict=True):
        patterns = (player["form"]["patterns"].get(name, "") for name in sources)
        whole.append([*line, *patterns, player["form"]["comments"]])
    return whole


def _uncounted_table(players: list[_Player]) -> ReportTable:
    table = [["not counted", "reason", "images named", "number", "started, UTC"]]
    for player in players:
        reason = str(_why_not_counted(player))
        table.append([player["label"], reason, str(player["answered"]), *_number_and_start(player)])
    return table


def _notes(game: Answers, n_people: int, finished: list[_Player]) -> list[str]:
    citation = f"The paper's {_PAPER_MEAN:.1%} is the mean of 20 people (Liu and He, section 6)."
    if set(game["sources"]) != _PAPER_SOURCES or game["synthetic"]:
        citation += " It is for YFCC, CC and DataComp, and not for these sources."
    notes = [citation]
    if game["synthetic"]:
        notes.append("The images are synthetic.")
    if game["duplicates"]:
        notes.append(
            "The game began before duplicates were left out. Images that have a copy in another "
            f"source or among the validation images: {game['duplicates']}."
        )
    n_without_form = sum(not player["closing"] for player in finished)
    if n_without_form:
        notes.append(
            f"People who are counted, but have not sent the closing form: {n_without_form}."
        )
    n_unfinished = n_people - len(finished)
    if n_unfinished:
        notes.append(f"People who have not finished, and are not counted: {n_unfinished}.")
    n_scripted = len(game["players"]) - n_people
    if n_scripted:
        notes.append(f"Scripted players, who are not people and are not counted: {n_scripted}.")
    return notes


def _plot(accuracies: list[float], baselines: dict[str, float], run: RunScore | None) -> "Plot":
    from ...report.parts.drawing import BLUE, GREEN, GREY, ORANGE, add_legend, new_figure, to_plot

    if run:
        baselines = baselines | {"the network": run["accuracy"]}
    figure = new_figure(1.7)
    axes = figure.subplots()
    percents = [round(100 * accuracy, 6) for accuracy in accuracies]
    axes.hist(percents, range(0, 101, 5), color=BLUE, edgecolor="white", label="people")
    for (name, share), colour in zip(baselines.items(), (GREY, ORANGE, GREEN), strict=False):
        axes.axvline(100 * share, color=colour, linestyle="--", label=f"{name}, {share:.1%}")
    axes.set(xlim=(0, 101), ylim=(0, max(axes.get_ylim()[1], 1.05)))
    axes.set(xlabel="accuracy, %", ylabel="participants")
    axes.yaxis.get_major_locator().set_params(integer=True)
    add_legend(figure, *axes.get_legend_handles_labels())
    return to_plot(figure, "game", "Participants by accuracy")


class _SqliteSectionFile(SectionFile[Answers]):
    """The game's answers, which are in a database and not in JSON."""

    def load(self, folder: Path) -> Answers:
        """Return the game's setup and its players."""
        file = GameFile(folder)
        return {**file.read_setup(), "players": file.players()}


ANSWERS_FILE = _SqliteSectionFile(GAME, _make_section)
