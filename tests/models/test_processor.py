"""A transformers model gets the values that its own image processor would give it."""

import pytest
import torch
from torchvision.transforms.functional import normalize, to_tensor

from ffcv_dsbias import DsbError
from ffcv_dsbias.config.reference import MEAN, STD
from ffcv_dsbias.models.hugging_face import pretrained_transformer
from ffcv_dsbias.models.processor import colours_as

from support import picture

transformers = pytest.importorskip("transformers")


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("MobileViT", {}),
        ("EfficientNet", {"rescale_offset": True, "rescale_factor": 1 / 127.5}),
        ("ViT", {"do_normalize": False}),
        ("ViT", {"do_rescale": False}),
        ("Siglip", {}),
    ],
)
def test_a_picture_comes_out_as_from_the_processor(tmp_path, kind, settings):
    sizes = {"hidden_size": 4, "num_hidden_layers": 1, "num_attention_heads": 1, "image_size": 16}
    transformers.ViTModel(transformers.ViTConfig(**sizes)).save_pretrained(tmp_path)
    processor = getattr(transformers, f"{kind}ImageProcessor")(**settings)
    processor.save_pretrained(tmp_path)
    _, preprocess = pretrained_transformer(str(tmp_path))

    image = picture(0, 24, 24)
    uncropped = {"do_center_crop": False} if kind == "MobileViT" else {}
    expected = processor(image, do_resize=False, return_tensors="pt", **uncropped).pixel_values
    actual = preprocess(normalize(to_tensor(image), MEAN, STD)[None])
    assert (actual - expected).abs().max() < 1e-5 * expected.abs().max()
    # Weights tell a probe that was fitted without them from one that was fitted with them.
    assert bool(list(preprocess.parameters())) == (kind != "Siglip")


@pytest.mark.parametrize(
    ("process", "message"),
    [(torch.sqrt, "more than scale"), (torch.Tensor.flatten, "one picture in three channels")],
)
def test_a_processor_that_cannot_be_followed_is_refused(process, message):
    def processor(image, return_tensors):
        return {"pixel_values": process(to_tensor(image)[None])}

    with pytest.raises(DsbError, match=message):
        colours_as(processor, {}, "lab/model")
