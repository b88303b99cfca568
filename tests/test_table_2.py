"""The commands of docs/table-2.md, against miniatures of the six datasets on loopback."""

import csv
import gzip
import io
import itertools
import re
import shlex
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ffcv_dsbias.store.manifest import Manifest

from servers import serve_bucket
from support import REPOSITORY, dsb, jpeg_of, picture, tar_of

pytest.importorskip("s3fs")
PAGE = (REPOSITORY / "docs/table-2.md").read_text()
SIX = ("yfcc", "cc", "datacomp", "wit", "laion", "imagenet")
TOP = set(itertools.combinations(SIX, 3))
BOTTOM = {SIX[:count] for count in (3, 4, 5, 6)}
# The last value of a flag counts, so these shrink a command and leave the rest of it as it is.
SMALL_WRITE = "--n 4 --workers 1 --allow-private"
SMALL_SWEEP = (
    "--data.n 4 --data.resolution 32 --training.steps 1 --training.batch_size 6 "
    "--training.device cpu --training.precision fp32 --data.engine portable"
)
SMALL_MODEL = {"patches.yaml": "spectra_w4"}


def commands_under(heading):
    section = PAGE.partition(f"\n## {heading}\n")[2].partition("\n## ")[0].replace("\\\n", "")
    return [shlex.split(line) for line in section.splitlines() if line.startswith("    dsb")]


def parquet_of(**columns):
    pq.write_table(pa.table(columns), file := io.BytesIO())
    return file.getvalue()


@pytest.fixture
def _miniatures(server, hub, monkeypatch, tmp_path):
    """Serves each dataset where the page looks for it, in its own layout, and with dead links."""
    seeds = itertools.count()

    def image():
        return jpeg_of(picture(next(seeds), 32, 24))

    def urls():
        paths = [f"/{next(seeds)}.jpg" for _ in range(8)]
        server.files |= {path: image() for path in paths[2:]}
        return [server.url + path for path in paths]

    folders = [f"{top}/{number:03x}" for top in ("a11", "a12", "fff") for number in range(2)]
    keys = [f"data/images/{f}/{f.replace('/', '')}{n:026x}.jpg" for f in folders for n in range(3)]
    serve_bucket(server, monkeypatch, "multimedia-commons", {key: image() for key in keys})
    captions = "".join(f"{url}\ta caption\n" for url in urls())
    server.files["/conceptual_12m/cc12m.tsv"] = captions.encode()
    for number in range(10):
        rows = "".join(f"en\thttps://en.example/page\t{url}\n" for url in urls())
        table = gzip.compress(f"language\tpage_url\timage_url\n{rows}".encode())
        server.files[f"/gresearch/wit/wit_v1.train.all-{number:05}-of-00010.tsv.gz"] = table
    lists = {f"{n:032x}.parquet": parquet_of(uid=list("abcdefgh"), url=urls()) for n in range(3)}
    hub.publish("mlfoundations/datacomp_1b", lists | {f"{0:032x}.npz": b"features"})
    outcomes = {"status": ["success"] * 8, "error_message": [None] * 8}
    lists = {f"part-{n:05}.snappy.parquet": parquet_of(url=urls(), **outcomes) for n in range(3)}
    hub.publish("laion/relaion2B-en-research-safe", lists)
    shards = {}
    for number in range(2):
        samples = ({f"n0_{number}{n}.jpg": image(), f"n0_{number}{n}.cls": b"1"} for n in range(6))
        members = [member for sample in samples for member in sample.items()]
        shards[f"imagenet_w21-train-{number:04}.tar"] = tar_of(members)
    hub.publish("timm/imagenet-w21-wds", shards)

    monkeypatch.chdir(tmp_path)
    places = re.search(r"```yaml\n(.*?)```", PAGE, re.DOTALL)[1]
    Path("dsb-data").mkdir()
    Path("dsb-data/sources.yaml").write_text(re.sub("https://[^/]+", server.url, places))


@pytest.mark.usefixtures("_miniatures", "trained", "no_plots")
@pytest.mark.parametrize(
    "budget",
    [
        "One GPU for a day",
        pytest.param("A laptop", marks=pytest.mark.slow),
        pytest.param("The paper's budget", marks=pytest.mark.slow),
    ],
)
def test_a_budgets_commands_give_every_row(budget):
    for program, *words in commands_under(budget):
        if program == "dsb-write":
            assert dsb("write", *words, *SMALL_WRITE.split()) == 0
        else:
            arch = SMALL_MODEL.get(words[2], "convnext_w4-4-4-4_d1-1-1-1")
            assert dsb(*words, *SMALL_SWEEP.split(), "--model.arch", arch) == 0

    manifests = [Manifest.load(Path("dsb-data/beton", name)) for name in SIX]
    assert all(manifest.settings == manifests[0].settings for manifest in manifests)
    tables = Path("dsb-data/runs").glob("*/results.csv")
    rows = [row for path in tables for row in csv.DictReader(path.read_text().splitlines())]
    assert {tuple(row["sources"].split(",")) for row in rows} == TOP | BOTTOM
    assert all(row["status"] == "done" and 0 <= float(row["accuracy"]) <= 1 for row in rows)
    if budget != "A laptop":
        assert all(row["paper_accuracy"] for row in rows)
