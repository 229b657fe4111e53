"""Plain training on each batch. It forgets nearly everything, which makes it the floor."""

from onceseen_trainer.learners.recipe import Recipe
from onceseen_trainer.learners.trained.network_method import NetworkMethod
from onceseen_trainer.learners.trained.training.descent import Step, Terms


class Finetune(NetworkMethod):
    # PyCIL's optimiser.
    paper = Recipe(
        batch_size=128, optimizer="sgd", learning_rate=0.1, weight_decay=5e-4, schedule="steps"
    )
    tuned = Recipe(learning_rate=3e-3)
    local_softmax = False

    def losses(self, step: Step) -> Terms:
        logits = self.network.logits(self.features(step.images))
        return {"classes": self.cross_entropy(logits, step.targets, self.local_softmax)}
