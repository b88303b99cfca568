import numpy as np
import pytest
import timm
import torch
from scipy import stats

from ffcv_dsbias import DsbError, train
from ffcv_dsbias.models.vit_encoder import as_encoder, sine_positions
from ffcv_dsbias.training.objectives.mae import MaskedAutoencoder, mask_noise

from support import crash_at


def test_the_loss_is_that_of_transformers():
    library = pytest.importorskip("transformers")
    sizes = {"embed_dim": 96, "depth": 3, "num_heads": 3}
    vit = timm.create_model("vit_base_patch16_224", img_size=64, num_classes=0, **sizes)
    ours = MaskedAutoencoder(as_encoder(vit, ""), 0.75).eval()
    for weight in ours.parameters():
        weight.data += 0.05 * torch.randn_like(weight) * weight.requires_grad
    config = library.ViTMAEConfig(
        **{"image_size": 64, "layer_norm_eps": 1e-6, "norm_pix_loss": True},
        **{"hidden_size": 96, "num_hidden_layers": 3, "num_attention_heads": 3},
        **{"intermediate_size": 384, "decoder_intermediate_size": 256, "decoder_hidden_size": 64},
        **{"decoder_num_hidden_layers": 2, "decoder_num_attention_heads": 2},
    )
    theirs = library.ViTMAEForPreTraining(config).eval()

    def copy(source, *targets):
        for kind, values in source.named_parameters():
            for target, part in zip(targets, values.data.chunk(len(targets)), strict=True):
                getattr(target, kind).data.copy_(part)

    def of(module, kind):
        return [part for part in module.modules() if isinstance(part, kind)]

    blocks = [part for part in theirs.modules() if hasattr(part, "layernorm_before")]
    for block, other in zip([*vit.blocks, *ours.decoder[:2]], blocks, strict=True):
        *qkv, out, widen, narrow = of(other, torch.nn.Linear)
        copy(block.attn.qkv, *qkv)
        pairs = (block.attn.proj, out), (block.mlp.fc1, widen), (block.mlp.fc2, narrow)
        for pair in (
            *pairs,
            (block.norm1, other.layernorm_before),
            (block.norm2, other.layernorm_after),
        ):
            copy(*pair)
    embeddings, decoder = theirs.vit.embeddings, theirs.decoder
    copy(vit.patch_embed.proj, embeddings.patch_embeddings.projection)
    copy(vit.norm, theirs.vit.layernorm)
    copy(ours.narrow, decoder.decoder_embed)
    copy(ours.decoder[2], decoder.decoder_norm)
    copy(ours.decoder[3], decoder.decoder_pred)
    embeddings.cls_token.data, decoder.mask_token.data = vit.cls_token.data, ours.mask_token.data
    embeddings.position_embeddings.data = vit.pos_embed.data
    decoder.decoder_pos_embed.data = ours.positions
    images, seeds = torch.randn(3, 3, 64, 64), torch.tensor([1, 2**40, 2**63 - 1])
    expected = theirs(images, noise=mask_noise(seeds, 16).double()).loss
    assert ours(images, seeds).mean().item() == pytest.approx(expected.item(), rel=1e-5)


def test_positions_are_waves_across_and_then_down():
    positions = sine_positions(3, 8)[0]
    assert not positions[0].any()
    waves = [[np.sin(at), np.sin(at / 100), np.cos(at), np.cos(at / 100)] for at in (2, 1)]
    assert positions[1 + 1 * 3 + 2].tolist() == pytest.approx(np.ravel(waves), abs=1e-6)


def test_every_patch_is_as_likely_to_be_seen_with_any_other():
    seeds = torch.from_numpy(np.random.default_rng(0).integers(0, 2**63, 20_000))
    first, second = mask_noise(seeds, 16).argsort(dim=1)[:, :2].T.numpy()
    pairs = np.bincount(first * 16 + second, minlength=256)[~np.eye(16, dtype=bool).ravel()]
    assert stats.chisquare(pairs).pvalue > 1e-3


def test_its_loss_falls_and_depends_on_neither_the_passes_nor_a_restart(
    tiny, tmp_path, monkeypatch
):
    tiny |= {"model.arch": "test_vit", "training.steps": 12, "data.sources": "a"}
    whole = train("mae_ycd", tiny)
    idle = train("mae_ycd", tiny | {"training.learning_rate": 0, "run.dir": tmp_path / "idle"})
    assert whole["loss"] < idle["loss"] - 0.04 and "accuracy" not in whole
    tiny |= {"run.dir": tmp_path / "parts", "training.micro_batch": 5}
    crash_at(monkeypatch, 5, tiny, "mae_ycd")
    assert train("mae_ycd", tiny)["loss"] == pytest.approx(whole["loss"], rel=1e-3)
    with pytest.raises(DsbError, match="plain ViT"):
        train("mae_ycd", tiny | {"model.arch": "test_resnet"})
