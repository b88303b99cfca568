"""A write that is divided into tasks has the bytes of one process's."""

import os
import pickle
import signal
import threading
import time
from collections import Counter
from pathlib import Path

import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ffcv_dsbias import DsbError, write
from ffcv_dsbias.download.network import host_of
from ffcv_dsbias.slurm.cluster import Cluster
from ffcv_dsbias.writer import sizes
from ffcv_dsbias.writer.fetch.tasks import _rows_by_host

from servers import Server
from support import dsb, jpeg_of, picture, put, put_one_key, tar_of, tree, zip_of

pytest.importorskip("submitit")
LOCAL = {"executor": "local", "cpus": 1}


def images(first, count):
    return {f"{n}.jpg": jpeg_of(picture(n, 24, 16)) for n in range(first, first + count)}


def shards():
    """Seven shards with bad images, copies, strays and damage among them."""
    files = {f"{i}.tar": tar_of(images(10 * i, 10) | {"bad.jpg": b"?"}) for i in range(4)}
    files |= {"4.zip": zip_of(images(35, 10)), "5.tar.gz": tar_of(images(50, 10), "gz")}
    return files | {"6.tar": tar_of(images(60, 10))[:5000], "loose.jpg": jpeg_of(picture(99))}


@pytest.fixture
def jobs(monkeypatch):
    """Each task runs in this process as it is submitted, which spares its start. Lists them."""
    submitted = []

    def submit(cluster, job):
        submitted.append(job)
        handler = signal.getsignal(signal.SIGTERM)
        try:
            job.function(cluster._settings)()
        except DsbError:
            pass  # it has left its message
        finally:
            signal.signal(signal.SIGTERM, handler)

    monkeypatch.setattr(Cluster, "submit", submit)
    monkeypatch.setattr("ffcv_dsbias.slurm.watch.time", type("", (), {"sleep": lambda _: None}))
    return submitted


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    """The shards, and the files that one process writes of them."""
    root = tmp_path_factory.mktemp("alone")
    data = put(root / "data", shards())
    return data, tree(write("x", path=data, root=root, n=30, n_val=8, workers=1))


def kill_a_task(logs):
    """Kill the first job of this test that is seen, and its children."""
    deadline = time.monotonic() + 120
    while time.monotonic() < deadline:
        for child in psutil.Process().children(recursive=True):
            try:
                words = child.cmdline()
            except psutil.NoSuchProcess:
                continue
            if "submitit.core._submit" in words and str(logs) in words:
                os.kill(child.pid, signal.SIGKILL)
                return
        time.sleep(0.01)


@pytest.mark.parametrize("count", [1, 3, pytest.param(7, marks=pytest.mark.slow)])
def test_any_number_of_jobs_gives_the_same_files_though_one_is_killed(
    alone, tmp_path, capsys, count
):
    data, expected = alone
    killer = threading.Thread(target=kill_a_task, args=(tmp_path / "slurm/x",), daemon=True)
    killer.start()
    words = ["--launcher=slurm", f"--tasks={count}", "--slurm.executor", "local", "--slurm.cpus=1"]
    words += ["--path", data, "--root", tmp_path, "--n=30", "--n-val=8"]
    assert dsb("write", "--source=x", *words) == 0
    assert tree(tmp_path / "beton/x") == expected
    lines = capsys.readouterr().err.replace("\r", "\n").splitlines()
    names = Counter(line.split(" is ")[1] for line in lines if line.startswith("Job "))
    assert sorted(names.values()) == [1] * (2 * count - 1) + [2]  # it alone is done again


def parquet_of(**columns):
    sink = pa.BufferOutputStream()
    pq.write_table(pa.table(columns), sink)
    return sink.getvalue().to_pybytes()


CLASSES = {f"{'ab'[n % 2]}/{key}": data for n, (key, data) in enumerate(images(0, 12).items())}
TABLE = "file,who\n" + "".join(f"{n}.jpg,p{n // 3}\n" for n in range(45))


@pytest.mark.parametrize(
    ("files", "options"),
    [
        (images(0, 14) | {f"bad{n}.jpg": b"?" for n in range(30)}, {"n": 9, "n_val": 3}),
        (shards(), {}),
        (shards(), {"shards": 3, "n": 8}),
        (
            shards() | {"4.zip": zip_of(images(40, 5))},
            {"table": "t.csv", "file_column": "file", "patient_column": "who", "n": 9},
        ),
        (
            {"train.tar": tar_of(CLASSES), "more/train.zip": zip_of(CLASSES)},
            {"classes": True, "n_val": 2},
        ),
        ({f"{i}.parquet": parquet_of(image=[*images(5 * i, 5).values()]) for i in range(3)}, {}),
    ],
    ids=["loose", "whole", "some shards", "patients", "classes", "parquet"],
)
def test_every_kind_of_source_is_merged_exactly(tmp_path, jobs, monkeypatch, files, options):
    monkeypatch.setattr(sizes, "_SPARE_CANDIDATES", 0)  # so that rankings are cut, and fall short
    monkeypatch.chdir(tmp_path)
    (tmp_path / "t.csv").write_text(TABLE)
    data = put(tmp_path / "data", files)
    put_one_key(tmp_path / "divided", tmp_path / "alone")
    divided = write("x", path=data, root="divided", tasks=2, slurm=LOCAL, **options)
    assert tree(divided) == tree(write("x", path=data, root="alone", workers=1, **options))
    assert len(jobs) >= 2


@pytest.mark.parametrize("again", [{"tasks": 3}, {"tasks": 2}, {}])
def test_an_interrupted_command_keeps_what_its_tasks_did(alone, tmp_path, jobs, monkeypatch, again):
    data, expected = alone
    options = {"path": data, "root": tmp_path, "n": 30, "n_val": 8}
    submit = Cluster.submit

    def interrupted(cluster, job):
        if job.name.startswith("fetching task 3"):
            raise KeyboardInterrupt
        submit(cluster, job)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Cluster, "submit", interrupted)
        write("x", tasks=3, slurm=LOCAL, **options)
    works = [pickle.loads((job.folder / "work.pickle").read_bytes()) for job in jobs[3:]]
    done = {key for work in works for key in work.candidates["key"].to_pylist()}
    jobs.clear()

    read = []
    monkeypatch.setattr("ffcv_dsbias.writer.scan.reading.companion_words", lambda *_: [])
    contents = type(works[0].contents)
    real = contents.read
    monkeypatch.setattr(contents, "read", lambda c, items: read.extend(items) or real(c, items))
    assert tree(write("x", slurm=LOCAL if again else None, **again, **options)) == expected
    assert done and read and not done & {item.key.encode() for item in read}
    if again == {"tasks": 3}:
        assert [job.name for job in jobs] == ["fetching task 3 of 3"]


def test_a_tasks_error_is_the_commands_and_a_changed_file_is_read_again(
    tmp_path, jobs, monkeypatch
):
    data = put(tmp_path / "data", images(0, 6))
    options = {"path": data, "n_val": 1}
    monkeypatch.setattr("ffcv_dsbias.writer.staging._WORTH_KEEPING", 0)
    submit = Cluster.submit

    def without_disk(cluster, job):
        if job.name.startswith("fetching task 2"):
            data.rename(tmp_path / "away")
        submit(cluster, job)

    with (
        monkeypatch.context() as patch,
        pytest.raises(DsbError, match=r"1 of 2 tasks.*\n.*its disk"),
    ):
        patch.setattr(Cluster, "submit", without_disk)
        write("x", root=tmp_path / "divided", tasks=2, slurm=LOCAL, **options)
    (tmp_path / "away").rename(data)
    (data / "0.jpg").write_bytes(jpeg_of(picture(77)))
    divided = write("x", root=tmp_path / "divided", tasks=2, slurm=LOCAL, **options)
    assert tree(divided) == tree(write("x", root=tmp_path / "alone", workers=1, **options))


def test_each_host_is_asked_by_one_task_alone(tmp_path, server, jobs, monkeypatch):
    hosts_of_task = []
    submit = Cluster.submit

    def noting(cluster, job):
        work = pickle.loads((job.folder / "work.pickle").read_bytes())
        if job.name.startswith("fetching"):
            hosts_of_task.append(
                {host_of(url.decode()) for url in work.candidates["key"].to_pylist()}
            )
        submit(cluster, job)

    monkeypatch.setattr(Cluster, "submit", noting)
    with Server() as second, Server() as third:
        urls = []
        for number, host in enumerate([server, second, third]):
            host.files = {f"/{key}": data for key, data in images(10 * number, 5).items()}
            urls += [host.url + path for path in [*host.files, "/gone.jpg"]]
        data = put(tmp_path / "data", {f"{i}.tsv": "\n".join(urls[i::2]).encode() for i in (0, 1)})
        options = {"path": data, "n": 8, "n_val": 3, "allow_private": True}
        divided = write("x", root=tmp_path / "divided", tasks=2, slurm=LOCAL, **options)
        assert tree(divided) == tree(write("x", root=tmp_path / "alone", workers=1, **options))
    assert sorted(map(len, hosts_of_task)) == [1, 2] and not set.intersection(*hosts_of_task)


def test_wikimedias_hosts_go_to_one_task_as_its_limit_is_on_them_all():
    urls = [b"https://upload.wikimedia.org/a", b"http://a.example/", b"https://en.wikipedia.org/b"]
    assert [rows.tolist() for rows in _rows_by_host(pa.table({"key": urls}), 3)] == [[0, 2], [1]]


def test_like_searches_in_tasks_too(alone, tmp_path, jobs):
    data, expected = alone
    renamed = {
        f"{i}.zip": zip_of({f"r{k}": v for k, v in images(50 * i, 50).items()}) for i in (0, 1)
    }
    path = put(tmp_path / "data", renamed | {"z.jpg": jpeg_of(picture(99))})
    ours = write("x", path=path, root=tmp_path, like=data.parent / "beton/x", tasks=2, slurm=LOCAL)
    assert (ours / "train.beton").read_bytes() == expected[Path("train.beton")]
    assert len(jobs) > 2


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--tasks=2 --launcher=local", "Drop --launcher local"),
        ("--tasks=0", "--tasks must be"),
        ("--slurm.cpu=2", "Did you mean slurm.cpus"),
        ("--slurm.nodes=2", "Raise --tasks"),
        ("--tasks=2 --workers=2", "Set slurm.cpus"),
    ],
)
def test_a_bad_option_for_the_cluster_is_explained(tmp_path, capsys, words, message):
    assert dsb("write", "--source=x", "--root", tmp_path, *words.split()) == 2
    assert message in capsys.readouterr().err
