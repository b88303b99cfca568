"""What a request says of who sent it: a person at a page, or a program."""

import hashlib
import re

from flask import Request

# A crawler gives its version or its address. The letters "bot" alone may be a phone's name.
_AUTOMATED = re.compile(
    r"headless|playwright|bot/\d+\.\d|\(compatible;[^)]*bot|\+https?://", re.IGNORECASE
)


def is_script(request: Request) -> bool:
    """Say whether a new player declares itself a script, or is no browser that a person uses."""
    agent = request.user_agent.string
    is_browser = agent.startswith("Mozilla/") and not _AUTOMATED.search(agent)
    return bool(request.form.get("scripted")) or not is_browser


def is_sent_by_page(request: Request) -> bool:
    """Say whether a form comes from a page, which names its player, and not from a program."""
    return "player" in request.form


def digest(secret: str) -> str:
    """Return a value that stands for a secret and does not reveal it."""
    return hashlib.sha256(secret.encode()).hexdigest()[:32]
