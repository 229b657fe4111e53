"""The model under MLServer, as its manual has a user write it. Runs in the peers' environment."""

import base64
import io

import numpy as np
from mlserver import MLModel
from mlserver.codecs import StringCodec
from mlserver.types import InferenceResponse
from PIL import Image


class _Classifier(MLModel):
    async def predict(self, payload):
        image = Image.open(io.BytesIO(base64.b64decode(payload.inputs[0].data[0])))
        pixels = np.array(image.convert("RGB").resize((224, 224), Image.Resampling.BICUBIC))
        label = self.labels[int(self.scores(pixels[None]).argmax())]
        output = StringCodec.encode_output("label", [label], use_bytes=False)
        return InferenceResponse(model_name=self.name, outputs=[output])


class InTorch(_Classifier):
    async def load(self):
        import torch
        from torch_encoder import Encoder

        head = np.load(self.settings.parameters.uri)
        self.labels, self._encoder = head["labels"].tolist(), Encoder()
        self._weights, self._bias = torch.tensor(head["weights"]), torch.tensor(head["bias"])
        return True

    def scores(self, pixels):
        return self._encoder(pixels) @ self._weights + self._bias


class InOnnx(_Classifier):
    async def load(self):
        import json

        import onnxruntime

        self._session = onnxruntime.InferenceSession(self.settings.parameters.uri)
        self.labels = json.loads(self._session.get_modelmeta().custom_metadata_map["labels"])
        return True

    def scores(self, pixels):
        return self._session.run(["scores"], {"pixels": pixels})[0]
