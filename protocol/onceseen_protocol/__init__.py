"""What producers, the trainer and edge nodes share: records, streams, images and models."""

import os

# Both libraries read these once, on import, and otherwise report usage to their makers.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
# NumPy and SciPy each bring an OpenBLAS, whose idle threads spin and take the encoder's cores.
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
# So do PyTorch's. That gains it a few percent alone, and starves it beside an edge node.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
