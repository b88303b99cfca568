"""Whole writes from hosts that throttle or have rules, and under a low limit on open files."""

import errno
import itertools
import socket
import threading
import time
from contextlib import ExitStack

import pyarrow as pa
import pytest

from ffcv_dsbias import DsbError, write
from ffcv_dsbias.download import hosts, wikimedia
from ffcv_dsbias.download.client import Client
from ffcv_dsbias.download.network import Network
from ffcv_dsbias.store.manifest import Manifest
from ffcv_dsbias.writer.fetch.fetcher import Fetcher
from ffcv_dsbias.writer.fetch.journal import Journal, JournalEntry
from ffcv_dsbias.writer.scan.ranking import rank_of

from servers import Server
from support import jpeg_of, keys, picture, python


@pytest.fixture(autouse=True)
def _short_waits_and_kept_work(monkeypatch):
    monkeypatch.setattr(hosts, "FIRST_PAUSE", 0.001)
    monkeypatch.setattr(hosts, "LONGEST_PAUSE", 0.01)
    monkeypatch.setattr("ffcv_dsbias.writer.staging._WORTH_KEEPING", 0)


@pytest.fixture
def other(server):
    with Server("127.0.0.2") as other:
        yield other


def listed(tmp_path, servers, count):
    """Deal images out to the servers, and return their ranked URLs and the options to write."""
    urls = []
    for i, server in zip(range(count), itertools.cycle(servers)):
        server.files[f"/{i}.jpg"] = jpeg_of(picture(i, 16, 16))
        urls.append(f"{server.url}/{i}.jpg")
    (tmp_path / "urls.tsv").write_text("\n".join(["url", *urls]))
    options = {"path": tmp_path / "urls.tsv", "root": tmp_path, "allow_private": True}
    return sorted(urls, key=lambda url: rank_of(0, url)), options | {"n_val": 0, "workers": 1}


def guard(server, refusal):
    """Let `refusal` answer each request first. It returns None to have the image served."""

    def answer(data):
        return lambda request: request.answer(**(refusal(request) or {"content": data}))

    server.files = {path: answer(data) for path, data in server.files.items()}


@pytest.mark.parametrize("refusal", [{"status": 429}, {"status": 503, "Retry_After": 0}])
def test_a_host_that_throttles_keeps_its_place_in_the_sample(tmp_path, server, other, refusal):
    urls, options = listed(tmp_path, [server, other], 100)
    guard(other, lambda _: refusal if 5 < len(other.requests) <= 15 else None)
    folder = write("a", n=50, per_host=1, **options)
    assert keys(folder) == urls[:50] and Manifest.load(folder).skips == {}


def test_a_ban_stops_the_job_which_later_gives_the_unbiased_sample(tmp_path, server, other):
    urls, options = listed(tmp_path, [server, other], 60)
    banned = [True]
    ban = {"status": 429, "Retry_After": 3600}
    guard(other, lambda _: ban if banned and len(other.requests) > 3 else None)
    with pytest.raises(DsbError, match=f"later.*--skip-host 127.0.0.2:{other.server_port}"):
        write("a", n=30, connections=1, **options)
    banned.clear()
    assert keys(write("a", n=30, **options)) == urls[:30]
    assert len(server.requests) + len(other.requests) == 31


def test_a_skipped_host_is_not_asked_and_is_reported(tmp_path, server, other):
    urls, options = listed(tmp_path, [server, other], 200)
    folder = write("a", n=50, skip_host="127.0.0.2", **options)
    assert keys(folder) == [url for url in urls if url.startswith(server.url)][:50]
    manifest = Manifest.load(folder)
    [row] = manifest.origin["hosts"]
    assert row["reasons"] == manifest.skips == {"skipped_host": row["tried"]}
    assert any("127.0.0.2" in warning for warning in manifest.origin["warnings"])
    assert other.requests == []


def test_a_resumed_job_without_the_flag_fetches_what_was_skipped(tmp_path, server, other):
    urls, options = listed(tmp_path, [server, other], 60)
    ban = {"status": 429, "Retry_After": 3600}
    guard(server, lambda _: ban if len(server.requests) == 12 else None)
    with pytest.raises(DsbError, match="asks for a wait"):
        write("a", n=30, connections=1, skip_host="127.0.0.2", **options)
    assert keys(write("a", n=30, **options)) == urls[:30]


def test_a_host_that_turns_out_to_be_major_loses_nothing_from_when_it_was_minor(
    tmp_path, server, monkeypatch
):
    monkeypatch.setattr("ffcv_dsbias.download.schedule._LOOKAHEAD", 1)
    urls, options = listed(tmp_path, [server], 20)
    ban = {"status": 429, "Retry_After": 3600}
    guard(server, lambda _: ban if len(server.requests) == 1 else None)
    with pytest.raises(DsbError, match="holds 3 of the 3 URLs"):
        write("a", n=10, connections=1, **options)
    assert keys(write("a", n=10, **options)) == urls[:10]


def test_what_was_fetched_from_a_host_is_forgotten_once_it_is_skipped(tmp_path):
    journal = Journal(tmp_path)
    journal.add([JournalEntry(number, 0, "unreadable") for number in (1, 2)])
    journal.close()
    urls = [b"http://kept/1", b"http://gone/2", b"http://gone/3"]
    candidates = pa.table({"id": pa.array([1, 2, 3], pa.uint64()), "key": urls, "file": [b""] * 3})
    Fetcher(None, Network(skip_hosts=("gone",)), None, journal).forget_skipped_hosts(candidates)
    assert journal.records["id"].tolist() == [1]


def test_wit_needs_a_contact_before_its_first_request(tmp_path, server, monkeypatch):
    monkeypatch.setattr(wikimedia, "DOMAINS", ("127.0.0.1",))
    _, options = listed(tmp_path, [server], 12)
    for text in (None, "my lab"):
        with pytest.raises(DsbError, match="--user-agent"):
            write("wit", user_agent=text, **options)
    assert server.requests == []


def test_wit_sends_the_contact_two_requests_at_a_time(tmp_path, server):
    urls, options = listed(tmp_path, [server], 24)
    inside, most = [], []

    def policy(request):
        inside.append(1)
        most.append(len(inside))
        time.sleep(0.01)
        inside.pop()
        return None if "me@example.org" in request.headers["User-Agent"] else {"status": 403}

    guard(server, policy)
    with pytest.raises(DsbError, match=r"403 Forbidden.*--user-agent"):
        write("wit", n=20, **options)
    assert keys(write("wit", n=20, user_agent="me@example.org", **options)) == urls[:20]
    assert max(most) <= 2


def test_wikimedias_bandwidth_is_shared_by_all_requests(tmp_path, server, monkeypatch):
    monkeypatch.setattr(wikimedia, "DOMAINS", ("127.0.0.1",))
    _, options = listed(tmp_path, [server], 12)
    monkeypatch.setattr(wikimedia, "BYTES_PER_SECOND", sum(map(len, server.files.values())))
    write("a", **options)
    assert server.requests[-1][1] - server.requests[0][1] > 0.7  # 10 of the 12 take 0.83 s


def test_many_hosts_and_connections_fit_a_low_limit_on_open_files(tmp_path, server):
    with ExitStack() as stack:
        servers = [stack.enter_context(Server()) for _ in range(90)]
        urls, options = listed(tmp_path, servers, 180)
        code = """
import resource, sys
from ffcv_dsbias import write
resource.setrlimit(resource.RLIMIT_NOFILE, (80, 80))
print(write("a", path=sys.argv[1], root=sys.argv[2], n=180, n_val=0, allow_private=True, workers=1))
"""
        done = python(code, options["path"], tmp_path)
    assert keys(tmp_path / done.stdout.strip()) == urls
    assert "of the 64 connections fit in the limit of 80 open files" in done.stderr


def test_a_soft_limit_on_open_files_is_raised():
    code = """
import resource
from ffcv_dsbias.download.descriptors import budget_connections
resource.setrlimit(resource.RLIMIT_NOFILE, (40, 1000))
print(*budget_connections(64, 0), resource.getrlimit(resource.RLIMIT_NOFILE)[0] > 64 + 512)
"""
    assert python(code).stdout == "64 512 True\n"


def test_running_out_of_descriptors_is_not_blamed_on_the_url(server, monkeypatch):
    def no_descriptor(*_, **__):
        raise OSError(errno.EMFILE, "Too many open files")

    client = Client(Network(allow_private=True), 1000, 0, threading.Event())
    monkeypatch.setattr(socket, "getaddrinfo", no_descriptor)
    with pytest.raises(DsbError, match=r"ran out of open files.*ulimit -n"):
        client.request(f"{server.url}/a", None)
