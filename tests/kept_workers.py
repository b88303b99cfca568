"""Keeps the writer's worker processes from one write for the next.

A worker takes most of a second to start, and the tests make many hundreds of small writes. It has
no state but the settings that it was started with, so a later write with those can take it over.
"""

import os
import pickle
import sys
import threading

from ffcv_dsbias.common.host import end_process
from ffcv_dsbias.images import workers

MOST_KEPT = 16


def all_that_shapes(worker):
    variables = {name: value for name, value in os.environ.items() if name != "PYTEST_CURRENT_TEST"}
    return pickle.dumps(worker._settings), list(workers._COMMAND), list(sys.path), variables


def keep_workers(patch):
    """`patch` is pytest's monkeypatch. A kept process ends with this one, as its input closes."""
    start, exchange = workers._Worker._start, workers._Worker._exchange
    close = workers.Workers.close
    kept = []
    lock = threading.Lock()

    def take_or_start(worker):
        worker.shape = all_that_shapes(worker)
        with lock:
            for entry in kept:
                if entry[0] == worker.shape and entry[1].poll() is None:
                    kept.remove(entry)
                    worker._process, worker.owes_an_answer = entry[1], False
                    return
        start(worker)

    def watched_exchange(worker, request):
        worker.owes_an_answer = True
        answer = exchange(worker, request)
        worker.owes_an_answer = False
        return answer

    def keep_and_close(pool):
        with lock:
            for worker in list(pool._idle.queue):
                if worker._process and not worker.owes_an_answer:
                    kept.append((worker.shape, worker._process))
                    worker._process = None
            while len(kept) > MOST_KEPT:
                end_process(kept.pop(0)[1])
        close(pool)

    patch.setattr(workers._Worker, "_start", take_or_start)
    patch.setattr(workers._Worker, "_exchange", watched_exchange)
    patch.setattr(workers.Workers, "close", keep_and_close)
