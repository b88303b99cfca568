import io
import os
import shutil
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
from PIL import Image

from ffcv_dsbias import DsbError, Loader, train
from ffcv_dsbias.report.game import ANSWERS
from ffcv_dsbias.studies.game.setup import open_game

from support import dsb, levels

Game = pytest.importorskip("ffcv_dsbias.studies.game.app").Game
AS_A_BROWSER = {"User-Agent": "Mozilla/5.0 Firefox/140.0"}
HOSTILE = "<script>alert(1)</script>{{ 7 * 7 }}'); drop table players;--"


@pytest.fixture
def start(root, tmp_path):
    def start(run=None, count=6):
        return Game(
            *open_game("" if run else "abc", run, root, tmp_path / "game", count, 0),
            {"localhost", "127.0.0.1"},
        ).app

    return start


@pytest.fixture
def truth(root):
    """Names an image by finding its pixels among what the Loader gives."""
    ((images, targets),) = Loader("a,b,c", root, "val")

    def truth(png):
        gaps = np.abs(levels(images) - np.asarray(Image.open(io.BytesIO(png)))).max(axis=(1, 2, 3))
        assert gaps.min() < 0.01
        return "abc"[targets[gaps.argmin()]]

    return truth


def play(client, truth, positions, wrong=()):
    for position in positions:
        source = truth(client.get(f"/image/{position}").data)
        source = {"a": "b"}.get(source, "a") if position in wrong else source
        client.post("/answer", data={"position": position, "source": source})


def test_nothing_but_the_pixels_depends_on_the_source(start):
    client, seen = start().test_client(), set()
    client.post("/join")
    assert client.get("/image/2").status_code == 404
    for position in range(1, 7):
        page, image = client.get("/").text, client.get(f"/image/{position}")
        for text in (
            f"Image {position} ",
            f"/image/{position}",
            f'value="{position - 1}" max',
            f'"position" value="{position}"',
        ):
            page = page.replace(text, "")
        assert client.get("/results").location == "/"
        reply = client.post("/answer", data={"position": position, "source": "a"})
        seen.add((page, str(image.headers), str(reply.headers), reply.text))
    assert len(seen) == 1
    assert client.post("/join", headers={"Origin": "http://other.test"}).status_code == 403
    assert client.get("/", headers={"Host": "other.test"}).status_code == 403


def test_answers_are_final_survive_a_restart_and_players_do_not_mix(start, truth, tmp_path):
    app = start()
    clients = [app.test_client() for _ in range(4)]
    for number, client in enumerate(clients):
        client.post(
            "/join", data={"name": f"p{number}"}, headers=AS_A_BROWSER if number < 3 else {}
        )
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda k: play(clients[k], truth, (1, 2, 3), range(k + 1)), range(4)))
    app = start()
    for number in (0, 1, 3):
        (client := clients[number]).application = app
        client.post("/answer", data={"position": 3, "source": "c"})
        assert "Image 4 of 6" in client.get("/").text
        play(client, truth, (4, 5, 6))
        client.post("/finish", data={"difficulty": "difficult", "patterns1": HOSTILE})
        assert f"named {6 - number} of 6" in client.get("/results").text
    section = ANSWERS.section(tmp_path / "game")
    assert "finished: 2. Their mean accuracy is 91.7%" in section.paragraphs[0]
    assert [row[0] for row in section.tables[0][1:]] == ["p0", "p1"]
    assert [note[-3:] for note in section.notes[1:]] == [
        " 1.",
        " 1.",
    ] and "Scripted" in section.notes[2]
    assert dsb("report", tmp_path / "game") == 0
    page = (tmp_path / "game/report.html").read_text()
    assert "&lt;script&gt;alert(1)&lt;/script&gt;{{ 7 * 7 }}" in page and "45.4%" in page
    with pytest.raises(DsbError, match="other images"):
        start(count=9)


def test_a_run_sets_the_look_and_is_scored_on_the_same_images(start, tiny, tmp_path):
    result = train("small_cpu", tiny | {"data.cue": "edges"})
    image = start(tiny["run.dir"], count=100).test_client().get("/examples/2/0").data
    assert np.shape(Image.open(io.BytesIO(image))) == (32, 32, 3)
    assert set(np.unique(Image.open(io.BytesIO(image)))) <= {0, 255}
    game = ANSWERS.load(tmp_path / "game")
    assert sorted(source for source, _ in game["images"]) == sorted("abc" * 5)
    assert game["run"]["accuracy"] == pytest.approx(result["accuracy"], abs=0.15)


def test_a_whole_game_in_chromium(start, truth, tmp_path):
    api, waitress = map(pytest.importorskip, ("playwright.sync_api", "waitress"))
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        on_debian = os.path.exists("/etc/debian_version")  # noqa: PTH110
        required = on_debian and os.environ.get("DSB_REQUIRE_FFCV") == "1"
        (pytest.fail if required else pytest.skip)("Chromium is not installed")
    server = waitress.create_server(start(), host="127.0.0.1", port=0)
    threading.Thread(target=server.run, daemon=True).start()
    base, problems = f"http://127.0.0.1:{server.effective_port}", []
    with (
        api.sync_playwright() as driver,
        closing(driver.chromium.launch(executable_path=chromium)) as browser,
    ):
        page = browser.new_page(user_agent=AS_A_BROWSER["User-Agent"])
        for event in ("dialog", "pageerror"):
            page.on(event, lambda problem: problems.append(problem))
        page.goto(base)
        page.fill("[name=name]", HOSTILE)
        page.click("button")
        for position in range(1, 7):
            page.wait_for_selector(f"text=Image {position} of 6")
            if position == 3:
                page.goto(f"{base}/examples/1")
                assert page.evaluate("[...document.images].map(i => i.naturalWidth)") == [224] * 13
                page.go_back()
                page.reload()
            page.wait_for_load_state()
            source = truth(page.request.get(f"{base}/image/{position}").body())
            if position % 2:
                page.keyboard.press(str("abc".index(source) + 1))
            else:
                page.click(f"button[value={source}]")
        page.check("[name=difficulty][value=easy]")
        page.fill("[name=comments]", HOSTILE)
        page.click("button")
        said = page.inner_text("#score")
    server.task_dispatcher.shutdown()
    assert said.startswith(f"{HOSTILE} named 6 of 6") and "scripted" in said and not problems
    with closing(sqlite3.connect(tmp_path / "game/game.sqlite")) as database:
        assert database.execute("select name, scripted from players").fetchall() == [(HOSTILE, 1)]
