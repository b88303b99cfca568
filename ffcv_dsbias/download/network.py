"""The user's settings for downloads."""

import re
from dataclasses import dataclass
from typing import Any

from ..common.errors import DsbError
from ..common.version import VERSION
from ..config.checkers import Checker

ROBOT_NAME = "ffcv-dsbias"
_CONTACT = re.compile(r"https?://\S+\.\S|\S@\S+\.\S", re.IGNORECASE)
_HOST_OF_URL = re.compile(r"\s*[a-z][a-z0-9+.-]*://(?:[^/?#]*@)?([^/?#\s]*)", re.IGNORECASE)
_HOST = re.compile(r"([\w-]+(\.[\w-]+)*|\[[0-9a-f:.]+\])(:\d{1,5})?")


@dataclass(frozen=True)
class Network:
    """The limits on downloads, and how we introduce ourselves.

    Attributes:
        connections: The most requests at once.
        per_host: The most requests at once to one host.
        timeout: The seconds of silence after which a request fails.
        allow_private: Whether loopback and private networks may be reached.
        user_agent: A contact, or any longer text, for the User-Agent header.
        skip_hosts: Hosts that are never asked. Each also stands for its subdomains.
        needs_contact: Whether a request to Wikimedia without a contact stops the job.
    """

    connections: int = 64
    per_host: int = 4
    timeout: int = 20
    allow_private: bool = False
    user_agent: str | None = None
    skip_hosts: tuple[str, ...] = ()
    needs_contact: bool = False

    @property
    def has_contact(self) -> bool:
        """Whether the User-Agent holds a URL or an e-mail address."""
        return bool(_CONTACT.search(self.user_agent or ""))

    @property
    def agent_header(self) -> str:
        """The User-Agent header: the user's text, and always our own name and version."""
        product = f"{ROBOT_NAME}/{VERSION}"
        text = (self.user_agent or "").strip()
        if not text:
            return f"{product} (research sampling)"
        if "(" in text or re.match(r"[\w.-]+/\S", text):  # a whole agent, as in "LabBot/1.0"
            return f"{text} {product}"
        return f"{product} (research sampling; {text})"

    def skips(self, url: str) -> bool:
        """Return whether `skip_hosts` rules a URL out."""
        if not self.skip_hosts:
            return False
        host = host_of(url)
        return any(is_under(host, skipped) for skipped in self.skip_hosts)


def host_of(url: str) -> str:
    """Return a URL's host in lower case, with its port if it names one, or "" if it has none."""
    match = _HOST_OF_URL.match(url)
    return match[1].lower() if match else ""


def is_under(host: str, domain: str) -> bool:
    """Return whether a host is `domain` or a subdomain. The port counts if `domain` has one."""
    name = re.sub(r"\.?(:\d*)?$", "", host)
    return any(f".{form}".endswith(f".{domain}") for form in (host, name))


class UserAgent(Checker):
    """Text that a header can hold."""

    def check(self, value: Any) -> str:
        if not (isinstance(value, str) and value.strip() and re.fullmatch("[ -~]+", value)):
            raise ValueError(value)
        return value

    def help(self) -> str:
        return "one line of ASCII text, such as your e-mail address or your project's URL"


def _host_named(text: str) -> str:
    host = host_of(text) or text.strip().lower().removeprefix("*.").strip("./")
    if not _HOST.fullmatch(host):
        raise DsbError(
            f"{text!r} is not one host, such as images.example.org. Give each by itself."
        )
    return host


class Hosts(Checker):
    """One or more hosts, in a fixed order. Each may be given as a whole URL."""

    is_list = True

    def check(self, value: Any) -> tuple[str, ...]:
        texts = [value] if isinstance(value, str) else value
        return tuple(sorted(set(map(_host_named, texts))))

    def help(self) -> str:
        return "one host in each value, such as images.example.org"
