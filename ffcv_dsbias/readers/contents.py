"""A source's files, whatever their containers: lists the images in one, and reads them."""

import re
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..common.errors import DsbError, Unusable, say_once
from ..common.privacy import public_url
from ..images.clean import LFS_POINTER
from . import names
from .classes import class_path
from .containers import ARRAYS, CONTAINERS, DATASET, TABLE
from .formats import dicom
from .formats.load import container_module
from .items import EITHER_SPLIT, Columns, Item, LeftOut, Limits, Listing
from .listings import KeptListing
from .patients import Patients
from .places.local import Local
from .places.streams import is_damage
from .recipe import Recipe
from .splits import (
    COLUMN,
    NO_SPLIT,
    Layout,
    Shape,
    is_sure,
    shape_of,
    shape_of_unit,
    usual_place,
)
from .versions import listed_at_one_version, read_as_listed

_LONGEST_POINTER = 256


@dataclass(frozen=True)
class Contents:
    """Where a source's files lie, and all that decides which of their images may be drawn."""

    location: Local
    recipe: Recipe
    limits: Limits
    columns: Columns
    patients: Patients | None = None
    keeps_split: bool = False  # the roots are those that `splits_above` returns
    classes: bool = False  # each image is labelled by its shard, or else its folder
    may_draw_val: bool = False  # with classes, from a training split that has no validation split
    listings: Path | None = None  # the folder in which the shards' listings are kept
    keeps_companions: bool = False
    keeps_links: bool = False  # a file counts under each of its names
    pools_splits: bool = False  # the dataset's own splits count for nothing
    takes: str = ""  # with `pools_splits` and `classes`, the only one of them that is used
    needs_class: bool = True  # with `classes`, an image that has none is left out
    ungrouped: bool = False  # neither DICOM's patients nor near copies are kept together
    # A scan finds out these.
    layout: Layout = field(default_factory=Layout)
    lost: Mapping[str, str] = field(default_factory=dict)  # why a file or archive cannot be read
    stamps: Mapping[str, int] = field(default_factory=dict)  # each shard's, as it was listed

    @property
    def takes_both_splits(self) -> bool:
        """Whether the dataset's training and validation splits are both kept as they are."""
        return (self.keeps_split or self.classes) and not self.pools_splits

    @property
    def only_split(self) -> str | None:
        """The one split of the dataset that this source takes, if it takes only one."""
        return None if self.takes_both_splits or self.pools_splits else self.recipe.split

    @property
    def reads_splits(self) -> bool:
        """Whether the splits that paths name make a difference, whatever a scan finds."""
        return self.classes or self.only_split is not None

    @property
    def reads_headers(self) -> bool:
        """Whether a DICOM file's patient is taken from its header."""
        return not (self.ungrouped or (self.patients and self.patients.are_given))

    def kind_of(self, key: str) -> str:
        """Return a file's kind. One that --path itself names is a table if it is nothing else."""
        if self.location.only_kind:
            return self.location.only_kind
        kind = names.kind_by_name(key)
        if kind == ARRAYS and not self.layout.reads_arrays:
            return names.SIDECAR
        is_the_source = self.location.roots == [(key, False)] and not names.is_unopened(key)
        if kind == names.UNKNOWN or (is_the_source and kind == names.SIDECAR):
            try:
                with self.location.open(key) as stream:
                    kind = names.kind_by_content(stream.read(names.SNIFFED_BYTES))
            except OSError as error:
                raise self._cannot_read(key, error) from None
        return TABLE if is_the_source and kind == names.UNKNOWN else kind

    def loose_image(self, key: str) -> Item | LeftOut:
        """Return the item of an image that is a file of its own."""
        item = Item(key, key)
        if not dicom.may_be_dicom(self, key):
            return item
        try:
            with self.location.open(key) as stream:
                return dicom.with_header(self, item, stream)
        except PermissionError:  # which is counted if the file is drawn
            return item
        except OSError as error:
            raise self._cannot_read(key, error) from None

    def is_other_split(self, key: str, is_folder: bool) -> bool:
        """Return whether a folder or a container is of a split that this source does not take."""
        if self.pools_splits:
            return False
        if self.keeps_split:
            return (key, is_folder) in self.location.roots[2:]
        shape = shape_of_unit(key, is_folder)
        split = usual_place(shape).split
        if self.classes:  # a folder called "test" may be a class
            return split == "test" and is_sure(shape)
        return self.only_split is not None and split not in ("", self.only_split)

    def is_better_name(self, link: str, target: str) -> bool:
        """Return whether a link is listed besides its target, as it is if it alone has a split."""
        link_split, target_split = (
            usual_place(shape_of_unit(key, is_folder=True)).split for key in (link, target)
        )
        return self.keeps_links or (self.reads_splits and bool(link_split) and not target_split)

    def is_unwanted(self, key: str) -> bool:
        """Return whether the recipe leaves a path out."""
        return bool(self.recipe.leave_out and re.search(self.recipe.leave_out, key))

    def is_companion(self, key: str) -> bool:
        """Return whether an image is left out as another's mask, thumbnail or preview."""
        if self.keeps_companions:
            return False
        words = self.layout.companion_words
        is_marked = bool(words) and not names.words_of(key).isdisjoint(words.split())
        return is_marked or names.is_kept_beside(key)

    def class_path(self, item: Item) -> str:
        """Return the folders that name an image's class, or ""."""
        place = self.layout.place_of(shape_of(item.key, item.file))
        return class_path(item, place.part, self.layout.classes_first)

    def admit(self, item: Item, shape: Shape = "") -> Item | LeftOut:
        """Return the item with its patient and its split, or the reason why it cannot be drawn."""
        split = self.layout.place_of(shape).split
        if self.reads_splits and not self.pools_splits:
            if split == NO_SPLIT:
                return LeftOut("no_split", example=item.key)
            if split == "test" or (split and self.only_split not in (None, split)):
                return LeftOut("other_split", example=item.key)
            if self.classes and not self.layout.draws_val:
                item = item._replace(split=split)
        if self.keeps_split and item.file and not self.pools_splits:
            is_training = item.key.startswith(f"{self.location.roots[0][0]}/")
            item = item._replace(split="train" if is_training else "val")
        entry: Item | LeftOut = item
        if self.patients and item.file:
            entry = self.patients.label(item, self.layout.any_extension, self.pools_splits)
        if isinstance(entry, LeftOut):
            return entry
        if self.takes and (entry.stated or split) != self.takes:
            return LeftOut("other_split", example=item.key)
        if self.classes and self.needs_class and not self._has_class(entry):
            return LeftOut("no_class", example=item.key)
        if self.layout.follows == COLUMN:
            return self._following(entry, entry.stated or NO_SPLIT)
        return self._following(entry, split or "train") if self.layout.follows else entry

    def _following(self, item: Item, own_split: str) -> Item | LeftOut:
        """Return an item in the split that its split in the dataset leads to."""
        validates = self.layout.validates
        if own_split == "train":
            return item._replace(split="train" if validates else EITHER_SPLIT)
        if own_split == validates:
            return item._replace(split="val")
        return LeftOut("no_split" if own_split == NO_SPLIT else "other_split", example=item.key)

    def _has_class(self, item: Item) -> bool:
        has_folders = item.file and not self.columns.label
        return bool(item.label or (has_folders and self.class_path(item)))

    def list(self, file: str, kind: str, cursor: int) -> Listing:
        """List a container's images from `cursor` on, without opening it if its listing is kept."""
        kept = self.kept_listing(file, kind)
        if kept and (listing := kept.read(cursor)):
            return listing
        listing = listed_at_one_version(self._list(file, kind, cursor), self.location, file)
        return kept.keeping(listing) if kept and not cursor else listing

    def kept_listing(self, file: str, kind: str) -> KeptListing | None:
        """Return the place of a container's listing, or None if it is not to be kept."""
        if not (self.listings and CONTAINERS[kind].keeps_listing):
            return None
        version = self.location.version(file)
        if version is None:
            if self.location.remote and self.location.size(file):
                say_once(
                    f"{self.location.base} gives neither a time nor an ETag for its shards, so "
                    "their listings are not kept, and each new sample reads them through."
                )
            return None
        rules = self.classes, self.columns.label, bool(self.patients), self.limits.nesting
        of_dicom = self.reads_headers, self.keeps_companions
        where = public_url(self.location.path(file))
        return KeptListing(self.listings, file, (where, rules, of_dicom), version)

    def _list(self, file: str, kind: str, cursor: int) -> Listing:
        """List a container by reading it. Damage ends that with a warning."""
        try:
            self._refuse_lfs_pointer(file, kind)
            yield from container_module(kind).list_images(self, file, cursor)
        except Exception as error:
            if not is_damage(error) and not isinstance(error, sqlite3.DatabaseError):
                if isinstance(error, OSError):
                    raise self._cannot_read(file, error) from None
                raise
            reason = str(error).strip().partition("\n")[0]
            warning = f"{file} is truncated or damaged ({reason}). What could be read is used."
            yield LeftOut("damaged_shard", warning, file), cursor

    def _refuse_lfs_pointer(self, file: str, kind: str) -> None:
        is_short = kind not in (DATASET, TABLE) and 0 < self.location.size(file) < _LONGEST_POINTER
        if is_short and (self.location.read(file, _LONGEST_POINTER) or b"").startswith(LFS_POINTER):
            raise DsbError(
                f"{self.location.path(file)} is only Git LFS's pointer to that file. Run "
                "`git lfs pull` in the clone, and then this again."
            )

    def read(self, items: Sequence[Item]) -> Iterator[bytes | Unusable]:
        """Yield each item's bytes, or the reason to skip it.

        The items must be of one file, in the order of `place`.
        """
        losses = [self.loss_of(item.key) for item in items]
        outcomes = self._read([item for item, loss in zip(items, losses, strict=True) if not loss])
        if items[0].place:
            outcomes = read_as_listed(outcomes, self.location, items[0].file, self.stamps)
        for loss in losses:
            yield Unusable(loss) if loss else next(outcomes)

    def loss_of(self, key: str) -> str | None:
        """Return the reason to skip an image that the scan has found to be lost, or None."""
        while self.lost and key:
            if key in self.lost:
                return self.lost[key]
            key = key.rpartition("/")[0]
        return None

    def _read(self, items: Sequence[Item]) -> Iterator[bytes | Unusable]:
        file = items[0].file
        if not items[0].place:
            yield self._read_whole(file)
            return
        kind = self.kind_of(file)
        if kind not in CONTAINERS:
            raise self.location.changed(file)
        done = 0
        try:
            for outcome in container_module(kind).read_images(self, items):
                done += 1
                yield outcome
        except Exception as error:
            if not is_damage(error):
                if isinstance(error, OSError):
                    raise self._cannot_read(file, error) from None
                raise
            yield from [Unusable("unreadable")] * (len(items) - done)

    def _read_whole(self, file: str) -> bytes | Unusable:
        try:
            data = self.location.read(file, self.limits.bytes)
        except PermissionError:
            return Unusable("no_permission")
        except OSError as error:
            raise self._cannot_read(file, error) from None
        return Unusable("too_large") if data is None else data

    def _cannot_read(self, file: str, error: OSError) -> DsbError:
        """Return the error for a fault of the disk, which must not pass for a bad image."""
        return DsbError(
            f"Cannot read {self.location.path(file)} ({error.strerror or error}). Check that its "
            "disk is there and that it may be read, or move it out of the source. Then run this "
            "again to go on."
        )
