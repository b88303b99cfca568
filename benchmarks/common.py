"""What the benchmarks share: finding the photographs, tables, and the machine's description."""

import argparse
import functools
import os
import platform
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from importlib import metadata
from pathlib import Path
from typing import Any

import psutil

from ffcv_dsbias import DsbError
from ffcv_dsbias.common.errors import require_choice
from ffcv_dsbias.common.files import write_json
from ffcv_dsbias.common.host import allowed_cores

PHOTOS = Path(__file__).resolve().parents[2] / "shared" / "data" / "photos"
# Each library reads these as it loads. libjpeg-turbo and Pillow have no code beyond AVX2.
_AVX2_ONLY = {
    "NUMBA_CPU_NAME": "x86-64-v3",
    "NUMBA_CPU_FEATURES": "",
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "OPENBLAS_CORETYPE": "Haswell",
    "OPENCV_CPU_DISABLE": "AVX512F,AVX512-SKX,AVX512-CLX",
    "OPENCV_IPP": "avx2",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
    "GLIBC_TUNABLES": "glibc.cpu.hwcaps=-AVX512F,-AVX512VL,-AVX512BW,-AVX512DQ,-AVX512CD",
}


class _HoldToAvx2(argparse.Action):
    """Starts the script again, with every library held to AVX2."""

    def __call__(self, *_: Any, **__: Any) -> None:
        if not _is_held_to_avx2():
            os.execve(sys.executable, sys.orig_argv, os.environ | _AVX2_ONLY)


def _is_held_to_avx2() -> bool:
    return all(os.environ.get(name) == value for name, value in _AVX2_ONLY.items())


def add_avx2_flag(parser: argparse.ArgumentParser) -> None:
    """Give a script `--avx2`, with which a processor that has AVX-512 stands in for one without."""
    parser.add_argument("--avx2", action=_HoldToAvx2, nargs=0, help="hold both sides to AVX2")


def run_parts(parts: Mapping[str, Callable[[Any, Path], list[list[str]]]], args: Any) -> None:
    """Run the parts that `args.only` names in `args.work`, print their tables, and save them."""
    tables = {}
    with work_folder(args.work) as work:
        for name in args.only.split(","):
            require_choice("--only", name, parts)
            tables[name] = parts[name](args, work)
            print_table(tables[name][0], tables[name][1:])
            sys.stdout.flush()
    save(args.out, tables)


def require_folder(folder: Path, flag: str) -> None:
    """Raise an error that names `flag` unless `folder` is a folder."""
    if not folder.is_dir():
        raise DsbError(f"{folder} is not a folder. Give a folder of images with {flag}.")


@contextmanager
def work_folder(kept: Path | None) -> Iterator[Path]:
    """Give the folder that --work names, or else a temporary one."""
    with tempfile.TemporaryDirectory() as scratch:
        yield (kept or Path(scratch)).absolute()


def run(main: Callable[[], None]) -> None:
    """Call a script's `main`, and turn a DsbError into its message and exit status 2."""
    try:
        main()
    except DsbError as error:
        print(error, file=sys.stderr)
        raise SystemExit(2) from None


def verdict(ratio: float, must_reach: float, aim: float) -> str:
    """Say how a ratio stands to its two targets."""
    if ratio >= aim:
        return "aim reached"
    if ratio >= must_reach:
        return "reached"
    return "MISSED"


def time_and_memory(*words: str) -> tuple[float, int]:
    """Run `dsb` in a new process, and return its seconds and peak bytes, with its children's."""
    peak = 0
    start = time.perf_counter()
    command = [sys.executable, "-m", "ffcv_dsbias", *words]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.Error):
            parent = psutil.Process(process.pid)
            peak = max(peak, sum(p.memory_info().rss for p in (parent, *parent.children())))
        time.sleep(0.1)
    if process.returncode:
        raise DsbError(f"dsb {words[0]} exited with {process.returncode}. See its message above.")
    return time.perf_counter() - start, peak


@functools.cache
def machine() -> dict[str, Any]:
    """Return the processor, its usable cores, and the versions of what affects speed."""
    processor = platform.processor()
    info = Path("/proc/cpuinfo")
    if info.exists():
        names = [line for line in info.read_text().splitlines() if line.startswith("model name")]
        if names:
            processor = names[0].partition(":")[2].strip()
    wanted = {"torch", "timm", "pillow", "numba", "ffcv", "simplejpeg", "triton", "torchcodec"}
    versions = {d.name.lower(): d.version for d in metadata.distributions() if d.name}
    return {
        "processor": processor,
        "held_to_avx2": _is_held_to_avx2(),
        "cores": allowed_cores(),
        "python": platform.python_version(),
        **{name: versions.get(name) for name in sorted(wanted)},
    }


def median_ratio(numerators: Sequence[float], denominators: Sequence[float]) -> float:
    """Return the median of each round's ratio, in which a busy machine slows both sides alike."""
    return statistics.median(a / b for a, b in zip(numerators, denominators, strict=True))


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """Print a Markdown table."""
    widths = [max(len(row[i]) for row in (header, *rows)) for i in range(len(header))]
    print()
    for row in (header, ["-" * width for width in widths], *rows):
        cells = (cell.ljust(width) for cell, width in zip(row, widths, strict=True))
        print(f"| {' | '.join(cells)} |")


def save(path: Path, figures: dict[str, Any], quiet: bool = False) -> None:
    """Write a benchmark's figures as JSON, with the description of the machine."""
    path.parent.mkdir(parents=True, exist_ok=True)
    write_json(path, {"machine": machine(), **figures})
    if not quiet:
        print(f"\nSaved {path}")
