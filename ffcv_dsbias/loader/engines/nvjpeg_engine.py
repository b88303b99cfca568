"""The `nvjpeg` engine: TorchCodec or torchvision decodes, on the GPU where there is one."""

import functools
from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np
import torch
from torch import Tensor

from ...common.errors import DsbError
from ...store.reader import BetonFile
from ..cpu.sample import verify_and_cut
from .portable_engine import PortableEngine, Unpack

Decoder = Callable[[list[Tensor], torch.device], list[Tensor]]


@functools.cache
def find_decoder() -> tuple[str, Decoder]:
    """Return a package's name, and its function from a list of JPEGs to 3 x H x W pixels."""
    with suppress(Exception):  # it is absent, or was built for another torch
        import torchcodec
        from torchcodec.decoders import decode_jpeg

        if not torchcodec.__version__.startswith("0."):  # those have a race in their use of nvJPEG
            return "torchcodec", lambda jpegs, device: decode_jpeg(jpegs, mode="RGB", device=device)
    import torchvision.io as io

    if not hasattr(io, "decode_jpeg"):
        raise DsbError(
            "The nvjpeg engine needs TorchCodec, as this torchvision has no decoder. "
            "Run `pip install '.[nvjpeg]'` in a checkout, or choose another engine."
        )
    return "torchvision", lambda jpegs, device: io.decode_jpeg(jpegs, io.ImageReadMode.RGB, device)


def nvjpeg_problem(files: Sequence[BetonFile]) -> str | None:
    """Return why these files must be decoded on the host, or None if nvJPEG may decode them.

    nvJPEG's pixels are not libjpeg's, and differ from them by a JPEG's subsampling and mode. A raw
    image would bear no such trace, and a file of unknown origin has no checksums to catch damage.
    """
    for file in files:
        if not file.has_one_encoding:
            return f"{file.path} was not written with a JPEG quality by dsb-write"
    return None


class NvjpegEngine(PortableEngine):
    """Is the portable engine with torch's decoder, which takes every JPEG, ours too.

    On a GPU, `GpuDecodeBackend` calls `decode_all` on whole batches, and `work` is not used.
    """

    name = "nvjpeg"

    def __init__(self) -> None:
        self.package, self.decode_all = find_decoder()

    def unpacker(self, files: Sequence[BetonFile], plan: np.ndarray) -> Unpack:
        return functools.partial(verify_and_cut, plan)

    def decode(self, jpeg: np.ndarray, pixels: np.ndarray) -> None:
        try:
            (image,) = self.decode_all([torch.from_numpy(jpeg)], torch.device("cpu"))
        except RuntimeError as error:
            raise ValueError(error) from None
        pixels[:] = image.permute(1, 2, 0).numpy().ravel()
