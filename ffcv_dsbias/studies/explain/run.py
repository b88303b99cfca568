"""`dsb explain`: Grad-CAM on a finished classifier or probe, through TorchCAM."""

import dataclasses
import io
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ...common.errors import DsbError, import_extra
from ...common.progress import tqdm
from ...inference.trained_run import TrainedRun
from ...loader.transforms.pictures import as_pictures
from ...models.layers import MapLayers, map_layers
from ...models.probe_heads import ProbeHeads, WholeProbe
from ...store.reader import BetonFile
from ...training.data.split import evaluation_stream
from ...training.predict import predict
from .section import GRADCAM_FILE, MAPS, Explanation, ShownImage

_BATCH_SIZE = 16


class HeatMaps(NamedTuple):
    """Grad-CAM's results for a batch. A map is as large as its image, and goes from 0 to 1."""

    last: Tensor  # the last layer's maps
    average: Tensor  # the maps averaged over the layers
    layers: list[str]


def _network_and_layers(model: nn.Module) -> tuple[nn.Module, list[nn.Module], MapLayers]:
    """Return the network to differentiate, the modules to look at, and their description."""
    if not isinstance(model, ProbeHeads):
        layers = map_layers(model)
        return model, [model.get_submodule(name) for name in layers.names], layers
    whole = WholeProbe(model)
    names, reshape = model.backbone.maps
    names = names[: model.chosen_layer + 1]  # later ones have no say
    return whole, [whole.network.get_submodule(name) for name in names], MapLayers(names, reshape)


def heat_maps(model: nn.Module, images: Tensor, labels: list[int]) -> HeatMaps:
    """Compute Grad-CAM for each image's label.

    A layer of one pixel shows no place, and is left out.
    """
    methods = import_extra("torchcam.methods", "explain", "Grad-CAM")
    network, modules, (layers, reshape) = _network_and_layers(model)
    try:
        if not modules:
            raise ValueError("none was found")
        with (
            torch.enable_grad(),
            methods.GradCAM(network, modules, reshape_transform=reshape) as cam,
        ):
            # A model's first layers may be frozen, and would then get no gradient.
            logits = network.eval()(images.detach().requires_grad_().clone())
            # Against the others: a cue may work by lowering their logits, and leave its own alone.
            lead = logits - logits.mean(dim=1, keepdim=True)
            per_layer = [maps[:, None] for maps in cam(labels, lead) if maps.shape[1] > 1]
        size = images.shape[2:]
        enlarged = [nn.functional.interpolate(maps, size, mode="bilinear") for maps in per_layer]
        stacked = torch.cat(enlarged, dim=1)
    except torch.OutOfMemoryError:
        raise DsbError("The GPU ran out of memory. Pass --device cpu.") from None
    except (RuntimeError, ValueError, IndexError, AssertionError, AttributeError) as error:
        raise DsbError(
            f"This model's layers do not give maps for Grad-CAM ({error}). Explain a run of a "
            "convolutional network or a plain ViT."
        ) from None
    average = stacked.mean(dim=1)
    average /= average.amax(dim=(1, 2), keepdim=True).clamp(min=1e-8)
    return HeatMaps(stacked[:, -1], average, layers[: len(per_layer)])


def _answers(run: TrainedRun, files: dict[str, BetonFile]) -> Tensor:
    """Return the run's probabilities for some images, from all of their patches if it has any."""
    if not any(map(len, files.values())):
        return torch.empty(0)
    stream = evaluation_stream(files, "val", run.config, run.options)
    logits = predict(run.model, stream, run.precision, run.world).logits
    return torch.from_numpy(logits).softmax(dim=1)


def explain(run: TrainedRun, n_shown: int, n_averaged: int) -> None:
    """Save Grad-CAM's maps in a run's folder, where its report finds them.

    They are of each source's first validation images, which are a random sample.
    """
    run.require_classifier()
    config = run.config
    names = config.data.classes
    first = slice(max(n_shown, n_averaged))
    files = {name: file.subset(first) for name, file in run.open("val").files.items()}
    options = dataclasses.replace(run.options, dtype=torch.float32)
    stream = evaluation_stream(files, "val", config, options, _BATCH_SIZE, one_patch=True)

    shown = {name: file.subset(slice(n_shown)) for name, file in files.items()}
    answers = _answers(run, shown)

    shape = (len(names), config.data.resolution, config.data.resolution)
    mean_last = np.zeros(shape)
    mean_average = np.zeros(shape)
    counts = [0] * len(names)
    shown_arrays: dict[str, Any] = {"pictures": [], "last": [], "average": []}
    shown_images: list[ShownImage] = []
    bar = tqdm(total=sum(stream.counts), desc="explaining", unit="image", leave=False, delay=2)
    with bar, closing(stream.each_image_once()) as batches:
        for images, targets in batches:
            labels = targets.tolist()
            maps = heat_maps(run.model, images, labels)
            pictures = as_pictures(images, config.input_spec(False))
            last = maps.last.cpu().numpy()
            average = maps.average.cpu().numpy()
            for i, label in enumerate(labels):
                mean_last[label] += last[i] / stream.counts[label]
                mean_average[label] += average[i] / stream.counts[label]
                if counts[label] < n_shown:
                    shown_arrays["pictures"].append(pictures[i])
                    shown_arrays["last"].append(last[i].astype(np.float16))
                    shown_arrays["average"].append(average[i].astype(np.float16))
                    probs = answers[len(shown_images)]
                    shown_images.append(
                        {
                            "source": names[label],
                            "index": int(files[names[label]].numbers[counts[label]]),
                            "named": names[int(probs.argmax())],
                            "confidence": probs.max().item(),
                        }
                    )
                counts[label] += 1
            bar.update(len(images))

    file = io.BytesIO()
    np.savez_compressed(file, mean_last=mean_last, mean_average=mean_average, **shown_arrays)
    content: Explanation = {
        "arch": config.network,
        "sources": list(names),
        "layers": maps.layers,
        "averaged": dict(zip(names, counts, strict=True)),
        "images": shown_images,
    }
    GRADCAM_FILE.save(run.folder.path, content, {MAPS: file.getvalue()})
