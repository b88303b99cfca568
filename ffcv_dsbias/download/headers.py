"""Reads the response headers that steer a download."""

import email.utils
import re
import string
import time
from urllib.parse import quote, urljoin

from .network import ROBOT_NAME

_OPT_OUTS = {"noai", "noimageai", "noindex", "noimageindex", "none"}
_RULES_WITH_VALUES = {"unavailable_after", "max-snippet", "max-image-preview", "max-video-preview"}
_TIME_OF_DAY = re.compile(r"[^:]*\d:\d\d")


def seconds_to_wait(retry_after: str) -> float:
    """Return the wait that a Retry-After header asks for, as a number or as a date."""
    if re.fullmatch(r"\d{1,12}(\.\d+)?", retry_after.strip()):
        return float(retry_after)
    try:
        return email.utils.mktime_tz(email.utils.parsedate_tz(retry_after)) - time.time()  # type: ignore[arg-type]
    except (TypeError, ValueError, OverflowError):
        return 0


def limit_reset(rate_limit: str) -> str:
    """Return the seconds until a used-up quota is renewed, by a RateLimit header, or ""."""
    match = re.search(r";\s*r=0\s*;\s*t=(\d+)", rate_limit)
    return match[1] if match else ""


def redirect_target(url: str, location: str) -> str:
    """Return the URL that a Location header points to, with its bytes kept as they were sent."""
    raw = location.encode("latin-1").strip()  # undoes the decoding by http.client
    try:
        return urljoin(url, raw.decode())
    except UnicodeDecodeError:
        return urljoin(url, quote(raw, safe=string.punctuation))


def opts_out(header: str) -> bool:
    """Return whether an X-Robots-Tag forbids us. A rule after `name:` is for that robot alone."""
    for_us = True
    for part in header.lower().split(","):
        name, colon, rule = (text.strip() for text in part.partition(":"))
        # A date may hold commas, and the colon in its time does not follow a robot's name.
        if name in _RULES_WITH_VALUES or _TIME_OF_DAY.match(part):
            continue
        if colon:
            for_us = name in (ROBOT_NAME, "*")
        if for_us and (rule if colon else name) in _OPT_OUTS:
            return True
    return False
