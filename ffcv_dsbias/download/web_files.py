"""Reads stretches of large files over HTTP, with the patience that the downloader has for a host.

A file is resolved once, and its ranges are then asked of the address at which the redirects ended.
So a hub's resolver, which allows few requests, gets one for each shard.
"""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any, TypeVar

import requests

from ..common.errors import DsbError
from .client import Kind, Reply, passing_fault
from .hosts import MAJOR_PATIENCE, TRIES, Pace, backoff
from .network import Network, host_of

T = TypeVar("T")
_CHUNK_BYTES = 1 << 16
_LARGEST_WITHOUT_RANGES = 8 << 20
_POLL_SECONDS = 0.5
_VALIDATORS = ("ETag", "Content-MD5", "Last-Modified")


class BadStatus(Exception):
    """An answer that another try will not mend."""

    def __init__(self, status: int) -> None:
        super().__init__(f"HTTP {status}")
        self.status = status


class Changed(Exception):
    """An answer is of another version of the file than the one that was resolved."""


@dataclass(frozen=True)
class WebFile:
    """One version of a file, and the request that reaches it without a redirect.

    Attributes:
        size: Its length, if the server tells it.
        validators: Those of its headers that change with it.
        hub_etag: The digest that Hugging Face's Hub gave for it on the way, or "".
        request: The request at which the redirects ended. It has no token if it left the host.
    """

    size: int | None
    validators: dict[str, str]
    hub_etag: str
    request: requests.PreparedRequest


class WebFiles:
    """The connections for a source's files, which any number of threads may share.

    Attributes:
        stop: Setting this event cuts every wait short.
    """

    def __init__(
        self, network: Network, headers: Mapping[str, str], count: Callable[[int], None]
    ) -> None:
        """`count` is told the length of all content that arrives, even in a try that fails."""
        self.stop = threading.Event()
        self._timeout = network.timeout
        self._count = count
        self._session = requests.Session()
        self._session.headers.update({"User-Agent": network.agent_header, **headers})
        self._session.headers["Accept-Encoding"] = "identity"
        adapter = requests.adapters.HTTPAdapter(pool_maxsize=network.connections)
        for scheme in ("http://", "https://"):
            self._session.mount(scheme, adapter)
        self._settings: dict[str, Any] = {}  # the environment's proxy and certificates, by host
        self._changed = threading.Condition()  # it guards the paces
        self._paces: dict[str, Pace] = defaultdict(lambda: Pace(network.connections))

    def resolve(self, url: str) -> WebFile:
        """Follow a URL's redirects. No range is named, as the Hub would sign for that one alone."""
        return self._describe(self._request_for(url))

    def confirm(self, file: WebFile) -> None:
        """Raise Changed if the server now has another version at a file's address."""
        now = self._describe(file.request)
        _require_same(file, now.size, now.validators)

    def read_range(self, file: WebFile, start: int, stop: int) -> bytes:
        """Return a file's bytes from `start` to `stop`."""

        def read(response: requests.Response) -> bytes:
            _require_same(file, _size_of(response), _validators_of(response))
            if response.status_code == HTTPStatus.PARTIAL_CONTENT:
                if response.headers.get("Content-Range", "").startswith(f"bytes {start}-"):
                    return self._exactly(response, stop - start)
            elif file.size and file.size <= _LARGEST_WITHOUT_RANGES:  # it sends the whole file
                return self._exactly(response, file.size)[start:stop]
            raise ValueError("its server does not serve ranges, so download it")

        request = file.request.copy()
        request.headers["Range"] = f"bytes={start}-{stop - 1}"
        return self._patiently("GET", request, read)

    def read_whole(self, url: str, most: int) -> bytes | None:
        """Return a file by one request, or None if it has over `most` bytes."""

        def read(response: requests.Response) -> bytes | None:
            return None if (_size_of(response) or 0) > most else self._content(response, most)

        return self._patiently("GET", self._request_for(url), read)

    def _request_for(self, url: str) -> requests.PreparedRequest:
        return self._session.prepare_request(requests.Request("GET", url))

    def _describe(self, request: requests.PreparedRequest) -> WebFile:
        """Ask by HEAD, and by GET where that is refused or does not tell the size."""
        try:
            file = self._patiently("HEAD", request, _web_file)
            if file.size is not None:
                return file
        except BadStatus:
            pass  # an address that is signed for GET refuses a HEAD
        return self._patiently("GET", request, _web_file)

    def _exactly(self, response: requests.Response, length: int) -> bytes:
        content = self._content(response, length)
        if content is None or len(content) < length:
            raise requests.ConnectionError("the answer has another length than was asked for")
        return content

    def _content(self, response: requests.Response, most: int) -> bytes | None:
        content = bytearray()
        try:
            for chunk in response.iter_content(_CHUNK_BYTES):
                content += chunk
                if len(content) > most:
                    return None
        finally:
            self._count(max(response.raw.tell(), len(content)))
        return bytes(content)

    def _patiently(
        self, method: str, request: requests.PreparedRequest, read: Callable[[Any], T]
    ) -> T:
        """Send a request until `read` has its answer, or raise ConnectionError.

        A refusal pauses every thread's requests to that host, and is waited out. Any other fault
        that may pass gets a few tries.
        """
        request = request.copy()
        request.method = method
        host = host_of(request.url or "")
        failures = 0
        while True:
            sent_at = self._wait_for_turn(host)
            fault = None
            try:
                with self._send(request, host) as response:
                    fault = passing_fault(response.status_code, response.headers)
                    if not (fault or response.ok):
                        raise BadStatus(response.status_code)
                    if not fault:
                        return read(response)
            except requests.RequestException as error:  # whose text may hold a signed address
                fault = Reply(Kind.FAILED, type(error).__name__)
            finally:
                self._end_turn(host, fault, sent_at)
            if fault.kind is not Kind.REFUSED:
                failures += 1
                if failures == TRIES:
                    raise ConnectionError(f"{TRIES} tries failed, the last as {fault.value!s}")
                self.stop.wait(backoff(failures))

    def _send(self, request: requests.PreparedRequest, host: str) -> requests.Response:
        if host not in self._settings:  # reading them for each range would double its cost
            self._settings[host] = self._session.merge_environment_settings(
                str(request.url), {}, stream=True, verify=None, cert=None
            )
        response = self._session.send(request, timeout=self._timeout, **self._settings[host])
        if request.method == "HEAD":
            response.raw.drain_conn()  # which frees the connection for the next request
        return response

    def _wait_for_turn(self, host: str) -> float:
        """Wait until a host may get a request, and return the time then."""
        with self._changed:
            pace = self._paces[host]
            while not self.stop.is_set():
                now = time.monotonic()
                if pace.is_hopeless(now, MAJOR_PATIENCE):
                    raise ConnectionError(f"{host} refuses requests for over {MAJOR_PATIENCE} s")
                if not pace.is_full and now >= pace.ready_at:
                    pace.start(now)
                    return now
                wait = _POLL_SECONDS if pace.is_full else pace.ready_at - now
                self._changed.wait(min(wait, _POLL_SECONDS))
        raise DsbError("The reading was stopped. Run this again to go on.")

    def _end_turn(self, host: str, fault: Reply | None, sent_at: float) -> None:
        now = time.monotonic()
        with self._changed:
            pace = self._paces[host]
            pace.end()
            if fault is None:
                pace.note_served()
            else:
                pace.hold(now + fault.retry_after)
                if fault.kind is Kind.REFUSED:
                    pace.note_refusal(0, sent_at, now, MAJOR_PATIENCE)
            self._changed.notify_all()


def _web_file(response: requests.Response) -> WebFile:
    from_hub = [hop.headers for hop in (*response.history, response)]
    etags = [h.get("X-Linked-Etag") or h.get("ETag") for h in from_hub if "X-Repo-Commit" in h]
    hub_etag = next(filter(None, etags), "").removeprefix("W/").strip('"')
    return WebFile(_size_of(response), _validators_of(response), hub_etag, response.request)


def _size_of(response: requests.Response) -> int | None:
    """Return the length of the whole file of which an answer tells."""
    if response.headers.get("Content-Encoding", "identity") != "identity":
        return None
    is_part = response.status_code == HTTPStatus.PARTIAL_CONTENT
    told = response.headers.get("Content-Range" if is_part else "Content-Length", "")
    length = told.rpartition("/")[2]
    return int(length) if length.isdecimal() else None


def _validators_of(response: requests.Response) -> dict[str, str]:
    return {name: response.headers[name] for name in _VALIDATORS if name in response.headers}


def _require_same(file: WebFile, size: int | None, validators: dict[str, str]) -> None:
    """Raise Changed if an answer's size, or else its ETag or time, is not the file's."""
    name = "ETag" if "ETag" in file.validators else "Last-Modified"
    known = file.validators.get(name)
    if size not in (None, file.size) or (known and validators.get(name, known) != known):
        raise Changed
