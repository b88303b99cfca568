"""Tensors and a little metadata in a safetensors file: atomic, checksummed, never pickled."""

import json
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch

from ..common.errors import DamagedFileError
from ..common.files import atomic_path, check_format_version

FORMAT_VERSION = 1
_HEADER_KEY = "ffcv_dsbias"


def save(path: Path, tensors: Mapping[str, torch.Tensor], metadata: dict[str, Any]) -> None:
    """Write tensors from any device, with metadata that JSON can hold."""
    copies = {
        name: value.detach().to("cpu", copy=True).contiguous() for name, value in tensors.items()
    }
    text = json.dumps({"format_version": FORMAT_VERSION, **metadata})
    # One entry, since safetensors writes several in an order that differs from run to run.
    header = {_HEADER_KEY: f"{_checksum(copies, text)} {text}"}
    with atomic_path(path) as partial:
        partial.write_bytes(safetensors.torch.save(copies, header))


def load(path: Path, remedy: str) -> tuple[dict[str, torch.Tensor], dict[str, Any]]:
    """Return a file's tensors and metadata. `remedy` ends the message if it is damaged."""
    try:
        with safetensors.safe_open(path, "pt") as file:
            checksum, text = (file.metadata() or {})[_HEADER_KEY].split(" ", 1)
            metadata = json.loads(text)
            check_format_version(path, metadata["format_version"], FORMAT_VERSION)
            tensors = {name: file.get_tensor(name) for name in file.offset_keys()}
        if _checksum(tensors, text) != checksum:
            raise ValueError("its checksum does not match")
    except (safetensors.SafetensorError, FileNotFoundError, KeyError, ValueError) as error:
        raise DamagedFileError(f"{path} is missing or damaged ({error}). {remedy}") from None
    return tensors, metadata


def _checksum(tensors: Mapping[str, torch.Tensor], metadata: str) -> str:
    crc = zlib.crc32(metadata.encode())
    for name in sorted(tensors):
        crc = zlib.crc32(name.encode(), crc)
        crc = zlib.crc32(tensors[name].reshape(-1).view(torch.uint8).numpy().data, crc)
    return str(crc)
