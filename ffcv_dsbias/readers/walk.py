"""Goes through a source's folders so that each file is met once, and no link leads above them."""

import functools
import os
import posixpath
import stat
from collections.abc import Callable, Iterator
from pathlib import Path

from ..common.errors import DsbError
from ..common.workspace import OUTPUT_MARKER
from . import names
from .containers import CONTAINERS, TABLE, UNREAD
from .items import HIDDEN, NOT_A_FILE, NOT_AN_IMAGE, LeftOut
from .places.local import FILE, FOLDER, LINK, FolderEntry, Local

_MOST_DANGLING = 20  # links to images. More look like a disk that is not mounted.


def no_image(key: str) -> LeftOut:
    """Return what to count for a file that is neither an image nor a container that is read."""
    if not names.is_unopened(key):
        return LeftOut(NOT_AN_IMAGE, example=key)
    suffix = names.suffix_of(key)
    kind = f".{suffix} files" if suffix in UNREAD else "archives or records in several parts"
    route = UNREAD.get(suffix, "Join or unpack them.")
    warning = f"Some files are {kind}, which are not read and may hold images. {route}"
    return LeftOut("unopened", warning, key)


class Walk:
    """Lists the roots and the folders of a location.

    A link is followed unless it leads to a folder above it, or to something that is listed under
    another name. Of two links to one target the first is kept, so list folders in a fixed order.

    Attributes:
        met_links: Whether any link has been seen.
        dangling: The links, named as images, that lead nowhere. They are listed as files.
    """

    def __init__(
        self, location: Local, is_better_name: Callable[[str, str], bool] = lambda *_: False
    ) -> None:
        """`is_better_name(link, target)` may keep a link whose target is listed as well."""
        self._location = location
        self._is_better_name = is_better_name
        self._owners: dict[str, str] = {}  # the key under which each real path is listed
        self._real = functools.lru_cache(1024)(self._resolve)
        self.met_links = False
        self.dangling: list[str] = []

    def roots(self) -> Iterator[FolderEntry | LeftOut]:
        """List the location's roots. Call this once, before `entries`."""
        if self._location.remote:
            yield from self._location.roots
            return
        linked = []
        for key, is_folder in self._location.roots:
            if self._real(key) != posixpath.normpath(posixpath.join(self._real(""), key)):
                linked.append(key)
            elif is_folder or Path(self._location.path(key)).is_file():
                self._owners[self._real(key)] = key
                yield key, is_folder
            else:
                yield LeftOut(NOT_A_FILE, example=key)
        for key in sorted(linked, key=lambda key: (key.count("/"), key)):
            loops = any(map(self._leads_up, _folders_of(key)))  # as `**` follows every link
            yield LeftOut("link_to_ancestor", example=key) if loops else self._follow(key)

    def entries(self, folder: str) -> Iterator[FolderEntry | LeftOut]:
        """List what a folder holds."""
        links = []
        for key, kind in self._location.entries(folder):
            name = key.rpartition("/")[2]
            if names.is_hidden(name):
                yield LeftOut(HIDDEN, example=key)
            elif kind == LINK:
                links.append(key)
            elif kind not in (FILE, FOLDER):
                yield LeftOut(NOT_A_FILE, example=key)  # a pipe would block
            elif self._location.remote:
                yield key, kind == FOLDER
            else:
                yield from self._plain(key, f"{self._real(folder)}/{name}", kind == FOLDER)
        yield from map(self._follow, sorted(links))

    def files(self) -> Iterator[str]:
        """Yield the key of every file, in a fixed order."""
        queue = sorted(entry for entry in self.roots() if not isinstance(entry, LeftOut))
        for key, is_folder in queue:  # which grows while it is walked
            if is_folder:
                queue += sorted(e for e in self.entries(key) if not isinstance(e, LeftOut))
            else:
                yield key

    def _resolve(self, key: str) -> str:
        """Return a key's real path. Its folder's is usually known, which spares most calls."""
        if not key:
            return os.path.realpath(self._location.base)
        folder, _, name = key.rpartition("/")
        path = posixpath.normpath(posixpath.join(self._real(folder), name))
        return os.path.realpath(path) if posixpath.islink(path) else path

    def _plain(self, key: str, real: str, is_folder: bool) -> Iterator[FolderEntry | LeftOut]:
        """List an entry that is no link."""
        if real in self._owners:
            yield LeftOut("listed_twice", example=key)
        elif not is_folder:
            yield key, False
        elif _is_old_revision(real):
            yield LeftOut("other_revision", example=key)
        elif Path(real, OUTPUT_MARKER).exists():
            yield LeftOut("our_output", example=key)
        elif real not in self._location.left_out and not _is_hub_store(real):
            yield key, True

    def _follow(self, key: str) -> FolderEntry | LeftOut:
        """List a link."""
        self.met_links = True
        real = self._real(key)
        try:
            mode = Path(real).stat().st_mode
        except OSError:
            return self._dangling(key)
        is_folder = stat.S_ISDIR(mode)
        if not (is_folder or stat.S_ISREG(mode)) or real in self._location.left_out:
            return LeftOut(NOT_A_FILE, example=key)
        if is_folder and self._leads_up(key):
            return LeftOut("link_to_ancestor", example=key)
        other_name = self._listed_as(real)
        if other_name is None:
            self._owners[real] = key
        elif not self._is_better_name(key, other_name):
            return LeftOut("listed_twice", example=key)
        return key, is_folder

    def _leads_up(self, key: str) -> bool:
        """Return whether a folder is really one of those that hold it, or lies above one."""
        target = Path(self._real(key))
        above = [self._real(folder) for folder in ("", *_folders_of(key))]
        return any(Path(real).is_relative_to(target) for real in (*above, *self._above_base))

    @functools.cached_property
    def _above_base(self) -> list[str]:
        return [os.path.realpath(parent) for parent in Path(self._location.base).parents]

    def _listed_as(self, real: str) -> str | None:
        """Return the key under which the walk reaches a real path, or None if it does not."""
        above = real
        while above not in self._owners:
            parent, name = posixpath.split(above)
            unlisted = above in self._location.left_out or _is_hub_store(above)
            if not name or unlisted or names.is_hidden(name):
                return None
            above = parent
        return (self._owners[above] + real[len(above) :]).lstrip("/")

    def _dangling(self, key: str) -> FolderEntry | LeftOut:
        kind = names.kind_by_name(key)
        if kind in (names.SIDECAR, TABLE):
            return LeftOut(NOT_A_FILE, example=key)
        if kind == names.UNKNOWN:
            warning = f"{key} is a link that leads nowhere. If it stands for images, mend it."
            return LeftOut(NOT_A_FILE, warning, key)
        self.dangling.append(key)
        if kind in CONTAINERS or len(self.dangling) > _MOST_DANGLING:
            others = f", as do {_MOST_DANGLING} others" if kind == names.IMAGE else ""
            raise DsbError(
                f"The link {self._location.path(key)} leads nowhere{others}. Mount its disk, or "
                "delete the links that `find -xtype l` lists, and run this again."
            )
        return key, False


def _folders_of(key: str) -> list[str]:
    """Return the keys of the folders that hold a key, without the base."""
    parts = key.split("/")
    return ["/".join(parts[:length]) for length in range(1, len(parts))]


def _is_hub_store(real: str) -> bool:
    """Return whether it is the folder of nameless files in a Hugging Face cache."""
    return real.endswith("/blobs") and Path(real).with_name("snapshots").is_dir()


def _is_old_revision(real: str) -> bool:
    """Return whether it is a snapshot in a Hugging Face cache, and not the current one."""
    snapshots = Path(real).parent
    if snapshots.name != "snapshots" or not snapshots.with_name("blobs").is_dir():
        return False
    revisions = [path.name for path in snapshots.iterdir() if path.is_dir()]
    if len(revisions) == 1:
        return False
    reference = snapshots.parent / "refs/main"
    current = reference.read_text().strip() if reference.is_file() else None
    if current not in revisions:
        raise DsbError(f"{snapshots} holds several revisions. Point --path at one of them.")
    return Path(real).name != current
