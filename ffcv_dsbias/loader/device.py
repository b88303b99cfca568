"""Finds the device, and says what is wrong where a GPU cannot be used."""

import os
import re
import shutil
import sysconfig
from pathlib import Path

import torch

from ..common.errors import DsbError

_DEVICE_FILES = Path("/dev")
_DRIVER_FILE = Path("/proc/driver/nvidia/version")
# cuDNN and cuBLAS allocate outside torch, and report a failure in words of their own.
_SIGNS_OF_NO_MEMORY = re.compile(
    r"out of memory|CU(BLAS|DNN)_STATUS_(ALLOC_FAILED|NOT_INITIALIZED|INTERNAL_ERROR)"
    r"|unable to find (an engine|a valid cuDNN algorithm)",
    re.IGNORECASE,
)


def find_device(name: str | torch.device) -> torch.device:
    """Return the device with its index, or raise DsbError. "auto" is the GPU if there is one."""
    name = resolve_auto(str(name))
    try:
        return torch.empty(0, device=torch.device(name)).device
    except Exception as error:  # torch raises four kinds, by backend
        raise DsbError(
            f"The device {name!r} cannot be used ({first_line(error)}). Try cpu."
        ) from None


def resolve_auto(name: str) -> str:
    """Return "cuda" or "cpu" for "auto", or raise DsbError if a GPU is wanted, there, and unusable.

    Falling back to the CPU would hold the GPUs for months, and say nothing.
    """
    if name != "auto" and not name.startswith("cuda"):
        return name
    if torch.cuda.is_available():
        return "cuda" if name == "auto" else name
    if count := _gpus_present():
        built_for = f"CUDA {torch.version.cuda}" if torch.version.cuda else "the CPU alone"
        raise DsbError(
            f"This machine has {count} NVIDIA GPU{'s' * (count > 1)}, which torch cannot use. The "
            f"driver is {_driver_version()}, and the wheel is torch {torch.__version__}, built for "
            f"{built_for}. Install a wheel for the CUDA version that nvidia-smi shows (see "
            "pytorch.org), or update the driver. To use the CPU instead, set the device to cpu."
        )
    return "cpu" if name == "auto" else name


def _gpus_present() -> int:
    """Count the GPUs that are not hidden. A CUDA wheel can do that without starting CUDA."""
    is_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    if torch.version.cuda or is_hidden:
        return torch.cuda.device_count()
    return torch.cuda.device_count() or len(list(_DEVICE_FILES.glob("nvidia[0-9]*")))


def _driver_version() -> str:
    text = _DRIVER_FILE.read_text() if _DRIVER_FILE.exists() else ""
    version = re.search(r"\b\d{3,}\.\d+(\.\d+)?", text)
    return f"version {version[0]}" if version else "of an unknown version"


def is_out_of_memory(error: BaseException) -> bool:
    """Return whether an error is one by which a GPU reports a lack of memory."""
    if isinstance(error, torch.OutOfMemoryError):
        return True
    return isinstance(error, RuntimeError) and bool(_SIGNS_OF_NO_MEMORY.search(str(error)))


def missing_build_tools() -> str:
    """Return a sentence on what Triton and torch.compile lack here, or nothing."""
    missing = []
    if not (os.environ.get("CC") or shutil.which("gcc") or shutil.which("clang")):
        missing.append("a C compiler")
    if not Path(sysconfig.get_path("include"), "Python.h").exists():
        missing.append("Python.h")
    if not missing:
        return ""
    return (
        f" Triton and torch.compile need {' and '.join(missing)}: install build-essential and "
        "python3-dev, or load your cluster's gcc module."
    )


def first_line(error: BaseException) -> str:
    """Return the start of an error's message."""
    return str(error).strip().partition("\n")[0]
