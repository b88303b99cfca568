"""Counts what a download lost on each host, and says when that skews the sample."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable

from ..common.errors import printable
from ..store.manifest import HostLoss
from .network import host_of

_HOSTS_RECORDED = 20
_HOSTS_SHOWN = 3
_NO_HOST = "(no host)"
_LEAST_SHIFT = 0.02  # in a host's share, for a warning
_STANDARD_ERRORS = 2  # a smaller shift is no more than another seed would give


def host_loss(urls: Iterable[str], lost: Iterable[str]) -> tuple[list[HostLoss], list[str]]:
    """Return a row for each of the hosts that lost most, and warnings about a skewed sample.

    Args:
        urls: The URL of each candidate that the draw went through.
        lost: For each of them, the reason that it was skipped, or "" if it was taken.
    """
    tried: Counter[str] = Counter()
    written: Counter[str] = Counter()
    reasons: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for url, reason in zip(urls, lost, strict=True):
        host = host_of(url) or _NO_HOST
        tried[host] += 1
        if reason:
            reasons[host][reason] += 1
        else:
            written[host] += 1
    worst = sorted(reasons, key=lambda host: (written[host] - tried[host], host))
    rows: list[HostLoss] = [
        {
            "host": host,
            "tried": tried[host],
            "written": written[host],
            "reasons": dict(sorted(reasons[host].items())),
        }
        for host in worst[:_HOSTS_RECORDED]
    ]
    return rows, _skew_warnings(tried, written, reasons)


def describe_hosts(rows: list[HostLoss]) -> str:
    """Return one line about the first of `host_loss`'s rows, or "" if there are none."""
    parts = [
        f"{row['host']} {row['tried'] - row['written']:,} of {row['tried']:,} "
        f"({_commonest(row['reasons'])})"
        for row in rows[:_HOSTS_SHOWN]
    ]
    return printable(f"lost by host: {', '.join(parts)}") if parts else ""


def _skew_warnings(
    tried: Counter[str], written: Counter[str], reasons: dict[str, Counter[str]]
) -> list[str]:
    """Return a warning if any host's share of the sample is far from that of the candidates."""
    all_tried = tried.total()
    all_written = written.total()
    if not all_written:
        return []
    shifts = {}
    for host, count in tried.items():
        share = count / all_tried
        shift = written[host] / all_written - share
        standard_error = math.sqrt(share * (1 - share) / all_written)
        if abs(shift) >= max(_LEAST_SHIFT, _STANDARD_ERRORS * standard_error):
            shifts[host] = shift
    if not shifts:
        return []
    losers_first = sorted(shifts, key=lambda host: (shifts[host] > 0, -abs(shifts[host]), host))
    parts = []
    for host in losers_first[:_HOSTS_SHOWN]:
        cause = f" ({_commonest(reasons[host])})" if shifts[host] < 0 else ""
        parts.append(
            f"{host} has {tried[host] / all_tried:.0%} of the URLs that were tried and "
            f"{written[host] / all_written:.0%} of the sample{cause}"
        )
    return [
        f"Lost downloads skew the sample: {'; '.join(parts)}. If the loss may pass, write the "
        "source again later with --overwrite."
    ]


def _commonest(reasons: dict[str, int]) -> str:
    reason = min(reasons, key=lambda reason: (-reasons[reason], reason))
    return reason if len(reasons) == 1 else f"most often {reason}"
