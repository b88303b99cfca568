import itertools

import numpy as np

from ffcv_dsbias.store.stored import RAW, StoredImage
from ffcv_dsbias.writer.derived.files import DerivedSource, Made, fill

from support import tree

COUNT = 30


def item(number):
    """Every fifth is skipped."""
    random = np.random.default_rng(number)
    images = [
        StoredImage(random.bytes(3 * w), RAW, w, 1) for w in random.integers(1, 900, 2).tolist()
    ]
    return Made(images if number % 5 else [], number % 3, [number, 0.1 * number])


def run(folder, stop=None):
    """Returns the notes, the checksums and the first item that had to be made."""
    sources, firsts = [DerivedSource(folder / name) for name in "ab"], []
    for source in sources:
        source.folder.mkdir(parents=True, exist_ok=True)

    def make(first):
        firsts.append(first)
        return map(item, range(first, COUNT))

    notes = fill(sources, "train", COUNT, "job", make)
    taken = list(itertools.islice(notes, stop))
    notes.close()
    return taken, [(s.crcs, s.raw, s.checksums) for s in sources], firsts[0]


def test_whatever_part_of_the_files_reached_the_disk_the_result_is_the_same(tmp_path):
    *expected, _ = run(tmp_path / "whole")
    random = np.random.default_rng(0)
    for trial in range(60):
        folder, stop = tmp_path / str(trial), int(random.integers(1, COUNT + 2))
        run(folder, stop)
        if damaged := trial % 3:
            path = folder / random.choice(["a/train.log", "a/train.beton", "b/train.beton"])
            data = path.read_bytes()
            cut = int(random.integers(len(data) + 1))
            path.write_bytes(data[:cut] + bytes((len(data) - cut) * (damaged - 1)))
        *found, first = run(folder)
        assert found == expected and tree(folder) == tree(tmp_path / "whole")
        assert damaged or first == min(stop, COUNT)
