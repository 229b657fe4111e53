"""Training that is under way, saved between epochs so that a restart loses little."""

import json
import time

import torch
from safetensors import safe_open
from safetensors.torch import load_file, save

from onceseen_protocol.files import write_atomically
from onceseen_trainer.learners.contract import Job
from onceseen_trainer.learners.recipe import Recipe

# After every epoch, unless that would take over a twentieth of the time.
TRAINING_PER_SAVING = 20

History = list[dict[str, float]]


class Checkpoint:
    """It lies in the spool, and is deleted with its batch."""

    def __init__(
        self,
        job: Job,
        stage: str,
        recipe: Recipe,
        module: torch.nn.Module,
        optimizer: torch.optim.Optimizer,
    ) -> None:
        self._path, self._attempts = job.checkpoint(stage), job.attempts
        # After a rollback or a retry, the batch starts from another state and for another version.
        self._recipe = f"format 1, version {job.version}, {recipe!r}"
        self._module = module
        self._optimizer = optimizer
        self._due_at = 0.0

    def restore(self) -> History:
        """One line for each epoch that is done. What another recipe left does not count."""
        if not self._path.exists():
            return []
        with safe_open(self._path, "pt") as file:
            notes = file.metadata()
        if notes["recipe"] != self._recipe:
            return []
        tensors = load_file(self._path)
        self._module.load_state_dict(
            {name: tensors.pop(name) for name in self._module.state_dict()}
        )
        parameters = [each for group in self._optimizer.param_groups for each in group["params"]]
        state: dict[int, dict[str, torch.Tensor]] = {}
        for key, tensor in tensors.items():
            index, name = key.split(":")
            parameter = parameters[int(index)]
            if tensor.shape == parameter.shape:
                # A fused optimiser needs its moments laid out in memory as the weights are.
                tensor = torch.empty_like(parameter).copy_(tensor)
            state.setdefault(int(index), {})[name] = tensor
        self._optimizer.load_state_dict(self._optimizer.state_dict() | {"state": state})
        history: History = json.loads(notes["history"])
        return history

    def save_if_due(self, history: History) -> None:
        if (started := time.monotonic()) < self._due_at:
            return
        tensors = dict(self._module.state_dict())
        for index, state in self._optimizer.state_dict()["state"].items():
            tensors |= {f"{index}:{name}": tensor for name, tensor in state.items()}
        plain = {name: tensor.cpu().contiguous() for name, tensor in tensors.items()}
        notes = {"recipe": self._recipe, "history": json.dumps(history)}
        write_atomically(self._path, [save(plain, notes)])
        self._due_at = started + TRAINING_PER_SAVING * (time.monotonic() - started)
        # A batch that gets further each time is not what kills the trainer.
        self._attempts.write_bytes(b".")
