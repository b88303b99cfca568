"""Opens an engine that decodes on the host. It takes the JPEGs that our kernels decline."""

from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np

from ...common.errors import DsbError, require_choice, say_once
from ...store.reader import BetonFile
from ..cpu.sample import LoadSlot
from .ffcv_engine import FfcvEngine
from .ffcv_library import ffcv_problem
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
    """Gives an iteration's workers their loop."""

    name: str
    package: str  # the one whose version a run records

    @property
    def work(self) -> Callable[..., None]:
        """Return the workers' loop, `work(files, plan, batch, as_floats, ticket, faults)`.

        It is the same in every engine: until no slot is left, `take_pair`, load both images, and
        `write_pair`. To load is to read, `unpack`, decode what is still a JPEG, and `render`.
        The loop exists twice because a kernel can call a C decoder, and only Python can call a
        Python one: see `ffcv_engine.py` and `portable_engine.py`.
        """

    def slot_loader(self, files: Sequence[BetonFile], plan: np.ndarray) -> LoadSlot:
        """Return the step of `work` that loads one image, for a loop that goes on differently."""


def open_engine(name: str) -> Engine:
    """Return the engine "ffcv" or "portable", or for "auto" the first of them that works."""
    require_choice("engine", name, ("auto", "ffcv", "portable"))
    if name == "portable":
        return PortableEngine()
    problem = ffcv_problem()
    if problem is None:
        return FfcvEngine()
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
