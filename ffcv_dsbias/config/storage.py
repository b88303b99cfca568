"""The write options that change the stored pixels."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ..common.errors import DsbError, require_int
from ..common.stable_names import spelled_as
from ..store.manifest import Settings
from ..store.stored import MAX_SIDE
from .checkers import Bool, Checker, Int
from .keys import Spell, checked, keys_in
from .write_keys import Decides, WriteKey, as_flag, option

_DEFAULT_SHORT_SIDE = 500
_DEFAULT_SQUARE_SIDE = 512
_LARGEST_SQUARE_SIDE = 8192
_pixel_option = functools.partial(option, decides=Decides.PIXELS, group="storage")


class Quality(Checker):
    """A JPEG quality, or the word keep or raw."""

    def check(self, value: Any) -> int | str:
        word = str(value).strip().lower()
        return word if word in ("keep", "raw") else Int(1, 100).check(value)

    def help(self) -> str:
        return "1 to 100, keep or raw"


@spelled_as("Storage", "quality short_side grey_square")
@dataclass(frozen=True)
class Storage:
    """How images are stored.

    A new option goes last, with a default that changes no pixel. At any other value the manifest
    lists it under `processing`.
    """

    quality: int | str = _pixel_option(
        90,
        Quality(),
        "Store JPEGs of this quality, from 1 to 100, the original JPEGs with keep, or pixels with "
        "raw (default: {default}).",
        metavar="Q",
    )
    short_side: int = _pixel_option(
        None,  # until `parse` fills it in
        Int(1, MAX_SIDE),
        f"Shrink larger images to this shorter side, in pixels (default: {_DEFAULT_SHORT_SIDE}, "
        f"or {_DEFAULT_SQUARE_SIDE} for grey squares).",
        metavar="PX",
    )
    grey_square: bool = _pixel_option(
        False, Bool(), "Store grey squares (default: only for the X-ray recipes)."
    )
    as_encoded: bool = _pixel_option(
        False,
        Bool(),
        "Store a file's numbers as they are: apply no colour profile, scale by all of 16 bits, "
        "blend by any fourth band, and skip HEIC (default: off).",
    )

    @classmethod
    def parse(
        cls,
        quality: int | str | None = None,
        short_side: int | None = None,
        grey_square: bool = False,
        spell: Spell = as_flag,
        **processing: Any,
    ) -> "Storage":
        """Check the user's options and fill in the defaults."""
        if short_side is None:
            short_side = _DEFAULT_SQUARE_SIDE if grey_square else _DEFAULT_SHORT_SIDE
        if grey_square:
            require_int(spell("short_side"), short_side, 1, _LARGEST_SQUARE_SIDE)
        given = {"quality": quality, "short_side": short_side, "grey_square": grey_square}
        return cls(**checked(given | processing, STORAGE_KEYS, spell))

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> "Storage":
        """Return the storage that a manifest's settings describe."""
        processing = settings.get("processing", {})
        for name in processing.keys() - STORAGE_KEYS.keys():
            raise DsbError(
                f"The images were stored with {as_flag(name)}, which this release does not have. "
                "Upgrade ffcv-dsbias."
            )
        square = bool(settings.get("grey_square"))
        checked_processing = checked(processing, STORAGE_KEYS)
        as_encoded = settings.get("as_encoded", True)
        side = settings["short_side"]
        return cls(settings["quality"], side, square, as_encoded, **checked_processing)

    def settings(self) -> Settings:
        """Return the storage settings that any manifest lists. A write adds `as_encoded`."""
        encoded = isinstance(self.quality, int)
        settings = Settings(
            quality=self.quality,
            short_side=self.short_side,
            grey_square=self.grey_square,
            subsampling="4:2:0" if encoded else None,
            restart_interval=1 if encoded else None,
        )
        processing = {
            name: value
            for name, value in vars(self).items()
            if name not in Settings.__annotations__ and value != STORAGE_KEYS[name].default
        }
        if processing:
            settings["processing"] = processing
        return settings


STORAGE_KEYS: dict[str, WriteKey] = keys_in(Storage)
