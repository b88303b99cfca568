"""`load_run`: a finished run in Python. Only its model waits for torch."""

import os
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from ..common.errors import DsbError, say_once
from ..common.workspace import StrPath, resolve_root
from ..runs.predictions import load_predictions, probabilities_of
from ..runs.run_folder import RunFolder
from ..selection.classes import reopened

if TYPE_CHECKING:
    from torch import nn

    from ..inference.trained_run import TrainedRun


def load_run(path: StrPath, *, root: StrPath | None = None, device: str = "auto") -> "Run":
    """Open a finished run. Its model and its predictions are read when they are first used.

    Args:
        path: The run's folder: a `run.dir`, or the `run` of a row that `sweep` returned.
        root: The workspace, if it has moved since the run.
        device: Where the model goes: "cpu", "cuda", "cuda:N", or "auto" for a GPU if there is one.

    Returns:
        The run, with `result`, `classes`, `model`, `predictions` and `predict(files)`.

    Raises:
        DsbError: The folder holds no finished run. The message names the remedy.
    """
    return Run(Path(path).expanduser().absolute(), resolve_root(root) if root else None, device)


class Run:
    """A finished run, as `load_run` returns it. In a notebook it shows as its report.

    Attributes:
        path: The run's folder.
        result: The content of its result.json.
        classes: The names of the model's outputs, in order. Pre-training has none.
    """

    def __init__(self, path: Path, root: Path | None, device: str) -> None:
        self._folder = RunFolder(path)
        self._folder.require_finished()
        self._record = self._folder.read_record()
        self._root = root
        self._device = device
        config = self._record.config
        self.path = path
        self._result = self._folder.read_result()
        self.result: dict[str, Any] = dict(self._result)
        self.classes = [] if config.objective.spec.pretrains else list(config.data.classes)

    @property
    def model(self) -> "nn.Module":
        """The trained network, in evaluation mode. It takes a batch of normalised images."""
        return self._trained.model

    @cached_property
    def predictions(self) -> pa.Table:
        """A row for each validation image, as the run scored it when it ended.

        The columns are `source`, `key`, `label` (the true class), `prediction`, `confidence` and
        `probabilities`, which are in the order of `classes`. If the run's folder lacks the keys
        and its sources are gone or have changed, `key` is null and a warning says so.
        """
        if not self.classes:
            raise DsbError(
                f"{self.path} is pre-training, which predicts no classes. Its `result` has the "
                "losses, and `dsb probe` fits a classifier on it."
            )
        stored = load_predictions(self._folder.predictions)
        labels = stored["source"].tolist()
        data = self._record.config.data
        is_one_source = data.labels or data.pseudo
        sources = [data.sources[0]] * len(labels) if is_one_source else labels
        keys = stored["key"] if "key" in stored else self._keys_from_sources(len(labels))
        return pa.table(
            {
                "source": pa.array(sources, pa.string()),
                "key": pa.array(keys.tolist(), pa.string()),
                "label": pa.array(labels, pa.string()),
                **self._columns_of(stored["logits"]),
            }
        )

    def predict(self, files: StrPath | Iterable[StrPath]) -> pa.Table:
        """Classify image files, which are first shrunk and compressed as the run's images were.

        Args:
            files: The path of an image file, or any number of them.

        Returns:
            A row for each file, in order, with the columns `file`, `prediction`, `confidence`
            and `probabilities`.

        Raises:
            DsbError: A file is missing or is no usable image, or the run is not a classifier.
        """
        given = [files] if isinstance(files, str | os.PathLike) else list(files)
        for file in given:
            if not isinstance(file, str | os.PathLike):
                raise DsbError(
                    f"predict takes the paths of image files, not a {type(file).__name__}. Save "
                    "the image first, or pass a batch of tensors to `model`."
                )
        logits = self._trained.logits_of_files([Path(file).expanduser() for file in given])
        names = [os.fspath(file).encode(errors="backslashreplace").decode() for file in given]
        return pa.table({"file": pa.array(names, pa.string()), **self._columns_of(logits)})

    def __repr__(self) -> str:
        from ..report.runs.tables import headline

        return f"<Run {self.path}: {self._result['network']}, {headline(self._result)}>"

    def _repr_html_(self) -> str:
        from ..report.notebook import embedded
        from .reports import page_of

        return embedded(page_of(self.path, self._root))

    @cached_property
    def _trained(self) -> "TrainedRun":
        from ..inference.trained_run import TrainedRun

        return TrainedRun(self.path, self._device, self._root)

    def _keys_from_sources(self, count: int) -> np.ndarray:
        """Return the validation images' keys, if the sources still hold those very images."""
        try:
            return reopened(self._record, "val", self._root).column("key")
        except DsbError as error:
            say_once(f"The predictions of {self.path} have no keys. {error}")
            return np.full(count, None)

    def _columns_of(self, logits: np.ndarray) -> dict[str, pa.Array]:
        probs = probabilities_of(logits)
        preds = [self.classes[output] for output in logits.argmax(axis=1)]
        return {
            "prediction": pa.array(preds, pa.string()),
            "confidence": pa.array(probs.max(axis=1)),
            "probabilities": pa.FixedSizeListArray.from_arrays(probs.ravel(), len(self.classes)),
        }
