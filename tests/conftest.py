import gc
import os
import random
import shutil
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import torch

os.environ["TRITON_INTERPRET"] = "0" if torch.cuda.is_available() else "1"  # before its import

from ffcv_dsbias import write
from ffcv_dsbias.common.errors import WeightsUnavailable, say_once
from ffcv_dsbias.studies.sweep import local, worker

from kept_workers import forget_work, keep_workers
from servers import Hub, Server
from support import fill_folder, need_ffcv


def pytest_configure():
    """Every process that a test starts finds sitecustomize.py."""
    folders = os.environ.get("PYTHONPATH"), str(Path(__file__).parent)
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, folders))


def pytest_collection_finish():
    """Spares each later garbage collection a walk over every imported library."""
    gc.collect()
    gc.freeze()


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("there is no CUDA device")


@pytest.fixture(autouse=True, scope="session")
def _writes_share_their_workers():
    with pytest.MonkeyPatch.context() as patch:
        keep_workers(patch)
        yield


@pytest.fixture(autouse=True)
def _no_work_is_counted_yet():
    forget_work()


@pytest.fixture(autouse=True)
def _no_workspace_from_the_environment(monkeypatch):
    monkeypatch.delenv("DSB_ROOT", raising=False)


@pytest.fixture(autouse=True)
def _seeded():
    """Random weights and inputs are the same in every run, whichever tests came before."""
    for seed in (random.seed, np.random.seed, torch.manual_seed):
        seed(int(os.environ.get("DSB_TEST_SEED", 0)))


@pytest.fixture(autouse=True)
def _torch_keeps_its_threads():
    """Stock FFCV changes their number, and with it the rounding of a training step."""
    threads = torch.get_num_threads()
    yield
    torch.set_num_threads(threads)


@pytest.fixture(params=["ffcv", "portable"])
def engine(request):
    if request.param == "ffcv":
        need_ffcv()
    return request.param


@pytest.fixture(params=["interpreter", pytest.param("cuda", marks=pytest.mark.gpu)])
def triton_device(request, monkeypatch):
    """Where the Triton kernels run. A process has either the interpreter or a GPU."""
    pytest.importorskip("triton")
    if request.param == "cuda":
        return torch.device("cuda", 0)
    if torch.cuda.is_available():
        pytest.skip("the kernels run on the GPU here")
    from triton_interpreter import speed_up_interpreter

    speed_up_interpreter(monkeypatch)
    return torch.device("cpu")


@pytest.fixture
def server(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    with Server() as server:
        yield server


@pytest.fixture
def cdn():
    with Server() as server:
        yield server


@pytest.fixture
def hub(server, cdn, monkeypatch):
    return Hub(server, cdn, monkeypatch)


@pytest.fixture(
    scope="module", params=["chromium", pytest.param("firefox", marks=pytest.mark.slow)]
)
def browser(request):
    playwright = pytest.importorskip("playwright.sync_api")
    name = request.param
    commands = {"chromium": ["chromium", "google-chrome"], "firefox": ["firefox-esr", "firefox"]}
    path = next(filter(None, map(shutil.which, commands[name])), None)
    if not path:
        is_required = os.environ.get("DSB_REQUIRE_FFCV") and Path("/etc/debian_version").exists()
        (pytest.fail if is_required else pytest.skip)(f"{name} is not installed")
    channel = "moz-firefox" if name == "firefox" else None  # Mozilla's build, and not Playwright's
    with (
        playwright.sync_playwright() as driver,
        closing(getattr(driver, name).launch(executable_path=path, channel=channel)) as browser,
    ):
        yield browser


@pytest.fixture
def notices(caplog):
    say_once.cache_clear()
    return caplog


def three_sources(root, **options):
    for seed, (name, n, n_val) in enumerate([("a", 20, 7), ("b", 13, 5), ("c", 16, 6)]):
        fill_folder(root / "raw" / name, n + n_val, seed)
        write(name, root=root, n=n, n_val=n_val, **options)
    return root


@pytest.fixture(scope="session")
def root(tmp_path_factory):
    """A workspace with sources a, b and c of unequal sizes. Tests must not change it."""
    return three_sources(tmp_path_factory.mktemp("workspace"))


@pytest.fixture(scope="session")
def thumbnails(tmp_path_factory):
    """The same with smaller images, since Triton's interpreter resizes one tap at a time."""
    return three_sources(tmp_path_factory.mktemp("thumbnails"), short_side=20)


@pytest.fixture
def own_root(root, tmp_path):
    """A copy of it, to change."""
    return shutil.copytree(root, tmp_path / "workspace")


@pytest.fixture
def tiny(root, tmp_path):
    """Overrides that make small_cpu.yaml take a moment."""
    return {
        "data.root": root,
        "data.sources": "a,b,c",
        "data.resolution": 32,
        "training.steps": 4,
        "training.batch_size": 12,
        "training.device": "cpu",
        "training.precision": "fp32",
        "run.dir": tmp_path / "run",
    }


@pytest.fixture
def small(tiny, own_root, tmp_path):
    """Overrides that make any shipped sweep take a moment."""
    places = {"data.root": own_root, "run.dir": tmp_path / "sweep"}
    return tiny | places | {"model.arch": "test_resnet", "training.steps": 2}


@pytest.fixture
def trained(monkeypatch):
    """Runs are trained in this process, which spares an import of torch. Lists their configs."""
    configs = []

    def attempt(_, config, _log):
        configs.append(config)
        return worker.attempt(config.flat())

    monkeypatch.setattr(local.Worker, "attempt", attempt)
    return configs


@pytest.fixture
def no_plots(monkeypatch):
    monkeypatch.setattr("ffcv_dsbias.report.runs.plots.plots_of", lambda _: [])


@pytest.fixture
def offline(monkeypatch):
    """No weights can be had, which also spares these tests the model's time."""

    def refuse(name, *_):
        raise WeightsUnavailable(name, ConnectionError("no network"))

    monkeypatch.setattr("ffcv_dsbias.models.load_backbone.pretrained_timm", refuse)
    monkeypatch.setattr("ffcv_dsbias.models.hugging_face.pretrained_transformer", refuse)


@pytest.fixture
def no_study_plots(monkeypatch):
    for study in ("compare", "audit"):
        monkeypatch.setattr(f"ffcv_dsbias.studies.{study}.section._plots", lambda _: [])
