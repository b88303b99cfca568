"""Names an image's source or class, with cross-entropy."""

from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from ...config.schedule import stages
from ...loader.stream import Stream
from ...models.build import model_for, pretrained_weights
from ..data.split import Split
from ..predict import ClassifierOutcome, predict
from .base import Objective


class Classifier(Objective):
    """Any network that gives a logit for each class."""

    def build_model(self) -> nn.Module:
        sides = [side for _, side in stages(self.config)]
        return model_for(self.config, len(self.config.data.classes), sides)

    def load_initial_weights(self) -> None:
        if not self.config.experiment()["model.pretrained"]:
            return
        with self.world.together(patiently=True):  # so that only the main rank needs the network
            weights = pretrained_weights(self.config) if self.world.is_main else {}
        self.model.load_state_dict(self.world.broadcast(weights))

    def summed_loss(self, images: Tensor, targets: Tensor) -> Tensor:
        logits = self.model(images).float()
        smoothing = self.config.training.label_smoothing
        return cross_entropy(logits, targets, reduction="sum", label_smoothing=smoothing)

    def validate(
        self, split: Split, stream: Stream, held_out: Stream | None, final: bool
    ) -> ClassifierOutcome:
        predictions = predict(self.model, stream, self.precision, self.world)
        groups = split.column("group") if final else None  # resampling them takes a while
        scores = predictions.score(self.config.data.classes, groups)
        return ClassifierOutcome({**scores}, predictions)
