"""'Name That Dataset' experiments. What this file exports is the whole public Python surface."""

from typing import TYPE_CHECKING, Any

from .common.errors import DsbError
from .common.version import VERSION as __version__

if TYPE_CHECKING:
    from .loader.dataset import Dataset
    from .loader.loader import Loader
    from .studies.audit.run import audit
    from .studies.compare.run import compare
    from .studies.load_run import load_run
    from .studies.repair.run import repair
    from .studies.sweep.run import sweep
    from .training.run import train
    from .writer.derived.derive import derive
    from .writer.write import write

__all__ = [
    "Dataset",
    "DsbError",
    "Loader",
    "__version__",
    "audit",
    "compare",
    "derive",
    "load_run",
    "repair",
    "sweep",
    "train",
    "write",
]

# Imported on first use, so that `dsb --help` and the writer do not wait for torch.
_MODULE_OF = {
    "Dataset": ".loader.dataset",
    "Loader": ".loader.loader",
    "audit": ".studies.audit.run",
    "compare": ".studies.compare.run",
    "derive": ".writer.derived.derive",
    "load_run": ".studies.load_run",
    "repair": ".studies.repair.run",
    "sweep": ".studies.sweep.run",
    "train": ".training.run",
    "write": ".writer.write",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from importlib import import_module

    return getattr(import_module(_MODULE_OF[name], __name__), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
