import email.utils
import threading
import time

import pytest

from ffcv_dsbias import DsbError, write
from ffcv_dsbias.download import addresses, downloader, hosts, schedule
from ffcv_dsbias.download.downloader import Downloader
from ffcv_dsbias.download.headers import opts_out
from ffcv_dsbias.download.network import Network
from ffcv_dsbias.store.manifest import Manifest
from ffcv_dsbias.writer.scan.ranking import rank_of

from servers import Server
from support import jpeg_of, keys, picture


@pytest.fixture(autouse=True)
def _short_waits(monkeypatch):
    monkeypatch.setattr(hosts, "FIRST_PAUSE", 0.001)


def get(url, most_bytes=1000, **options):
    downloader = Downloader(
        Network(**{"allow_private": True, **options}), most_bytes, threading.Event()
    )
    try:
        downloader.begin([(0, url)])
        [(_, outcome)] = downloader.outcomes()
        return outcome if isinstance(outcome, bytes) else str(outcome)
    finally:
        downloader.close()


def listed(tmp_path, server, count):
    server.files = {f"/{i}.jpg": jpeg_of(picture(i, 16, 16 + i % 40)) for i in range(count)}
    urls = sorted((server.url + path for path in server.files), key=lambda url: rank_of(0, url))
    (tmp_path / "urls.txt").write_text("\n".join(sorted(urls)))
    return urls, {"path": tmp_path / "urls.txt", "root": tmp_path, "allow_private": True}


def test_only_the_sample_is_fetched_and_failures_are_topped_up(tmp_path, server):
    urls, options = listed(tmp_path, server, 200)
    paths = [url.removeprefix(server.url) for url in urls]
    del server.files[paths[1]]
    server.files[paths[2]] = b"<html>Moved on</html>"
    server.files[paths[3]] = server.files[paths[0]]
    server.files[paths[-1]] = lambda request: request.answer(X_Robots_Tag="noai")
    folder = write("a", n=20, n_val=4, per_host=2, **options)
    assert keys(folder) == [urls[0], *urls[4:23], *urls[-2:-6:-1]]
    assert sorted(server.paths()) == sorted(paths[:23] + paths[-5:])
    assert Manifest.load(folder).skips == {
        "duplicate": 1,
        "http_404": 1,
        "opted_out": 1,
        "unreadable": 1,
    }
    assert len({client for *_, client in server.requests}) <= 4  # two, and two that were dropped


def test_a_ranking_that_runs_out_is_scanned_again_and_nothing_is_fetched_twice(
    tmp_path, server, monkeypatch
):
    urls, options = listed(tmp_path, server, 60)
    for url in urls[:20]:
        del server.files[url.removeprefix(server.url)]
    monkeypatch.setattr("ffcv_dsbias.writer.sizes.Sizes.to_keep", lambda *_: {"train": 4, "val": 4})
    assert keys(write("a", n=3, n_val=1, **options)) == [*urls[20:23], urls[-1]]
    assert len(set(server.paths())) == len(server.paths())


def test_a_host_gets_no_more_requests_at_once_than_allowed(tmp_path, server):
    _, options = listed(tmp_path, server, 24)
    inside, most = [], []

    def slowly(data):
        def answer(request):
            inside.append(1)
            most.append(len(inside))
            time.sleep(0.03)
            inside.pop()
            request.answer(200, data)

        return answer

    server.files = {path: slowly(data) for path, data in server.files.items()}
    write("a", per_host=3, **options)
    assert 1 < max(most) <= 3


@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_is_honoured(server, as_date):
    def wait():
        return email.utils.formatdate(time.time() + 1.6, usegmt=True) if as_date else 0.5

    answers = iter([(429, b""), (503, b""), (200, b"image")])
    server.files["/a"] = lambda r: r.answer(
        *next(answers), Retry_After=wait() if len(server.requests) == 1 else ""
    )
    assert get(f"{server.url}/a") == b"image"
    assert server.requests[1][1] - server.requests[0][1] >= 0.5


def test_each_kind_of_bad_answer_has_its_reason(server):
    def endless(request):
        request.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        while True:
            request.wfile.write(bytes(500))

    def cut_short(request):
        request.answer(200, b"part", Content_Length=99)
        request.close_connection = True

    server.files = {
        "/large": lambda request: request.answer(Content_Length=10**12),
        "/endless": endless,
        "/short": cut_short,
        "/loop": lambda request: request.answer(302, Location="/loop"),
        "/file": lambda request: request.answer(302, Location="file:///notes.jpg"),
        "/busy": lambda request: request.answer(500),
        "/away": lambda request: request.answer(429, Retry_After=86400),
        "/moved": lambda request: request.answer(301, Location="a b"),
        "/a%20b": b"image",
    }
    assert [get(server.url + path) for path in list(server.files)[:-1]] == [
        *("too_large", "too_large", "unreachable", "too_many_redirects", "not_http", "http_500"),
        *("throttled", b"image"),
    ]
    assert server.paths().count("/busy") == 3


@pytest.mark.parametrize(
    ("start", "reason"),
    [
        (None, "unreachable"),
        (b"HTTP/1.1 200 OK\r\nA: ", "unreachable"),
        (b"HTTP/1.1 200 OK\r\n\r\n", "too_slow"),
    ],
)
def test_silence_and_dripping_time_out(server, start, reason):
    def drip(request):
        request.wfile.write(start or b"")
        for _ in range(500):
            time.sleep(0.02)
            request.wfile.write(b"x" if start else b"")

    server.files["/a"] = drip
    assert get(f"{server.url}/a", timeout=0.3) == reason


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        ("NoAI", True),
        ("nofollow, noindex", True),
        ("ffcv-dsbias: noimageai", True),
        ("unavailable_after: 25 Jun 2030, noimageindex", True),
        ("unavailable_after: Friday, 25-Jun-30 15:00:00 PST, noimageai", True),
        ("unavailable_after: June 25, 2030 15:00, noai", True),
        ("otherbot: unavailable_after: Fri, 25 Jun 2030 15:00:00 GMT, noai", False),
        ("otherbot: nofollow, noindex", False),
        ("all, max-image-preview: none", False),
    ],
)
def test_opt_outs_are_those_meant_for_us(header, expected):
    assert opts_out(header) is expected


@pytest.mark.parametrize(
    ("location", "path"),
    [
        ("/café/a%20b?q=é".encode(), "/caf%C3%A9/a%20b?q=%C3%A9"),
        ("/voilà".encode(), "/voil%C3%A0"),
        ("/café".encode("latin-1"), "/caf%E9"),
    ],
)
def test_a_redirect_keeps_the_raw_bytes_of_its_location(server, location, path):
    server.files = {"/a": lambda r: r.answer(301, Location=location.decode("latin-1")), path: b"ok"}
    assert get(f"{server.url}/a") == b"ok"


def test_which_addresses_are_public():
    """Only classified: nothing is contacted."""
    private = "127.0.0.9 10.1.2.3 172.16.0.1 192.168.1.1 169.254.7.7 100.64.0.1 0.0.0.0 224.0.0.1"
    private += " ::1 :: fe80::1%eth0 fd00::1 fec0::1 ::ffff:10.0.0.1 64:ff9b::a00:1 2002:a00:1::"
    assert not any(map(addresses.is_public, private.split()))
    assert all(map(addresses.is_public, ["93.184.216.34", "2606:2800::1", "64:ff9b::5db8:d822"]))


def test_private_addresses_need_the_flag_however_they_are_written(tmp_path, server):
    for host in ("localhost", "2130706433", "0x7f.1"):
        assert get(f"http://{host}:{server.server_port}/", allow_private=False) == "private_address"
    _, options = listed(tmp_path, server, 6)
    with pytest.raises(DsbError, match=r"6 private_address.*--allow-private"):
        write("a", **{**options, "allow_private": False})
    assert server.requests == []


def test_a_redirect_cannot_reach_a_private_address(server, monkeypatch):
    monkeypatch.setattr(addresses, "is_public", lambda address: address == "127.0.0.1")
    with Server("127.0.0.2") as inner:
        server.files = {"/a": lambda r: r.answer(302, Location=f"{inner.url}/b"), "/c": b"fine"}
        found = [get(server.url + path, allow_private=False) for path in ("/a", "/c")]
        assert found == ["private_address", b"fine"] and inner.requests == []


def test_a_proxy_is_used_though_it_is_private_and_targets_are_still_checked(server, monkeypatch):
    with Server("127.0.0.2") as proxy:
        for name in ("HTTPS_PROXY", "HTTP_PROXY"):
            monkeypatch.setenv(name, proxy.url.replace("//", "//me:secret@"))
        proxy.files[f"{server.url}/a"] = lambda r: r.answer(
            200, r.headers["Proxy-Authorization"].encode()
        )
        assert get(f"{server.url}/a", allow_private=False) == "private_address"
        monkeypatch.setattr(addresses, "is_public", lambda address: address == "127.0.0.1")
        assert get(f"{server.url}/a", allow_private=False) == b"Basic bWU6c2VjcmV0"
        get(server.url.replace("http", "https"), allow_private=False)
        assert proxy.paths()[1] == server.url.removeprefix("http://") and server.requests == []


def test_an_outage_stops_the_job_and_costs_no_url(tmp_path, server, monkeypatch):
    monkeypatch.setattr(downloader, "_OUTAGE", 5)
    monkeypatch.setattr("ffcv_dsbias.writer.staging._WORTH_KEEPING", 0)
    urls, options = listed(tmp_path, server, 40)
    files, server.files = (
        server.files,
        dict.fromkeys(server.files, lambda r: r.connection.shutdown(2)),
    )
    with pytest.raises(DsbError, match="5 URLs in a row were unreachable"):
        write("a", n=10, n_val=0, connections=2, **options)
    server.files = files
    assert keys(write("a", n=10, n_val=0, **options)) == urls[:10]


def test_an_outage_forgets_only_its_own_failures(tmp_path, server, monkeypatch):
    monkeypatch.setattr(downloader, "_OUTAGE", 3)
    monkeypatch.setattr(schedule, "TRIES", 1)
    monkeypatch.setattr("ffcv_dsbias.writer.staging._WORTH_KEEPING", 0)
    urls, options = listed(tmp_path, server, 40)
    paths = [url.removeprefix(server.url) for url in urls]
    files = server.files | dict.fromkeys(paths[1:8:2], lambda r: r.connection.shutdown(2))
    server.files = files | dict.fromkeys(paths[9:], lambda r: r.connection.shutdown(2))
    with pytest.raises(DsbError, match="3 URLs in a row were unreachable"):
        write("a", n=15, n_val=0, connections=1, **options)
    server.files = files
    folder = write("a", n=15, n_val=0, connections=1, **options)
    assert keys(folder) == urls[0:8:2] + urls[8:19]
