"""The secret from which a workspace's pseudonyms of patients are made. It is never shared."""

import secrets
from pathlib import Path

from ..common.files import atomic_path, in_turn

PATIENT_KEY = ".patient-key"
"""Its file's name, beside the sources' folders."""


def patient_key(path: Path) -> bytes:
    """Return the key in a file, which is made if it is not there."""
    if not path.exists():
        with in_turn(path.with_name(f"{path.name}.lock")):
            if not path.exists():
                with atomic_path(path) as partial:
                    partial.write_text(secrets.token_hex(32))
    return path.read_bytes()
