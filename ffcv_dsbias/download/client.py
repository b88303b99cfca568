"""Sends one HTTP request, from any thread, and says what came of it."""

import socket
import threading
import time
import urllib.request
from collections.abc import Mapping
from contextlib import suppress
from enum import Enum, auto
from typing import Any, NamedTuple

import urllib3

from ..common.errors import DsbError, Unusable
from .addresses import IdleConnections, pool_manager, public_addresses
from .descriptors import raise_if_exhausted
from .headers import limit_reset, opts_out, redirect_target, seconds_to_wait
from .network import Network
from .wikimedia import Bandwidth

UNREACHABLE = "unreachable"
_PASSING_STATUSES = (408, 500, 502, 503, 504)
_CHUNK_BYTES = 1 << 16


class Kind(Enum):
    """The ways in which a request can end."""

    SERVED = auto()  # the host's last word on the URL, be it an image or a 404
    MOVED = auto()
    REFUSED = auto()  # the host wants fewer requests
    FAILED = auto()  # the answer is an error that may pass, or it broke off
    SILENT = auto()  # there was no answer
    NO_SUCH_HOST = auto()  # its name or its certificate is bad, which another try will not mend
    NOT_SENT = auto()


class Reply(NamedTuple):
    """What came of one request."""

    kind: Kind
    value: bytes | str  # the content, the URL that it has moved to, or the reason to skip it
    retry_after: float = 0  # seconds

    @property
    def answered(self) -> bool:
        """Whether the host was heard from."""
        return self.kind in (Kind.SERVED, Kind.MOVED, Kind.REFUSED, Kind.FAILED)


def passing_fault(status: int, headers: Mapping[str, str]) -> Reply | None:
    """Return the reply for a status that calls for another try, or None for any other."""
    if status != 429 and status not in _PASSING_STATUSES:
        return None
    retry_after = headers.get("Retry-After") or limit_reset(headers.get("RateLimit", ""))
    is_refusal = status == 429 or (status == 503 and retry_after)
    kind = Kind.REFUSED if is_refusal else Kind.FAILED
    return Reply(kind, f"http_{status}", seconds_to_wait(retry_after))


class Client:
    """The connections of a download, of which up to `idle` stay open between requests."""

    def __init__(self, network: Network, most_bytes: int, idle: int, stop: threading.Event) -> None:
        self._network = network
        self._most_bytes = most_bytes
        self._stop = stop
        self._headers = {"User-Agent": network.agent_header, "Accept": "image/*, */*;q=0.5"}
        self._proxies = urllib.request.getproxies()
        self._idle = IdleConnections(idle)
        public_only = not network.allow_private
        hosts = 4 * network.connections  # that have a pool
        try:
            proxies = {None, *map(self._proxies.get, ("http", "https"))}
            self._managers = {
                proxy: pool_manager(proxy, public_only, hosts, network.per_host, self._idle)
                for proxy in proxies
            }
        except urllib3.exceptions.HTTPError as error:
            raise DsbError(
                f"The proxy cannot be used ({error}). Set HTTPS_PROXY to an http:// one."
            ) from None

    def close(self) -> None:
        """Close every connection."""
        self._idle.close()
        for manager in self._managers.values():
            manager.clear()

    def request(self, url: str, bandwidth: Bandwidth | None) -> Reply:
        """Ask for a URL once, and read its content no faster than `bandwidth` allows."""
        deadline = time.monotonic() + 3 * self._network.timeout
        try:
            response = self._send(url)
        except Unusable as reason:
            return Reply(Kind.NOT_SENT, str(reason))
        except ValueError:
            return Reply(Kind.NOT_SENT, "not_http")
        except (OSError, urllib3.exceptions.HTTPError) as error:
            causes = _causes(error)
            raise_if_exhausted(causes)
            lasting = socket.gaierror | urllib3.exceptions.SSLError
            is_lasting = any(isinstance(cause, lasting) for cause in causes)
            return Reply(Kind.NO_SUCH_HOST if is_lasting else Kind.SILENT, UNREACHABLE)
        try:
            return self._judge(url, response) or self._read(response, deadline, bandwidth)
        except ValueError:  # from a Location that is no URL
            return Reply(Kind.SERVED, "not_http")
        except (OSError, urllib3.exceptions.HTTPError):
            return Reply(Kind.FAILED, UNREACHABLE)
        finally:
            if not response.isclosed():  # the connection is still in the middle of an answer
                response.close()
            response.release_conn()

    def _send(self, url: str) -> Any:
        """Return the response to a GET, with its body unread."""
        parts = urllib3.util.parse_url(url)
        if parts.scheme not in ("http", "https") or not parts.host:
            raise Unusable("not_http")
        proxy = self._proxies.get(parts.scheme)
        if proxy and urllib.request.proxy_bypass(parts.netloc or ""):  # which reads the environment
            proxy = None
        if proxy and not self._network.allow_private:
            with suppress(OSError):  # behind a proxy, outside names often do not resolve
                public_addresses(parts.host, parts.port or 0)
        return self._managers[proxy].request(
            "GET",
            url,
            headers=self._headers,
            timeout=self._network.timeout,
            retries=False,
            redirect=False,
            preload_content=False,
        )

    def _judge(self, url: str, response: Any) -> Reply | None:
        """Return the reply if the status and the headers settle it, or None to read the body."""
        location = response.get_redirect_location()
        if location:
            return Reply(Kind.MOVED, redirect_target(url, location))
        status = response.status
        if fault := passing_fault(status, response.headers):
            return fault
        if status != 200:
            return Reply(Kind.SERVED, f"http_{status}")
        if any(map(opts_out, response.headers.getlist("X-Robots-Tag"))):
            return Reply(Kind.SERVED, "opted_out")
        if (response.length_remaining or 0) > self._most_bytes:
            return Reply(Kind.SERVED, "too_large")
        return None

    def _read(self, response: Any, deadline: float, bandwidth: Bandwidth | None) -> Reply:
        content = bytearray()
        while chunk := response.read1(_CHUNK_BYTES):
            content += chunk
            if len(content) > self._most_bytes:
                return Reply(Kind.SERVED, "too_large")
            if bandwidth:
                wait = bandwidth.spend(len(chunk))
                self._stop.wait(wait)
                deadline += wait  # our own slowness is not the host's
            if time.monotonic() > deadline or self._stop.is_set():
                return Reply(Kind.SERVED, "too_slow")
        return Reply(Kind.SERVED, bytes(content))


def _causes(error: BaseException) -> list[BaseException]:
    """Return an error and those that led to it."""
    causes = [error]
    while (cause := causes[-1].__cause__ or causes[-1].__context__) and cause not in causes:
        causes.append(cause)
    return causes
