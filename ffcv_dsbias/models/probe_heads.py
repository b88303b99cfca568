"""Linear heads on a frozen backbone, each behind BatchNorm without affine terms, as in MAE."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from ..common.errors import DsbError
from ..config.schema import Config
from .backbone import Backbone
from .load_backbone import load_backbone


class ProbeHeads(nn.Module):
    """Several heads for each probed layer, all fed by one pass.

    `forward` gives the logits of the head numbered `chosen`. The backbone moves between devices
    with the heads, but is no part of their state.
    """

    def __init__(
        self,
        backbone: Backbone,
        depths: Sequence[float],
        heads_per_layer: int,
        classes: int,
        input_shape: Sequence[int],
    ) -> None:
        super().__init__()
        self.backbone = backbone
        self._heads_per_layer = heads_per_layer
        self.layers = backbone.layers_at(depths)
        try:
            widths = [layer.shape[1] for layer in self.features(torch.zeros(1, *input_shape))]
        except (RuntimeError, AssertionError, ValueError, TypeError, AttributeError) as error:
            raise DsbError(
                f"The backbone gives no features for {input_shape[1]} px images ({error}). Change "
                "data.resolution, or choose another."
            ) from None
        self.norms: Any = nn.ModuleList(nn.BatchNorm1d(w, 1e-6, affine=False) for w in widths)
        heads = [nn.Linear(width, classes) for width in widths for _ in range(heads_per_layer)]
        for head in heads:
            nn.init.trunc_normal_(head.weight, std=0.01)
        self.heads: Any = nn.ModuleList(heads)
        self.chosen: Tensor
        self.register_buffer("chosen", torch.tensor(0))
        # Compared loosely, since processors round random weights differently.
        sizes = [weight.double().abs().sum() for weight in backbone.network.parameters()]
        self.backbone_sum: Tensor
        self.register_buffer("backbone_sum", torch.stack(sizes).sum())

    @classmethod
    def for_config(cls, config: Config, heads_per_layer: int) -> "ProbeHeads":
        """Load objective.backbone, and put new heads on the layers at objective.depths."""
        data = config.data
        shape = data.channels, data.resolution, data.resolution
        backbone = load_backbone(config)
        return cls(backbone, config.objective.depths, heads_per_layer, len(data.classes), shape)

    @property
    def chosen_layer(self) -> int:
        """The backbone's layer that the chosen head reads."""
        return self.layers[int(self.chosen) // self._heads_per_layer]

    def load_state_dict(self, state_dict: Mapping[str, Any], *args: Any, **kwargs: Any) -> Any:
        if not math.isclose(state_dict["backbone_sum"], self.backbone_sum, rel_tol=1e-7):
            raise DsbError("The backbone is not the one that this probe was fitted on. Fit anew.")
        return super().load_state_dict(state_dict, *args, **kwargs)

    def _apply(self, function: Callable[[Tensor], Tensor], recurse: bool = True) -> Any:
        self.backbone.network._apply(function)
        return super()._apply(function, recurse)

    @torch.no_grad()
    def features(self, images: Tensor) -> list[Tensor]:
        """Return the backbone's features at each probed layer, in float32."""
        return [layer.float() for layer in self.backbone.features(images, self.layers)]

    def each_head(self, images: Tensor) -> Tensor:
        """Return the logits, as images x classes x heads."""
        return self.logits_of(self.features(images))

    def logits_of(self, features: Sequence[Tensor]) -> Tensor:
        """Return `each_head` for the features at each probed layer."""
        with torch.autocast(features[0].device.type, enabled=False):
            scaled = [norm(layer) for norm, layer in zip(self.norms, features, strict=True)]
            logits = [
                head(scaled[number // self._heads_per_layer])
                for number, head in enumerate(self.heads)
            ]
        return torch.stack(logits, dim=2)

    def forward(self, images: Tensor) -> Tensor:
        return self.each_head(images).index_select(2, self.chosen[None])[..., 0]


class WholeProbe(nn.Module):
    """A probe's backbone and chosen head as one network, through which gradients flow."""

    def __init__(self, probe: ProbeHeads) -> None:
        super().__init__()
        self.probe = probe
        self.network = probe.backbone.network[0]

    def forward(self, images: Tensor) -> Tensor:
        probe = self.probe
        features = probe.backbone.features(images, probe.layers)
        return probe.logits_of(features)[..., int(probe.chosen)]
