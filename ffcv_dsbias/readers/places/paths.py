"""From a path, a glob, a brace range or a URL to the files that it names."""

import glob
import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from braceexpand import braceexpand

from ...common.errors import DsbError
from ...common.privacy import public_url
from ...download.network import Network
from ..names import is_hidden
from .local import FolderEntry, Local
from .remote import Remote, is_remote_folder, options_for, reaching

_PATTERN = re.compile(r"[*?\[{]")
_RANGE = re.compile(r"\{(\d+)\.\.(\d+)\}")
_MOST_IN_BRACES = 2_000_000


def is_remote(path: str) -> bool:
    """Return whether a path is a URL."""
    return re.match(r"[A-Za-z][\w+.-]+://", path) is not None


def open_location(
    path: str, left_out: Sequence[Path] = (), network: Network = Network()
) -> Local | None:
    """Return the files that a path, glob, brace range or URL names, or None if there are none."""
    if is_remote(path):
        with reaching(path):
            return _open_remote(path, network)
    path = Path(path).expanduser().absolute().as_posix()
    if Path(path).is_dir():
        return Local(path, [("", True)], left_out, network)
    literal = Path(path).exists()
    base, patterns = _split(path, literal)
    ours = _in_a_workspace_below(base, left_out)
    keys = set()
    for pattern in patterns:
        if literal or Path(base, pattern).exists():
            keys.add(pattern)
        elif glob.has_magic(pattern):
            matches = glob.iglob(pattern, root_dir=base, recursive=True)  # noqa: PTH207
            found = (Path(match).as_posix() for match in matches)
            keys.update(key for key in found if not f"{key}/".startswith(ours))
        elif len(patterns) > 1:
            raise DsbError(f"{base}/{pattern} does not exist. Narrow the range in braces.")
    roots = _outermost([(key, Path(base, key).is_dir()) for key in keys])
    return Local(base, roots, left_out, network) if roots else None


def _in_a_workspace_below(base: str, folders: Sequence[Path]) -> tuple[str, ...]:
    """Return how keys start in a workspace's folders, if that workspace lies below `base`."""
    top = Path(base).resolve()
    places = (folder.parent.resolve() / folder.name for folder in folders)
    return tuple(
        f"{place.relative_to(top).as_posix()}/" for place in places if top in place.parent.parents
    )


def _open_remote(url: str, network: Network, is_signed: bool = False) -> Remote | None:
    import fsspec

    protocol = url.partition("://")[0]
    system = fsspec.filesystem(protocol, **options_for(protocol, network.timeout))
    system.invalidate_cache()  # fsspec keeps its instances, and what they have listed
    address, mark, query = url.partition("?")
    if query and public_url(mark + query) != mark + query:  # which no key may hold
        location = _open_remote(address, network, is_signed=True)
        if location:
            location.query = mark + query
        return location
    literal = not re.search(r"[*\[{]", url)
    if literal and (url.endswith("/") or (not is_signed and is_remote_folder(system, url))):
        return _remote(system, url.rstrip("/"), [("", True)], network)
    base, patterns = _split(url, literal)
    key_start = len(system._strip_protocol(base).rstrip("/")) + 1
    roots = []
    for pattern in patterns:
        if literal or not glob.has_magic(pattern):
            roots.append((pattern, False))
        else:
            for name, info in system.glob(f"{base}/{pattern}", detail=True).items():
                roots.append((name[key_start:].rstrip("/"), info["type"] == "directory"))
    return _remote(system, base, _outermost(roots), network) if roots else None


def url_of_key(url: str, key: str) -> str:
    """Return where an image of the source at a URL lies, with no request and no secret."""
    address = public_url(url).partition("?")[0].rstrip("/")
    folder, _, name = address.rpartition("/")
    if _PATTERN.search(address):
        address = _split(address, literal=False)[0]
    elif key.startswith(f"{name}/"):  # which is a shard
        address = folder
    return key if "://" in key else f"{address}/{key}"


def _remote(system: Any, base: str, roots: list[FolderEntry], network: Network) -> Remote:
    from .web import Hub, Web  # which imports requests

    kind = {"http": Web, "https": Web, "hf": Hub}.get(base.partition("://")[0], Remote)
    return kind(system, base, roots, network)


def _split(path: str, literal: bool) -> tuple[str, list[str]]:
    """Return the folder before any pattern, and the rest with its braces expanded."""
    first = None if literal else _PATTERN.search(path)
    cut = path.rfind("/", 0, first.start() if first else len(path))
    base = path[:cut] or "/"
    rest = path[cut + 1 :]
    ranges = [] if literal else _RANGE.findall(rest)
    if math.prod(abs(int(last) - int(first)) + 1 for first, last in ranges) > _MOST_IN_BRACES:
        raise DsbError(f"{path} names over {_MOST_IN_BRACES:,} files. Narrow the range in braces.")
    try:
        return base, [rest] if literal else list(braceexpand(rest))
    except ValueError:
        raise DsbError(f"{path} has unbalanced braces. Write a range as {{000..099}}.") from None


def _outermost(roots: list[FolderEntry]) -> list[FolderEntry]:
    """Drop the roots that lie inside others, as `**` matches a folder and what is in it."""
    visible = {(key.rstrip("/"), is_folder) for key, is_folder in roots if not is_hidden(key)}
    folders = {key for key, is_folder in visible if is_folder}

    def is_inner(key: str) -> bool:
        return any(parent.as_posix() in folders for parent in Path(key).parents)

    return sorted((key, is_folder) for key, is_folder in visible if not is_inner(key))
