"""Scores a finished run on other sources and on folders, with classes matched by name."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from ..common.errors import DsbError
from ..common.workspace import view_name
from ..runs.patient_overlap import describe_seen
from ..runs.transfer import FolderScores, ScoresByName, TransferScores, score_by_name
from ..selection.classes import reopened
from ..selection.originals import has_originals
from ..selection.trained_images import TrainedImages
from ..store.labels import class_names, match_names
from ..store.manifest import pixel_marks
from ..store.source import Source, open_sources
from ..training.data.split import evaluation_stream
from ..training.predict import predict
from .image_folders import ImageFolders
from .trained_run import TrainedRun


class Transfer:
    """Scores one run on images from outside it. Each score has `warnings` that must go with it."""

    def __init__(self, run: TrainedRun) -> None:
        run.require_classifier()
        self._run = run
        self._data = run.config.data
        self._warnings = []
        self._trained: TrainedImages | None = None
        unknown = "It is not known whether the run trained on these images."
        try:
            self._trained = TrainedImages(reopened(run.record, "train", self._data.workspace))
        except DsbError as error:
            self._warnings.append(f"{unknown} {error}")
        for name in self._trained.unrecorded if self._trained else ():
            self._warnings.append(f"{unknown} {name} has no record of its original images.")

    def open(self, names: Sequence[str]) -> dict[str, Source]:
        """Open written sources of the run's workspace, in the view that it was trained on."""
        stored = [view_name(name, self._data.view) for name in names]
        return dict(zip(names, open_sources(self._data.workspace, stored), strict=True))

    def on_sources(self, sources: dict[str, Source], split: str) -> list[TransferScores]:
        """Return a score for each source if the run names classes, or else one for them all."""
        if self._data.labels:
            return [self._score({name: source}, split) for name, source in sources.items()]
        return [self._score(sources, split)]

    def _score(self, sources: dict[str, Source], split: str) -> TransferScores:
        run = self._run
        files = {name: source.open(split) for name, source in sources.items()}
        true_names: list[str] = []
        matches = {}
        groups = []
        is_seen = []
        warnings = list(self._warnings)
        for name, source in sources.items():
            count = len(files[name])
            if not count:
                other = "train" if split == "val" else "val"
                raise DsbError(f"{name} has no {split} images. Give --split {other}.")
            own_classes = class_names(source) if self._data.labels else []
            if own_classes:
                true_names += [own_classes[label] for label in files[name].labels()]
                matches = match_names(own_classes, self._data.classes)
            else:
                true_names += [name] * count
            if self._data.labels and not own_classes:
                warnings.append(f"{name} has no labels. Write it with --classes or --label-column.")
            if not self._data.labels and name in self._data.classes:
                matches[name] = name
            groups.append(
                source.column(split, "group") if has_originals(source) else np.full(count, None)
            )
            warnings += self._storage_warnings(source)
            is_seen.append(np.zeros(count, bool))
            if not has_originals(source):
                warnings.append(
                    f"{source.name} has no record of its original images, so it is not known "
                    "whether the run trained on them."
                )
            elif self._trained:
                is_seen[-1][self._trained.seen_in([source], split)[0]] = True

        stream = evaluation_stream(files, split, run.config, run.options)
        logits = predict(run.model, stream, run.precision, run.world).logits
        scores = self._unseen_scores(
            logits, true_names, matches, np.concatenate(groups), np.concatenate(is_seen), warnings
        )
        return {"target": ", ".join(sources), "split": split, **scores, "warnings": warnings}

    def _unseen_scores(
        self,
        logits: np.ndarray,
        true_names: list[str],
        matches: dict[str, str],
        groups: np.ndarray,
        is_seen: np.ndarray,
        warnings: list[str],
    ) -> ScoresByName:
        """Score the images that the run has not seen, and add a warning that counts the others."""
        names = np.array(true_names, object)
        kept = ~is_seen | self._data.score_seen
        if not kept.all():
            warnings.append(describe_seen(Counter(names[~kept])))
        classes = self._data.classes
        return score_by_name(classes, logits[kept], names[kept].tolist(), matches, groups[kept])

    def _storage_warnings(self, source: Source) -> Iterator[str]:
        storage = self._run.record.storage
        if not (storage and source.manifest):
            yield (
                f"It is not known whether {source.name} is stored as the run's images were, since "
                "one of them has no manifest."
            )
            return
        ours = pixel_marks(storage)
        theirs = pixel_marks(source.manifest.settings)
        differences = [
            f"{key} {theirs.get(key)}, not {ours.get(key)}"
            for key in ours | theirs
            if (theirs.get(key) or None) != (ours.get(key) or None)
        ]
        if differences:
            yield (
                f"{source.name} is not stored as the run's images were ({'; '.join(differences)}). "
                "That alone can change the predictions, so write it again with the run's settings."
            )

    def on_folders(self, paths: Sequence[Path]) -> FolderScores:
        """Return a score by the names of the sub-folders, with each image's prediction in `files`.

        Files that are no usable images are `skipped`, each with its reason.
        """
        folders = ImageFolders(paths)
        stored, logits = self._run.classify_files(folders.files)
        classes = self._data.classes
        true_names = folders.true_names(stored.files, classes)
        target = ", ".join(map(str, paths))
        warnings = list(self._warnings)
        is_seen = np.zeros(len(logits), bool)
        if self._trained:
            is_seen = self._trained.have_copies(stored.sha256, stored.phash)
        matches = match_names(true_names, classes)
        no_groups = np.full(len(logits), None)
        scores = self._unseen_scores(logits, true_names, matches, no_groups, is_seen, warnings)
        skipped = stored.skipped | dict.fromkeys(folders.unopened, "unopened")
        if skipped:
            counts = Counter(skipped.values())
            reasons = ", ".join(f"{count:,} {reason}" for reason, count in counts.items())
            warnings.append(f"Files were skipped ({reasons}), such as {next(iter(skipped))}.")
        return {
            "target": target,
            "split": None,
            **scores,
            "warnings": warnings,
            "skipped": {str(file): reason for file, reason in skipped.items()},
            "files": self._run.describe_files(stored.files, logits),
        }
