"""Writes one .beton file with the fields `image` and `label`."""

import zlib
from typing import BinaryIO

import numpy as np

from . import layout
from .stored import StoredImage

_SMALLEST_PAGE = 8 << 20


def _page_for(size: int) -> int:
    """Return the smallest page size that holds an image of `size` bytes."""
    return max(_SMALLEST_PAGE, 1 << (size - 1).bit_length())


def first_place(capacity: int) -> int:
    """Return where the images begin in a file that has room for `capacity` rows."""
    return layout.OUR_ROWS_START + capacity * layout.OUR_ROW.itemsize


def next_place(end: int, size: int) -> int:
    """Return where an image of `size` bytes starts, if the one before it ends at `end`.

    FFCV needs each image within one page, and the page size is known only at the end. An image
    inside an aligned power-of-two block is also inside every larger one.
    """
    page = _page_for(size)
    left_in_page = -end % page
    return end if size <= left_in_page else end + left_in_page


class BetonWriter:
    """Appends up to `capacity` images to an open file.

    `place` enters an image in the index and `put` writes its bytes. `add` does both.
    """

    def __init__(self, file: BinaryIO, capacity: int) -> None:
        self.count = 0
        self._at = 0  # the file's position
        self._file = file
        self._rows = np.zeros(capacity, layout.OUR_ROW)
        self._table = np.zeros(capacity, layout.ALLOCATION)
        self._page_size = _SMALLEST_PAGE
        self._end = first_place(capacity)

    def add(self, image: StoredImage, label: int) -> None:
        """Append an image."""
        self.place(image.mode, image.width, image.height, len(image.data), label)
        self.put(self.count - 1, image.data)

    def put(self, index: int, data: bytes) -> int:
        """Write an image that has its place, and return where it ends. It may follow `finish`."""
        offset = int(self._table["offset"][index])
        if self._at != offset:
            self._file.seek(offset)
        self._at = offset + self._file.write(data)
        return self._at

    def place(self, mode: int, width: int, height: int, size: int, label: int) -> int:
        """Enter an image in the index, and return where it starts."""
        self._page_size = max(self._page_size, _page_for(size))
        start = next_place(self._end, size)
        # Cell by cell: assigning a whole row would leave garbage in its padding.
        self._rows["f0"][self.count] = mode, width, height, start
        self._rows["f1"][self.count] = label
        self._table[self.count] = self.count, start, size
        self._end = start + size
        self.count += 1
        return start

    def drop_the_rest(self) -> None:
        """Keep only the placed images of what an earlier writer left in the file."""
        self._file.truncate(self._end if self.count else 0)
        self._at = self._file.seek(0)

    def finish(self) -> int:
        """Write the index (all that is not image data) and return its CRC-32."""
        fields = np.zeros(2, layout.FIELD)
        fields["type"] = layout.IMAGE_FIELD, layout.INT_FIELD
        fields["name"] = b"image", b"label"
        header = np.array(
            (layout.VERSION, len(fields), self._page_size, self.count, self._end), layout.HEADER
        )
        rows = self._rows.view(np.uint8)[: self.count * layout.OUR_ROW.itemsize]
        front = header.tobytes() + fields.tobytes() + rows.tobytes()
        table = self._table[: self.count].tobytes()
        self._file.seek(self._end)
        self._file.write(table)
        self._file.truncate(self._end + len(table))
        self._file.seek(0)
        self._at = self._file.write(front)
        return zlib.crc32(table, zlib.crc32(front))
