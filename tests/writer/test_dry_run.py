"""`dsb-write --dry-run` projects what the write then takes."""

import re

import pytest

from ffcv_dsbias.store.manifest import Manifest

from support import dsb, jpeg_of, picture, put, tar_of, tree

PADDED = [jpeg_of(picture(n, 64, 48)).ljust(20_000, b"\1") for n in range(5)]


def shard(number, compression=""):
    return tar_of(
        {f"{n}.jpg": PADDED[n % 5] + b"%d %d" % (number, n) for n in range(100)}, compression
    )


def projected(capsys, *words):
    """Return the images found and drawn, and the MB to list, to read the sample and to store it."""
    assert dsb(*words, "--dry-run") == 0
    text = capsys.readouterr().out
    pattern = r"about (\S+), .* takes (\S+)\.\n.* (\S+) MB to list.* (\S+) MB for.*\n +disk +(\S+)"
    return [float(number.replace(",", "")) for number in re.search(pattern, text).groups()]


def test_the_projection_from_a_few_shards_is_what_the_server_and_the_disk_then_see(
    tmp_path, server, capsys
):
    pytest.importorskip("aiohttp")
    server.files = {f"/{number}.tar": shard(number) for number in range(10)}
    words = ["write", "--source=x", f"--path={server.url}/{{0..9}}.tar", f"--root={tmp_path}"]
    words += ["--n=400", "--n-val=0", "--workers=1", "--overwrite", "--quality=raw"]
    found, drawn, to_list, to_read, disk = projected(capsys, *words)
    assert (found, drawn, tree(tmp_path)) == (1000, 400, {})
    assert sum(server.bytes_sent) < 0.75 * sum(map(len, server.files.values()))

    server.bytes_sent.clear()
    assert dsb(*words) == 0
    assert (to_list + to_read) * 1e6 == pytest.approx(sum(server.bytes_sent), rel=0.1)
    stored = Manifest.load(tmp_path / "beton/x").checksums["train.beton"]["bytes"]
    assert disk * 1e6 == pytest.approx(stored, rel=0.1)
    capsys.readouterr()
    assert projected(capsys, *words)[2] == 0  # the listings are kept now


def test_compressed_shards_are_projected_to_be_read_through_twice(tmp_path, capsys):
    noisy = {f"{n}.jpg": jpeg_of(picture(n, 200, 150), quality=98) for n in range(20)}
    data = put(tmp_path / "data", {f"{n}.tar.gz": tar_of(noisy, "gz") for n in range(12)})
    megabytes = sum(map(len, tree(data).values())) / 1e6
    words = ["write", "--source=x", "--path", data, "--root", tmp_path, "--n=30", "--workers=1"]
    assert projected(capsys, *words)[2:4] == pytest.approx([megabytes] * 2, rel=0.1)


def test_a_dry_run_shows_a_tasks_script_and_fails_if_the_write_would(tmp_path, capsys):
    pytest.importorskip("submitit")
    data = put(tmp_path / "data", {f"{n}.jpg": data for n, data in enumerate(PADDED)})
    words = ["write", "--source=x", "--path", data, "--root", tmp_path, "--dry-run", "--n=50"]
    assert dsb(*words, "--tasks=4", "--slurm.partition=cpu") == 2
    out, err = capsys.readouterr()
    assert "#SBATCH --partition=cpu" in out and "gpu" not in out.partition("#!/bin")[2]
    assert "in 4 tasks" in out and "only about 5 usable images" in err
