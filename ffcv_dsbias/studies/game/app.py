"""The game's pages. An image is known to the browser only by its place in the player's order."""

import math
import random
import secrets
import threading
import time
import zlib
from collections.abc import Sequence
from typing import Any, Literal, NoReturn
from urllib.parse import urlsplit

import flask
from flask import abort, redirect, request
from jinja2 import ChoiceLoader, PackageLoader

from ...common.version import VERSION
from ...report import page
from ...report.parts.drawing import styled
from .clients import digest, is_script, is_sent_by_page
from .game_file import ClosingChoices, ClosingForm, CurrentPlayer, GameFile
from .pictures import Pictures
from .section import ANSWERS_FILE

CHOICES: dict[Literal["experience", "difficulty"], tuple[str, ...]] = {
    "experience": ("yes", "no"),
    "difficulty": ("easy", "moderate", "difficult"),
}
# An image must be in view for this long before it can be named. It outlasts a double click.
MIN_VIEW_SECONDS = 0.5
_EXAMPLES_PER_PAGE = 24
_MAX_TEXT_LENGTH = 2000
_MAX_NAME_LENGTH = 80
_MAX_NUMBER_LENGTH = 20
_MAX_REQUEST_BYTES = 1 << 20
_COOKIE_SECONDS = 365 * 24 * 3600
_SECURITY_POLICY = (
    "default-src 'none'; img-src 'self' data:; style-src 'unsafe-inline'; script-src 'self'; "
    "form-action 'self'; frame-ancestors 'none'"
)


class Game:
    """The Flask `app` and its views. `hosts` are the names that it answers to, or None for any."""

    def __init__(self, file: GameFile, pictures: Pictures, hosts: set[str] | None = None) -> None:
        self._file = file
        self._pictures = pictures
        self._hosts = hosts
        self._images = file.read_setup()["images"]
        self._drawing_lock = threading.Lock()
        # Cookies ignore the port, and several games may share a host.
        self._cookie = f"dsb-{zlib.crc32(bytes(file.path.resolve())):x}"
        self.app = self._build_app()

    def _build_app(self) -> flask.Flask:
        app = flask.Flask(__name__)
        app.config["MAX_CONTENT_LENGTH"] = _MAX_REQUEST_BYTES
        loaders = [PackageLoader(str(package)) for package in (__package__, page.__package__)]
        app.jinja_env.loader = ChoiceLoader(loaders)
        app.jinja_env.filters["data_uri"] = page.data_uri
        app.jinja_env.filters["with_code"] = page.with_code
        app.jinja_env.filters["digest"] = digest
        app.jinja_env.globals |= {
            "version": VERSION,
            "sources": self._pictures.names,
            "served": True,
            "total": len(self._images),
            "min_view_seconds": MIN_VIEW_SECONDS,
            "title": "Name that dataset",
        }
        app.before_request(self._refuse_other_sites)
        app.after_request(_with_headers)
        app.get("/")(self.home)
        app.get("/image/<int:position>")(self.image)
        app.get("/examples/<int:source>")(self.examples)
        app.get("/examples/<int:source>/<int:index>")(self.example)
        app.get("/results")(self.results)
        app.post("/join")(self.join)
        app.post("/answer")(self.answer)
        app.post("/finish")(self.finish)
        app.post("/leave")(self.leave)
        return app

    def _refuse_other_sites(self) -> None:
        """Stop another site from posting here, or reading through a name that it points here."""
        if self._hosts and urlsplit(request.host_url).hostname not in self._hosts:
            abort(403)
        if request.origin and urlsplit(request.origin).netloc != request.host:
            abort(403)

    def _player(self) -> CurrentPlayer | None:
        """Return the player whose cookie came with the request, unless that player has left."""
        player = self._file.player(request.cookies.get(self._cookie, ""))
        return None if player and player["abandoned"] else player

    def _sender(self) -> CurrentPlayer | None:
        """Return the player who sent a form, or None. A form of another player's page is refused.

        All tabs share the cookie, so each page also says whose it is.
        """
        player = self._player()
        if (
            player
            and is_sent_by_page(request)
            and request.form["player"] != digest(player["token"])
        ):
            _refuse("other_player", player)
        return player

    def home(self) -> Any:
        """Show the page that the player has reached."""
        player = self._player()
        if not player:
            return flask.render_template("welcome.html", ticket=secrets.token_urlsafe(16))
        if player["position"] is not None:
            return flask.render_template("question.html", player=player)
        if player["closing"] is None:
            return flask.render_template(
                "closing.html", player=player, choices=CHOICES, longest=_MAX_TEXT_LENGTH
            )
        return redirect("/results")

    def join(self) -> Any:
        """Add a player, who gets the images in a new order, unless this browser has one.

        The token comes from the page's ticket, so a page that is sent twice adds one player.
        """
        ticket = request.form.get("ticket")
        token = digest(ticket) if ticket else secrets.token_urlsafe(16)
        response = redirect("/", 303)
        player = self._player()
        if player:
            if ticket and player["token"] != token:
                _refuse("in_use", player)
            return response
        earlier = self._file.player(token)
        if earlier and (earlier["abandoned"] or earlier["closing"]):
            _refuse("ended", None)
        order = random.SystemRandom().sample(self._images, len(self._images))
        self._file.join(token, _form_text("name", _MAX_NAME_LENGTH), is_script(request), order)
        response.set_cookie(self._cookie, token, _COOKIE_SECONDS, httponly=True, samesite="Lax")
        return response

    def image(self, position: int) -> Any:
        """Serve the image of the player's current question, and of no other."""
        player = self._player()
        if not player or position != player["position"]:
            abort(404)
        if request.args.get("player") not in (None, digest(player["token"])):
            abort(404)
        question = self._file.question(player["id"], position)
        png = self._pictures.png("val", question["source"], question["image"])
        self._file.mark_shown(player["id"], position)
        return flask.Response(png, mimetype="image/png")

    def answer(self) -> Any:
        """Store the answer to the current question.

        Another answer to an earlier one, as from a stale tab, is refused.
        """
        player = self._sender()
        source = request.form.get("source", "")
        if source not in self._pictures.names:
            abort(400)
        if not player:
            _refuse("left", None)
        position = request.form.get("position", 0, int)
        if position and position == player["position"]:
            self._refuse_unseen(player, position)
            self._file.answer(player["id"], position, source)
        is_asked = 0 < position <= len(self._images)
        if not is_asked or self._file.question(player["id"], position)["answer"] != source:
            _refuse("answered", player)
        return redirect("/", 303)

    def _refuse_unseen(self, player: CurrentPlayer, position: int) -> None:
        """Refuse a person's answer if the image was never sent, or only an instant ago."""
        if player["scripted"] or not is_sent_by_page(request):
            return
        shown = self._file.question(player["id"], position)["shown"]
        # The difference is negative if the clock has been put back.
        if shown is None or 0 <= time.time() - shown < MIN_VIEW_SECONDS:
            _refuse("unseen", player)

    def finish(self) -> Any:
        """Store the answers to the closing questions, once the player has named every image."""
        player = self._sender()
        form = _closing_form(self._pictures.names)
        if player and player["position"] is None:
            self._file.save_closing(player["id"], form)
            player = self._player()
        if not player or player["closing"] != form:
            typed = filter(None, [*form["patterns"].values(), form["comments"]])
            _refuse("closed" if player else "left", player, list(typed))
        return redirect("/", 303)

    def leave(self) -> Any:
        """Forget the player in this browser, so that another can start.

        A player who has not sent the closing form is stored as having left, and is not counted.
        """
        player = self._sender()
        if player:
            self._file.abandon(player["id"])
        response = redirect("/", 303)
        response.delete_cookie(self._cookie)
        return response

    def _source_name(self, number: int) -> str:
        if number >= len(self._pictures.names):
            abort(404)
        return self._pictures.names[number]

    def examples(self, source: int) -> Any:
        """Show one page of a source's training images, without the duplicates."""
        shown = self._pictures.distinct["train"][self._source_name(source)]
        pages = max(math.ceil(len(shown) / _EXAMPLES_PER_PAGE), 1)
        number = min(max(request.args.get("page", 1, int), 1), pages)
        indices = shown[(number - 1) * _EXAMPLES_PER_PAGE : number * _EXAMPLES_PER_PAGE].tolist()
        return flask.render_template(
            "examples.html", source=source, number=number, pages=pages, indices=indices
        )

    def example(self, source: int, index: int) -> Any:
        """Serve one training image."""
        name = self._source_name(source)
        if index not in self._pictures.distinct["train"][name]:
            abort(404)
        return flask.Response(self._pictures.png("train", name, index), mimetype="image/png")

    def results(self) -> Any:
        """Show the scores, except during a game, where they would sway the player's answers."""
        player = self._player()
        if player and player["closing"] is None:
            return redirect("/")
        tally = None
        if player:
            tally = next(row for row in self._file.players() if row["id"] == player["id"])
        section = ANSWERS_FILE.section(self._file.path.parent, show_samples=False)
        with self._drawing_lock, styled():
            return flask.render_template(
                "results.html",
                player=player,
                tally=tally,
                section=section,
                plots=section.draw_plots(),
            )


def _refuse(reason: str, player: CurrentPlayer | None, typed: Sequence[str] = ()) -> NoReturn:
    """End the request with a page that says why the form was not stored, and what was `typed`."""
    text = flask.render_template("refused.html", reason=reason, player=player, typed=typed)
    abort(flask.Response(text, 409))


def _closing_form(sources: list[str]) -> ClosingForm:
    """Return the closing form that came with the request."""
    choices: ClosingChoices = {}
    for field, options in CHOICES.items():
        if _form_text(field) in options:
            choices[field] = _form_text(field)
    return {
        **choices,
        "expected": _form_text("expected", _MAX_NUMBER_LENGTH),
        "comments": _form_text("comments"),
        "patterns": {name: _form_text(f"patterns{number}") for number, name in enumerate(sources)},
    }


def _form_text(field: str, max_length: int = _MAX_TEXT_LENGTH) -> str:
    # A browser counts a line break as one character towards a field's limit, and sends two.
    return request.form.get(field, "").replace("\r\n", "\n").strip()[:max_length]


def _with_headers(response: flask.Response) -> flask.Response:
    response.headers["Content-Security-Policy"] = _SECURITY_POLICY
    response.headers["X-Content-Type-Options"] = "nosniff"
    response.headers["Cache-Control"] = "no-store"
    return response
