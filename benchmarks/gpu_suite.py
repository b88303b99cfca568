"""The `gpu` tests and the paper's two configs, within a budget of time.

Nothing is timed while the tests run, so both models are compiled meanwhile.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import psutil
import torch

from ffcv_dsbias import DsbError

from common import save
from generated import generate

CONFIGS = ("rn50_ycd.yaml", "convnext_ycd.yaml")
_HERE = Path(__file__).resolve().parent


def _finish(process: subprocess.Popen[bytes], deadline: float) -> str:
    try:
        code = process.wait(max(deadline - time.monotonic(), 0))
        return f"failed with {code}" if code else "done"
    except subprocess.TimeoutExpired:
        for member in (*psutil.Process(process.pid).children(recursive=True), process):
            with suppress(psutil.NoSuchProcess):
                member.kill()
        process.wait()
        return "cut short"


def _test_counts(report: Path) -> dict[str, int]:
    suite = ElementTree.parse(report).find("testsuite") if report.exists() else None
    names = "tests", "failures", "errors", "skipped"
    return {} if suite is None else {name: int(suite.attrib[name]) for name in names}


def measure(args: argparse.Namespace, overrides: dict[str, str]) -> None:
    if not torch.cuda.is_available() and overrides.get("training.device") != "cpu":
        raise DsbError("There is no CUDA device. `--config FILE` measures a config on the CPU.")
    start = time.monotonic()
    deadline = start + args.budget
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        tests = [sys.executable, "-m", "pytest", "-q", "-m", "gpu", f"--junitxml={work}/tests.xml"]
        testing = subprocess.Popen(tests, cwd=_HERE.parent)
        images = args.images or generate(work / "images", 240)

        def benchmark(config: str, *more: str) -> subprocess.Popen[bytes]:
            flags = {"config": config, "images": images, "out": work / f"{config}.json"}
            flags |= {"rounds": args.rounds, "seconds": args.seconds, **overrides}
            words = [f"--{name}={value}" for name, value in flags.items()]
            words += ["--no-peers"] * args.no_peers
            return subprocess.Popen([sys.executable, _HERE / "throughput.py", *words, *more])

        compiling = [benchmark(config, "--warm-up") for config in CONFIGS]
        status = _finish(testing, start + args.budget / 2)
        found: dict[str, Any] = {"tests": {"status": status, **_test_counts(work / "tests.xml")}}
        for process in compiling:
            _finish(process, start + args.budget / 2)
        for number, config in enumerate(CONFIGS):
            until = time.monotonic() + (deadline - time.monotonic()) / (len(CONFIGS) - number)
            sizes = f"--world-sizes={args.world_sizes or max(torch.cuda.device_count(), 1)}"
            found[config] = {"status": _finish(benchmark(config, sizes), until)}
            if (saved := work / f"{config}.json").exists():
                found[config] |= json.loads(saved.read_text())
    data = str(args.images or "generated images")
    save(args.out, {**found, "data": data, "seconds": time.monotonic() - start})
    if short := [
        f"{name}: {part['status']}" for name, part in found.items() if part["status"] != "done"
    ]:
        raise DsbError(
            f"The suite is incomplete ({'; '.join(short)}). --budget gives it more time."
        )
