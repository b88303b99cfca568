"""What a format's module provides, and what it is told of the source.

A module need not catch the errors of damaged bytes: `Contents` turns those into a warning and
skipped images.
"""

from collections.abc import Iterator, Sequence
from typing import Protocol

from ...common.errors import Unusable
from ..items import Columns, Item, Limits, Listing
from ..patients import Patients
from ..places.local import Local


class Context(Protocol):
    """The part of a source's `Contents` that decides how one file is listed and read."""

    @property
    def location(self) -> Local: ...

    @property
    def limits(self) -> Limits: ...

    @property
    def columns(self) -> Columns: ...

    @property
    def patients(self) -> Patients | None: ...

    @property
    def classes(self) -> bool: ...

    @property
    def reads_headers(self) -> bool: ...

    @property
    def keeps_companions(self) -> bool: ...


class OnlyATable(Exception):
    """Raised in place of a listing: the file holds no images, and may be a list of URLs."""


class ContainerModule(Protocol):
    """What a container's module provides."""

    def list_images(self, context: Context, file: str, cursor: int) -> Listing:
        """List a file's images from `cursor` on, which is 0 at first.

        Each item needs a key that starts with `file`, and a `place` of whole numbers. The last
        is the size of the image's file, or 0 if that is not known. --like searches by it.
        """

    def read_images(self, context: Context, items: Sequence[Item]) -> Iterator[bytes | Unusable]:
        """Yield an image file's bytes, or the reason to skip it, for each item.

        The items are of one file, in the order of `place`. One that is larger than
        `context.limits.bytes` is Unusable("too_large").
        """
