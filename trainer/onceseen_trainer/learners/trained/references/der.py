"""DER: dynamically expandable representation (Yan et al., CVPR 2021). Each batch adds a backbone
and freezes the earlier ones, so the model grows with the stream. As in PyCIL, the head is then
aligned as WA's is, and no channel is pruned."""

import copy

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, pad

from onceseen_trainer.learners.trained.references.exemplars import Exemplars
from onceseen_trainer.learners.trained.references.wa import align
from onceseen_trainer.learners.trained.training.descent import Step, Terms
from onceseen_trainer.learners.trained.training.images import Images
from onceseen_trainer.learners.trained.training.network import Network


class Backbones(nn.ModuleList):
    """Their features stand side by side. Only the last one trains."""

    def forward(self, images: Tensor) -> Tensor:
        with torch.no_grad():
            earlier = [backbone(images) for backbone in list(self)[:-1]]
        return torch.cat([*earlier, self[-1](images)], 1)

    def train(self, mode: bool = True) -> "Backbones":
        super().train(False)
        self[-1].train(mode)
        return self


class Der(Exemplars):
    def build(self, pretrained: bool) -> Network:
        network = super().build(pretrained)
        self.own_width = network.width
        network.backbone = Backbones([network.backbone])
        for _ in range(1, self.batches):
            self.expand(network)
        return network

    def expand(self, network: Network) -> None:
        assert isinstance(network.backbone, Backbones)
        network.backbone.append(copy.deepcopy(network.backbone[-1]))
        network.width = network.head.in_features = network.width + self.own_width
        network.head.weight = nn.Parameter(pad(network.head.weight.detach(), (0, self.own_width)))

    def prepare(self, images: Images) -> Images:
        if self.old_classes:
            self.expand(self.network)
            self.temporary["new"] = nn.Linear(self.own_width, self.classes - self.old_classes + 1)
        return super().prepare(images)

    def losses(self, step: Step) -> Terms:
        features = self.features(step.images)
        terms = {"classes": cross_entropy(self.network.logits(features), step.targets)}
        if self.old_classes:
            # The new backbone alone must tell the new classes apart, and from all old ones.
            logits = self.temporary["new"](features[:, -self.own_width :])
            terms["new"] = cross_entropy(logits, (step.targets - self.old_classes + 1).clamp(min=0))
        return terms

    def remember(self, images: Images) -> None:
        if 0 < self.old_classes < self.classes:
            align(self.network.head, self.old_classes)
        super().remember(images)
