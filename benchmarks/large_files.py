"""Makes a small written source into a large one, by repeating its images."""

import json
import zlib
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ffcv_dsbias.store import layout
from ffcv_dsbias.store.reader import BetonFile


def inflate(folder: Path, chosen: np.ndarray, share_bytes: bool) -> None:
    """Rewrite a source's training split as the images numbered in `chosen`.

    With `share_bytes` the entries of an image point to one copy, and the file stays small.
    """
    path = folder / "train.beton"
    real = BetonFile(path)
    images = [real.read_verified(index) for index in range(len(real))]
    stored = np.arange(len(real)) if share_bytes else chosen
    sizes = real.entries["size"][stored].astype(np.int64)

    row_type = layout.row_type([layout.IMAGE_FIELD, layout.INT_FIELD])
    rows = np.zeros(len(chosen), row_type)
    table = np.zeros(len(chosen), layout.ALLOCATION)
    rows_start = layout.HEADER.itemsize + 2 * layout.FIELD.itemsize
    offsets = rows_start + rows.nbytes + np.cumsum(sizes) - sizes
    for name in ("mode", "width", "height"):
        rows["f0"][name] = real.entries[name][chosen]
    table["offset"] = offsets[chosen] if share_bytes else offsets
    rows["f0"]["offset"] = table["offset"]
    table["sample"] = np.arange(len(chosen))
    table["size"] = real.entries["size"][chosen]
    header_and_fields = path.read_bytes()[:rows_start]
    header = np.frombuffer(header_and_fields, layout.HEADER, 1).copy()
    header["samples"] = len(chosen)
    header["table_offset"] = offsets[-1] + sizes[-1]
    front = header.tobytes() + header_and_fields[header.nbytes :] + rows.tobytes()
    with path.open("wb") as file:
        file.writelines([front, *(images[index] for index in stored), table.tobytes()])

    samples = folder / "samples.parquet"
    repeated = pq.read_table(samples).take(chosen)
    pq.write_table(repeated.set_column(1, "index", pa.array(np.arange(len(chosen)))), samples)
    manifest = json.loads((folder / "manifest.json").read_text())
    manifest["checksums"]["train.beton"]["index_crc"] = zlib.crc32(front + table.tobytes())
    (folder / "manifest.json").write_text(json.dumps(manifest))
