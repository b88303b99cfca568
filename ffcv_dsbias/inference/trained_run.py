"""Uses a finished run: scores it on a split, or names the source of image files."""

import dataclasses
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from ..common.errors import DsbError, say_once
from ..common.workspace import resolve_root
from ..config.loading import changed
from ..config.storage import Storage
from ..loader.backends.select import LoaderOptions
from ..loader.device import find_device
from ..models.numerics.precision import Precision
from ..models.weights import load_weights
from ..runs.backbone_runs import backbone_fingerprint
from ..runs.identity import changed_data
from ..runs.predictions import FilePrediction, probabilities_of
from ..runs.result import ClassifierEvaluation, EvaluatedOn, Evaluation, PretrainingEvaluation
from ..runs.run_folder import RunFolder
from ..selection.trained_images import leave_out_seen
from ..store.manifest import Settings, view_of
from ..store.source import open_sources
from ..training.data.split import Split, evaluation_stream
from ..training.distributed.world import World
from ..training.objectives.load import load_objective
from ..training.predict import PretrainingOutcome, predict
from .image_files import StoredFiles, refuse_skipped, store_files

_STORAGE_WITHOUT_MANIFEST: Settings = {"quality": "raw", "short_side": 500}


class TrainedRun:
    """A finished run, with its model on a device."""

    def __init__(self, path: Path, device: str, root: Path | None) -> None:
        """Load the run in `path`. `root` is the workspace, if it has moved since the run."""
        self.folder = RunFolder(path)
        self.folder.require_finished()
        self.record = self.folder.read_record()
        config = self.record.config
        self.config = changed(config, {"data.root": str(resolve_root(root or config.data.root))})
        self.world = World(find_device(device))
        # A CPU may have found fp32 the faster. Another choice by `auto` may not suit this device.
        precision = "fp32" if self.record.precision == "fp32" else config.training.precision
        self.precision = Precision.for_evaluation(precision, self.world.device)
        # Not the config's engine and threads, which belong to the machine that trained it.
        self.options = LoaderOptions(
            self.world.device,
            dtype=self.precision.input_dtype,
            gpu_decodes=bool(self.record.decodes_on_gpu),
            corrupts_by_offset=self.record.corrupts_by_offset,
        )
        with torch.random.fork_rng(devices=[]):  # the caller's random numbers stay as they were
            self.objective = load_objective(self.config, self.world, self.precision)
        self.model = self.objective.model
        remedy = "Delete result.json and repeat the training command, which saves it again."
        load_weights(self.folder.model, self.model, self.config, remedy)
        self.model.to(self.world.device).eval()
        if changed_data(self.record.fingerprints, backbone_fingerprint(self.config)):
            raise DsbError(f"The backbone has changed since {path} was fitted. Probe it again.")

    def require_classifier(self) -> None:
        """Raise DsbError unless the model gives logits."""
        if self.config.objective.spec.pretrains:
            raise DsbError(
                f"{self.folder.path} is {self.config.network}, which cannot be used for this. "
                "Give a run that was trained to name sources or classes."
            )

    def require_plain_images(self) -> None:
        """Raise DsbError if the run was trained on a view of its images."""
        view = self.config.data.view
        if view != "plain":
            raise DsbError(
                f"This run knows only the {view} view of an image, so it cannot name a plain one. "
                "`dsb eval RUN` alone scores its validation split."
            )

    def open(self, split_name: str) -> Split:
        """Open one of the run's splits, unless its images have changed since the run."""
        data = self.config.data
        split = Split(open_sources(data.workspace, data.stored), split_name, self.config)
        changes = changed_data(self.record.fingerprints, split.fingerprints())
        if changes:
            raise DsbError(
                f"Since this run, {' and '.join(changes)}, so the splits may have traded images. "
                "Give the --root that it was trained on, or write the sources as they were."
            )
        return split

    def score(self, split_name: str) -> Evaluation:
        """Score the model on one of its splits, without augmentation."""
        split = self.open(split_name)
        seen = leave_out_seen(split, self.open("train")) if split_name == "val" else {}
        stream = self.objective.validation_stream(split, self.options, most=None)
        outcome = self.objective.validate(split, stream, held_out=None, final=True)
        result = self.folder.read_result()
        on: EvaluatedOn = {
            "split": split_name,
            "synthetic": result["synthetic"],
            "paper_recipe": result["paper_recipe"],
            "departures": result["departures"],
            "seen": seen,
            "patient_overlap": result["patient_overlap"] if self.config.data.score_seen else [],
        }
        if isinstance(outcome, PretrainingOutcome):
            return PretrainingEvaluation({**outcome.losses, **on})
        return ClassifierEvaluation({**outcome.scores, **on})

    def classify_files(self, files: Sequence[Path]) -> tuple[StoredFiles, np.ndarray]:
        """Return which image files could be used, and the logits of those.

        The files are first stored as the run's images were, so that the model sees the same thing.
        """
        self.require_classifier()
        self.require_plain_images()
        settings = self.record.storage or _STORAGE_WITHOUT_MANIFEST
        if view := view_of(settings):
            say_once(
                f"This run was trained on derived images ({view}), and the files are "
                "taken as they are. Give files that were derived in the same way."
            )
        storage = Storage.from_settings(settings)
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            stored = store_files(files, storage, Path(scratch, "images.beton"))
            # So that a file's corruption does not depend on the files that are given with it.
            options = dataclasses.replace(self.options, corrupts_by_offset=False)
            stream = evaluation_stream({"images": stored.beton}, "val", self.config, options)
            return stored, predict(self.model, stream, self.precision, self.world).logits

    def logits_of_files(self, files: Sequence[Path]) -> np.ndarray:
        """Return the logits of image files, all of which must be usable."""
        self.require_classifier()
        for file in files:
            if not file.is_file():
                raise DsbError(f"{file} is not a file. Give the paths of image files.")
        if not files:
            return np.zeros((0, len(self.config.data.classes)), np.float32)
        stored, logits = self.classify_files(files)
        refuse_skipped(stored.skipped)
        return logits

    def name_sources(self, files: Sequence[Path]) -> list[FilePrediction]:
        """Return each image file's likeliest source and the probabilities of all."""
        return self.describe_files(files, self.logits_of_files(files))

    def describe_files(self, files: Sequence[Path], logits: np.ndarray) -> list[FilePrediction]:
        """Return what `dsb eval` prints of files with these logits."""
        names = self.config.data.classes
        return [
            {
                "file": str(file),
                "source": names[int(probs.argmax())],
                "probabilities": dict(zip(names, probs.tolist(), strict=True)),
            }
            for file, probs in zip(files, probabilities_of(logits), strict=True)
        ]
