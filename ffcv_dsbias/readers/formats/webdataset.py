"""WebDataset's samples: the members of a shard whose names agree up to the first dot."""

import itertools
import re
from collections import Counter

from ...common.errors import DsbError
from ..items import NOT_AN_IMAGE, Item, LeftOut, Listing
from ..labels import SIDECAR_SUFFIX

Entry = tuple[Item | LeftOut, int]
_ENTRIES_SEARCHED = 2000  # for a first .cls file
# 001.jpg or 001.seg.png. Neither cat.7.jpg nor notes.old.jpg is taken for a part of a sample.
_NAME = re.compile(r"(?P<sample>[^.]*\d[^.]*)(?:\.(?P<role>[^.\d][^.]*))?\.[^.]+")


def one_image_a_sample(listing: Listing) -> Listing:
    """Leave out a sample's masks and other views, where it also has a plainly named image."""
    for _, run in itertools.groupby(listing, lambda pair: _parse(pair[0])[0]):
        entries, cursors = zip(*run, strict=True)
        images = {entry.key: entry for entry in entries if isinstance(entry, Item)}
        if len(images) > 1:
            entries = _without_extras(entries, list(images.values()))
        for entry in entries:
            yield entry, cursors[0]


def _parse(entry: Item | LeftOut) -> tuple[str, str | None]:
    """Return the sample that an entry belongs to, and its role in it, such as "seg"."""
    key = entry.key if isinstance(entry, Item) else entry.example
    start = key.rfind("/") + 1
    match = _NAME.fullmatch(key, start)
    return (key[: match.end("sample")], match["role"]) if match else (key, None)


def _without_extras(
    entries: tuple[Item | LeftOut, ...], images: list[Item]
) -> tuple[Item | LeftOut, ...]:
    plain = [image for image in images if _parse(image)[1] is None]
    if len(plain) != 1:
        warning = (
            "Some samples in the shards hold several images, and all are used. If some are masks "
            "or other views, name the wanted ones with --table."
        )
        return (*entries, LeftOut("", warning))
    warning = (
        "Some samples in the shards hold several images. Only the plainly named one of each is "
        "used, as 001.jpg and not 001.seg.png. To choose others, name them with --table."
    )
    return tuple(
        LeftOut("extra_in_sample", warning, entry.key)
        if isinstance(entry, Item) and entry.key != plain[0].key
        else entry
        for entry in entries
    )


def with_labels(listing: Listing, file: str) -> Listing:
    """Move the label of each .cls file to its image, wherever in the shard the two lie."""
    first = list(itertools.islice(listing, _ENTRIES_SEARCHED))
    if any(_is_sidecar(entry) for entry, _ in first):
        yield from _labelled([*first, *listing])
        return
    for entry, cursor in itertools.chain(first, listing):  # which may be too many to hold
        if _is_sidecar(entry):
            raise DsbError(
                f"The .cls files in {file} lie far from their images. Pack it again with "
                "`tar --sort=name`."
            )
        yield entry, cursor


def _is_sidecar(entry: Item | LeftOut) -> bool:
    return isinstance(entry, Item) and entry.key.lower().endswith(SIDECAR_SUFFIX)


def _labelled(entries: list[Entry]) -> Listing:
    """Match by the name without its extension, or else up to the first dot if that is unique."""
    sidecars = [entry for entry, _ in entries if isinstance(entry, Item) and _is_sidecar(entry)]
    by_stem = {entry.key.rpartition(".")[0]: entry.label for entry in sidecars}
    sizes = Counter(_to_first_dot(entry.key) for entry in sidecars)
    by_sample = {_to_first_dot(entry.key): entry.label for entry in sidecars}
    for entry, cursor in entries:
        if not isinstance(entry, Item):
            yield entry, cursor
        elif _is_sidecar(entry):
            yield LeftOut(NOT_AN_IMAGE, example=entry.key), cursor
        else:
            sample = _to_first_dot(entry.key)
            fallback = by_sample[sample] if sizes[sample] == 1 else ""
            yield entry._replace(label=by_stem.get(entry.key.rpartition(".")[0], fallback)), cursor


def _to_first_dot(key: str) -> str:
    folder, _, name = key.rpartition("/")
    return f"{folder}/{name.partition('.')[0]}"
