"""Shards on a web server or on the Hub: what is asked for, and what becomes of a fault."""

import pickle
import threading

import fsspec
import numpy as np
import pytest
from fsspec.spec import AbstractBufferedFile, AbstractFileSystem

from ffcv_dsbias import DsbError, write
from ffcv_dsbias.download import hosts, web_files
from ffcv_dsbias.download.client import Kind, passing_fault
from ffcv_dsbias.download.network import Network
from ffcv_dsbias.readers.places.paths import open_location

from support import jpeg_of, picture, put, tar_of, tree

pytest.importorskip("aiohttp")
DATA = np.random.default_rng(0).bytes(50_000)
ON_HUB = "hf://datasets/lab/set"


@pytest.fixture(autouse=True)
def _short_pauses(monkeypatch):
    monkeypatch.setattr(hosts, "FIRST_PAUSE", 0.001)


def stretch(location, start=10_000, size=20_000):
    with location.open_ranged("0.tar") as file:
        file.expect([(start, start + size)])
        file.seek(start)
        return file.read(size)


def serve_with(server, faults, **network):
    """Serve a shard whose ranges first meet some faults. Returns it, and the ranges asked for."""
    asked = []

    def answer(handler):
        if "Range" in handler.headers:
            asked.append(handler.headers["Range"])
            if faults:
                return faults.pop(0)(handler)
        handler.serve(DATA)

    server.files["/0.tar"] = answer
    return open_location(f"{server.url}/0.tar", network=Network(**network)), asked


def busy(handler):
    handler.answer(429)


def unavailable(handler):
    handler.answer(503)


def cut(handler):
    whole = f"bytes 10000-29999/{len(DATA)}"
    handler.answer(206, DATA[10_000:17_000], Content_Length=20_000, Content_Range=whole)
    handler.close_connection = True


def test_the_hub_resolves_a_shard_once_and_only_the_drawn_bytes_cross(tmp_path, hub, cdn):
    one = jpeg_of(picture(0, 24, 16)).ljust(20_000, b"\1")
    shard = tar_of({f"{number}.jpg": one + b"%d" % number for number in range(400)})
    hub.publish("lab/set", {"0.tar": shard})
    options = {"n": 4, "n_val": 0, "workers": 1, "overwrite": True}
    write("x", path=ON_HUB, root=tmp_path / "hub", **options)
    assert sum(cdn.bytes_sent) < 1.1 * len(shard) and len(hub.resolved) == 1

    cdn.bytes_sent.clear()
    again = write("x", path=ON_HUB, root=tmp_path / "hub", seed=1, **options)
    assert sum(cdn.bytes_sent) < 30 * len(one) and len(hub.resolved) == 2  # 25 with the spares
    assert set(hub.tokens_at_cdn) == {None}
    local = put(tmp_path / "data", {"0.tar": shard})
    assert tree(again) == tree(write("x", path=local, root=tmp_path / "local", seed=1, **options))


def test_a_busy_resolver_is_waited_for_and_an_expired_address_is_renewed(hub):
    hub.publish("lab/set", {"0.tar": DATA})
    hub.refusals = 4
    location = pickle.loads(pickle.dumps(open_location(ON_HUB)))  # as a task gets it
    assert stretch(location) == stretch(location) == DATA[10_000:30_000]
    assert len(hub.resolved) == 5
    hub.signature += 1
    assert stretch(location, 0) == DATA[:20_000] and len(hub.resolved) == 6
    assert passing_fault(429, {"RateLimit": '"resolvers";r=0;t=55'}) == (
        Kind.REFUSED,
        "http_429",
        55,
    )


def test_a_gated_dataset_names_the_login(hub, monkeypatch):
    hub.publish("lab/set", {"0.tar": DATA})
    monkeypatch.setenv("HF_TOKEN", "hf_another")
    with pytest.raises(DsbError, match=r"0\.tar \(HTTP 401\).*terms.*hf auth login"):
        stretch(open_location(ON_HUB))


@pytest.mark.parametrize(
    ("faults", "wasted"), [([busy] * 5, 0), ([unavailable] * 2, 0), ([cut, busy, cut], 14_000)]
)
def test_a_fault_that_passes_costs_only_another_try(server, faults, wasted):
    location, asked = serve_with(server, list(faults))
    assert stretch(location) == DATA[10_000:30_000]
    assert asked == ["bytes=10000-29999"] * (len(faults) + 1)
    assert location.bytes_read == sum(server.bytes_sent) == 20_000 + wasted


@pytest.mark.parametrize(
    ("fault", "tries", "message"),
    [
        (unavailable, 3, "3 tries failed, the last as http_503"),
        (cut, 3, "3 tries failed"),
        (lambda handler: handler.rfile.read(1), 3, "the last as ReadTimeout"),
        (lambda handler: handler.answer(429, Retry_After=301), 1, "refuses requests for over 300"),
        (lambda handler: handler.answer(200, DATA), 1, "does not serve ranges"),
    ],
    ids=["error", "cut", "silent", "refused", "whole"],
)
def test_a_fault_that_lasts_stops_with_its_cause(server, monkeypatch, fault, tries, message):
    monkeypatch.setattr(web_files, "_LARGEST_WITHOUT_RANGES", 1000)
    location, asked = serve_with(server, [fault] * 9, timeout=0.2 if "Timeout" in message else 60)
    with pytest.raises(DsbError, match=message):
        stretch(location)
    assert len(asked) == tries


def test_a_write_gives_its_timeout_and_its_contact_to_the_shards_requests(
    tmp_path, server, monkeypatch
):
    sent = set()
    send = web_files.requests.Session.send

    def spy(session, request, **options):
        sent.add((options["timeout"], "me@example.org" in request.headers["User-Agent"]))
        return send(session, request, **options)

    monkeypatch.setattr(web_files.requests.Session, "send", spy)
    server.files["/0.tar"] = tar_of({f"{n}.jpg": jpeg_of(picture(n, 24, 16)) for n in range(3)})
    options = {"timeout": 77, "user_agent": "me@example.org", "workers": 1}
    write("x", path=f"{server.url}/0.tar", root=tmp_path, **options)
    assert sent == {(77, True)}


def test_a_stop_ends_the_wait_for_a_busy_server(server):
    stop = threading.Event()
    location, _ = serve_with(server, [lambda h: (h.answer(429, Retry_After=290), stop.set())])
    location.heed(stop)
    with pytest.raises(DsbError, match="was stopped"):
        stretch(location)


def test_a_file_system_that_would_read_ahead_is_asked_for_the_range_alone(monkeypatch):
    asked = []

    class File(AbstractBufferedFile):
        def _fetch_range(self, start, end):
            asked.append((start, end))
            return DATA[start:end]

    class System(AbstractFileSystem):
        def info(self, path):
            return {"name": path, "size": len(DATA), "type": "file"}

        def _open(self, path, **options):
            return File(self, path, **options)

    monkeypatch.setattr(fsspec, "filesystem", lambda _: System())
    assert stretch(open_location("other://host/0.tar")) == DATA[10_000:30_000]
    assert asked == [(10_000, 30_000)]
