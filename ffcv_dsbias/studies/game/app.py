"""The game's pages. An image is known to the browser only by its place in the player's order."""

import random
import re
import threading
import zlib
from typing import Any
from urllib.parse import urlsplit

import flask
from flask import abort, redirect, request
from jinja2 import ChoiceLoader, PackageLoader

from ...report import page
from ...report.figure import styled
from ...report.game import ANSWERS
from ...report.game_file import GameFile
from ...version import VERSION
from .pictures import Pictures

CHOICES = {"experience": ("yes", "no"), "difficulty": ("easy", "moderate", "difficult")}
_PAGE, _LONGEST = 24, 2000
_BROWSER, _ROBOT = re.compile(r"Mozilla/"), re.compile(r"headless|bot\b|playwright", re.IGNORECASE)
_POLICY = (
    "default-src 'none'; img-src 'self' data:; style-src 'unsafe-inline'; script-src 'self'; "
    "form-action 'self'; frame-ancestors 'none'"
)


class Game:
    """`hosts` are the names that it answers to, or None for any."""

    def __init__(self, file: GameFile, pictures: Pictures, hosts: set[str] | None = None) -> None:
        self._file, self._pictures, self._hosts = file, pictures, hosts
        self._images, self._drawing = file.about()["images"], threading.Lock()
        # Cookies ignore the port, and several games may share a host.
        self._cookie = f"dsb-{zlib.crc32(bytes(file.path.resolve())):x}"
        app = self.app = flask.Flask(__name__)
        app.config["MAX_CONTENT_LENGTH"] = 1 << 20
        loaders = [PackageLoader(str(package)) for package in (__package__, page.__package__)]
        app.jinja_env.loader = ChoiceLoader(loaders)
        app.jinja_env.filters["data_uri"] = page.data_uri
        app.jinja_env.globals |= {"version": VERSION, "sources": pictures.names, "served": True}
        app.jinja_env.globals |= {"total": len(self._images), "title": "Name that dataset"}
        app.before_request(self._refuse_other_sites)
        app.after_request(_with_headers)
        views: dict[str, Any] = {
            "/": self.home,
            "/image/<int:position>": self.image,
            "/examples/<int:source>": self.examples,
            "/examples/<int:source>/<int:index>": self.example,
            "/results": self.results,
        }
        for rule, view in views.items():
            app.get(rule)(view)
        for action in (self.join, self.answer, self.finish, self.leave):
            app.post(f"/{action.__name__}")(action)

    def _refuse_other_sites(self) -> None:
        """A page elsewhere must neither post here, nor read through a name that it points here."""
        if self._hosts and urlsplit(request.host_url).hostname not in self._hosts:
            abort(403)
        if request.origin and urlsplit(request.origin).netloc != request.host:
            abort(403)

    def _player(self) -> Any:
        return self._file.player(request.cookies.get(self._cookie, ""))

    def home(self) -> Any:
        if not (player := self._player()):
            return flask.render_template("welcome.html")
        if player["position"]:
            return flask.render_template("question.html", player=player)
        if player["closing"] is None:
            return flask.render_template(
                "closing.html", player=player, choices=CHOICES, longest=_LONGEST
            )
        return redirect("/results")

    def join(self) -> Any:
        response, agent = redirect("/", 303), request.user_agent.string
        if not self._player():
            is_browser = _BROWSER.match(agent) and not _ROBOT.search(agent)
            scripted = bool(request.form.get("scripted")) or not is_browser
            order = random.SystemRandom().sample(self._images, len(self._images))
            token = self._file.join(_typed("name")[:80], scripted, order)
            response.set_cookie(self._cookie, token, 86400 * 365, httponly=True, samesite="Lax")
        return response

    def image(self, position: int) -> Any:
        if not (player := self._player()) or position != player["position"]:
            abort(404)
        png = self._pictures.png("val", *self._file.image(player["id"], position))
        return flask.Response(png, mimetype="image/png")

    def answer(self) -> Any:
        """One to an earlier question, as from a second click or another tab, changes nothing."""
        player, source = self._player(), request.form.get("source", "")
        if source not in self._pictures.names:
            abort(400)
        if player and request.form.get("position") == str(player["position"]):
            self._file.answer(player["id"], player["position"], source)
        return redirect("/", 303)

    def finish(self) -> Any:
        if (player := self._player()) and not player["position"]:
            said: dict[str, Any] = {k: v for k in CHOICES if (v := _typed(k)) in CHOICES[k]}
            said |= {"expected": _typed("expected")[:20], "comments": _typed("comments")}
            names = enumerate(self._pictures.names)
            said["patterns"] = {name: _typed(f"patterns{number}") for number, name in names}
            self._file.close_with(player["id"], said)
        return redirect("/", 303)

    def leave(self) -> Any:
        (response := redirect("/", 303)).delete_cookie(self._cookie)
        return response

    def _source(self, number: int) -> tuple[str, int]:
        if number >= len(self._pictures.names):
            abort(404)
        return (name := self._pictures.names[number]), self._pictures.count("train", name)

    def examples(self, source: int) -> Any:
        pages = -(-(count := self._source(source)[1]) // _PAGE)
        number = min(max(request.args.get("page", 1, int), 1), pages)
        indices = range(count)[(number - 1) * _PAGE : number * _PAGE]
        values = {"source": source, "number": number, "pages": pages, "indices": indices}
        return flask.render_template("examples.html", **values)

    def example(self, source: int, index: int) -> Any:
        name, count = self._source(source)
        if index >= count:
            abort(404)
        return flask.Response(self._pictures.png("train", name, index), mimetype="image/png")

    def results(self) -> Any:
        """Not during a game, where it would sway the player's answers."""
        if (player := self._player()) and player["closing"] is None:
            return redirect("/")
        own = [row for row in self._file.players() if player and row["id"] == player["id"]]
        section = ANSWERS.section(self._file.path.parent, images=False)
        with self._drawing, styled():
            return flask.render_template(
                "results.html", own=own, section=section, drawn=section.plots()
            )


def _typed(field: str) -> str:
    return request.form.get(field, "").strip()[:_LONGEST]


def _with_headers(response: flask.Response) -> flask.Response:
    response.headers["Content-Security-Policy"] = _POLICY
    response.headers["X-Content-Type-Options"] = "nosniff"
    response.headers["Cache-Control"] = "no-store"
    return response
