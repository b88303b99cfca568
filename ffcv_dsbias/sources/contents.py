"""A source's files, whatever their containers: lists the images in one, and reads them."""

import sqlite3
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..errors import DsbError, Unusable
from . import names
from .archives import list_archive, read_archive
from .items import Columns, Item, LeftOut, Limits, Listing
from .labels import with_sidecars
from .location import Local
from .packed import image_column, list_beton, list_parquet, open_parquet, read_beton, read_parquet
from .patients import Patients
from .recipe import Recipe
from .streams import is_damage
from .url_lists import list_urls, read_base64

NO_IMAGES = LeftOut("")
"""From a parquet file with no images, which may yet be a list of URLs."""


@dataclass(frozen=True)
class Contents:
    location: Local
    recipe: Recipe
    limits: Limits
    columns: Columns
    patients: Patients | None = None
    keeps_split: bool = False  # the roots are train/NAME and val/NAME
    classes: bool = False  # each image is labelled by its shard, or else its folder

    @property
    def takes_both_splits(self) -> bool:
        return self.keeps_split or self.classes

    def kind_of(self, key: str) -> str:
        """A file that the path names itself is taken for a table if it is nothing else."""
        kind, named = names.kind_by_name(key), self.location.roots == [(key, False)]
        if kind == names.UNKNOWN or (named and kind == names.SIDECAR):
            try:
                with self.location.open(key) as stream:
                    kind = names.kind_by_content(stream.read(names.SNIFFED_BYTES))
            except OSError:
                return names.UNKNOWN
        return names.TABLE if named and kind == names.UNKNOWN else kind

    def is_other_split(self, key: str) -> bool:
        if self.classes:
            return names.split_of(key) == "test"
        split = None if self.keeps_split else self.recipe.split
        return split is not None and names.split_of(key) not in (None, split)

    def admit(self, item: Item) -> Item | LeftOut:
        """With its patient and its split, if it may be drawn."""
        if item.file and self.is_other_split(item.key):
            return LeftOut("other_split")
        if self.classes:
            if not item.file or not (item.label or names.class_of(item.key)):
                return LeftOut("no_class")
            item = item._replace(split=names.split_of(item.key) or "")
        if not item.file:
            return item
        if self.keeps_split:
            item = item._replace(split=item.key.partition("/")[0])
        return self.patients.label(item) if self.patients else item

    def list(self, file: str, kind: str, cursor: int) -> Listing:
        try:
            if kind == names.TABLE:
                yield from list_urls(self.location, file, cursor, self.columns)
            elif kind == names.BETON:
                yield from list_beton(self._local(file), file, cursor)
            else:
                with self.location.open(file) as stream:
                    if kind == names.ARCHIVE:
                        holder = Item(file, file)
                        listing = list_archive(stream, holder, cursor, self.limits, self.classes)
                        yield from with_sidecars(listing) if self.classes else listing
                    elif image_column(parquet := open_parquet(stream)):
                        yield from list_parquet(parquet, file, cursor, self.classes)
                    else:
                        yield NO_IMAGES, 0
        except Exception as error:
            if not is_damage(error) and not isinstance(error, sqlite3.DatabaseError):
                raise
            reason = str(error).strip().partition("\n")[0]
            warning = f"{file} is truncated or damaged ({reason}). What could be read is used."
            yield LeftOut("damaged_shard", warning), cursor

    def read(self, items: Sequence[Item]) -> Iterator[bytes | Unusable]:
        """An outcome for each item. They are of one file, in the order of `place`."""
        file, done = items[0].file, 0
        if not items[0].place:
            yield self._read_whole(file)
            return
        try:
            for outcome in self._read_inside(file, items):
                done += 1
                yield outcome
        except Exception as error:
            if not is_damage(error):
                raise
            yield from [Unusable("unreadable")] * (len(items) - done)

    def _read_inside(self, file: str, items: Sequence[Item]) -> Iterator[bytes | Unusable]:
        kind = self.kind_of(file)
        if kind == names.TABLE:
            yield from read_base64(self.location, items, self.limits)
        elif kind == names.BETON:
            yield from read_beton(self._local(file), items, self.limits)
        else:
            with self.location.open(file) as stream:
                reader = read_archive if kind == names.ARCHIVE else read_parquet
                yield from reader(stream, items, self.limits)

    def _read_whole(self, file: str) -> bytes | Unusable:
        try:
            data = self.location.read(file, self.limits.bytes)
        except OSError:
            return Unusable("unreadable")
        return Unusable("too_large") if data is None else data

    def _local(self, file: str) -> Path:
        if self.location.remote:
            raise DsbError(f"{self.location.path(file)} must be local, as a .beton. Download it.")
        return Path(self.location.path(file))
