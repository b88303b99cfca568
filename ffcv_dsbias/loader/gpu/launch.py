"""Starts a Triton kernel."""

import os
from pathlib import Path
from typing import Any

BLOCK = 1024
# A fused multiply-add rounds once where Pillow rounds twice, which can change a grey level.
OPTIONS = {"num_warps": 8, "enable_fp_fusion": False}


def use_local_cache() -> None:
    """Put Triton's cache beside torch.compile's on this node, unless the user has placed it.

    Triton's default is the home folder, where the nodes of a cluster race on its files.
    """
    if "TRITON_CACHE_DIR" not in os.environ:
        from torch._inductor.runtime.cache_dir_utils import cache_dir

        os.environ["TRITON_CACHE_DIR"] = str(Path(cache_dir(), "triton"))


def blocks(count: int, size: int = BLOCK) -> int:
    """Return the number of blocks that cover `count` elements."""
    return (count + size - 1) // size


def launch(kernel: Any, grid: tuple[int, ...], *tensors: Any, **constants: Any) -> None:
    """Queue a kernel. It takes only tensors and constants, so no batch size compiles it again."""
    kernel[grid](*tensors, **constants, **OPTIONS)
