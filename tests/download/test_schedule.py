"""The pacing of downloads, against made-up hosts on a made-up clock. No request is sent."""

import heapq
import itertools
import random
from collections import Counter

import pytest

from ffcv_dsbias import DsbError
from ffcv_dsbias.download import schedule as scheduling
from ffcv_dsbias.download.client import Kind, Reply
from ffcv_dsbias.download.network import Network, host_of
from ffcv_dsbias.download.schedule import Schedule, Throttled

IMAGE = Reply(Kind.SERVED, b"image")
REFUSED = Reply(Kind.REFUSED, "http_429")
SILENT = Reply(Kind.SILENT, "unreachable")


class Simulation:
    """`answer` maps a URL and the time to a reply. A request takes about `latency` seconds."""

    def __init__(self, urls, answer, latency=0.05, earlier=0, **options):
        self.schedule = Schedule(Network(**options), earlier)
        self.urls, self.answer, self.latency = urls, answer, latency
        self.now, self.most_at_once = 0, 0
        self.requests, self.outcomes, self.ended_at = [], Counter(), {}

    def run(self):
        schedule, under_way, rng = self.schedule, [], random.Random(0)
        schedule.add(enumerate(self.urls))
        while not schedule.is_done:
            assert self.now < 1e6
            if download := schedule.take(self.now):
                if download.skip:
                    self._end(download, download.skip)
                    continue
                self.requests.append((download.url, self.now))
                end = self.now + self.latency * rng.uniform(0.5, 1.5)
                reply = self.answer(download.url, self.now)
                heapq.heappush(under_way, (end, download.id, download, reply))
                self.most_at_once = max(self.most_at_once, len(under_way))
            elif under_way and under_way[0][0] <= schedule.wake_at:
                self.now, _, download, reply = heapq.heappop(under_way)
                if outcome := schedule.settle(download, reply, self.now):
                    self._end(download, outcome)
            else:
                self.now = schedule.wake_at
        assert self.outcomes.total() == len(self.urls)
        return self

    def _end(self, download, outcome):
        self.outcomes[outcome] += 1
        self.ended_at[host_of(download.url)] = self.now

    def times(self, start):
        return [time for url, time in self.requests if url.startswith(start)]


def urls_on(host, count):
    return [f"http://{host}/{i}.jpg" for i in range(count)]


def only(host, answer):
    return lambda url, now: answer(url, now) if host_of(url) == host else IMAGE


def token_bucket(rate, burst):
    state = {"tokens": burst, "at": 0}

    def answer(_, now):
        state.update(tokens=min(burst, state["tokens"] + (now - state["at"]) * rate), at=now)
        if state["tokens"] < 1:
            return REFUSED
        state["tokens"] -= 1
        return IMAGE

    return answer


def quota(count, seconds):
    used = Counter()

    def answer(_, now):
        used[now // seconds] += 1
        return IMAGE if used[now // seconds] <= count else REFUSED

    return answer


@pytest.mark.parametrize(
    ("limit", "arguments", "rate"),
    [
        (token_bucket, (5, 5), 5),
        (token_bucket, (0.2, 1), 0.2),
        (quota, (20, 5), 4),
        (quota, (100, 60), 100 / 60),
    ],
)
def test_a_rate_limit_costs_no_url_and_little_time(limit, arguments, rate):
    run = Simulation(urls_on("a", 1000), limit(*arguments)).run()
    assert run.outcomes == {b"image": 1000}
    assert run.now < 1.3 * 1000 / rate


def test_the_pace_settles_so_that_few_requests_are_refused():
    run = Simulation(urls_on("a", 1000), token_bucket(5, 5)).run()
    assert len(run.requests) < 1100


def test_pauses_double_up_to_30_seconds_and_a_major_host_stops_the_job_after_300():
    run = Simulation(urls_on("a:81", 50), lambda *_: REFUSED, latency=0, per_host=1)
    with pytest.raises(Throttled, match=r"a:81 has refused .* 300 s.* later.*--skip-host a:81"):
        run.run()
    pauses = [later - earlier for earlier, later in itertools.pairwise(run.times("http"))]
    assert pauses == [0.5, 1, 2, 4, 8, 16, *[30] * 8, 28.5] and not run.outcomes


def test_a_major_host_is_waited_for_through_a_ban_while_the_others_go_on(monkeypatch):
    banned = only("a", lambda _, now: REFUSED if now < 280 else IMAGE)
    run = Simulation(urls_on("a", 200) + urls_on("b", 200), banned).run()
    assert run.outcomes == {b"image": 400}
    assert run.ended_at["b"] < 5
    monkeypatch.setattr(scheduling, "_LOOKAHEAD", 10)
    assert Simulation(run.urls, banned).run().outcomes == {b"image": 400}


def test_a_major_host_that_asks_for_a_long_wait_stops_the_job_at_once():
    run = Simulation(urls_on("a", 3), lambda *_: REFUSED._replace(retry_after=3600))
    with pytest.raises(Throttled, match="a asks for a wait of 3,600 s"):
        run.run()
    assert run.now < 1


@pytest.mark.parametrize(("others", "earlier"), [(600, 0), (0, 600)])
def test_a_minor_host_gets_20_seconds(others, earlier):
    urls = urls_on("a", 5) + urls_on("b", others)
    run = Simulation(urls, only("a", lambda *_: REFUSED), earlier=earlier).run()
    assert run.outcomes["throttled"] == 5
    assert run.ended_at["a"] == pytest.approx(20, abs=1)


@pytest.mark.parametrize("bad", [[0], [99], [0, 1, 2], range(5, 100, 10)])
def test_urls_that_alone_are_refused_are_given_up_and_their_host_is_not(bad):
    urls = urls_on("a", 100)
    refused = {urls[i] for i in bad}
    run = Simulation(urls, lambda url, _: REFUSED if url in refused else IMAGE).run()
    assert run.outcomes == {"throttled": len(bad), b"image": 100 - len(bad)}
    assert max(len(run.times(url)) for url in refused) <= 10


def test_a_redirect_to_https_does_not_hide_that_a_host_refuses():
    def answer(url, _):
        return REFUSED if "https" in url else Reply(Kind.MOVED, url.replace("http", "https"))

    with pytest.raises(Throttled):
        Simulation(urls_on("a", 100), answer).run()


def test_a_host_that_never_answers_is_given_up_and_its_other_scheme_is_not():
    urls = urls_on("a", 100) + [url.replace("http", "https") for url in urls_on("a", 10)]
    run = Simulation(urls, lambda url, _: IMAGE if "https" in url else SILENT, per_host=1).run()
    assert run.outcomes == {"unreachable": 100, b"image": 10}
    assert len(run.times("http:")) == 6


def test_a_host_that_was_given_up_is_probed_each_minute_until_it_is_back():
    run = Simulation([], lambda _, now: SILENT if now < 100 else IMAGE, per_host=1)
    seen = []
    for run.now in (0, 30, 70, 110, 140):
        run.urls, run.requests, run.outcomes = urls_on("a", 10), [], Counter()
        run.run()
        seen.append((len(run.requests), run.outcomes[b"image"]))
    assert seen == [(6, 0), (0, 0), (1, 0), (0, 0), (10, 10)]


def test_one_burst_of_silence_does_not_give_a_host_up():
    run = Simulation(urls_on("a", 50), lambda _, now: SILENT if now < 0.5 else IMAGE, per_host=16)
    assert run.run().outcomes == {b"image": 50}


def test_wikimedia_gets_two_requests_at_once_over_all_its_hosts():
    urls = urls_on("upload.wikimedia.org", 20) + urls_on("de.wikipedia.org", 20)
    assert Simulation(urls, lambda *_: IMAGE).run().most_at_once == 2
    assert Simulation(urls_on("notwikimedia.org", 20), lambda *_: IMAGE).run().most_at_once == 4


def test_a_redirect_reaches_neither_a_skipped_host_nor_wikimedia_without_a_contact():
    moved = Reply(Kind.MOVED, "https://upload.wikimedia.org/a.jpg")
    run = Simulation(urls_on("a", 1), lambda *_: moved, needs_contact=True)
    with pytest.raises(DsbError, match="--user-agent"):
        run.run()
    run = Simulation(run.urls, run.answer, needs_contact=True, skip_hosts=["wikimedia.org"]).run()
    assert run.outcomes == {"skipped_host": 1} and len(run.requests) == 1
