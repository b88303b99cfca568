"""`data.stage_dir`: reads the sources from copies on a node's own disk."""

import os
from pathlib import Path

from ...common.errors import DsbError
from ...store.local_copy import local_copy
from ...store.source import Source


def staged(sources: list[Source], stage_dir: str | None) -> list[Source]:
    """Return copies of the sources in `stage_dir`, or with None the sources themselves."""
    if not stage_dir:
        return sources
    # Here and not in the config, since each node has its own $TMPDIR.
    scratch = os.path.expandvars(stage_dir)
    if "$" in scratch:
        raise DsbError(f"data.stage_dir is {scratch}, a variable that is not set here. Set it.")
    return [local_copy(source, Path(scratch).expanduser()) for source in sources]
