"""Opens an engine that decodes on the host. An engine only schedules work and decodes JPEG."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Protocol

import numpy as np

from ...common.errors import DsbError, require_choice, say_once
from ...store.reader import BetonFile
from ..cpu.sample import LoadSlot
from ..runtime.batches import Batch, BatchMaker, MakeBatch
from .ffcv_import import ffcv_problem
from .portable_engine import PortableEngine

_INSTALL = (
    "To get it, install libopencv-dev, libturbojpeg0-dev, pkg-config and libgl1, then run "
    "`pip install '.[ffcv]'` in a checkout; docs/install.md has a route that needs no root."
)
_PRELOAD = (
    "Another package has loaded its own copy of a library that FFCV needs. In a conda environment, "
    'export LD_PRELOAD="$CONDA_PREFIX/lib/libstdc++.so.6 $CONDA_PREFIX/lib/libjpeg.so.8".'
)


class Engine(Protocol):
    """Runs an iteration's producer thread, and gives its workers their loop."""

    name: str
    package: str  # the one whose version a run records

    @property
    def work(self) -> Callable[..., None]:
        """Return the workers' loop, `work(files, plan, side, batch, as_floats, ticket, faults)`.

        It is the same in every engine: until no slot is left, `take_pair`, load both images, and
        `write_pair`. To load is to read, `unpack`, decode what is still a JPEG, and `render`.
        The loop exists twice because a kernel can call a C decoder, and only Python can call a
        Python one: see `turbojpeg.py` and `portable_engine.py`.
        """

    def slot_loader(self, files: Sequence[BetonFile], plan: np.ndarray, side: int) -> LoadSlot:
        """Return the step of `work` that loads one image, for a loop that goes on differently."""

    def start(
        self, plans: Iterator[np.ndarray], make: MakeBatch, maker: BatchMaker
    ) -> Iterable[tuple[Batch]]:
        """Start and return a thread that makes each plan's batch.

        As in FFCV, it puts each batch in its `output_queue` as a 1-tuple, and None at the end.
        Iterating over the thread reads that queue.
        """


def open_engine(name: str, file: BetonFile) -> Engine:
    """Return the engine "ffcv" or "portable", or for "auto" the first of them that works.

    `file` is any one of the files to be read.
    """
    require_choice("engine", name, ("auto", "ffcv", "portable"))
    if name == "portable":
        return PortableEngine()
    problem = ffcv_problem()
    if problem is None:
        from .ffcv_engine import FfcvEngine

        return FfcvEngine(file)
    clash = "GLIBCXX" in problem or "undefined symbol" in problem
    remedy = _PRELOAD if clash else _INSTALL
    if name == "ffcv":
        raise DsbError(
            f"The ffcv engine needs FFCV, which cannot be used here ({problem}). {remedy} "
            "Or choose the engine `portable`, which gives the same pixels."
        )
    say_once(
        f"FFCV cannot be used here ({problem}), so the portable engine runs instead. "
        f"It gives the same pixels. {remedy}"
    )
    return PortableEngine()
