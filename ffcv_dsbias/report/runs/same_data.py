"""Keeps runs on different data out of one sweep's table, and marks them in any other table."""

from collections.abc import Hashable, Sequence
from string import ascii_uppercase

from ...common.errors import DsbError
from ...config.schema import Config
from ...runs.identity import BACKBONE, changed_data
from ...runs.run_folder import RunRecord


class SameData:
    """Checks the finished runs of one sweep, row after row."""

    def __init__(self) -> None:
        self._seen: dict[Hashable, dict[str, str]] = {}

    def require(self, record: RunRecord, planned: dict[str, str] | None) -> None:
        """Raise DsbError unless a run has the fingerprints that were planned for its row.

        The early builds of 0.1.0 stored no plan. Their runs must agree with the earlier rows that
        chose their images in the same way.
        """
        found = record.fingerprints
        if planned is None:
            found = {name: value for name, value in found.items() if name != BACKBONE}
            planned = self._seen.setdefault(_choice_of_images(record.config), {})
            planned.update(found | planned)
        changes = changed_data(planned, found)
        if changes:
            raise DsbError(
                f"It was not made on the sweep's data ({' and '.join(changes)}), so its result is "
                "left out. Repeat the sweep, which trains it again."
            )


class DataLetters:
    """Marks results by their data: a letter for the validation images, as in A and B.

    A number follows for further sets of training images, as in A2. So two marks are equal only if
    both results are known to be made on the same stored images.
    """

    def __init__(self) -> None:
        # For each set of validation images, the sets of training images that were seen with it.
        self._seen: dict[Hashable, list[Hashable]] = {}

    def of_run(self, record: RunRecord, classes: Sequence[str]) -> str:
        """Return the mark of a run that is scored among some `classes`."""
        train, val = (
            frozenset(item for item in record.fingerprints.items() if item[0].endswith(split))
            for split in ("/train", "/val")
        )
        return self._mark((val, frozenset(classes)), train)

    def has_numbers(self) -> bool:
        """Say whether any mark so far has a number after its letter."""
        return any(len(train_sets) > 1 for train_sets in self._seen.values())

    def of_unknown_data(self) -> str:
        """Return a new letter, for a result that has no fingerprints."""
        return self._mark(object(), None)

    def _mark(self, val: Hashable, train: Hashable) -> str:
        train_sets = self._seen.setdefault(val, [])
        if train not in train_sets:
            train_sets.append(train)
        cycle, place = divmod(list(self._seen).index(val), len(ascii_uppercase))
        letter = ascii_uppercase[place] * (cycle + 1)
        number = train_sets.index(train) + 1
        return f"{letter}{number}" if number > 1 else letter


def _choice_of_images(config: Config) -> Hashable:
    """Return all that decides which of a source's images make up a class."""
    data = config.data
    objective = config.objective.spec
    depends_on_others = data.match or data.drop_duplicates or data.pool or not objective.takes_steps
    return (
        (data.view, data.n, data.pseudo, data.labels, data.pool),
        (data.match, data.drop_duplicates, objective.frozen_backbone, objective.takes_steps),
        data.sources if depends_on_others or data.labels else None,
    )
