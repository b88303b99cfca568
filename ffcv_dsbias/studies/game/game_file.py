"""game.sqlite: the images of a user study, who played, and every answer."""

import json
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TypedDict, cast

from ...common.errors import DamagedFileError
from ...common.files import check_format_version

FORMAT_VERSION = 2
GAME = "game.sqlite"
_TABLES = """
create table if not exists game (about text not null);
create table if not exists players (
    id integer primary key, token text unique not null, name text not null,
    scripted integer not null, started real not null, closing text
);
create table if not exists questions (
    player integer not null references players, position integer not null,
    source text not null, image integer not null, answer text, answered real,
    primary key (player, position)
);
"""
# Version 2 adds when a player left the game unfinished, and when an image was last sent.
_UPGRADE = """
begin immediate;
alter table players add column abandoned real;
alter table questions add column shown real;
pragma user_version = 2;
commit;
"""


class Task(TypedDict):
    """What the players are asked. It cannot change once anybody has joined.

    Attributes:
        sources: The answers to choose from.
        images: Each image's source, and its index in that source's validation split.
        data: The fingerprints of those splits.
        input: The settings that decide how an image looks.
        synthetic: Whether any source is marked as synthetic.
    """

    sources: list[str]
    images: list[tuple[str, int]]
    data: dict[str, str]
    input: str
    synthetic: bool


class RunScore(TypedDict):
    """The network that people are compared with, and its accuracy on the game's images."""

    network: str
    accuracy: float


class Setup(Task):
    """The table `game`. Only a game from an early build of 0.1.0 has `duplicates` in its images."""

    run: RunScore | None
    duplicates: int


class ClosingChoices(TypedDict, total=False):
    """Whether a player has done research in vision, and how hard the game was, if they chose."""

    experience: str
    difficulty: str


class ClosingForm(ClosingChoices):
    """What a player says at the end.

    Attributes:
        expected: The accuracy in percent that the player expects of a network, as typed.
        comments: On the game as a whole.
        patterns: What the player noticed of each source.
    """

    expected: str
    comments: str
    patterns: dict[str, str]


class Player(TypedDict):
    """A row of the table `players`. Times are in seconds since 1970.

    Attributes:
        scripted: 1 for a program, and 0 for a person.
        closing: The closing form, once it is sent.
        abandoned: When the player left the game unfinished, if so.
    """

    id: int
    name: str
    scripted: int
    started: float
    closing: ClosingForm | None
    abandoned: float | None


class CurrentPlayer(Player):
    """A player at the game. `position` is the next question's, from 1, or None after the last."""

    token: str
    position: int | None


class Tally(Player):
    """A player with the numbers of questions."""

    asked: int
    answered: int
    correct: int


class Question(TypedDict):
    """A question's `source`, its `image`'s index, when that was last `shown`, and its `answer`."""

    source: str
    image: int
    shown: float | None
    answer: str | None


class GameFile:
    """A game's database. Each call opens a connection of its own, so any thread may make it."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / GAME

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        """Yield a connection. What is done in the block is on the disk when it ends."""
        try:
            with closing(sqlite3.connect(self.path, timeout=30)) as database, database:
                database.row_factory = sqlite3.Row
                version = database.execute("pragma user_version").fetchone()[0]
                check_format_version(self.path, version, FORMAT_VERSION)
                yield database
        except sqlite3.DatabaseError as error:
            raise DamagedFileError(
                f"{self.path} cannot be used ({error}). Check the disk, or restore it from a copy."
            ) from None

    def create(self, setup: Setup) -> None:
        """Create the tables and store the game's setup. A game that exists keeps its content."""
        with self._open() as database:
            if database.execute("pragma user_version").fetchone()[0] < FORMAT_VERSION:
                database.executescript(_TABLES + _UPGRADE)
            query = "insert into game select ? where not exists (select 1 from game)"
            database.execute(query, [json.dumps(setup)])

    def read_setup(self) -> Setup:
        """Return the game's sources and images, and the run that people are compared with."""
        with self._open() as database:
            setup = json.loads(database.execute("select about from game").fetchone()[0])
        setup["images"] = list(map(tuple, setup["images"]))
        setup.setdefault("duplicates", 0)  # they are counted when `dsb game` next opens the file
        return cast(Setup, setup)

    def replace_setup(self, setup: Setup) -> None:
        """Store another setup in place of the game's."""
        with self._open() as database:
            database.execute("update game set about = ?", [json.dumps(setup)])

    def join(
        self, token: str, name: str, scripted: bool, images: Sequence[tuple[str, int]]
    ) -> None:
        """Add a player, who is asked about `images` in that order, unless one has that token."""
        with self._open() as database:
            added = database.execute(
                "insert or ignore into players (token, name, scripted, started) "
                "values (?, ?, ?, ?)",
                [token, name, scripted, time.time()],
            )
            if added.rowcount:
                database.executemany(
                    "insert into questions (player, position, source, image) values (?, ?, ?, ?)",
                    [(added.lastrowid, place, *image) for place, image in enumerate(images, 1)],
                )

    def player(self, token: str) -> CurrentPlayer | None:
        """Return the player with that token, if there is one."""
        with self._open() as database:
            due = "select min(position) from questions where player = id and answer is null"
            query = f"select *, ({due}) as position from players where token = ?"
            row = database.execute(query, [token]).fetchone()
        return cast(CurrentPlayer, _player_in(row)) if row else None

    def question(self, player: int, position: int) -> Question:
        """Return the question at a position in a player's order."""
        with self._open() as database:
            columns = "source, image, shown, answer"
            query = f"select {columns} from questions where player = ? and position = ?"
            return cast(Question, dict(database.execute(query, [player, position]).fetchone()))

    def mark_shown(self, player: int, position: int) -> None:
        """Store that the image of a question is being sent to its player now."""
        with self._open() as database:
            query = "update questions set shown = ? where player = ? and position = ?"
            database.execute(query, [time.time(), player, position])

    def answer(self, player: int, position: int, source: str) -> None:
        """Store the answer to a question, unless it already has one."""
        with self._open() as database:
            database.execute(
                "update questions set answer = ?, answered = ? "
                "where player = ? and position = ? and answer is null",
                [source, time.time(), player, position],
            )

    def save_closing(self, player: int, answers: ClosingForm) -> None:
        """Store a player's answers to the closing questions, unless some are already stored."""
        with self._open() as database:
            query = "update players set closing = ? where id = ? and closing is null"
            database.execute(query, [json.dumps(answers), player])

    def abandon(self, player: int) -> None:
        """Store that a player left the game unfinished, unless the closing form has been sent."""
        with self._open() as database:
            query = "update players set abandoned = ? where id = ? and closing is null"
            database.execute(query, [time.time(), player])

    def has_players(self) -> bool:
        """Say whether anybody has joined. The file and its tables need not exist yet."""
        if not self.path.is_file():
            return False
        with self._open() as database:
            has_table = database.execute("pragma table_info(players)").fetchall()
            return bool(has_table and database.execute("select 1 from players").fetchone())

    def players(self) -> list[Tally]:
        """Return every player."""
        query = """
            select players.*, count(*) as asked, count(answer) as answered,
                count(case when answer = source then 1 end) as correct
            from players join questions on player = id group by id
        """
        with self._open() as database:
            players = [_player_in(row) for row in database.execute(query)]
        for player in players:
            del player["token"]
        return cast(list[Tally], players)


def _player_in(row: sqlite3.Row) -> dict[str, object]:
    """Return a row's columns, with the closing form parsed. Version 1 has no `abandoned`."""
    return {"abandoned": None, **dict(row), "closing": json.loads(row["closing"] or "null")}
