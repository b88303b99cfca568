"""What a reader of results should know of a source's images. A manifest counts each kind."""

import enum
from collections.abc import Mapping


class Correction(enum.IntFlag):
    """What was done to one image, where its file's numbers are not the picture that it means."""

    STRETCHED = 1
    PROFILE = 2
    BAD_PROFILE = 4
    BAND = 8


_SAME_FOR_ALL = "A network can name the source by that alone, unless the others were treated alike."
_SENTENCES = {
    "stretched": "{} use only a part of their 16 bits, and were scaled by the bits that they use.",
    "profile": "{} were converted to sRGB from another colour profile.",
    "bad_profile": "{} have a colour profile that cannot be applied, and are taken for sRGB.",
    "band": "{} have a fourth band that is tagged as alpha and is none, so it was dropped.",
    "blank": "{} are nearly blank. Look at them with `dsb inspect`.",
    "resized": "{} share one size or side, so they look already resized. " + _SAME_FOR_ALL,
    "padded": "{} look padded to a square. " + _SAME_FOR_ALL,
}


def describe_caveats(name: str, caveats: Mapping[str, int]) -> list[str]:
    """Return a sentence for each kind that a source has. None names a file."""
    return [
        sentence.format(f"{caveats[kind]:,} of the images of {name}")
        for kind, sentence in _SENTENCES.items()
        if kind in caveats
    ]
