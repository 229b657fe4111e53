"""UCIR (Hou et al., CVPR 2019): a cosine head, features held by their angle, and a margin between
each kept image's class and the new classes."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import cosine_similarity, cross_entropy, normalize

from onceseen_trainer.learners.trained.memory.class_statistics import by_class
from onceseen_trainer.learners.trained.references.exemplars import Exemplars
from onceseen_trainer.learners.trained.training.descent import Step, Terms
from onceseen_trainer.learners.trained.training.images import Images
from onceseen_trainer.learners.trained.training.network import Network

HOLD_WEIGHT = 5
MARGIN = 0.5
RIVALS = 2


class Scale(nn.Module):
    """From cosines to logits. The papers start it at 1, which a short run never gets far from."""

    def __init__(self) -> None:
        super().__init__()
        self.factor = nn.Parameter(torch.tensor(12.0))


class CosineHead(Exemplars):
    """Each new class's rows start among its own features, and old rows stay as they are."""

    unit_length, bias = True, False

    def prepare(self, images: Images) -> Images:
        self.temporary["scale"] = self.scale = Scale()
        self.restore_module("scale", self.scale)
        if self.old_classes:
            rows = self.network.head.weight.detach().unflatten(0, (self.classes, -1))
            length = rows[: self.old_classes].norm(dim=2).mean()
            for target, features in by_class(normalize(self.features_of(images)), images.targets):
                if target >= self.old_classes:
                    # With several rows to a class, each is the mean of a share of its images.
                    count = self.outputs_per_class
                    shares = [features[row % len(features) :: count] for row in range(count)]
                    rows[target] = length * normalize(torch.stack([s.mean(0) for s in shares]))
        return super().prepare(images)

    def rows(self) -> Tensor:
        """Old rows are the old network's. With no gradient, Adam's weight decay wipes its own."""
        count = self.old_classes * self.outputs_per_class
        return torch.cat([self.old_network.head.weight[:count], self.network.head.weight[count:]])

    def cosines(self, features: Tensor) -> Tensor:
        return normalize(features) @ normalize(self.rows()).T

    def remember(self, images: Images) -> None:
        self.network.head.load_state_dict({"weight": self.rows()})
        self.keep_module("scale", self.scale)
        super().remember(images)


class Ucir(CosineHead):
    def build(self, pretrained: bool) -> Network:
        """Without its last ReLU. With it, every feature is near each new class's first row."""
        network = super().build(pretrained)
        relus = [name for name, each in network.named_modules() if isinstance(each, nn.ReLU)]
        if relus:
            network.set_submodule(relus[-1], nn.Identity())
        return network

    def losses(self, step: Step) -> Terms:
        cosines = self.cosines(features := self.features(step.images))
        terms = {"classes": cross_entropy(self.scale.factor * cosines, step.targets)}
        if self.old_classes:
            turn = 1 - cosine_similarity(features, self.old_features(step.images)).mean()
            terms["drift"] = HOLD_WEIGHT * math.sqrt(self.old_classes / len(self.present)) * turn
        if 0 < self.old_classes < self.classes:
            terms["margin"] = self.margin_errors(cosines, step.targets)
        return terms

    def margin_errors(self, cosines: Tensor, targets: Tensor) -> Tensor:
        of_new, is_old = cosines[:, self.old_classes :], targets < self.old_classes
        rivals = of_new.topk(min(RIVALS, of_new.shape[1])).values
        errors = (MARGIN - cosines.gather(1, targets[:, None]) + rivals).relu().mean(1)
        return (errors * is_old).sum() / is_old.sum().clamp(min=1)

    def served_head(self) -> tuple[Tensor, Tensor]:
        weights = self.memory["scale.factor"] * normalize(self.network.head.weight)
        return weights, torch.zeros(self.classes)
