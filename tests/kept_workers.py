"""Keeps the writer's worker processes from one write for the next.

A worker takes most of a second to start, and the tests make many hundreds of small writes. A later
write with the same settings takes it over, once it has forgotten its count of work. That count
chooses between the libraries and the kernels, and must not depend on the order of the tests.
"""

import importlib
import os
import pickle
import sys
import threading

from ffcv_dsbias.common.child import Child
from ffcv_dsbias.images import workers, workload

MOST_KEPT = 16


class NoWork:
    """Unpickling this makes a worker's `workload` as it was when new."""

    def __reduce__(self):
        return exec, (f"import importlib, {workload.__name__} as w; importlib.reload(w)",)


class WatchedChild(Child):
    owes_an_answer = False

    def ask(self, request):
        self.owes_an_answer = True
        answer = super().ask(request)
        self.owes_an_answer = False
        return answer


def forget_work():
    """The same for this process, in which some tests prepare images."""
    importlib.reload(workload)


def all_that_shapes(worker):
    variables = {name: value for name, value in os.environ.items() if name != "PYTEST_CURRENT_TEST"}
    return pickle.dumps(worker._settings), workers._CODE, list(sys.path), variables


def keep_workers(patch):
    """`patch` is pytest's monkeypatch. A kept process ends with this one, as its input closes."""
    start, close = workers._Worker._start, workers.Workers.close
    kept = []
    lock = threading.Lock()

    def take_or_start(worker):
        worker.shape = all_that_shapes(worker)
        with lock:
            for shape, child in kept:
                if shape == worker.shape and child.process.poll() is None:
                    kept.remove((shape, child))
                    child.ask(([], NoWork()))
                    worker._child = child
                    return child
        return start(worker)

    def keep_and_close(pool):
        with lock:
            for worker in list(pool._idle.queue):
                if worker._child and not worker._child.owes_an_answer:
                    kept.append((worker.shape, worker._child))
                    worker._child = None
            while len(kept) > MOST_KEPT:
                kept.pop(0)[1].end()
        close(pool)

    patch.setattr(workers, "Child", WatchedChild)
    patch.setattr(workers._Worker, "_start", take_or_start)
    patch.setattr(workers.Workers, "close", keep_and_close)
