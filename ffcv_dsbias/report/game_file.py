"""game.sqlite: the images of a user study, who played, and every answer."""

import json
import secrets
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from ..errors import DamagedFileError
from ..files import check_format_version

FORMAT_VERSION = 1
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


class GameFile:
    """Each call has a connection of its own, so any thread may make it."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / GAME

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        """What is done in the block is on the disk when it ends."""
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

    def begin(self, about: dict[str, Any]) -> None:
        """Unless it has begun."""
        with self._open() as database:
            database.executescript(f"{_TABLES} pragma user_version = {FORMAT_VERSION};")
            first = "insert into game select ? where not exists (select 1 from game)"
            database.execute(first, [json.dumps(about)])

    def about(self) -> dict[str, Any]:
        with self._open() as database:
            return json.loads(database.execute("select about from game").fetchone()[0])

    def update(self, about: dict[str, Any]) -> None:
        with self._open() as database:
            database.execute("update game set about = ?", [json.dumps(about)])

    def join(self, name: str, scripted: bool, images: Sequence[tuple[str, int]]) -> str:
        """Returns the player's secret."""
        token = secrets.token_urlsafe(16)
        with self._open() as database:
            new = "insert into players (token, name, scripted, started) values (?, ?, ?, ?)"
            player = database.execute(new, [token, name, scripted, time.time()]).lastrowid
            rows = [(player, position, *image) for position, image in enumerate(images, start=1)]
            database.executemany("insert into questions values (?, ?, ?, ?, null, null)", rows)
        return token

    def player(self, token: str) -> sqlite3.Row | None:
        """With the `position` of the next question, which is None after the last."""
        with self._open() as database:
            due = "select min(position) from questions where player = id and answer is null"
            query = f"select *, ({due}) as position from players where token = ?"
            return database.execute(query, [token]).fetchone()

    def image(self, player: int, position: int) -> tuple[str, int]:
        with self._open() as database:
            query = "select source, image from questions where player = ? and position = ?"
            return tuple(database.execute(query, [player, position]).fetchone())

    def answer(self, player: int, position: int, source: str) -> None:
        """The first answer stands."""
        with self._open() as database:
            database.execute(
                "update questions set answer = ?, answered = ? "
                "where player = ? and position = ? and answer is null",
                [source, time.time(), player, position],
            )

    def close_with(self, player: int, answers: dict[str, Any]) -> None:
        with self._open() as database:
            query = "update players set closing = ? where id = ? and closing is null"
            database.execute(query, [json.dumps(answers), player])

    def players(self) -> list[dict[str, Any]]:
        """With how many questions each was `asked`, has `answered`, and got `correct`."""
        counts = "count(*) as asked, count(answer) as answered, total(answer = source) as correct"
        query = f"select id, name, scripted, closing, {counts} from players join questions"
        with self._open() as database:
            rows = database.execute(f"{query} on player = id group by id").fetchall()
        return [{**row, "closing": json.loads(row["closing"] or "{}")} for row in rows]
