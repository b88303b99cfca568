"""Reads metrics.jsonl, which may be growing or cut short."""

import json
from pathlib import Path
from typing import Any


def read_metrics(path: Path) -> list[dict[str, Any]]:
    """Return the file's whole records, or none if it does not exist yet."""
    if not path.exists():
        return []
    records = []
    for line in path.read_text(errors="replace").splitlines():
        try:
            record = json.loads(line)
        except ValueError:
            continue
        if isinstance(record, dict) and {"step", "split"} <= record.keys():
            records.append(record)
    return records
