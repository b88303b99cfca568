"""The game as a participant meets it. A page's clock stands still until a test moves it."""

import csv
import io
import sqlite3
import threading
from contextlib import closing

import numpy as np
import pytest
from PIL import Image

from ffcv_dsbias import write
from ffcv_dsbias.studies.game.app import Game
from ffcv_dsbias.studies.game.game_file import GameFile
from ffcv_dsbias.studies.game.section import ANSWERS_FILE
from ffcv_dsbias.studies.game.setup import open_game

from support import picture

waitress = pytest.importorskip("waitress")

PHONE = "Mozilla/5.0 (Linux; Android 10; CUBOT X30) Chrome/120.0 Mobile Safari/537.36"
HOSTILE = "<script>alert(1)</script>{{ 7 * 7 }}'); drop table players;--"
NOT_AUTOMATED = "Object.defineProperty(navigator, 'webdriver', {value: false})"


@pytest.fixture(scope="module")
def two_images(root, tmp_path_factory):
    """The setup and the pictures of a game of two images."""
    file, pictures = open_game("abc", None, root, tmp_path_factory.mktemp("game"), 2, 0)
    return file.read_setup(), pictures


class Study:
    """A server, and a browser profile with one tab. A tab is slow to open, so games share them."""

    def __init__(self, browser):
        self.server = waitress.create_server(self._respond, host="127.0.0.1", port=0)
        threading.Thread(target=self.server.run, daemon=True).start()
        self.profile = browser.new_context(
            base_url=f"http://127.0.0.1:{self.server.effective_port}",
            user_agent=PHONE,
            has_touch=True,
        )
        self.page = self.profile.new_page()
        self.problems = []
        for event in ("dialog", "weberror"):
            self.profile.on(event, lambda problem: self.problems.append(problem))

    def _respond(self, environ, start_response):
        return self.app(environ, start_response)

    def serve(self, file, pictures):
        self.file = file
        self.app = Game(file, pictures).app

    def home(self):
        self.page.goto("/")
        return self.page

    def rows(self, query):
        with closing(sqlite3.connect(self.file.path)) as database:
            return database.execute(query).fetchall()

    def answers(self):
        return self.rows("select player, position, answer from questions where answer not null")

    def section(self):
        return ANSWERS_FILE.section(self.file.path.parent)

    def close(self):
        self.profile.close()
        self.server.task_dispatcher.shutdown()


@pytest.fixture(scope="module")
def with_a_stopped_clock(browser):
    with closing(Study(browser)) as study:
        study.profile.clock.install(time=0)
        study.profile.clock.pause_at(3600)
        yield study


@pytest.fixture
def new_game(two_images, tmp_path):
    setup, pictures = two_images
    file = GameFile(tmp_path)
    file.create(setup)
    return file, pictures


@pytest.fixture
def study(with_a_stopped_clock, new_game):
    study = with_a_stopped_clock
    study.serve(*new_game)
    study.page.set_viewport_size({"width": 1280, "height": 720})
    study.problems.clear()
    yield study
    assert not study.problems


@pytest.fixture
def in_real_time(browser, new_game):
    with closing(Study(browser)) as study:
        study.serve(*new_game)
        yield study
        assert not study.problems


def is_chromium(page):
    """Playwright can neither tap nor repeat a form's request in Mozilla's own Firefox."""
    return page.context.browser.browser_type.name == "chromium"


def look(page):
    """Move the clock on until the page takes input."""
    for _ in range(300):
        page.clock.run_for(1000)
        if not page.locator("[data-waits]:disabled").count():
            return
    pytest.fail("The page never took input.")


def press(page, selector):
    look(page)
    with page.expect_navigation():
        page.locator(selector).first.dispatch_event("click")


def join(page, name=""):
    page.fill("[name=name]", name)
    press(page, "button")


def centre(page, selector):
    box = page.locator(selector).bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def try_to_answer(page):
    """Click, tap and type the answer b, whether or not the page is ready for it."""
    point = centre(page, "button[value=b]")
    page.mouse.click(*point)
    page.touchscreen.tap(*point)
    page.keyboard.press("2")


def test_a_person_on_a_phone_named_cubot_plays_a_whole_game(in_real_time):
    study = in_real_time
    study.profile.add_init_script(NOT_AUTOMATED)
    page = study.home()
    page.fill("[name=name]", HOSTILE)
    page.click("button")
    for position in (1, 2):
        page.wait_for_selector(f"text=Image {position} of 2")
        query = f"select source from questions where position = {position}"
        ((source,),) = study.rows(query)
        if position == 1:
            (page.tap if is_chromium(page) else page.click)(f"button[value={source}]")
        else:
            page.goto("/examples/1")
            assert page.evaluate("[...document.images].map(i => i.naturalWidth)") == [224] * 13
            page.go_back()
            page.wait_for_selector("button[value=a]:enabled")
            page.keyboard.press(str("abc".index(source) + 1))
    page.check("[name=difficulty][value=easy]")
    page.click("button")
    assert page.inner_text("#score") == f"{HOSTILE} named 2 of 2 correctly, as participant 1."
    assert study.rows("select name, scripted from players") == [(HOSTILE, 0)]


def test_the_second_of_two_quick_clicks_taps_or_keys_does_nothing(study):
    study.profile.request.post("/join", form={"scripted": "yes"})
    page = study.home()
    press(page, "button[value=a]")
    for _ in range(2):
        page.clock.run_for(200)
        try_to_answer(page)
    page.mouse.move(*centre(page, "button[value=b]"))
    page.mouse.down()  # a press that began too early, and ends late
    look(page)
    page.mouse.up()
    press(page, "button[value=c]")
    assert study.answers() == [(1, 1, "a"), (1, 2, "c")]

    page.clock.run_for(400)
    for control in ("[value=easy]", "#closing button"):
        page.locator(control).scroll_into_view_if_needed()
        page.mouse.click(*centre(page, control))
    assert not page.is_checked("[value=easy]")
    assert study.rows("select closing from players") == [(None,)]


def test_no_answer_is_taken_while_the_image_is_loading_has_failed_or_is_out_of_view(study):
    study.profile.request.post("/join", form={"scripted": "yes"})
    page = study.home()

    def wait_and_try():
        for _ in range(3):
            page.clock.run_for(1000)
        try_to_answer(page)
        assert page.is_disabled("button[value=b]")

    held = []
    page.route("**/image/*", lambda route: held.append(route), times=1)
    with page.expect_request("**/image/*"):
        page.reload(wait_until="domcontentloaded")
    wait_and_try()
    held[0].abort()
    page.wait_for_selector("text=The image did not load")
    wait_and_try()

    with page.expect_navigation():
        page.click("text=Try again")
    switch_tab = """hidden => {
        Object.defineProperty(document, "hidden", {value: hidden, configurable: true});
        document.dispatchEvent(new Event("visibilitychange"));
    }"""
    page.evaluate(switch_tab, True)
    wait_and_try()
    page.evaluate(switch_tab, False)
    press(page, "button[value=a]")
    assert study.answers() == [(1, 1, "a")]


def test_a_tab_left_from_one_player_changes_nothing_in_the_next_players_game(study):
    old_welcome = study.profile.new_page()
    old_welcome.goto("/")
    old_question = study.home()
    join(old_question, "Ann")
    anns = {"player": old_question.locator("[name=player]").first.input_value()}
    request = study.profile.request  # which shares the cookie, as a third tab does
    request.post("/leave", form=anns)
    request.post("/join", form={"name": "Bob"})

    press(old_question, "button[value=a]")
    assert "now in the game of Bob (participant 2)" in old_question.inner_text("#refused")
    join(old_welcome, "Cy")
    assert "No new game was started" in old_welcome.inner_text("#refused")
    old_welcome.close()
    assert study.answers() == []

    for position in (1, 2):
        request.post("/answer", form={"position": position, "source": "b"})
    for route in ("/finish", "/leave"):
        assert request.post(route, form=anns).status == 409
    players = study.rows("select name, abandoned not null, closing from players")
    assert players == [("Ann", 1, None), ("Bob", 0, None)]


def test_an_answer_or_a_remark_from_a_stale_tab_is_refused_in_words(study):
    request = study.profile.request  # which shares the cookie, as another tab does
    request.post("/join", form={"scripted": "yes"})
    page = study.home()
    request.post("/answer", form={"position": 1, "source": "b"})
    press(page, "button[value=a]")
    assert "this answer was not saved" in page.inner_text("#refused")
    assert study.answers() == [(1, 1, "b")]

    request.post("/answer", form={"position": 2, "source": "b"})
    study.home().fill("[name=comments]", "second thoughts")
    request.post("/finish", form={"comments": "first", "difficulty": "easy"})
    press(page, "#closing button")
    assert "were not saved" in page.inner_text("#refused")
    assert page.inner_text("pre") == "second thoughts"
    assert study.file.players()[0]["closing"]["comments"] == "first"


def test_the_welcome_page_links_to_the_examples_with_room_for_a_thumb(study):
    page = study.home()
    page.set_viewport_size({"width": 390, "height": 660})
    boxes = [link.bounding_box() for link in page.locator("a[href^='/examples/']").all()]
    assert len(boxes) == 3 and min(min(box["width"], box["height"]) for box in boxes) >= 44
    page.goto("/examples/0")
    assert page.locator("img").count()


def test_a_double_click_on_start_makes_one_player(study):
    page = study.home()
    if not is_chromium(page):
        pytest.skip("the reply cannot be withheld")
    look(page)

    def lose_the_reply(route):
        """The server adds the player, and the browser never gets the cookie."""
        route.fetch(max_redirects=0)
        study.profile.clear_cookies()
        route.fulfill(status=204)

    page.route("**/join", lose_the_reply, times=1)
    with page.expect_response("**/join"):
        page.mouse.dblclick(*centre(page, "button"))
    page.clock.run_for(5000)
    press(page, "button")
    assert "Image 1 of 2" in page.inner_text("#progress")
    assert study.rows("select id, scripted from players") == [(1, 1)]
    assert study.rows("select count(*) from questions") == [(2,)]


def test_the_closing_form_survives_enter_and_a_reload_and_one_who_leaves_is_not_counted(study):
    page = study.page

    def reach_the_form(name):
        page.request.post("/join", form={"name": name})
        for position in (1, 2):
            page.request.post("/answer", form={"position": position, "source": "a"})
        page.goto("/")
        look(page)

    reach_the_form("Ann")
    page.fill("[name=comments]", "private")
    press(page, "[action='/leave'] button")
    assert "People who have finished: 0" in study.section().paragraphs[0]

    reach_the_form("Ann")
    assert page.input_value("[name=comments]") == ""
    page.check("[value=easy]")
    page.keyboard.press("Enter")
    page.fill("[name=expected]", "80")
    page.keyboard.press("Enter")
    page.fill("[name=patterns1]", "two\nlines")
    page.reload()
    page.fill("[name=comments]", HOSTILE)
    press(page, "#closing button")
    assert study.file.players()[1]["closing"] == {
        "difficulty": "easy",
        "expected": "80",
        "comments": HOSTILE,
        "patterns": {"a": "", "b": "two\nlines", "c": ""},
    }
    assert page.evaluate("localStorage.length") == 0
    press(page, "[action='/leave'] button")

    section = study.section()
    counted, uncounted = section.tables
    assert [row[0] for row in counted[1:]] == ["Ann (participant 2)"]
    (exported,) = csv.DictReader(io.StringIO(counted.files()["participants.csv"]))
    assert (exported["found it"], exported["on b"]) == ("easy", "two\nlines")
    assert [row[:4] for row in uncounted[1:]] == [["Ann (participant 1)", "left", "2", "1"]]
    assert "Ann (participant 2), on b: two\nlines" in section.paragraphs


def test_the_image_and_the_buttons_fit_in_the_window_together(study):
    study.profile.request.post("/join")
    page = study.home()
    for width, height in [(1280, 800), (1280, 480), (700, 560), (844, 320), (390, 660), (390, 420)]:
        page.set_viewport_size({"width": width, "height": height})
        boxes = [part.bounding_box() for part in page.locator(".asked, [name=source]").all()]
        assert len(boxes) == 4 and min(boxes[0]["width"], boxes[0]["height"]) > 200
        for box in boxes:
            assert box["x"] + box["width"] <= width and box["y"] + box["height"] <= height


def test_no_photograph_is_shown_twice_or_under_two_names(study, tmp_path):
    """Photographs 0 to 3 are in both sources, and 4 to 7 are twice in one. Most are resized."""
    photos = [picture(seed, 96, 96) for seed in range(20)]
    contents = {"a": [*range(14), 4, 5, 6, 7], "b": [0, 1, 2, 3, *range(14, 20)]}
    for name, numbers in contents.items():
        folder = tmp_path / "raw" / name
        folder.mkdir(parents=True)
        for place, number in enumerate(numbers):
            is_near_copy = place >= 14 or (name == "b" and number % 2)
            photos[number].resize((120, 120) if is_near_copy else (96, 96)).save(
                folder / f"{place}.png"
            )
        write(
            name,
            root=tmp_path,
            n=len(numbers) // 2,
            n_val=len(numbers) // 2,
            workers=1,
            ungrouped=True,
        )
    thumbnails = np.stack([photo.crop((6, 6, 90, 90)).resize((8, 8)) for photo in photos])

    def number_of(url):
        shown = Image.open(io.BytesIO(page.request.get(url).body())).resize((8, 8))
        return np.abs(thumbnails - np.asarray(shown, float)).sum(axis=(1, 2, 3)).argmin()

    file, pictures = open_game("ab", None, tmp_path, None, 100, 0)
    study.serve(file, pictures)
    page = study.page
    page.request.post("/join")
    asked, examples = [], []
    for position in range(1, len(file.read_setup()["images"]) + 1):
        asked.append(number_of(f"/image/{position}"))
        page.request.post("/answer", form={"position": position, "source": "a"})
    for source in (0, 1):
        page.goto(f"/examples/{source}")
        examples += map(number_of, page.evaluate("[...document.images].map(i => i.src)"))
    seen = asked + examples
    assert asked and examples and len(set(seen)) == len(seen) and min(seen) >= 4
