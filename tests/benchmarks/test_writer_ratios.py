"""The writer's benchmark runs, at a size that measures nothing, and its peers do our work."""

import importlib
import io
import json
import sys
import time
import urllib.request
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from ffcv_dsbias.images.encode import Storage, prepare

from support import REPOSITORY, fill_folder, need_ffcv, picture


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(REPOSITORY / "benchmarks")
    return importlib.import_module


def test_a_case_is_timed_and_urls_need_their_peer(script, tmp_path, monkeypatch, capsys):
    need_ffcv()
    fill_folder(tmp_path / "films", 4)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("writer_ratios.SCANNER", (600, 550))
    # By this clock we take 2 seconds and the peer 6, with Pillow as its fastest reader.
    clock = SimpleNamespace(perf_counter=iter([0, 2, 0, 6]).__next__)
    monkeypatch.setattr("writer_ratios.time", clock)
    monkeypatch.setattr("peer_writers.reader_seconds", lambda *_: {"opencv": 2, "pillow": 1})
    flags = "--cases xray-png,urls --xrays films --scale 0.01 --rounds 1 --workers 1"
    monkeypatch.setattr(sys, "argv", ["writer_ratios", *flags.split()])
    script("writer_ratios").main()
    (case,) = json.loads((tmp_path / "writer_ratios.json").read_text())["cases"].values()
    assert case["ratio"] == pytest.approx(3) and case["peer"].endswith("pillow")
    assert "--img2dataset" in capsys.readouterr().err


@pytest.mark.parametrize("is_xray", [False, True])
def test_each_of_ffcvs_readers_gives_the_picture_that_we_store(
    script, tmp_path, monkeypatch, is_xray
):
    need_ffcv()
    file = tmp_path / "large.png"
    picture(0, 90, 60).resize((901, 640)).convert("L" if is_xray else "RGB").save(file)
    stored, _ = prepare(file.read_bytes(), Storage.parse("raw", None, is_xray), 10**8)
    ours = np.frombuffer(stored.data, np.uint8).reshape(stored.height, stored.width, 3)
    monkeypatch.setattr("torch.set_num_threads", lambda _: None)  # which would outlast the test
    for name in ("opencv", "torchvision", "pillow"):
        theirs = script("peer_writers").reader(name, is_xray)(file)
        assert np.abs(theirs - ours.astype(int)).mean() < 2


def test_the_server_gives_each_url_its_own_bytes_and_notes_the_first_request(script, tmp_path):
    picture(0, 30, 20).save(tmp_path / "a.jpg")
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    start = time.monotonic()
    with script("slow_server").serving([tmp_path / "a.jpg"], 0) as (address, first_request):
        bodies = {opener.open(f"{address}/{i}.jpg").read() for i in range(3)}
    assert [Image.open(io.BytesIO(body)).size for body in bodies] == [(30, 20)] * 3
    assert first_request.value >= start
