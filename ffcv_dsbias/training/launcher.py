"""`dist.world_size`: starts a run's processes on this machine, and ends them all if one fails.

They share a folder that holds the config and takes their last words.
"""

import os
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from ..common.errors import DsbError
from ..common.host import allowed_cores, child_environment
from ..common.signals import StopRequest
from ..config.loading import config_in, to_yaml
from ..config.schema import Config
from .distributed.world import RENDEZVOUS, RankLost, device_of_rank

_GRACE_SECONDS = 5  # in which the others notice a failure and leave by themselves
_STOPPED_BY_A_SIGNAL = (130, 143)  # the exit codes after SIGINT and SIGTERM


def launch(config: Config, size: int) -> None:
    """Train a config in `size` new processes, and return once all have ended."""
    device_of_rank(config.training.device, size - 1, size)  # fails before anything starts
    with tempfile.TemporaryDirectory(prefix="dsb-ranks-") as scratch, StopRequest() as stop:
        folder = Path(scratch)
        ranks = []
        (folder / "job.yaml").write_text(to_yaml(config), encoding="utf-8")
        try:
            for rank in range(size):
                command = [sys.executable, "-P", "-m", f"{__package__}.rank_main", scratch]
                environment = _environment(rank, size, folder)
                ranks.append(subprocess.Popen(command, stdin=subprocess.PIPE, env=environment))
            codes = _wait(ranks, stop)
        finally:
            for process in ranks:
                process.kill()
                process.communicate()
        stop.obey()
        if any(code != 0 for code in codes):
            raise _failure(codes, folder)


def _environment(rank: int, size: int, folder: Path) -> dict[str, str]:
    defaults = {"OMP_NUM_THREADS": str(max(allowed_cores() // size, 1))}
    for _, name in socket.if_nameindex():
        if name in ("lo", "lo0"):  # nothing needs to listen on the network
            defaults |= {"GLOO_SOCKET_IFNAME": name, "NCCL_SOCKET_IFNAME": name}
    variables = {
        "RANK": str(rank),
        "LOCAL_RANK": str(rank),
        "WORLD_SIZE": str(size),
        "LOCAL_WORLD_SIZE": str(size),
        RENDEZVOUS: (folder / "rendezvous").as_uri(),
    }
    return defaults | child_environment(variables)


def _wait(ranks: Sequence[subprocess.Popen[bytes]], stop: StopRequest) -> list[int | None]:
    """Return the ranks' exit codes, with None for any that outlived a failure."""
    deadline = float("inf")
    told = False
    while True:
        codes = [rank.poll() for rank in ranks]
        if None not in codes or time.monotonic() >= deadline:
            return codes
        if any(codes):
            deadline = min(deadline, time.monotonic() + _GRACE_SECONDS)
        if stop.signal and not told:
            told = True
            for rank in ranks:
                rank.terminate()
        time.sleep(0.05)


def _failure(codes: Sequence[int | None], folder: Path) -> BaseException:
    """Return the cause of a failure, rather than its echoes in the other processes."""
    errors = sorted(folder.glob("error-*"))
    if errors:
        messages = dict.fromkeys(path.read_text(encoding="utf-8") for path in errors)
        return DsbError("\n".join(messages))
    if all(code in _STOPPED_BY_A_SIGNAL for code in codes):  # one was signalled, and all have saved
        return SystemExit(codes[0])
    for rank, code in enumerate(codes):
        if code and not (folder / f"echo-{rank}").exists():
            how = f"was killed by signal {-code}" if code < 0 else f"exited with {code}"
            return DsbError(
                f"Process {rank} of this run {how}, so the others were ended. "
                "Run this again to resume from the last checkpoint."
            )
    return DsbError(min(folder.glob("echo-*")).read_text(encoding="utf-8"))


def serve(folder: Path, run: Callable[[Config], object]) -> int:
    """Run the config in `folder` as one launched rank, and return its exit code."""

    def follow_launcher() -> None:
        os.read(0, 1)  # returns when the launcher's end of the pipe closes
        os._exit(1)

    threading.Thread(target=follow_launcher, daemon=True).start()
    try:
        run(config_in(folder / "job.yaml"))
    except (DsbError, OSError) as error:
        kind = "echo" if isinstance(error, RankLost) else "error"
        path = folder / f"{kind}-{os.environ['RANK']}"
        path.write_text(str(error), encoding="utf-8", errors="backslashreplace")
        return 2
    except KeyboardInterrupt:
        return 130
    return 0
