"""A saved scan: an Arrow stream of its ranking, with its progress as JSON in the metadata."""

import json
from pathlib import Path

import pyarrow as pa

from ...common.files import atomic_path
from .progress import Progress
from .ranking import SCHEMA, End


def save_scan(path: Path, progress: Progress, ends: dict[str, End]) -> None:
    """Save a scan atomically."""
    tables = {split: end.table() for split, end in ends.items()}
    shapes = {split: [end.keep, len(tables[split]), end.whole] for split, end in ends.items()}
    state = json.dumps({"ends": shapes, "progress": progress.to_json()})
    with (
        atomic_path(path) as partial,
        partial.open("wb") as file,
        pa.ipc.new_stream(file, SCHEMA.with_metadata({"state": state})) as writer,
    ):
        for table in tables.values():
            writer.write_table(table)


def load_scan(path: Path) -> tuple[Progress, dict[str, End]] | None:
    """Return a saved scan's progress and ranking, or None if there is none that can be read."""
    try:
        with path.open("rb") as file:
            table = pa.ipc.open_stream(file).read_all()
        state = json.loads(table.schema.metadata[b"state"])
        progress = Progress.from_json(state["progress"])
    except (OSError, ValueError, KeyError, TypeError):
        return None
    ends = {}
    start = 0
    for split, (keep, length, whole) in state["ends"].items():
        ends[split] = End(keep, table.slice(start, length).replace_schema_metadata(), whole)
        start += length
    return progress, ends
