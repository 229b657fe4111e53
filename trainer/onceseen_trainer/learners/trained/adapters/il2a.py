"""IL2A on an adapter. Blends are of embeddings, and a pair's class lies midway between its two.
A class keeps a variance for each direction, since whole covariances would take 15 MB each."""

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from onceseen_trainer.learners.trained.adapters.method import TEMPERATURE, AdapterMethod, Points
from onceseen_trainer.learners.trained.consolidating.il2a import SPREAD, pair_number
from onceseen_trainer.learners.trained.memory.class_statistics import by_class, grown
from onceseen_trainer.learners.trained.training.descent import Step, Terms


class Il2a(AdapterMethod):
    def losses(self, step: Step) -> Terms:
        # Each is blended with the one before it, as the mini-batch is shuffled.
        targets, partners = step.targets, step.targets.roll(1)
        shares = torch.empty(len(targets), 1).uniform_(0.4, 0.6)
        points = torch.cat([step.images, torch.lerp(step.images, step.images.roll(1, 0), shares)])
        features, head = self.adapter.features(points), self.adapter.head()
        pairs, places = pair_number(targets, partners), torch.arange(len(targets))
        is_pair = targets != partners
        # A pair that comes twice is one class.
        firsts = ((pairs[:, None] == pairs) & is_pair).byte().argmax(1)
        midway = head[targets] + head[partners]
        # The rows of two classes alone are opposite, and have no direction between them.
        midway = midway / midway.norm(dim=1, keepdim=True).clamp(min=1)
        of_pairs = features @ midway.T / TEMPERATURE
        of_pairs = of_pairs.masked_fill(~is_pair | (firsts != places), -torch.inf)
        labels = torch.cat([targets, torch.where(is_pair, len(head) + firsts, targets)])
        terms = {"classes": cross_entropy(torch.cat([self.logits(features), of_pairs], 1), labels)}
        if self.old_classes:
            old = self.old_targets()
            terms["semantic"] = self.old_weight * cross_entropy(self.semantic_logits(old), old)
            terms["drift"] = self.drift(points, features)
        return terms

    def semantic_logits(self, old: Tensor) -> Tensor:
        """Each rival's logit at the class's mean, raised by the variance towards that rival."""
        head, variances = self.adapter.head(), self.memory["variances"][old]
        own = variances * head[old]
        towards = variances @ head.square().T - 2 * own @ head.T + (own * head[old]).sum(1)[:, None]
        at_means = self.logits(self.adapter.features(self.adapter.means[old]))
        return at_means + SPREAD / 2 * towards / TEMPERATURE

    def remember(self, points: Points) -> None:
        means = self.adapter.means
        self.memory["variances"] = grown(self.memory.get("variances"), means, *means.shape)
        for target, offsets in by_class(points.offsets(means), points.targets):
            share = len(offsets) / float(self.statistics.counts[target])
            self.memory["variances"][target].lerp_(offsets.square().mean(0), share)
