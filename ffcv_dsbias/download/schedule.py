"""Decides which URL to ask for next, and what to do about each reply.

URLs wait in a queue for each host, so a host that is paused or slow holds up no thread. Nothing
here reads a clock, waits or locks. Times are seconds on the caller's clock.
"""

import heapq
import itertools
import math
import re
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from ..common.errors import DsbError, printable
from . import wikimedia
from .client import UNREACHABLE, Kind, Reply
from .hosts import MAJOR_PATIENCE, TRIES, Pace, Silence, backoff
from .network import Network, host_of

THROTTLED = "throttled"
SKIPPED_HOST = "skipped_host"
_LOOKAHEAD = 50_000  # the most URLs that are held at once
_REDIRECTS = 5
# A major host has this many URLs, and this share of all. To replace them would bias the sample.
_MAJOR_URLS = 3
_MAJOR_SHARE = 0.01
_MINOR_PATIENCE = 20
# Of a URL's refusals that the state of its host does not explain:
_REFUSALS_THAT_SLOW_HOST = 3
_MOST_REFUSALS = 8
_GAPS_ALONE = 10
_WIKIMEDIA = "all of Wikimedia"


class Throttled(DsbError):
    """A host that the sample cannot do without will not serve us for now."""


@dataclass(slots=True)
class _Host:
    pace: Pace
    is_wikimedia: bool  # whether it is held to Wikimedia's limits
    urls: int = 0  # that were asked of it
    acquitted_at: float = -math.inf  # when it last served a URL that it had seemed to single out
    is_listed: bool = False  # whether it is among the ready or the resting hosts


@dataclass(slots=True)
class Download:
    """One URL on its way to an outcome."""

    id: int
    url: str  # where the redirects have led so far
    order: int
    skip: str = ""  # the reason, if it is to be skipped without a request
    is_wikimedia: bool = False
    sent_at: float = 0
    redirects: int = 0
    failures: int = 0
    refusals: int = 0
    refused_at: float = -math.inf
    host: str = ""


class Schedule:
    """The URLs that have no outcome yet, and the state of their hosts."""

    def __init__(self, network: Network, earlier: int = 0) -> None:
        """`earlier` counts the URLs that an earlier process of the same job dealt with."""
        self._network = network
        self._asked = earlier
        self._unread: Iterator[tuple[int, str]] = iter(())
        self._held = 0  # downloads that are queued, delayed or under way
        self._hosts: dict[str, _Host] = {}
        self._queues: dict[str, deque[Download]] = {}
        self._answered: set[str] = set()  # origins
        self._silences: dict[str, Silence] = {}  # by origin
        # Heaps.
        self._ready: list[tuple[int, str]] = []  # hosts, by the order of their first URL
        self._resting: list[tuple[float, str]] = []  # hosts, by the end of their wait
        self._delayed: list[tuple[float, int, Download]] = []  # URLs, by the end of their wait

    def add(self, urls: Iterable[tuple[int, str]]) -> None:
        """Add pairs of an id and a URL, once the earlier ones are done. They are read lazily."""
        self._unread = iter(urls)
        self._read_ahead()

    @property
    def is_done(self) -> bool:
        """Whether every URL has its outcome."""
        return not self._held

    @property
    def wake_at(self) -> float:
        """The time at which the next wait ends."""
        return min(
            (heap[0][0] for heap in (self._resting, self._delayed) if heap), default=math.inf
        )

    def take(self, now: float) -> Download | None:
        """Return the first download whose host may be asked now, if there is one.

        Unless it has a reason to `skip` it, the caller sends its request and then calls `settle`.
        """
        self._wake(now)
        while self._ready:
            _, name = heapq.heappop(self._ready)
            host = self._hosts[name]
            is_hopeless = self._check_hope(name, self._queues[name][0], now)
            if host.pace.is_full:
                host.is_listed = False  # until one of its requests ends
            elif host.pace.ready_at > now and not is_hopeless:
                heapq.heappush(self._resting, (host.pace.ready_at, name))
            else:
                return self._start(name, is_hopeless, now)
        return None

    def settle(self, download: Download, reply: Reply, now: float) -> bytes | str | None:
        """Take in a reply. Return the content, the reason to skip the URL, or None to go on."""
        name = download.host
        pace = self._hosts[name].pace
        pace.end()
        self._note_silence(download, reply, now)
        if reply.retry_after > 0:
            pace.hold(now + reply.retry_after)
        outcome: bytes | str | None = reply.value
        if reply.kind is Kind.SERVED:
            pace.note_served()
            if download.refusals >= _REFUSALS_THAT_SLOW_HOST:
                self._hosts[name].acquitted_at = now
        elif reply.kind is Kind.MOVED:
            outcome = self._follow(download, str(reply.value))
        elif reply.kind is Kind.REFUSED:
            outcome = self._retry_refused(download, now)
            self._check_hope(name, download, now)
        elif reply.kind in (Kind.FAILED, Kind.SILENT):
            download.failures += 1
            if download.failures < TRIES:
                self._delay(download, now + backoff(download.failures))
                outcome = None
        self._list(name)
        if outcome is not None:
            self._release()
        return outcome

    def _read_ahead(self) -> None:
        for url_id, url in itertools.islice(self._unread, _LOOKAHEAD - self._held):
            self._asked += 1
            self._held += 1
            download = Download(url_id, url, self._asked)
            self._assign_host(download)
            self._enqueue(download, place=_LOOKAHEAD)

    def _release(self) -> None:
        self._held -= 1
        self._read_ahead()

    def _assign_host(self, download: Download) -> None:
        """Give a download the host of its present URL."""
        network = self._network
        name = limited_as(download.url)
        if network.skips(download.url):
            download.skip = SKIPPED_HOST
            name = SKIPPED_HOST
        elif name == _WIKIMEDIA and network.needs_contact and not network.has_contact:
            shown = printable(host_of(download.url))
            raise DsbError(f"The list has URLs on {shown}. {wikimedia.CONTACT_REMEDY}")
        if name not in self._hosts:
            is_wikimedia = name == _WIKIMEDIA or network.needs_contact
            limit = wikimedia.REQUESTS_AT_ONCE if is_wikimedia else network.per_host
            self._hosts[name] = _Host(Pace(min(limit, network.per_host)), is_wikimedia)
        host = self._hosts[name]
        if name != download.host:
            host.urls += 1
        download.host = name
        download.is_wikimedia = host.is_wikimedia

    def _enqueue(self, download: Download, place: int) -> None:
        """Put a download in its host's queue, behind at most `place` others."""
        self._queues.setdefault(download.host, deque()).insert(place, download)
        self._list(download.host)

    def _delay(self, download: Download, until: float) -> None:
        heapq.heappush(self._delayed, (until, download.order, download))

    def _list(self, name: str) -> None:
        """Put a host among the ready ones, if it has URLs and is not listed already."""
        host = self._hosts[name]
        if name in self._queues and not host.is_listed:
            host.is_listed = True
            heapq.heappush(self._ready, (self._queues[name][0].order, name))

    def _wake(self, now: float) -> None:
        """Bring back the URLs and the hosts whose waits have ended."""
        while self._delayed and self._delayed[0][0] <= now:
            self._enqueue(heapq.heappop(self._delayed)[-1], place=0)
        while self._resting and self._resting[0][0] <= now:
            _, name = heapq.heappop(self._resting)
            self._hosts[name].is_listed = False
            self._list(name)

    def _start(self, name: str, is_hopeless: bool, now: float) -> Download:
        """Take the first download from a host's queue."""
        host = self._hosts[name]
        download = self._queues[name].popleft()
        if not self._queues[name]:
            del self._queues[name]
        host.is_listed = False
        self._list(name)
        silence = self._silences.get(_origin(download.url))
        if is_hopeless:
            download.skip = THROTTLED
        elif not download.skip and silence and not silence.take_turn(now):
            download.skip = UNREACHABLE
        if download.skip:
            self._release()
        else:
            host.pace.start(now)
            download.sent_at = now
        return download

    def _is_major(self, host: _Host) -> bool:
        return host.urls >= max(_MAJOR_URLS, _MAJOR_SHARE * self._asked)

    def _patience(self, host: _Host) -> float:
        return MAJOR_PATIENCE if self._is_major(host) else _MINOR_PATIENCE

    def _check_hope(self, name: str, download: Download, now: float) -> bool:
        """Return whether a minor host is no longer worth waiting for. For a major one, raise."""
        host = self._hosts[name]
        patience = self._patience(host)
        is_hopeless = host.pace.is_hopeless(now, patience)
        if is_hopeless and self._is_major(host):
            wait = host.pace.pause_left(now)
            fault = f"has refused every request for {patience} s"
            if wait > patience:
                fault = f"asks for a wait of {wait:,.0f} s"
            shown = printable(host_of(download.url))
            raise Throttled(
                f"{shown} {fault}. It holds {host.urls:,} of the {self._asked:,} URLs drawn so "
                "far, so replacing its images would bias the sample. Run this again later: what "
                f"was fetched is kept. To do without the host, add --skip-host {shown}."
            )
        return is_hopeless

    def _note_silence(self, download: Download, reply: Reply, now: float) -> None:
        """Keep count of the failures of a host that has never answered."""
        origin = _origin(download.url)
        if reply.answered:
            self._answered.add(origin)
            self._silences.pop(origin, None)
        elif reply.kind is not Kind.NOT_SENT and origin not in self._answered:
            silence = self._silences.setdefault(origin, Silence(now))
            silence.note(download.sent_at, now)
            if not silence.is_given_up:  # so that a moment's fault does not use up its chances
                self._hosts[download.host].pace.hold(now + backoff(2))

    def _follow(self, download: Download, url: str) -> str | None:
        """Queue a download at the URL that it has moved to, or return the reason not to."""
        if download.redirects == _REDIRECTS:
            return "too_many_redirects"
        old_host = download.host
        download.redirects += 1
        download.url = url
        self._assign_host(download)
        if download.host != old_host:  # a host may send us on to https, only to refuse us there
            self._hosts[old_host].pace.note_served()
        self._enqueue(download, place=0)
        return None

    def _retry_refused(self, download: Download, now: float) -> str | None:
        """Queue a refused download again, or return the reason to give it up."""
        host = self._hosts[download.host]
        pace = host.pace
        if host.acquitted_at > download.refused_at:  # a very slow host refuses good URLs often
            download.refusals = min(download.refusals, _REFUSALS_THAT_SLOW_HOST)
        download.refused_at = now
        if not pace.refuses_all:
            download.refusals += 1
        if download.refusals >= _MOST_REFUSALS:
            return THROTTLED
        if download.refusals > _REFUSALS_THAT_SLOW_HOST:
            # The cause seems to be this URL, so it waits alone, and longer on a slow host.
            self._delay(download, now + backoff(download.refusals) + _GAPS_ALONE * pace.gap)
        else:
            pace.note_refusal(download.id, download.sent_at, now, self._patience(host))
            # After the first pause other URLs go first, to tell a busy host from a bad URL.
            self._enqueue(download, place=0 if pace.pauses <= 1 else len(pace.refused) + 1)
        return None


def _origin(url: str) -> str:
    return f"{url.partition(':')[0].lower()}://{host_of(url)}"


def limited_as(url: str) -> str:
    """Return the name under which a URL's requests count towards the limits for a host."""
    name = re.sub(r"\.?(:80|:443|:)?$", "", host_of(url))
    return _WIKIMEDIA if wikimedia.owns(name) else name  # its limits are on all its hosts together
