"""The default encoder's features, from transformers in float32."""

import torch
from torch.nn.functional import normalize
from transformers import AutoModel

# Larger batches are slower on a CPU.
_IMAGES_AT_ONCE = 8
_MEAN, _STD = torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])


class Encoder(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.model = AutoModel.from_pretrained("facebook/dinov2-small").eval()

    @torch.no_grad()
    def forward(self, pixels):
        return torch.cat(
            [self._embed(part) for part in torch.as_tensor(pixels).split(_IMAGES_AT_ONCE)]
        )

    def _embed(self, pixels):
        images = ((pixels / 255 - _MEAN) / _STD).permute(0, 3, 1, 2)
        states = self.model(images, output_hidden_states=True).hidden_states
        tokens = [self.model.layernorm(states[block]) for block in (3, 6, 9, 12)]
        parts = [tokens[-1][:, 0], *(each[:, 1:].mean(1) for each in tokens)]
        return normalize(torch.cat([normalize(part) for part in parts], 1))
