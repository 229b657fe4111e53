"""Usage: python patchcore.py JOB.json. Fits anomalib's PatchCore, with its defaults, on the good
photos and prints a line with the test photos' scores. Then each line that it reads names a photo,
and it answers with the seconds that the photo took."""

import json
import sys
import time
from pathlib import Path

import torch
from anomalib.data.utils import read_image
from anomalib.models import Patchcore
from anomalib.models.components import KCenterGreedy


def update_distances(self, cluster_center):
    """The same distances as its own, without a copy of all the patches for each of many thousand
    steps. That takes an hour on a CPU, and the time to learn is not compared."""
    if self.min_distances is None:
        self.squares = self.features.square().sum(dim=1, keepdim=True)
        self.min_distances = torch.full_like(self.squares, torch.inf)
    products = (self.features @ self.features[cluster_center].squeeze())[:, None]
    squares = self.squares - 2 * products + self.squares[cluster_center]
    self.min_distances = torch.minimum(self.min_distances, squares.clamp(min=0).sqrt())


KCenterGreedy.update_distances = update_distances
torch.manual_seed(0)
torch.set_grad_enabled(False)
job, module = json.loads(Path(sys.argv[1]).read_text()), Patchcore()


def run(path):
    return module.model(module.pre_processor.transform(read_image(path, as_tensor=True))[None])


module.model.train()
module.model.feature_extractor.eval()
for path in job["good"]:
    run(path)
module.fit()
module.model.eval()
size = sum(tensor.nbytes for tensor in module.model.state_dict().values())
scores = [float(run(path).pred_score) for path in job["test"]]
print(json.dumps({"scores": scores, "bytes": size, "backbone": module.model.backbone}), flush=True)
for line in sys.stdin:
    started = time.perf_counter()
    run(line.strip())
    print(time.perf_counter() - started, flush=True)
