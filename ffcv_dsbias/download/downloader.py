"""Downloads lists of URLs, politely, in any number of threads."""

import threading
import time
from collections.abc import Iterable, Iterator

from ..common.errors import DsbError, Unusable, printable
from . import wikimedia
from .client import UNREACHABLE, Client, Reply
from .descriptors import budget_connections
from .network import Network, host_of
from .schedule import Download, Schedule

FORBIDDEN = "http_403"
_POLL_SECONDS = 0.5
_OUTAGE = 500  # URLs in a row with no answer, which no amount of link rot explains
# So many answers of 403, and such a share of all answers, mean that the fault is the User-Agent.
_FORBIDDEN_ANSWERS = 10
_FORBIDDEN_SHARE = 0.9


class Outage(DsbError):
    """The fault is at our end, so the URLs that failed deserve another try."""


class ContactNeeded(DsbError):
    """The requests are turned away for want of a contact in the User-Agent."""


class Downloader:
    """Downloads within the limits of a `Network`. Setting `stop` cuts its waits short.

    Attributes:
        connections: How many threads may draw on `outcomes` at once.
        unanswered: The ids of the URLs that were unreachable since the last answer from any host.
    """

    def __init__(
        self,
        network: Network,
        most_bytes: int,
        stop: threading.Event,
        reserved_files: int = 0,
        earlier: int = 0,
    ) -> None:
        """Leave `reserved_files` descriptors free. `earlier` counts a resumed job's URLs."""
        budget = budget_connections(network.connections, reserved_files)
        self.connections = budget.active
        self.unanswered: list[int] = []
        self._stop = stop
        self._client = Client(network, most_bytes, budget.idle, stop)
        self._bandwidth = wikimedia.Bandwidth()
        self._lacks_contact = network.needs_contact and not network.has_contact
        self._changed = threading.Condition()  # it guards all that follows
        self._schedule = Schedule(network, earlier)
        self._answers = 0
        self._answers_before_batch = 0
        self._forbidden = 0
        self._silent_in_a_row = 0  # those of `unanswered` whose hosts were not given up
        self._last_unanswered = ""
        self._has_outage = False

    def close(self) -> None:
        """Close every connection."""
        self._client.close()

    def begin(self, urls: Iterable[tuple[int, str]]) -> None:
        """Start on a batch of pairs of an id and a URL. The last batch must be done."""
        with self._changed:
            self._answers_before_batch = self._answers
            self._schedule.add(urls)

    def outcomes(self) -> Iterator[tuple[int, bytes | Unusable]]:
        """Download from the batch until it is done, and yield ids with their content or failure.

        Each thread calls this once, and each URL comes out in one of them.
        """
        while download := self._next():
            outcome = download.skip or self._request(download)
            if outcome is not None:
                yield download.id, Unusable(outcome) if isinstance(outcome, str) else outcome

    def _next(self) -> Download | None:
        """Wait for a download that may start. Return None at the end of the batch."""
        with self._changed:
            try:
                while not self._stop.is_set():
                    if self._schedule.is_done:
                        self._check_batch()
                        break
                    now = time.monotonic()
                    if download := self._schedule.take(now):
                        if download.skip == UNREACHABLE:
                            self._note_unanswered(download)
                        return download
                    self._changed.wait(min(self._schedule.wake_at - now, _POLL_SECONDS))
                return None
            finally:
                self._changed.notify()  # each thread wakes the next, which may find work too

    def _request(self, download: Download) -> bytes | str | None:
        """Send one request. Return the content, the reason to skip the URL, or None to go on."""
        bandwidth = self._bandwidth if download.is_wikimedia else None
        reply = self._client.request(download.url, bandwidth)
        with self._changed:
            self._changed.notify()
            outcome = self._schedule.settle(download, reply, time.monotonic())
            if reply.answered:
                self._note_answer(reply)
            elif outcome == UNREACHABLE:
                self._note_unanswered(download)
                self._silent_in_a_row += 1
                if self._silent_in_a_row >= _OUTAGE:
                    raise self._outage()
            return outcome

    def _note_answer(self, reply: Reply) -> None:
        self._answers += 1
        if not self._has_outage:
            self.unanswered.clear()
            self._silent_in_a_row = 0
        if self._lacks_contact and isinstance(reply.value, str) and reply.value == FORBIDDEN:
            self._forbidden += 1
            if self._forbidden >= max(_FORBIDDEN_ANSWERS, _FORBIDDEN_SHARE * self._answers):
                raise ContactNeeded(
                    f"{self._forbidden} of {self._answers} requests were answered with 403 "
                    f"Forbidden. {wikimedia.CONTACT_REMEDY}"
                )

    def _note_unanswered(self, download: Download) -> None:
        self.unanswered.append(download.id)
        self._last_unanswered = download.url

    def _check_batch(self) -> None:
        """Raise Outage if a batch ended with no answer at all, its hosts having been given up."""
        if self._answers == self._answers_before_batch and len(self.unanswered) >= _OUTAGE:
            raise self._outage()

    def _outage(self) -> Outage:
        self._has_outage = True
        url = self._last_unanswered
        return Outage(
            f"At least {_OUTAGE} URLs in a row were unreachable, the last {url!r}. Check the "
            "network and HTTPS_PROXY, and run this again: what was fetched is kept. If that host "
            f"is gone for good, add --skip-host {printable(host_of(url))}."
        )
