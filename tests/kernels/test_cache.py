import os
import platform
from concurrent.futures import ThreadPoolExecutor

import grimp
import pytest

from ffcv_dsbias.kernels import cache

from support import REPOSITORY, python

CODE = """
import numpy as np
from ffcv_dsbias.loader.plan.rng import scramble
print(scramble(np.uint64(1)), len(scramble.stats.cache_hits))
"""


def test_unlike_nodes_share_a_folder_and_a_damaged_entry_is_compiled_again(tmp_path):
    if platform.machine() != "x86_64":
        pytest.skip("the targets are x86 ones")

    def node(processor):
        variables = {"NUMBA_CPU_NAME": processor, "NUMBA_CPU_FEATURES": ""}
        environment = {**os.environ, **variables, "NUMBA_CACHE_DIR": str(tmp_path)}
        return python(CODE, env=environment).stdout.split()

    expected = "6238072747940578789"  # SplitMix64's finaliser of 1
    with ThreadPoolExecutor(4) as pool:
        assert {answer for answer, _ in pool.map(node, ["x86-64", "core2"] * 2)} == {expected}
    files = sorted(path for path in tmp_path.rglob("*") if path.is_file())
    assert [path.suffix for path in files] == [".nbc"] * 2
    assert node("core2") == [expected, "1"]
    for path in files:
        path.write_bytes(path.read_bytes()[:-50])
    assert node("core2") == [expected, "0"]


def test_every_module_that_a_kernel_can_take_from_is_in_the_digest():
    """That is all that the modules with kernels import, however indirectly, but `common`."""
    graph = grimp.build_graph("ffcv_dsbias", include_external_packages=True, cache_dir=None)
    with_kernels = graph.find_modules_that_directly_import("ffcv_dsbias.kernels.jit")
    with_kernels |= graph.find_modules_that_directly_import("numba")
    reached = with_kernels.union(*map(graph.find_upstream_modules, with_kernels))
    ours = {name for name in reached if name.startswith("ffcv_dsbias.")}
    covered = {
        ".".join(path.relative_to(REPOSITORY).with_suffix("").parts).removesuffix(".__init__")
        for path in cache.kernel_source_files()
    }
    assert "ffcv_dsbias.config.reference" in ours
    assert {name for name in ours - covered if not name.startswith("ffcv_dsbias.common")} == set()


def test_a_source_that_has_moved_is_an_error(monkeypatch):
    monkeypatch.setattr(cache, "KERNEL_SOURCES", ("kernels", "moved"))
    with pytest.raises(FileNotFoundError, match="moved"):
        cache.kernel_source_files()
