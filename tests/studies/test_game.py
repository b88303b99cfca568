import io
import re
import shutil
import zlib
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pyarrow.parquet as pq
import pytest
from flask import Request
from PIL import Image

from ffcv_dsbias import DsbError, Loader, train, write
from ffcv_dsbias.studies.game.app import Game
from ffcv_dsbias.studies.game.clients import is_script
from ffcv_dsbias.studies.game.game_file import GameFile
from ffcv_dsbias.studies.game.section import ANSWERS_FILE
from ffcv_dsbias.studies.game.setup import open_game

from support import REPOSITORY, dsb, levels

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


def position_among(images, png):
    """Return the position of a served image in a batch from the Loader, by its pixels."""
    gaps = np.abs(levels(images) - np.asarray(Image.open(io.BytesIO(png)))).max(axis=(1, 2, 3))
    assert gaps.min() < 0.01
    return gaps.argmin()


@pytest.fixture
def source_of(root):
    """Names the source of a served image."""
    ((images, labels),) = Loader("a,b,c", root, "val")
    return lambda png: "abc"[labels[position_among(images, png)]]


def play(client, source_of, positions, wrong=()):
    for position in positions:
        source = source_of(client.get(f"/image/{position}").data)
        if position in wrong:
            source = "b" if source == "a" else "a"
        client.post("/answer", data={"position": position, "source": source})


def test_nothing_but_the_pixels_depends_on_the_source(start):
    client = start().test_client()
    seen = set()
    client.post("/join")
    assert client.get("/image/2").status_code == 404
    for position in range(1, 7):
        page = client.get("/").text
        image = client.get(f"/image/{position}")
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


def test_answers_are_final_survive_a_restart_and_players_do_not_mix(start, source_of, tmp_path):
    app = start()
    clients = [app.test_client() for _ in range(4)]
    for number, client in enumerate(clients):
        client.post(
            "/join", data={"name": f"p{number}"}, headers=AS_A_BROWSER if number < 3 else {}
        )
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda k: play(clients[k], source_of, (1, 2, 3), range(k + 1)), range(4)))
    app = start()
    for number in (0, 1, 3):
        client = clients[number]
        client.application = app
        client.post("/answer", data={"position": 3, "source": "c"})
        assert "Image 4 of 6" in client.get("/").text
        play(client, source_of, (4, 5, 6))
        client.post("/finish", data={"difficulty": "difficult", "patterns1": HOSTILE})
        assert f"named {6 - number} of 6" in client.get("/results").text
    section = ANSWERS_FILE.section(tmp_path / "game")
    assert "finished: 2. Their mean accuracy is 91.7%" in section.paragraphs[0]
    assert [row[0] for row in section.tables[0][1:]] == ["p0", "p1"]
    assert section.answer.startswith("People name the source of an image 91.7% of the time")
    assert '"people, the mean of 2",91.7' in section.long_tables[0].files()["game.csv"]
    assert section.notes[1:] == [
        "People who have not finished, and are not counted: 1.",
        "Scripted players, who are not people and are not counted: 1.",
    ]
    assert dsb("report", tmp_path / "game") == 0
    page = (tmp_path / "game/report.html").read_text()
    assert "&lt;script&gt;alert(1)&lt;/script&gt;{{ 7 * 7 }}" in page and "45.4%" in page
    with pytest.raises(DsbError, match="other images"):
        start(count=9)


def test_the_images_get_the_runs_transforms_and_come_in_equal_shares(start, tiny, tmp_path):
    train("small_cpu", tiny | {"data.cue": "edges"})
    image = start(tiny["run.dir"], count=100).test_client().get("/examples/2/0").data
    assert np.shape(Image.open(io.BytesIO(image))) == (32, 32, 3)
    assert set(np.unique(Image.open(io.BytesIO(image)))) <= {0, 255}
    game = ANSWERS_FILE.load(tmp_path / "game")
    assert sorted(source for source, _ in game["images"]) == sorted("abc" * 5)


def test_a_run_is_scored_on_the_very_images_that_a_player_sees(start, tiny, root, tmp_path):
    train("small_cpu", tiny)
    ((images, labels),) = Loader("a,b,c", root, "val", resolution=32)
    client = start(tiny["run.dir"]).test_client()
    client.post("/join")
    seen = []
    for position in range(1, 7):
        seen.append(position_among(images, client.get(f"/image/{position}").data))
        client.post("/answer", data={"position": position, "source": "a"})

    # Make the run right on five of those six, and wrong on every other validation image.
    right = sorted(seen)[:5]
    preds = (labels.numpy() + 1) % 3
    preds[right] = labels.numpy()[right]
    path = tiny["run.dir"] / "predictions.parquet"
    table = pq.read_table(path)
    column = table.column_names.index("logits")
    pq.write_table(table.set_column(column, "logits", [np.eye(3)[preds].tolist()]), path)
    start(tiny["run.dir"])
    assert ANSWERS_FILE.load(tmp_path / "game")["run"]["accuracy"] == 5 / 6


@pytest.mark.parametrize(
    ("agent", "scripted"),
    [
        ("Mozilla/5.0 (Linux; Android 10; CUBOT X30) Chrome/120.0 Mobile Safari/537.36", False),
        ("Mozilla/5.0 (Linux; Android 9; Cubot) Instagram 300.0 (CUBOT/CUBOT; P30)", False),
        ("Mozilla/5.0 (Linux; Android 13; Robot 2 Build/TP1A) Chrome/120.0", False),
        ("Mozilla/5.0 (compatible; Googlebot/2.1; +http://crawler.test/bot.html)", True),
        ("Mozilla/5.0 (compatible; SomeBot)", True),
        ("Mozilla/5.0 (X11; Linux x86_64) HeadlessChrome/120.0", True),
        ("python-requests/2.32", True),
    ],
)
def test_crawlers_are_scripts_and_phones_are_not(agent, scripted):
    assert is_script(Request.from_values(headers={"User-Agent": agent})) == scripted


def test_the_server_takes_a_persons_answer_only_a_moment_after_it_sent_the_image(
    start, tmp_path, monkeypatch
):
    clock = SimpleNamespace(time=lambda: now)
    for module in ("studies.game.app", "studies.game.game_file"):
        monkeypatch.setattr(f"ffcv_dsbias.{module}.time", clock)
    now = 1000.0
    client = start().test_client()
    client.post("/join", headers=AS_A_BROWSER)
    owner = re.search(r'name="player" value="(\w+)"', client.get("/").text)[1]
    form = {"position": 1, "source": "a", "player": owner}
    now += 60
    assert "before the image could be seen" in client.post("/answer", data=form).text
    assert client.get("/image/1?player=another").status_code == 404
    client.get("/image/1")
    now += 0.4
    assert client.post("/answer", data=form).status_code == 409
    now += 0.2
    assert client.post("/answer", data=form | {"player": "another"}).status_code == 409
    assert GameFile(tmp_path / "game").players()[0]["answered"] == 0
    client.post("/answer", data=form)
    assert GameFile(tmp_path / "game").players()[0]["answered"] == 1


def test_a_game_of_version_1_goes_on_with_its_images_though_some_are_duplicates(
    own_root, tmp_path, notices
):
    shutil.copytree(own_root / "raw/a/part0", own_root / "raw/b/copies")
    write("b", root=own_root, n=10, n_val=15, workers=1, overwrite=True)
    new, pictures = open_game("ab", None, own_root, tmp_path / "new", 14, 0)
    setup = new.read_setup()
    rng = np.random.default_rng(0)  # as version 1 chose them
    orders = {"a": rng.permutation(7).tolist(), "b": rng.permutation(15).tolist()}
    turns = rng.permutation(["a", "b"]).tolist()
    images = [(name, orders[name][i]) for i in range(7) for name in turns]
    assert images != setup["images"] and setup.pop("duplicates") == 0
    old = GameFile(shutil.copytree(REPOSITORY / "tests/stored/v1/results/game", tmp_path / "old"))
    old.replace_setup(setup | {"images": images})
    before = old.players()

    game = Game(*open_game("ab", None, own_root, tmp_path / "old", 14, 0))
    assert old.read_setup()["images"] == images and old.players() == before
    assert "keeps its images" in notices.text
    assert "began before duplicates" in ANSWERS_FILE.section(tmp_path / "old").notes[1]
    client = game.app.test_client()
    client.set_cookie(f"dsb-{zlib.crc32(bytes(old.path.resolve())):x}", "Eo_cv27M-f6zGEYwhPzdsA")
    assert client.get("/image/2").data == pictures.png("val", "b", 0)
    client.post("/answer", data={"position": 2, "source": "b"})
    client.post("/finish")
    assert "script named 2 of 2" in client.get("/results").text


def test_sources_of_the_same_photographs_make_no_game(own_root, tmp_path):
    write("again", path=own_root / "raw/b", root=own_root, n=13, n_val=5, workers=1)
    with pytest.raises(DsbError, match="image of again and b is also in another source"):
        open_game(["b", "again"], None, own_root, tmp_path, 4, 0)


def test_the_command_tells_the_organiser_where_the_results_are(root, tmp_path, monkeypatch, capsys):
    server = SimpleNamespace(effective_port=8765, run=lambda: None)
    monkeypatch.setattr("waitress.create_server", lambda *_, **__: server)
    assert dsb("game", "--sources", "a,b", "--root", root, "--out", tmp_path / "my game") == 0
    said = capsys.readouterr().out
    assert "http://127.0.0.1:8765/results" in said and f"dsb report '{tmp_path}/my game'" in said
