"""The progress bar of every long job."""

import sys
from typing import Any

from tqdm.auto import tqdm as _tqdm

_SECONDS_BETWEEN_LINES = 10


class _Lines:
    """Stands for a log's stream, and turns each drawing of a bar into a plain line."""

    def write(self, text: str) -> None:
        if line := text.strip():
            print(line, file=sys.stderr, flush=True)

    def flush(self) -> None:
        """Do nothing, as each line is flushed."""


class tqdm(_tqdm):
    """tqdm's bar, or a line every ten seconds where nobody watches a terminal or a notebook."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        if not (sys.stderr.isatty() or "ipykernel" in sys.modules):
            seconds = _SECONDS_BETWEEN_LINES
            options |= {"file": _Lines(), "ncols": 0, "position": 0, "miniters": 1}
            options |= {"mininterval": seconds, "maxinterval": 10 * seconds, "delay": seconds}
        super().__init__(*arguments, **options)
