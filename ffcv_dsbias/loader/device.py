"""Finds the device, and says what is wrong where a GPU cannot be used."""

import functools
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
    r"out of memory|CU(BLAS|DNN)_STATUS_(ALLOC_FAILED|INTERNAL_ERROR)"
    r"|unable to find (an engine|a valid cuDNN algorithm)",
    re.IGNORECASE,
)
_SIGNS_OF_NO_START = re.compile(r"CU(BLAS|DNN)_STATUS_NOT_INITIALIZED")  # for either cause
_SIGNS_OF_NO_CODE = re.compile(r"no kernel image|not compatible with devices|ARCH_MISMATCH")
_SIGNS_OF_MISMATCH = re.compile(
    r"STATUS_(NOT_INITIALIZED|VERSION_MISMATCH|SUBLIBRARY)|cuDNN version incompatibility"
)
_BYTES_TO_START = 1 << 30  # with more than this free, a library does not fail for want of memory


def find_device(name: str | torch.device) -> torch.device:
    """Return the device with its index, or raise DsbError. "auto" is the GPU if there is one."""
    name = resolve_auto(str(name))
    try:
        device = torch.empty(0, device=torch.device(name)).device
    except Exception as error:  # torch raises four kinds, by backend
        raise DsbError(
            f"The device {name!r} cannot be used ({first_line(error)}). Try cpu."
        ) from None
    if device.type == "cuda":
        _require_working_gpu(device)
    return device


@functools.cache
def _require_working_gpu(device: torch.device) -> None:
    """Raise DsbError with the cause if a GPU fails at work that takes next to no memory."""
    try:
        _try_libraries(device)
    except RuntimeError as error:
        if _SIGNS_OF_NO_CODE.search(str(error)):
            raise _unsupported_card(error, device) from None
        if "out of memory" in str(error) or _is_full(device):
            raise DsbError(
                f"The memory of {device} is full ({first_line(error)}). End the other programs "
                "that nvidia-smi lists, or choose another GPU."
            ) from None
        raise mismatched_libraries(error) from None


def _try_libraries(device: torch.device) -> None:
    """Run torch's own kernels, cuBLAS and cuDNN, forwards and backwards."""
    with torch.inference_mode(False), torch.enable_grad():
        ones = torch.ones(8, 8, 3, 3, device=device, requires_grad=True)
        features = torch.nn.functional.conv2d(ones, ones).flatten(1)
        (gradient,) = torch.autograd.grad((features @ features).sum(), ones)
        gradient.sum().item()


def _unsupported_card(error: RuntimeError, device: torch.device) -> DsbError:
    major, minor = torch.cuda.get_device_capability(device)
    return DsbError(
        f"The wheel torch {torch.__version__} has no code for this GPU, a "
        f"{torch.cuda.get_device_name(device)} (sm_{major}{minor}). It has "
        f"{', '.join(torch.cuda.get_arch_list())} ({first_line(error)}). Install a wheel that has "
        "it from pytorch.org: one for CUDA 12.6 for a V100 or older, and else the newest."
    )


def mismatched_libraries(error: BaseException) -> DsbError:
    """Return the error for CUDA libraries that do not belong to this torch."""
    folders = filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep))
    foreign = [folder for folder in folders if any(Path(folder).glob("libcu[bd]*"))]
    remedy = "Install torch into a new environment, and check the driver with nvidia-smi."
    if foreign:
        remedy = (
            f"LD_LIBRARY_PATH puts those in {', '.join(foreign)} before the wheel's own. Take that "
            "out, as by loading no cuda or cudnn module."
        )
    return DsbError(
        f"CUDA's libraries fail though the GPU has memory free ({first_line(error)}), so they "
        f"seem not to match torch {torch.__version__}. {remedy}"
    )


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
    text = str(error) if isinstance(error, RuntimeError) else ""
    return bool(
        _SIGNS_OF_NO_MEMORY.search(text) or (_SIGNS_OF_NO_START.search(text) and _is_full())
    )


def is_mismatch(error: BaseException) -> bool:
    """Return whether an error is one by which CUDA's libraries show that they do not fit."""
    return bool(_SIGNS_OF_MISMATCH.search(str(error))) and not is_out_of_memory(error)


def _is_full(device: torch.device | None = None) -> bool:
    return torch.cuda.mem_get_info(device)[0] < _BYTES_TO_START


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
