"""Wikimedia's rules for robots that fetch media.

They are at https://wikitech.wikimedia.org/wiki/Robot_policy.
"""

import threading
import time

from .network import is_under

DOMAINS = (
    "mediawiki.org",
    "wikibooks.org",
    "wikidata.org",
    "wikimedia.org",
    "wikinews.org",
    "wikipedia.org",
    "wikiquote.org",
    "wikisource.org",
    "wikiversity.org",
    "wikivoyage.org",
    "wiktionary.org",
)
REQUESTS_AT_ONCE = 2
BYTES_PER_SECOND = 3_000_000  # 24 Mbps, so that what the sockets buffer fits under the rule's 25
CONTACT_REMEDY = (
    "Wikimedia requires a contact in the User-Agent of a robot. Pass --user-agent with your e-mail "
    "address or your project's URL."
)


def owns(host: str) -> bool:
    """Return whether a host is one of Wikimedia's."""
    return any(domain in host and is_under(host, domain) for domain in DOMAINS)


class Bandwidth:
    """Keeps the total speed of several threads within BYTES_PER_SECOND."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._free_at = 0.0

    def spend(self, size: int) -> float:
        """Count some bytes as read, and return the seconds to wait before reading more."""
        with self._lock:
            now = time.monotonic()
            self._free_at = max(self._free_at, now) + size / BYTES_PER_SECOND
            return self._free_at - now
