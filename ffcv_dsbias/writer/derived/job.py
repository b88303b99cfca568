"""One pass over a source that writes other sources, with its splits, keys, labels and patients."""

import dataclasses
import functools
import itertools
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from ...common.errors import DsbError
from ...common.progress import tqdm
from ...store.manifest import SAMPLES, SPLITS, Manifest, Origin, Settings
from ...store.samples import save_samples
from ...store.source import Source
from ..space import require_space
from ..staging import staged
from .files import DerivedSource, Made, fill

Make = Callable[[str, int], Iterable[Made]]
"""Gives what is made of a split's images, from the one with this number on."""


def manifest_of(source: Source) -> Manifest:
    """Return the manifest of a source that others are to be made from."""
    if not source.manifest:
        raise DsbError(f"{source.folder} has no manifest. Write it with dsb-write.")
    return source.manifest


@contextmanager
def deriving(source: Source, folders: Mapping[str, Path], overwrite: bool) -> Iterator["DeriveJob"]:
    """Yield a job that writes a source into each of the folders, which are given by name.

    They appear whole if the block succeeds. If it fails, the work stays for the next try.
    """
    with ExitStack() as stack:
        places = {
            name: stack.enter_context(staged(folder, overwrite)) for name, folder in folders.items()
        }
        work_folders = [work for work, _ in places.values()]
        outputs = {name: DerivedSource(partial) for name, (_, partial) in places.items()}
        yield DeriveJob(source, outputs, work_folders[0])


@dataclasses.dataclass(frozen=True)
class DeriveJob:
    """Call `write_images` and then `finish`.

    An image is skipped if nothing is made of it. Its note is then the reason, and is text.

    Attributes:
        source: What the images are made from.
        outputs: The sources that are being written, by name.
        work: A folder that lasts for as long as the job is unfinished.
    """

    source: Source
    outputs: dict[str, DerivedSource]
    work: Path

    def require_space(self, size: int, remedy: str) -> None:
        """Raise DsbError unless there is room for outputs of `size` bytes in all."""
        folders = [output.folder for output in self.outputs.values()]
        require_space(folders[0].parent, size, remedy, folders)

    def write_images(self, title: str, identity: str, make: Make) -> list[Any]:
        """Write both splits of every output, and return the note of each of the source's images.

        An earlier job's images are kept if its `identity` was the same.
        """
        counts = manifest_of(self.source).counts
        outputs = list(self.outputs.values())
        total = sum(counts[split] for split in SPLITS)
        interval = 1 if sys.stderr.isatty() else 10
        notes = []
        with tqdm(total=total, desc=title, unit="image", mininterval=interval) as bar:
            for split in SPLITS:
                make_split = functools.partial(make, split)
                for note in fill(outputs, split, counts[split], identity, make_split):
                    notes.append(note)
                    bar.update()
        return notes

    def finish(self, notes: list[Any], settings: Mapping[str, Settings], origin: Origin) -> None:
        """Write each output's samples table and manifest, without the images that were skipped.

        `settings` are each output's, by its name. `origin` is added to the source's.
        """
        parent = manifest_of(self.source)
        is_skipped = [isinstance(note, str) for note in notes]
        skips = Counter(itertools.compress(notes, is_skipped))
        table = self.source.table().filter([not skipped for skipped in is_skipped])
        for name, output in self.outputs.items():
            crcs_by_split = output.crcs.values()
            columns = {column: table[column] for column in table.column_names}
            columns["index"] = [index for crcs in crcs_by_split for index in range(len(crcs))]
            columns["crc"] = [crc for crcs in crcs_by_split for crc in crcs]
            manifest = dataclasses.replace(
                parent,
                name=name,
                settings=settings[name],
                skips=parent.skips | skips,
                origin=parent.origin | origin,
            )
            output.finish(manifest, save_samples(output.folder / SAMPLES, [columns], table.schema))
