"""Runs a sweep on this machine, with a worker for each GPU."""

import os
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait

from ...common.child import HUNG_UP, Child
from ...common.errors import DsbError, say_once
from ...common.host import allowed_cores, loader_threads
from ...common.signals import StopRequest
from ...config.loading import changed
from ...config.schema import Config
from .plan import PlannedRun

Report = Callable[[PlannedRun], None]
_CODE = f"from {__package__}.worker import serve; serve()"
_SECONDS_BETWEEN_LOOKS = 1


def visible_gpus(device: str) -> list[str]:
    """Return the GPUs that this process may use, as CUDA_VISIBLE_DEVICES names them."""
    import torch

    from ...loader.device import resolve_auto

    if resolve_auto(device) == "cpu":
        return []
    listed = os.environ.get("CUDA_VISIBLE_DEVICES")
    count = torch.cuda.device_count()
    return listed.split(",")[:count] if listed else list(map(str, range(count)))


def gpus_of_workers(config: Config, parallel: int | None) -> list[dict[str, str]]:
    """Return, for each worker, the environment variables that give it its GPUs."""
    size = config.dist.world_size or 1
    device = config.training.device
    gpus = visible_gpus(device) if device in ("auto", "cuda") else []
    if 0 < len(gpus) < size:
        raise DsbError(f"dist.world_size is {size}, but there are {len(gpus)} GPUs. Lower it.")
    groups = [",".join(gpus[at : at + size]) for at in range(0, len(gpus) - size + 1, size)]
    variables = [{"CUDA_VISIBLE_DEVICES": group} for group in groups] or [{}]
    return [variables[number % len(variables)] for number in range(parallel or len(variables))]


class Worker:
    """A process that trains one run after another.

    After a failure a new process takes over, since a CUDA error spoils the one that had it.
    """

    def __init__(self, variables: dict[str, str]) -> None:
        self._variables = variables
        self._child: Child | None = None

    def attempt(self, config: Config, log: str | None) -> str | None:
        """Train a run, with its output in the file `log`. Returns why it failed, if it did."""
        return self._ask(config, None, log)

    def score(self, config: Config, tested_on: dict[str, str], log: str | None) -> str | None:
        """Score a finished run on these versions of some sources. The rest is as for `attempt`."""
        return self._ask(config, tested_on, log)

    def _ask(self, config: Config, tested_on: dict[str, str] | None, log: str | None) -> str | None:
        child = self._child = self._child or Child(_CODE, self._variables)
        try:
            failure = child.ask((config.flat(), tested_on, log))
        except HUNG_UP:
            code = child.process.wait()
            how = f"was killed by signal {-code}" if code < 0 else f"exited with {code}"
            failure = f"Its process {how}. If memory ran out, lower sweep.parallel or the batch."
        if failure:
            self.end()
        return failure

    def ask_to_stop(self) -> None:
        """Have it save and leave. Any thread may call this."""
        if child := self._child:
            child.process.terminate()

    def kill(self) -> None:
        """End it at once. Any thread may call this."""
        if child := self._child:
            child.process.kill()

    def end(self) -> None:
        """End it, and wait for that."""
        if child := self._child:
            self._child = None
            child.end()


def run_locally(runs: Sequence[PlannedRun], parallel: int | None, report: Report) -> None:
    """Train the runs, and call `report` with each as it ends, one call at a time."""
    gpus = gpus_of_workers(runs[0].config, parallel)[: len(runs)]
    cores = max(allowed_cores() // len(gpus) // (runs[0].config.dist.world_size or 1), 1)
    is_parallel = len(gpus) > 1
    threads = {"OMP_NUM_THREADS": str(cores)} if is_parallel else {}
    workers = [Worker(threads | variables) for variables in gpus]
    waiting = deque(runs)
    stopping = threading.Event()
    lock = threading.Lock()

    def settle(worker: Worker, run: PlannedRun) -> bool:
        """Train a run or record its failure. Returns False if it must be tried again."""
        if run.home.is_busy():
            say_once(f"Another process is training {run.name}, in {run.home.path}.")
            return False
        threads = run.config.data.workers or loader_threads(cores)
        config = changed(run.config, {"data.workers": threads})
        log = str(run.home.path / "log.txt") if is_parallel else None
        failure = None
        if run.is_due and not run.home.result.exists():
            failure = worker.attempt(config, log)
        if run.is_due and run.tested_on and not failure:
            failure = worker.score(config, run.tested_on, log)
        if failure:
            if stopping.is_set() or run.home.is_busy():
                return False
            run.home.write_failure(failure)
        return True

    def work(worker: Worker) -> None:
        try:
            while not stopping.is_set():
                with lock:
                    if not waiting:
                        return
                    run = waiting.popleft()
                if settle(worker, run):
                    with lock:
                        report(run)
                else:
                    waiting.append(run)
                    stopping.wait(_SECONDS_BETWEEN_LOOKS)
        finally:
            worker.end()

    with StopRequest() as stop, ThreadPoolExecutor(len(workers)) as pool:
        tasks = [pool.submit(work, worker) for worker in workers]
        try:
            while wait(tasks, 0.1).not_done:
                if stop.signal or any(task.done() and task.exception() for task in tasks):
                    stopping.set()
                    for worker in workers:
                        worker.ask_to_stop()
                    time.sleep(0.2)
        except BaseException:  # a second Ctrl-C
            stopping.set()
            for worker in workers:
                worker.kill()
            raise
        for task in tasks:
            task.result()
        stop.obey()
