"""From an image and its masks to its views. A pixel's masks are the bits of a uint16."""

import numpy as np
from PIL import Image

from ...config.input_spec import corner_size

CLASSES = (  # in PSPNet's order
    "left clavicle",
    "right clavicle",
    "left scapula",
    "right scapula",
    "left lung",
    "right lung",
    "left hilus pulmonis",
    "right hilus pulmonis",
    "heart",
    "aorta",
    "facies diaphragmatica",
    "mediastinum",
    "weasand",
    "spine",
)


def _bits(*names: str) -> int:
    return sum(1 << CLASSES.index(name) for name in names)


LEFT_LUNG = _bits("left lung")
RIGHT_LUNG = _bits("right lung")
LUNGS = LEFT_LUNG | RIGHT_LUNG
LUNGS_AND_HEART = LUNGS | _bits("left hilus pulmonis", "right hilus pulmonis", "heart", "aorta")
GREY_STEP = 18  # between one class and the next in a semantic map
_LAST_CLASS = np.array([bits.bit_length() for bits in range(1 << len(CLASSES))], np.uint8)


def resized(masks: np.ndarray, width: int, height: int) -> np.ndarray:
    """Resize masks by taking the nearest pixel."""
    old_height, old_width = masks.shape
    rows = (2 * np.arange(height) + 1) * old_height // (2 * height)
    columns = (2 * np.arange(width) + 1) * old_width // (2 * width)
    return masks[rows][:, columns]


def cropped(image: Image.Image, masks: np.ndarray, side: int, patch: int) -> Image.Image:
    """Return the lungs' box as a square, so that its shape is not kept, with black top corners."""
    lungs = (resized(masks, *image.size) & LUNGS) > 0
    rows = np.flatnonzero(lungs.any(axis=1))
    columns = np.flatnonzero(lungs.any(axis=0))
    box = image.crop((columns[0], rows[0], columns[-1] + 1, rows[-1] + 1))
    square = box.resize((side, side), Image.Resampling.BICUBIC)
    corner = corner_size(patch, side)
    for left in (0, side - corner):
        square.paste(0, (left, 0, left + corner, corner))
    return square


def lung_heart(image: Image.Image, masks: np.ndarray, side: int) -> Image.Image:
    """Return the image as a square, black but for the lungs and the heart."""
    square = np.asarray(image.resize((side, side), Image.Resampling.BICUBIC))
    inside = (resized(masks, side, side) & LUNGS_AND_HEART) > 0
    return Image.fromarray(square * inside)


def semantic(masks: np.ndarray, side: int) -> Image.Image:
    """Return a map with a grey for each class. Where masks overlap, the later one is on top."""
    return Image.fromarray(_LAST_CLASS[resized(masks, side, side)] * GREY_STEP)


def contours(masks: np.ndarray, side: int) -> Image.Image:
    """Return each mask's outermost pixels, in white on black."""
    masks = resized(masks, side, side)
    padded = np.pad(masks, 1)
    inner = padded[:-2, 1:-1] & padded[2:, 1:-1] & padded[1:-1, :-2] & padded[1:-1, 2:]
    return Image.fromarray(((masks & ~inner) > 0).astype(np.uint8) * 255)


def shares(masks: np.ndarray) -> np.ndarray:
    """Return the share of the image that the background covers, and then each class."""
    counts = np.bincount(masks.ravel())
    present = np.flatnonzero(counts)
    has_class = (present[:, None] >> np.arange(len(CLASSES))) & 1
    return np.r_[counts[0], counts[present] @ has_class] / masks.size
