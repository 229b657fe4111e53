"""Triton runs this file as its `onnxruntime` backend, which NVIDIA's wheels leave out."""

from pathlib import Path

import onnxruntime
import triton_python_backend_utils as triton


class TritonPythonModel:
    def initialize(self, given):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        file = Path(given["model_repository"], given["model_version"], "model.onnx")
        self._session = onnxruntime.InferenceSession(file, options)

    def execute(self, requests):
        return [self._answer(request) for request in requests]

    def _answer(self, request):
        names = list(request.requested_output_names())
        inputs = {tensor.name(): tensor.as_numpy() for tensor in request.inputs()}
        values = self._session.run(names, inputs)
        return triton.InferenceResponse(list(map(triton.Tensor, names, values)))
