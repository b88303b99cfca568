"""How well each phrase fits each image, by SigLIP (Zhai et al., 2023)."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sklearn.preprocessing import normalize
from torch import Tensor

from ...common.errors import import_extra
from ...common.feature_cache import cached_features
from ...common.progress import tqdm
from ...common.workspace import Workspace
from ...models.numerics.precision import Precision
from ..sides.cache import cache_name, features_of
from ..sides.embeddings import through_model
from ..sides.sample import Sample

MODEL = "google/siglip-base-patch16-224"
_SIDE = 224
_PROMPT = "a photo of {}"
_TOKENS = 64  # it was trained on texts that were all padded to this length
_TEXT_BATCH = 32


def require_extra() -> None:
    """Raise DsbError unless the packages that the model needs are installed."""
    for module in ("transformers", "sentencepiece"):
        import_extra(module, "describe", "--describe")


class Siglip:
    """The model, which is loaded only if something is not in the cache."""

    def __init__(self, root: Path, device: torch.device) -> None:
        self._root = root
        self._device = device
        self._precision = Precision.choose("auto", device)
        self._identity = [MODEL, device.type, self._precision.name]

    def similarities(self, sample: Sample, lists: Sequence[Sequence[str]]) -> np.ndarray:
        """Return the cosines, as images x phrases. Each list of phrases is cached on its own."""
        texts = np.concatenate([self._of_phrases(phrases) for phrases in lists if phrases])
        extract = through_model(self._of_images, _SIDE, self._device, whole=True)
        images = features_of(sample.sides, self._root, "describing", self._identity, extract)
        return normalize(images) @ normalize(texts).T

    @functools.cached_property
    def _loaded(self) -> tuple[Any, Any, Any]:
        from ...models.download import loading_pretrained
        from ...models.hugging_face import pretrained_transformer

        model, preprocess = pretrained_transformer(MODEL)
        transformers = import_extra("transformers", "describe", "--describe")
        with loading_pretrained(MODEL):
            tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
        return model.eval().to(self._device), preprocess.to(self._device), tokenizer

    def _of_images(self, images: Tensor) -> Tensor:
        model, preprocess, _ = self._loaded
        with self._precision.autocast():
            return model.vision_model(pixel_values=preprocess(images)).pooler_output

    def _of_phrases(self, phrases: Sequence[str]) -> np.ndarray:
        def extract(positions: range) -> np.ndarray:
            model, _, tokenizer = self._loaded
            prompts = [_PROMPT.format(phrases[position]) for position in positions]
            tokens = tokenizer(
                prompts,
                padding="max_length",
                max_length=_TOKENS,
                truncation=True,
                return_tensors="pt",
            ).input_ids
            rows = []
            for batch in tokens.to(self._device).split(_TEXT_BATCH):
                with torch.no_grad(), self._precision.autocast():
                    rows.append(model.text_model(input_ids=batch).pooler_output.float().cpu())
                bar.update(len(batch))
            return torch.cat(rows).numpy()

        name = cache_name("phrases", self._identity, _PROMPT, list(phrases))
        with tqdm(total=len(phrases), desc="phrases", unit="phrase", leave=False, delay=2) as bar:
            return cached_features(Workspace(self._root).features, name, len(phrases), extract, bar)
