"""Starts a game, or takes up the one in a folder."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ...common.errors import DsbError, say_once
from ...common.workspace import StrPath, Workspace, resolve_root
from ...config.loading import changed, config_from, require_trainable
from ...runs.identity import changed_data
from ...runs.predictions import load_predictions
from ...runs.run_folder import RunFolder, RunRecord
from .game_file import GameFile, RunScore, Setup, Task
from .pictures import Pictures

_MAX_FOLDER_NAME = 200


def open_game(
    sources: Sequence[str],
    run: Path | None,
    root: StrPath | None,
    out: Path | None,
    count: int,
    seed: int,
) -> tuple[GameFile, Pictures]:
    """Create a game of `count` images or open the one in `out`, and return its file and images.

    With a run, the sources and the transforms of the images are that run's.
    """
    record = _read_run(run, sources) if run else None
    config = record.config if record else config_from({"data.sources": list(sources)})
    root = resolve_root(root or config.data.root)
    config = require_trainable(changed(config, {"data.root": str(root)}))
    pictures = Pictures(config, corrupts_by_offset=bool(record and record.corrupts_by_offset))
    fingerprints = pictures.splits["val"].fingerprints()
    changes = changed_data(record.fingerprints, fingerprints) if record else []
    if changes:
        raise DsbError(f"Since that run, {' and '.join(changes)}. Give the --root that it used.")
    folder = out or _default_folder(Workspace(root).games, config.data.stored)
    pictures.names = _in_the_games_order(pictures.names, GameFile(folder))
    images = _choose_images(pictures, GameFile(folder), count, seed)

    task: Task = {
        "sources": pictures.names,
        "images": images,
        "data": fingerprints,
        "input": f"{config.data.resolution} px, {config.data.corruption}, {config.data.cue}, "
        f"{config.data.fit}, {config.data.channels} channels, corners {config.data.corner_patch}",
        "synthetic": pictures.splits["val"].describe()["synthetic"],
    }
    file = _open_file(folder, task)
    duplicates = sum(index not in pictures.distinct["val"][source] for source, index in images)
    if duplicates:
        say_once(
            f"This game began before duplicates were left out, and keeps its images, of which "
            f"{duplicates} are duplicates. For a game without them, give another --out."
        )
    setup = file.read_setup()
    setup["duplicates"] = duplicates
    if run:
        setup["run"] = _score_run(RunFolder(run), pictures, images)
    file.replace_setup(setup)
    return file, pictures


def _default_folder(games: Path, sources: Sequence[str]) -> Path:
    """Return the folder of these sources' game, in whichever order they were first given."""
    parts = sorted("+".join(sources).split("+"))
    begun = (
        folder for folder in sorted(games.glob("*")) if sorted(folder.name.split("+")) == parts
    )
    given = games / "+".join(sources)[:_MAX_FOLDER_NAME]
    return (
        given
        if given.exists()
        else next(begun, games / "+".join(sorted(sources))[:_MAX_FOLDER_NAME])
    )


def _in_the_games_order(names: list[str], file: GameFile) -> list[str]:
    """Return the classes as a game that has begun has them, and else sorted."""
    stored = file.read_setup()["sources"] if file.has_players() else []
    return stored if sorted(stored) == sorted(names) else sorted(names)


def _choose_images(
    pictures: Pictures, file: GameFile, count: int, seed: int
) -> list[tuple[str, int]]:
    """Return the images to ask about. They have no duplicates, unless play began with some."""
    with_duplicates = pictures.sample(count, seed, keep_duplicates=True)
    if file.has_players() and file.read_setup()["images"] == with_duplicates:
        images = with_duplicates
    else:
        images = pictures.sample(count, seed)
    if not images:
        emptied = [name for name in pictures.names if not len(pictures.distinct["val"][name])]
        raise DsbError(
            f"Every validation image of {' and '.join(emptied)} is also in another source, so it "
            "has no right answer. See `dsb audit`, and play with other sources."
        )
    if len(images) < count:
        say_once(f"The validation splits allow only {len(images)} images in equal shares.")
    return images


def _read_run(path: Path, sources: Sequence[str]) -> RunRecord:
    """Return a finished run's record."""
    run = RunFolder(path)
    if not run.predictions.is_file() or not run.result.is_file():
        raise DsbError(f"{path} is not a finished run of a classifier. Give one as --run.")
    record = run.read_record()
    if record.config.data.fit == "patch":
        raise DsbError(
            f"{path} scores an image by many patches, so people cannot be shown what it saw. Give "
            "its sources with --sources, or another run."
        )
    config = record.config
    if sources and set(sources) != set(config.data.sources):
        raise DsbError(f"{path} is on {', '.join(config.data.sources)}. Leave --sources out.")
    return record


def _open_file(folder: Path, task: Task) -> GameFile:
    """Return the folder's game, with this task. Another is replaced only if nobody has played."""
    folder.mkdir(parents=True, exist_ok=True)
    file = GameFile(folder)
    setup: Setup = {**task, "run": None, "duplicates": 0}
    file.create(setup)
    stored = dict(file.read_setup())
    differing = [key for key, value in task.items() if value != stored[key]]
    if differing:
        if file.has_players():
            raise DsbError(
                f"{file.path} holds the answers to a game with other {' and '.join(differing)}. "
                "Repeat the command that began it, or give another --out."
            )
        file.replace_setup(setup)
    return file


def _score_run(run: RunFolder, pictures: Pictures, images: list[tuple[str, int]]) -> RunScore:
    """Return the name of a run's network, and its accuracy on the game's images that it scored."""
    columns = load_predictions(run.predictions)
    files = pictures.splits["val"].files
    classes = list(files)
    asked = {(source, files[source].numbers[position]) for source, position in images}
    rows = zip(columns["source"], columns["index"], columns["logits"].argmax(axis=1), strict=True)
    is_right = [classes[pred] == source for source, index, pred in rows if (source, index) in asked]
    return {"network": run.read_result()["network"], "accuracy": float(np.mean(is_right))}
