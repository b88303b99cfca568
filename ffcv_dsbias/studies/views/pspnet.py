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

from ...common.errors import DsbError, import_extra
from ...common.files import atomic_path, check_format_version
from ...loader.device import find_device
from ...store.digest import sha256_of
from ...store.reader import BetonFile
from ...store.source import Source, fingerprint

FORMAT_VERSION = 1
WEIGHTS = "pspnet_chestxray_best_model_4.pth"
SIDE = 512
_INPUT_LIMIT = 1024  # TorchXRayVision takes levels from minus this to plus this


class Pspnet:
    """A Segmenter that runs PSPNet. `weights` is their folder, or None to download them."""

    def __init__(self, cache: Path, weights: Path | None, device: str) -> None:
        self._cache = cache
        self._device = find_device(device)
        is_cuda = self._device.type == "cuda"
        self._batch_size = 16 if is_cuda else 2
        self._images_per_file = 256 if is_cuda else 8
        library = import_extra("torchxrayvision", "xray", "Segmenting without --masks")
        folder = Path(weights or library.utils.get_cache_dir()).expanduser()
        path = folder / WEIGHTS
        was_there = path.exists()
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
        """Return the digest of the weights."""
        return self._digest

    def masks(self, source: Source, split: str) -> Iterator[np.ndarray | None]:
        """Yield each image's masks in turn, from the cache where they are already made."""
        file = source.open(split)
        digest = hashlib.sha256(f"{self._digest} {fingerprint(file)}".encode()).hexdigest()
        folder = self._cache / source.name / f"{split}-{digest[:16]}"
        folder.mkdir(parents=True, exist_ok=True)
        done = 0
        while done < len(file):
            path = folder / f"{done}.npz"
            masks = _load(path)
            if masks is None:
                masks = self._segment(file, done)
                with atomic_path(path) as partial, partial.open("wb") as output:
                    np.savez_compressed(output, format_version=FORMAT_VERSION, masks=masks)
            done += len(masks)
            yield from masks

    def _segment(self, file: BetonFile, first: int) -> np.ndarray:
        """Return the masks for one file of the cache, from image number `first` on."""
        images = [
            file.image(index).convert("L").resize((SIDE, SIDE), Image.Resampling.BICUBIC)
            for index in range(first, min(first + self._images_per_file, len(file)))
        ]
        parts = []
        with torch.no_grad():
            for levels in torch.from_numpy(np.array(images)).split(self._batch_size):
                grey = levels.to(self._device)[:, None] / 255
                logits = self._model(grey * (2 * _INPUT_LIMIT) - _INPUT_LIMIT)
                bits = 1 << torch.arange(logits.shape[1], device=self._device, dtype=torch.int16)
                per_class = torch.where(logits > 0, bits[:, None, None], 0)
                parts.append(per_class.sum(dim=1, dtype=torch.int16).cpu())
        return torch.cat(parts).numpy().astype(np.uint16)


def _load(path: Path) -> np.ndarray | None:
    """Return the masks in a file of the cache, or None if it is missing or damaged."""
    try:
        with np.load(path) as file:
            check_format_version(path, int(file["format_version"]), FORMAT_VERSION)
            return file["masks"]
    except (OSError, EOFError, KeyError, ValueError, zipfile.BadZipFile, zlib.error):
        return None
