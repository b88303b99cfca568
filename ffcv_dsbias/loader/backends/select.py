"""Chooses the engine and the kernels, and falls back from those that fail on this machine."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

import torch

from ...common.errors import DamagedFileError, DsbError, require_choice, say_once
from ...common.host import worker_count
from ...config.input_spec import InputSpec
from ...config.reference import ENGINES
from ...store.reader import BetonFile
from ..device import first_line, is_out_of_memory, missing_build_tools
from ..engines.base import open_engine
from ..engines.nvjpeg_engine import NvjpegEngine, nvjpeg_problem
from ..plan.planner import StreamSpec
from ..runtime.side_stream import side_stream_for
from .base import Backend
from .cpu import CpuBackend
from .gpu import GpuAugmentBackend, GpuDecodeBackend
from .self_check import check


@dataclass(frozen=True)
class LoaderOptions:
    """Says how batches are made. The device, the threads and the host's engines leave no trace.

    Attributes:
        device: Where the batches arrive.
        engine: A name in ENGINES.
        workers: The number of threads. The default is this process's share of the cores.
        dtype: The images' type.
        kernels: A name in KERNELS.
        gpu_decodes: Whether the GPU decodes in the rest of the run, which every engine must then
            keep to. None leaves it free.
        corrupts_by_offset: Whether the run began with corruptions that are seeded by byte offsets,
            which it must then keep to.
    """

    device: torch.device
    engine: str = "auto"
    workers: int | None = None
    dtype: torch.dtype = torch.float32
    kernels: str = "auto"
    gpu_decodes: bool | None = None
    corrupts_by_offset: bool = False


@dataclass(frozen=True)
class BackendSelection:
    """Holds a backend, why it has its engine, and its decoder's mean error in grey levels."""

    backend: Backend
    reason: str
    decoder_error: float = 0.0


def select_backend(
    files: Sequence[BetonFile], stream_spec: StreamSpec, options: LoaderOptions
) -> BackendSelection:
    """Return the first backend that the options allow and that passes the start-up check.

    The order is GpuDecodeBackend, GpuAugmentBackend, and CpuBackend, which needs no check.
    """
    require_choice("engine", options.engine, ENGINES)
    side = stream_spec.resolution
    corruption = stream_spec.corruption
    workers = worker_count(options.workers)
    use_triton = _wants_triton(options) and _suits_triton(stream_spec.input_spec, options)
    if options.device.type == "cuda":
        from ..gpu.launch import use_local_cache

        use_local_cache()
    engine_name, reason = _preferred_engine(files, options, use_triton)
    side_stream = side_stream_for(options.device)
    backend: Backend

    if engine_name == "nvjpeg" and use_triton:
        try:
            nvjpeg = NvjpegEngine()
            backend = GpuDecodeBackend(nvjpeg, side, options.dtype, side_stream, nvjpeg.decode_all)
            decoder_error = check(backend, files, workers, corruption)
            return BackendSelection(backend, reason, decoder_error)
        except Exception as error:
            reason = _report_fallback("the nvjpeg engine", error, "The host decodes instead")
            engine_name = "auto"

    engine = NvjpegEngine() if engine_name == "nvjpeg" else open_engine(engine_name)
    if use_triton:
        try:
            backend = GpuAugmentBackend(engine, side, options.dtype, side_stream)
            check(backend, files, workers, corruption)
            return BackendSelection(backend, reason)
        except Exception as error:
            if options.kernels == "triton" and not isinstance(error, DsbError):
                raise DsbError(
                    f"The Triton kernels fail here ({_brief(error)}). Set data.kernels to auto."
                    + missing_build_tools()
                ) from error
            instead = "The CPU kernels run instead, and may be slower"
            _report_fallback("the Triton kernels", error, instead)
    return BackendSelection(CpuBackend(engine, side, options.dtype, side_stream), reason)


def _wants_triton(options: LoaderOptions) -> bool:
    on_gpu = options.device.type == "cuda"
    if options.kernels == "triton" and not on_gpu and os.environ.get("TRITON_INTERPRET") != "1":
        raise DsbError("data.kernels triton needs a GPU, or TRITON_INTERPRET=1. Set it to auto.")
    return options.kernels == "triton" or (on_gpu and options.kernels == "auto")


def _suits_triton(input_spec: InputSpec, options: LoaderOptions) -> bool:
    """Say whether the GPU should take part. A transformed input would have to come back from it."""
    is_asked = options.kernels == "triton" or options.engine == "nvjpeg" or options.gpu_decodes
    if input_spec.two_views and is_asked:
        say_once("MoCo's two views are always decoded and augmented on the host.")
    return not input_spec.two_views and bool(is_asked or not input_spec.is_transformed)


def _preferred_engine(
    files: Sequence[BetonFile], options: LoaderOptions, use_triton: bool
) -> tuple[str, str]:
    """Return the name of the engine to try first, and why. "auto" is either one on the host."""
    asks_for_gpu = options.engine == "nvjpeg"
    if options.engine != "auto" and use_triton and options.gpu_decodes is (not asks_for_gpu):
        say_once(f"This run keeps the decoder that it began with, so {options.engine} is not used.")
        name = "nvjpeg" if options.gpu_decodes else "auto"
        reason = "as in the rest of the run"
    elif options.engine != "auto":
        name = options.engine
        reason = "asked for"
    elif not use_triton:
        name = "auto"
        reason = "no GPU kernels run"
    elif options.gpu_decodes is not None:
        name = "nvjpeg" if options.gpu_decodes else "auto"
        reason = "as in the rest of the run"
    else:
        name = "auto"
        reason = "nvjpeg was not asked for"

    problem = nvjpeg_problem(files) if name == "nvjpeg" else None
    if problem is None:
        return name, reason
    if options.engine == "nvjpeg":
        say_once(f"The host decodes in place of nvjpeg, as {problem}.")
    return "auto", problem


def _brief(error: Exception) -> str:
    return f"{type(error).__name__}: {first_line(error)}"


def _report_fallback(what: str, error: Exception, instead: str) -> str:
    """Warn that a start-up check failed, and return the reason. Raise what no fallback mends."""
    if isinstance(error, DamagedFileError) or is_out_of_memory(error):
        raise error
    reason = f"{what} failed the start-up check ({_brief(error)})"
    say_once(f"On this machine {reason}. {instead}.{missing_build_tools()}")
    return reason
