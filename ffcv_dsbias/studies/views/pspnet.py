"""Masks from TorchXRayVision's PSPNet. They are kept on the disk, so none is made twice."""

import contextlib
import hashlib
import sys
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from ...beton.digest import sha256_of
from ...beton.reader import BetonFile
from ...beton.source import Source, fingerprint
from ...errors import DsbError, import_extra
from ...files import atomic_path, check_format_version
from ...pipeline.stream import find_device

FORMAT_VERSION = 1
WEIGHTS = "pspnet_chestxray_best_model_4.pth"
SIDE = 512
_AT_ONCE = {"cpu": (2, 8), "cuda": (16, 256)}  # images in a pass, and between saves


class Pspnet:
    def __init__(self, cache: Path, weights: Path | None, device: str) -> None:
        self._cache, self._device = cache, find_device(device)
        library = import_extra("torchxrayvision", "xray", "Segmenting without --masks")
        folder = Path(weights or library.utils.get_cache_dir()).expanduser()
        path, was_there = folder / WEIGHTS, (folder / WEIGHTS).exists()
        if weights and not was_there:
            raise DsbError(f"{path} does not exist. Give --weights the folder that holds it.")
        try:
            with contextlib.redirect_stdout(sys.stderr):
                self._model = library.baseline_models.chestx_det.PSPNet(cache_dir=str(folder))
        except Exception as error:  # from the network, the unpickler or the model
            if not was_there:  # what a failed download leaves would be taken for the weights
                path.unlink(missing_ok=True)
            raise DsbError(
                f"PSPNet's weights cannot be {'loaded' if was_there else 'downloaded'} "
                f"({type(error).__name__}). Put {WEIGHTS}, from TorchXRayVision's releases on "
                f"GitHub, in {folder} or a folder given as --weights. Or give your own --masks."
            ) from None
        self._model.to(self._device).eval()
        self._digest = sha256_of(path)[:16]
        self.name = f"PSPNet {self._digest[:8]}"

    def identity(self, _source: Source) -> str:
        return self._digest

    def masks(self, source: Source, split: str) -> Iterator[np.ndarray | None]:
        file, done = source.open(split), 0
        about = f"{self._digest} {fingerprint(file)}".encode()
        folder = self._cache / source.name / f"{split}-{hashlib.sha256(about).hexdigest()[:16]}"
        folder.mkdir(parents=True, exist_ok=True)
        while done < len(file):
            if (masks := _load(path := folder / f"{done}.npz")) is None:
                masks = self._segment(file, done)
                with atomic_path(path) as partial, partial.open("wb") as output:
                    np.savez_compressed(output, format_version=FORMAT_VERSION, masks=masks)
            done += len(masks)
            yield from masks

    def _segment(self, file: BetonFile, first: int) -> np.ndarray:
        size, count = _AT_ONCE.get(self._device.type, _AT_ONCE["cpu"])
        images = [
            file.image(index).convert("L").resize((SIDE, SIDE), Image.Resampling.BICUBIC)
            for index in range(first, min(first + count, len(file)))
        ]
        parts = []
        with torch.no_grad():
            for levels in torch.from_numpy(np.array(images)).split(size):
                logits = self._model(levels.to(self._device)[:, None] / 255 * 2048 - 1024)
                bits = 1 << torch.arange(logits.shape[1], device=self._device, dtype=torch.int16)
                parts.append(((logits > 0) * bits[:, None, None]).sum(1, dtype=torch.int16).cpu())
        return torch.cat(parts).numpy().astype(np.uint16)


def _load(path: Path) -> np.ndarray | None:
    """None if it is missing or damaged."""
    try:
        with np.load(path) as file:
            check_format_version(path, int(file["format_version"]), FORMAT_VERSION)
            return file["masks"]
    except (OSError, EOFError, KeyError, ValueError, zipfile.BadZipFile, zlib.error):
        return None
