"""Lets a shard's bytes count only if the shard is still the one that was listed.

A listing gives places, such as offsets and rows. In a repacked shard they hold other images.
"""

from collections.abc import Iterator, Mapping

from ..common.errors import Unusable
from .items import Listing
from .places.local import Local
from .places.volumes import outer_file

_BYTES_HELD = 4 << 20  # between two looks at a shard, each of which may be a request


def listed_at_one_version(listing: Listing, location: Local, file: str) -> Listing:
    """Pass a listing through, and raise DsbError at its end if its file has changed meanwhile."""
    shard = outer_file(location, file)
    stamp = location.stamp(shard)
    yield from listing
    location.require_version(shard, stamp)


def read_as_listed(
    outcomes: Iterator[bytes | Unusable], location: Local, file: str, stamps: Mapping[str, int]
) -> Iterator[bytes | Unusable]:
    """Hold back what is read of a file until its version is confirmed, or raise DsbError.

    `stamps` has each shard's stamp from when it was listed. It is empty during the listing.
    """
    shard = outer_file(location, file)
    stamp = location.stamp(shard)
    if stamp != stamps.get(shard, stamp):
        raise location.changed(shard)
    held: list[bytes | Unusable] = []
    size = 0
    for outcome in outcomes:
        held.append(outcome)
        size += len(outcome) if isinstance(outcome, bytes) else 0
        if size >= _BYTES_HELD:
            location.require_version(shard, stamp)
            yield from held
            held = []
            size = 0
    if held:
        location.require_version(shard, stamp)
        yield from held
