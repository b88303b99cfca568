"""Opens a .beton file, ours or stock FFCV's, and trusts nothing in it."""

import copy
import io
import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from ..common.errors import DamagedFileError, DsbError
from . import layout
from .held_file import HeldFile
from .stored import RAW

NO_CRC = -1
REMEDY = "Restore the file from a copy, or write the source again with `dsb-write --overwrite`."
ENTRY = np.dtype(
    [
        ("number", "i4"),  # the image's position in the whole file
        ("offset", "i8"),
        ("size", "u4"),
        ("crc", "i8"),
        ("width", "u2"),
        ("height", "u2"),
        ("mode", "u1"),
    ]
)


class BetonFile:
    """The index of a file's images, and positioned reads of their bytes.

    The file is read rather than mapped: touching a mapping whose file has since been truncated,
    or whose disk fails, kills the process, where a read returns an error.
    """

    def __init__(self, file: Path | HeldFile, remedy: str = REMEDY) -> None:
        self.held = file if isinstance(file, HeldFile) else HeldFile(file)
        self.path = self.held.path
        self.descriptor = self.held.descriptor
        self.size = self.held.size
        self._remedy = remedy
        self.index_crc = 0
        self.has_one_encoding = False  # only a manifest can say that it has
        self._whole: BetonFile | None = None
        self.entries = self._read_index()

    def __len__(self) -> int:
        return len(self.entries)

    @property
    def numbers(self) -> np.ndarray:
        """Each image's position in the whole file."""
        return self.entries["number"]

    @property
    def has_checksums(self) -> bool:
        """Whether its images' CRCs are known, which takes a manifest."""
        return bool((self.entries["crc"][:1] != NO_CRC).all())

    def subset(self, chosen: slice | np.ndarray) -> "BetonFile":
        """Return some of the images, as if they were all that the file held."""
        part = copy.copy(self)
        part._whole = self._whole or self
        part.entries = self.entries[chosen]
        return part

    def joined(self, parts: Sequence["BetonFile"]) -> "BetonFile":
        """Return several subsets of this file, end to end, as one."""
        return (self._whole or self).subset(np.concatenate([part.numbers for part in parts]))

    def labels(self) -> np.ndarray:
        """Read each image's label from the disk. `has_labels` must be true."""
        whole = self._whole or self
        rows = np.empty(len(whole), self._row_type)
        if not self.read_into(rows.view(np.uint8), self._rows_offset):
            raise self.damage("the file is truncated")
        return rows[f"f{self.field_names.index('label')}"][self.numbers]

    def require_images(self, name: str) -> None:
        """Raise DsbError if there are no images. `name` says what they are wanted for."""
        if not len(self):
            raise DsbError(
                f"{self.path} has no images for {name}. Write it again with --overwrite, and "
                "a larger --n or --n-val. Or, if data.n is set, raise that."
            )

    def require_unchanged(self) -> None:
        """Raise DsbError if a file without checksums has been written to since it was opened.

        With checksums there is no need, since each image is checked as it is read.
        """
        if not self.has_checksums and self.held.was_modified():
            raise DamagedFileError(
                f"{self.path} was changed while it was being read, and has no checksums to tell "
                "its old images from new ones. Start again once it is written."
            )

    def damage(self, what: str, sample: int | None = None) -> DamagedFileError:
        """Return the error for damage to the file or to one sample, with its remedy."""
        if sample is not None and self._whole is not None:
            sample = int(self.numbers[sample])
        where = "" if sample is None else f", sample {sample}"
        return DamagedFileError(f"{self.path}{where}: {what}. {self._remedy}")

    def read_into(self, buffer: np.ndarray, offset: int) -> bool:
        """Fill a uint8 array from `offset`. Return False if the file ends or fails first."""
        view = buffer.data
        try:
            while len(view):
                count = self.held.read_at(view, offset)
                if not count:
                    return False
                view = view[count:]
                offset += count
        except OSError:
            return False
        return True

    def read_verified(self, index: int) -> bytes:
        """Return one image's checked bytes. The loader's kernels do the same without the GIL."""
        entry = self.entries[index]
        data = np.empty(entry["size"], np.uint8)
        whole = self.read_into(data, int(entry["offset"]))
        if not whole or entry["crc"] not in (NO_CRC, zlib.crc32(data.data)):
            raise self.damage("it does not match its checksum", index)
        self.require_unchanged()
        return data.tobytes()

    def image(self, index: int) -> Image.Image:
        """Decode one image with Pillow. Training uses the loader's kernels instead."""
        entry = self.entries[index]
        data = self.read_verified(index)
        if entry["mode"] == RAW:
            return Image.frombytes("RGB", (int(entry["width"]), int(entry["height"])), data)
        try:
            return Image.open(io.BytesIO(data), formats=["JPEG"]).convert("RGB")
        except OSError:
            raise self.damage("it is not a valid JPEG", index) from None

    def _read_part(self, dtype: np.dtype, count: int, offset: int) -> np.ndarray:
        """Read an array that is a part of the index, and add it to the index's CRC-32."""
        if offset + count * dtype.itemsize <= self.size:
            buffer = np.empty(count * dtype.itemsize, np.uint8)
            if self.read_into(buffer, offset):
                self.index_crc = zlib.crc32(buffer.data, self.index_crc)
                return buffer.view(dtype)
        raise self.damage("the file is truncated or its header is damaged")

    def _read_index(self) -> np.ndarray:
        """Read the header, the fields and the rows, and return an ENTRY for each image."""
        version, fields, _, samples, table_offset = self._read_part(layout.HEADER, 1, 0)[0].item()
        if version != layout.VERSION:
            raise self.damage(f"it is not in FFCV format {layout.VERSION}")
        described = self._read_part(layout.FIELD, fields, layout.HEADER.itemsize)
        kinds = described["type"].tolist()
        if layout.IMAGE_FIELD not in kinds or not set(kinds) <= set(layout.CELLS):
            raise DsbError(
                f"{self.path} has no RGBImageField, has a custom field, or is damaged. "
                "Write it with `dsb-write`, or with FFCV's built-in fields."
            )
        self._rows_offset = layout.HEADER.itemsize + described.nbytes
        self._row_type = layout.row_type(kinds)
        rows = self._read_part(self._row_type, samples, self._rows_offset)
        images = rows[f"f{kinds.index(layout.IMAGE_FIELD)}"]
        names = [name.split(b"\0")[0] for name in described["name"]]
        if not all(name.isascii() for name in names) or len(set(names)) < len(names):
            raise self.damage("its field names are damaged")
        self.field_names = [name.decode() for name in names]
        self.image_field = self.field_names[kinds.index(layout.IMAGE_FIELD)]
        self.has_labels = ("label", layout.INT_FIELD) in zip(self.field_names, kinds, strict=True)
        if table_offset + samples * layout.ALLOCATION.itemsize > self.size:
            self._reject(images["offset"] >= self.size, "the file is truncated before it")
            raise self.damage("the file is truncated")
        count = (self.size - table_offset) // layout.ALLOCATION.itemsize
        return self._join(images, self._read_part(layout.ALLOCATION, count, table_offset))

    def _join(self, images: np.ndarray, table: np.ndarray) -> np.ndarray:
        """Find each image's size in the allocation table, and check that it all makes sense."""
        if not np.array_equal(table["offset"], images["offset"]):
            # FFCV's workers list their allocations in any order, other fields' among them.
            table = table[np.lexsort((table["size"], table["offset"]))]
            matches = np.searchsorted(table["offset"], images["offset"], side="right") - 1
            table = table[matches]
            self._reject(table["offset"] != images["offset"], "its index entry is damaged")
        entries = np.empty(len(images), ENTRY)
        for name in ("offset", "width", "height", "mode"):
            entries[name] = images[name]
        entries["number"] = np.arange(len(images))
        entries["size"] = table["size"]
        entries["crc"] = NO_CRC
        pixels = entries["width"].astype(np.int64) * entries["height"]
        self._reject(
            (table["offset"] > self.size)
            | (table["size"] != entries["size"])
            | (entries["offset"] + entries["size"] > self.size)
            | (entries["size"] == 0)
            | (pixels == 0)
            | (entries["mode"] > RAW)
            | ((entries["mode"] == RAW) & (entries["size"] != pixels * 3)),
            "its index entry is damaged",
        )
        return entries

    def _reject(self, bad: np.ndarray, what: str) -> None:
        if bad.any():
            raise self.damage(what, int(bad.argmax()))
