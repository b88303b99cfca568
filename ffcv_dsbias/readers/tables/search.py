"""Finds a dataset's tables and lists: near the top of the source, above it, or in its archives."""

import fnmatch
import functools
import itertools
from collections.abc import Iterator
from pathlib import Path

from ...common.errors import DsbError
from ...download.network import Network
from .. import names
from ..containers import ARCHIVE
from ..places.local import FOLDER, LINK, SPECIAL, Local
from ..places.paths import open_location
from ..places.streams import is_damage
from ..places.volumes import Member, member_path, open_volume

TableFile = tuple[Local, str]  # a location, and a key in it, which may lead into an archive
_FOLDERS_SEARCHED = 30
_DEPTH_SEARCHED = 2
_ZIPS_SEARCHED = 100
_TARS_SEARCHED = 3  # as a tar must be read through. Where there are more, none is.


def given_table(table: str, network: Network) -> TableFile:
    """Return the file that --table names."""
    location = open_location(table, network=network)
    if location and len(location.roots) == 1 and not location.roots[0][1]:
        return location, location.roots[0][0]
    path = Path(table).expanduser().absolute()
    for archive in path.parents:
        if archive.is_file() and names.kind_by_name(archive.name) == ARCHIVE:
            return Local(str(archive.parent), []), path.relative_to(archive.parent).as_posix()
    raise DsbError(f"--table {table} is not a file. Give a CSV, Excel, parquet or SQLite file.")


class TableSearch:
    """Looks for files by a pattern for their names."""

    def __init__(self, location: Local) -> None:
        self._location = location
        self._missed: list[str] = []

    def find(self, pattern: str) -> TableFile | None:
        """Return the first file whose name fits, and only failing that one in an archive."""
        for place, key in itertools.chain(self._loose, self._each_packed()):
            if _fits(key, pattern):
                return place, key
        self._missed.append(pattern)
        return None

    def refuse_missed(self, key: str) -> None:
        """Raise DsbError if a file that the scan has met is one that was looked for in vain."""
        if any(_fits(key, pattern) for pattern in self._missed):
            raise DsbError(
                f"{self._location.path(key)} decides the patients or the split, but lies too deep "
                f"to be read before the images. Copy it into {self._location.base}."
            )

    @functools.cached_property
    def _loose(self) -> list[TableFile]:
        """The files near the top of the source, and those in the folder above it."""
        queue = [(self._location, "", 0)]  # which grows while it is walked
        if not self._location.remote:
            queue.append((Local(str(Path(self._location.base).parent), []), "", _DEPTH_SEARCHED))
        files = []
        for place, folder, depth in itertools.islice(queue, _FOLDERS_SEARCHED):
            try:
                entries = sorted(place.entries(folder))
            except DsbError:
                continue
            for key, kind in entries:
                if names.is_hidden(key) or kind == SPECIAL:
                    continue
                if kind == FOLDER or (kind == LINK and place.is_folder(key)):
                    if depth < _DEPTH_SEARCHED:
                        queue.append((place, key, depth + 1))
                elif names.kind_by_name(key) != names.IMAGE:
                    files.append((place, key))
        return files

    def _each_packed(self) -> Iterator[TableFile]:
        """Yield `_packed`, which is not computed until this is asked for its first."""
        yield from self._packed

    @functools.cached_property
    def _packed(self) -> list[TableFile]:
        """The members, other than images, of the source's archives near its top."""
        location = self._location
        roots = [key for key, _ in location.roots]
        archives = [
            key
            for place, key in self._loose
            if place is location
            and names.kind_by_name(key) == ARCHIVE
            and any(f"{key}/".startswith(f"{root}/".lstrip("/")) for root in roots)
        ]
        zips = [key for key in archives if key.lower().endswith(".zip")]
        tars = [key for key in archives if not key.lower().endswith(".zip")]
        searched = zips[:_ZIPS_SEARCHED] + (tars if len(tars) <= _TARS_SEARCHED else [])
        return [(location, key) for archive in searched for key in self._members(archive)]

    def _members(self, archive: str) -> Iterator[str]:
        try:
            with self._location.open(archive) as stream:
                for member in open_volume(stream).members(0):
                    if not isinstance(member, Member) or names.is_hidden(member.name):
                        continue
                    if names.kind_by_name(member.name) != names.IMAGE:
                        yield f"{archive}/{member_path(member)}"
        except Exception as error:
            if not is_damage(error):  # which the scan will name
                raise


def _fits(key: str, pattern: str) -> bool:
    return fnmatch.fnmatch(key.rpartition("/")[2].lower(), pattern.lower())
