"""sweep.json: a sweep's rows, and where their runs are."""

from pathlib import Path
from typing import Any

from ..common.errors import DamagedFileError
from ..common.files import read_json, write_json

FORMAT_VERSION = 1
SWEEP = "sweep.json"
TRAINED = "trained"
ESTIMATE = "estimate"
_ROW_FIELDS = {"name", "labels", "sources", "method", "run", "shared_with", "problem", "paper"}


def save_sweep(folder: Path, content: dict[str, Any]) -> None:
    """Write a sweep's title, its `against` and its rows."""
    write_json(folder / SWEEP, {"format_version": FORMAT_VERSION, **content})


def load_sweep(folder: Path) -> dict[str, Any]:
    """Read what `save_sweep` wrote, and check that no field is missing."""
    content = read_json(folder / SWEEP, FORMAT_VERSION)
    rows = content.get("rows") or []
    rows_are_whole = all(isinstance(row, dict) and row.keys() >= _ROW_FIELDS for row in rows)
    if not (rows and rows_are_whole and content.keys() >= {"title", "against"}):
        raise DamagedFileError(f"{folder / SWEEP} is damaged. Repeat the sweep, which rewrites it.")
    return content
