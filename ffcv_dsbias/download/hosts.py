"""What we remember about a host: how fast it may be asked, and whether it answers at all.

Nothing here reads a clock or waits. Times are seconds on the caller's clock.
"""

import math
from dataclasses import dataclass, field

TRIES = 3  # of a request that gets no answer, or an error that may pass
MAJOR_PATIENCE = 300  # with the refusals of a host that the sample cannot do without
FIRST_PAUSE = 0.5
LONGEST_PAUSE = 30
_FIRST_GAP = 0.02
_GAP_GROWTH = 1.5
_GAP_DECAY = 0.98
_URLS_TO_BLAME_HOST = 3
_SILENCES = 6
_PROBE_INTERVAL = 60


def backoff(failures: int) -> float:
    """Return the seconds to wait after some failures in a row. Each one doubles the wait."""
    return min(FIRST_PAUSE * 2 ** min(failures - 1, 30), LONGEST_PAUSE)


@dataclass(slots=True)
class Pace:
    """When one host may get its next request.

    A refusal pauses the host and widens the gap between its requests. Each answer that is not a
    refusal narrows the gap, so it settles near the host's own limit.
    """

    limit: int  # on requests at once
    busy: int = 0
    gap: float = 0
    _started_at: float = -math.inf
    _paused_at: float = -math.inf
    _paused_until: float = -math.inf
    # Since the host last served a URL:
    pauses: int = 0
    refused: set[int] = field(default_factory=set)  # the ids of the URLs
    _waited: float = 0  # the length of the pauses before the latest

    @property
    def is_full(self) -> bool:
        """Whether a request must end before another starts. A refusing host gets one at a time."""
        return self.busy >= (1 if self.pauses else self.limit)

    @property
    def ready_at(self) -> float:
        """The earliest time for the next request."""
        return max(self._paused_until, self._started_at + self.gap)

    @property
    def refuses_all(self) -> bool:
        """Whether so many URLs were refused in a row that the cause is not in any one of them."""
        return len(self.refused) >= _URLS_TO_BLAME_HOST

    def start(self, now: float) -> None:
        """Count a request as begun."""
        self.busy += 1
        self._started_at = now

    def end(self) -> None:
        """Count a request as ended."""
        self.busy -= 1

    def hold(self, until: float) -> None:
        """Start no request before a time."""
        self._paused_until = max(self._paused_until, until)

    def note_served(self) -> None:
        """Speed up a little, after an answer that is not a refusal."""
        self.gap *= _GAP_DECAY
        self.pauses = 0
        self.refused.clear()
        self._waited = 0

    def note_refusal(self, url_id: int, sent_at: float, now: float, patience: float) -> None:
        """Pause and slow down. The last pause ends when `patience` does, for a last try."""
        self.refused.add(url_id)
        if sent_at < self._paused_at:  # it was under way when another was refused
            return
        if self.pauses:
            self._waited += self._paused_until - self._paused_at
        self.pauses += 1
        pause = backoff(self.pauses)
        # A host that refuses at random, whatever the pace, must not widen the gap without end.
        widest = max(self.gap, pause)
        self.gap = min(max(self.gap * _GAP_GROWTH, _FIRST_GAP), widest)
        if self._waited < patience:
            pause = min(pause, max(patience - self._waited, FIRST_PAUSE))
        self._paused_at = now
        self.hold(now + pause)

    def pause_left(self, now: float) -> float:
        """Return the seconds for which the host is still paused."""
        return max(self._paused_until - now, 0)

    def is_hopeless(self, now: float, patience: float) -> bool:
        """Return whether the host has refused for `patience` seconds, or wants a longer wait."""
        left = self.pause_left(now)
        return left > patience or (left > 0 and self._waited >= patience)


@dataclass(slots=True)
class Silence:
    """The failed requests to a scheme, host and port that has never answered."""

    first_at: float
    _count: int = 0
    _probe_at: float | None = None  # it is set once the host is given up

    def note(self, sent_at: float, now: float) -> None:
        """Count a request that got no answer. One burst of them does not give the host up."""
        self._count += 1
        if self._count >= _SILENCES and sent_at > self.first_at:
            self._probe_at = now + _PROBE_INTERVAL

    @property
    def is_given_up(self) -> bool:
        """Whether the host gets only a probe now and then."""
        return self._probe_at is not None

    def take_turn(self, now: float) -> bool:
        """Return whether a request may be sent. If it is a probe, the next one must wait."""
        if self._probe_at is None:
            return True
        if now < self._probe_at:
            return False
        self._probe_at = now + _PROBE_INTERVAL
        return True
