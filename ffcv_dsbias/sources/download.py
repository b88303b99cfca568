"""Fetches one URL at a time, politely, from any number of threads."""

import email.utils
import re
import socket
import threading
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import urljoin

import urllib3

from ..errors import DsbError, Unusable
from ..version import VERSION
from .addresses import pool_manager, public_addresses

UNREACHABLE = "unreachable"
_AGENT = "ffcv-dsbias"
_HEADERS = {"User-Agent": f"{_AGENT}/{VERSION} (research sampling)", "Accept": "image/*, */*;q=0.5"}
_OPT_OUTS = {"noai", "noimageai", "noindex", "noimageindex", "none"}
_RULES_WITH_VALUES = {"unavailable_after", "max-snippet", "max-image-preview", "max-video-preview"}
_TRIES, _REDIRECTS, _LONGEST_WAIT, _FIRST_WAIT = 3, 5, 300, 0.5
_OUTAGE = 500  # URLs in a row with no answer, which no amount of link rot explains


@dataclass(frozen=True)
class Network:
    connections: int = 64
    per_host: int = 4
    timeout: int = 20
    allow_private: bool = False


class Outage(DsbError):
    """The fault is at our end, so the URLs that failed deserve another try."""


class _TryAgain(Unusable): ...


class _Hosts:
    """Limits the requests to each host, and holds all of them back when it asks."""

    def __init__(self, limit: int, stop: threading.Event) -> None:
        self._limit, self._stop, self._changed = limit, stop, threading.Condition()
        self._busy: dict[str, int] = {}
        self._not_before: dict[str, float] = {}

    def pause(self, host: str, seconds: float) -> None:
        with self._changed:
            self._not_before[host] = max(self._not_before.get(host, 0), time.monotonic() + seconds)

    @contextmanager
    def turn(self, host: str) -> Iterator[None]:
        with self._changed:
            while (wait := self._not_before.get(host, 0) - time.monotonic()) > 0 or (
                self._busy.get(host, 0) >= self._limit
            ):
                if wait > _LONGEST_WAIT or self._stop.is_set():
                    raise Unusable("throttled")
                self._changed.wait(min(wait, 0.5) if wait > 0 else 0.5)
            self._busy[host] = self._busy.get(host, 0) + 1
        try:
            yield
        finally:
            with self._changed:
                if left := self._busy.pop(host) - 1:
                    self._busy[host] = left
                self._changed.notify_all()


class Downloader:
    def __init__(self, network: Network, most_bytes: int, stop: threading.Event) -> None:
        self._network, self._most_bytes, self._stop = network, most_bytes, stop
        self._hosts, self._unanswered = _Hosts(network.per_host, stop), 0
        self._proxies = urllib.request.getproxies()
        sizes = not network.allow_private, 4 * network.connections, network.per_host
        try:
            proxies = {None, *map(self._proxies.get, ("http", "https"))}
            self._managers = {proxy: pool_manager(proxy, *sizes) for proxy in proxies}
        except urllib3.exceptions.HTTPError as error:
            raise DsbError(
                f"The proxy cannot be used ({error}). Set HTTPS_PROXY to an http:// one."
            ) from None

    def close(self) -> None:
        for manager in self._managers.values():
            manager.clear()

    def get(self, url: str) -> bytes:
        """Raises Unusable with the reason."""
        for attempt in range(1, _TRIES + 1):
            try:
                return self._follow(url)
            except Unusable as failure:
                reason = str(failure)
                if not isinstance(failure, _TryAgain) or attempt == _TRIES:
                    break
                self._stop.wait(_FIRST_WAIT * 2 ** (attempt - 1))
        self._unanswered += reason == UNREACHABLE
        if self._unanswered >= _OUTAGE:
            raise Outage(
                f"{_OUTAGE} URLs in a row were unreachable, the last {url!r}. Check the network "
                "and HTTPS_PROXY, and run this again: what was fetched is kept."
            )
        raise Unusable(reason)

    def _follow(self, url: str) -> bytes:
        for _ in range(_REDIRECTS + 1):
            try:
                parts = urllib3.util.parse_url(url)
                if parts.scheme not in ("http", "https") or not parts.host:
                    raise Unusable("not_http")
                with self._hosts.turn(parts.host):
                    answer = self._request(url, parts)
                if isinstance(answer, bytes):
                    return answer
                url = urljoin(url, answer)
            except ValueError:
                raise Unusable("not_http") from None
            except (OSError, urllib3.exceptions.HTTPError) as error:
                causes = error, error.__cause__, error.__context__
                lasting = socket.gaierror | urllib3.exceptions.SSLError
                final = any(isinstance(cause, lasting) for cause in causes)
                raise (Unusable if final else _TryAgain)(UNREACHABLE) from None
        raise Unusable("too_many_redirects")

    def _request(self, url: str, parts: Any) -> bytes | str:
        """The content, or where it has moved."""
        proxy = (
            None if urllib.request.proxy_bypass(parts.netloc) else self._proxies.get(parts.scheme)
        )
        if proxy and not self._network.allow_private:
            with suppress(OSError):  # behind a proxy, outside names often do not resolve
                public_addresses(parts.host, parts.port or 0)
        limit = self._network.timeout
        deadline = time.monotonic() + 3 * limit
        options = {"timeout": limit, "retries": False, "redirect": False, "preload_content": False}
        response = self._managers[proxy].request("GET", url, headers=_HEADERS, **options)
        self._unanswered = 0
        try:
            if location := response.get_redirect_location():
                return location
            self._check(response, parts.host)
            content = bytearray()
            while chunk := response.read1(1 << 16):
                content += chunk
                if len(content) > self._most_bytes:
                    raise Unusable("too_large")
                if time.monotonic() > deadline or self._stop.is_set():
                    raise Unusable("too_slow")
            return bytes(content)
        finally:
            if not response.isclosed():  # the connection is still in the middle of an answer
                response.close()
            response.release_conn()

    def _check(self, response: Any, host: str) -> None:
        status = response.status
        if status in (408, 429, 500, 502, 503, 504):
            self._hosts.pause(host, _seconds_in(response.headers.get("Retry-After", "")))
            raise _TryAgain(f"http_{status}")
        if status != 200:
            raise Unusable(f"http_{status}")
        if any(map(opts_out, response.headers.getlist("X-Robots-Tag"))):
            raise Unusable("opted_out")
        if (response.length_remaining or 0) > self._most_bytes:
            raise Unusable("too_large")


def _seconds_in(retry_after: str) -> float:
    if re.fullmatch(r"\d{1,9}(\.\d+)?", retry_after.strip()):
        return float(retry_after)
    try:
        return email.utils.mktime_tz(email.utils.parsedate_tz(retry_after)) - time.time()  # type: ignore[arg-type]
    except (TypeError, ValueError, OverflowError):
        return 0


def opts_out(header: str) -> bool:
    """A rule after `name:` is for that robot alone."""
    for_us = True
    for part in header.lower().split(","):
        name, colon, rule = (text.strip() for text in part.partition(":"))
        if name in _RULES_WITH_VALUES:
            continue
        if colon:
            for_us = name in (_AGENT, "*")
        if for_us and (rule if colon else name) in _OPT_OUTS:
            return True
    return False
