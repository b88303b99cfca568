"""A torch or Hugging Face dataset, standing in for a source's files."""

import uuid
from collections.abc import Mapping
from typing import Any

from ...common.errors import DsbError
from ..containers import DATASET
from .local import Local


class InMemory(Local):
    """Each root is a dataset: the only one, or a split of a Hugging Face `DatasetDict`."""

    remote = True  # there are no paths to resolve
    only_kind = DATASET

    def __init__(self, dataset: Any) -> None:
        is_split = isinstance(dataset, Mapping)
        self.datasets = {str(k): v for k, v in dataset.items()} if is_split else {DATASET: dataset}
        for part in self.datasets.values():
            _require_indexable(part)
        # A write resumes only under the same base, and only Hugging Face's can vouch for content.
        identities = [_fingerprint(part) or uuid.uuid4().hex for part in self.datasets.values()]
        base = f"<{type(dataset).__name__} {' '.join(identities)}>"
        super().__init__(base, [(name, False) for name in sorted(self.datasets)])

    def is_folder(self, key: str) -> bool:
        return False

    def size(self, key: str) -> int:
        return len(self.datasets[key])  # as good a weight for a projection as its bytes

    def version(self, key: str) -> None:
        return None


def _fingerprint(dataset: Any) -> str | None:
    return getattr(dataset, "_fingerprint", None)


def _require_indexable(dataset: Any) -> None:
    is_stream = any(kind.__name__ == "IterableDataset" for kind in type(dataset).__mro__)
    is_indexable = hasattr(dataset, "__getitem__") and hasattr(dataset, "__len__")
    if is_stream or not is_indexable or isinstance(dataset, str | bytes):
        raise DsbError(
            f"path must be a path, or a dataset that has a length and can be indexed, and a "
            f"{type(dataset).__name__} is neither. Give a map-style torch dataset, or load a "
            "Hugging Face one without streaming."
        )
