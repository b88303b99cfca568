"""Every file of a source is written, not drawn, or counted under a reason."""

import hashlib
import os
import random
import re
from collections import Counter

import pytest

from ffcv_dsbias import DsbError
from ffcv_dsbias.report.terminal.sources import describe_counts

from support import dsb, pictures, put, rows, tar_of, write_small, zip_of

ODD_NAMES = ["a b", "é", "-x", "[1]", "{2}", "it's", "x.y", "UP", "100%", "tab\t", "contest"]


class Tree:
    """A random source, and what should become of each thing in it."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.good = []  # the bytes of each image that may be stored
        self.fates = Counter()
        self.count = 0

    def name(self):
        self.count += 1
        return f"{self.random.choice(ODD_NAMES)}_{self.count}"

    def members(self, depth):
        members = {}
        for _ in range(self.random.randint(3, 8)):
            name = "/".join(self.name() for _ in range(self.random.randint(1, 3)))
            (image,) = pictures([name]).values()
            kind = self.random.choice(["good"] * 4 + ["bad", "copy", "note", "hidden", "archive"])
            if kind == "archive" and depth < 2:
                suffix, pack = self.random.choice(
                    [("zip", zip_of), ("tar", tar_of), ("tgz", lambda m: tar_of(m, "gz"))]
                )
                members[f"{name}.{suffix}"] = pack(self.members(depth + 1))
            elif kind == "bad":
                members[f"{name}.jpg"] = self.random.choice([b"", b"<html>", image[:200]])
                self.fates["unreadable"] += 1
            elif kind == "copy" and self.good:
                members[f"{name}.jpg"] = self.random.choice(self.good)
                self.fates["duplicate"] += 1
            elif kind == "note":
                members[name + self.random.choice([".txt", ".bin"])] = b"words"
                self.fates["not_an_image"] += 1
            elif kind == "hidden":
                members[f"{name}/._fork.jpg"] = image
                self.fates["hidden"] += 1
            else:
                members[name + self.random.choice([".jpg", ".PNG", "_bare"])] = image
                self.good.append(image)
        return members

    def plant(self, folder):
        files = {}
        for _ in range(4):
            files |= self.members(0)
        put(folder, files)
        visible = [name for name in files if "/._" not in name]
        for _ in range(self.random.randint(0, 4)):
            target, fate = self.random.choice(
                [
                    (self.random.choice(visible), "listed_twice"),
                    ("..", "link_to_ancestor"),
                    ("nowhere", "unreadable"),
                ]
            )
            (folder / f"{self.name()}.jpg").symlink_to(target)
            self.fates[fate] += 1
        if self.random.random() < 0.5:
            os.mkfifo(folder / f"{self.name()}.tar")
            self.fates["not_a_file"] += 1
        if self.random.random() < 0.5:
            before, after = (
                {f"{n}.jpg": i for n, i in pictures([self.name()]).items()} for _ in "ab"
            )
            (folder / "joined.tar").write_bytes(tar_of(before) + tar_of(after))
            self.good += [*before.values(), *after.values()]
            self.fates["damaged_shard"] += 1
        return folder


@pytest.mark.parametrize("seed", range(12))
def test_every_file_of_a_random_source_is_accounted_for(tmp_path, seed):
    source = Tree(seed)
    data = source.plant(tmp_path / "data")
    options = {"n": 3} if seed % 3 == 0 else {}
    folder, manifest = write_small(data, tmp_path / "ws", **options)
    counts, origin = manifest.counts, manifest.origin
    skipped = Counter(
        {reason: source.fates.pop(reason, 0) for reason in ("unreadable", "duplicate")}
    )
    assert counts["found"] == len(source.good) + skipped.total()
    assert origin["left_out"] | origin["passed_over"] == source.fates
    written = [row["sha256"] for row in rows(folder)]
    good = {hashlib.sha256(image).hexdigest() for image in source.good}
    if options:
        assert len(set(written) & good) == 4 and Counter(manifest.skips) <= skipped
    else:
        assert sorted(written) == sorted(good) and manifest.skips == +skipped
    assert counts["found"] == len(written) + counts["not_drawn"] + sum(manifest.skips.values())
    train, val, found, *others = map(int, re.findall(r"\d+", describe_counts(manifest)))
    assert found == train + val + sum(others)


def test_without_n_the_skips_fall_on_both_splits_and_their_cause_is_named(tmp_path):
    files = pictures(f"{i}.jpg" for i in range(24)) | {f"bad{i}.jpg": b"404" for i in range(200)}
    data = put(tmp_path / "data", files)
    _, manifest = write_small(data, tmp_path)
    assert (manifest.counts["train"], manifest.counts["val"]) == (20, 4)
    cause = "200 of 224 images are lost as unreadable, such as bad0.jpg"
    assert cause in manifest.origin["warnings"][0]
    with pytest.raises(DsbError, match=cause) as caught:
        write_small(data, tmp_path, n=100)
    assert "Lower --n" not in str(caught.value)


@pytest.mark.parametrize("with_record", [True, False])
def test_only_the_same_request_is_already_written(tmp_path, capsys, with_record):
    for top in ("one", "two"):
        for name in "ab":
            images = pictures(f"{top}{name}{i}" for i in range(6)).values()
            put(tmp_path / top / name, {f"{i}.jpg": image for i, image in enumerate(images)})
    put(tmp_path, {"t.csv": b"file,view\n0.jpg,PA\n"})
    command = ["write", "--root", tmp_path, "--source", "a,b", "--workers", 1]
    same = ["--path", tmp_path / "one", "--short-side", 20]
    assert dsb(*command, *same) == 0
    if not with_record:
        for record in tmp_path.glob("beton/.*.request"):
            record.unlink()
    assert dsb(*command, *same) == 0 and capsys.readouterr().out.count("already written") == 2
    table = ["--table", tmp_path / "t.csv", "--file-column", "file", "--filter", "view=PA"]
    for flag, others in [
        ("--path", [*same, "--path", tmp_path / "two"]),
        ("--short-side", same[:2]),
        ("--n-val", [*same, "--n-val", 2]),
        ("--filter", [*same, *table]),
    ]:
        assert dsb(*command, *others) == 2
        out, error = capsys.readouterr()
        assert "already written" not in out + error and flag in error
