"""PASS and IL2A as one would first write them: eager, float32, and augmented image by image."""

import copy
import time

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms

from onceseen_protocol.images import Pixels
from onceseen_trainer.learners.contract import Targets
from onceseen_trainer.learners.recipe import Recipe
from onceseen_trainer.learners.trained.training.backbones import Backbone, Blueprint

_AUGMENT = transforms.Compose(
    [
        transforms.RandomCrop(32, padding=4),
        transforms.RandomHorizontalFlip(),
        transforms.ColorJitter(brightness=63 / 255),
        transforms.ToTensor(),
    ]
)
_BATCH_SIZE = 64


class _Augmented(Dataset[tuple[Tensor, int]]):
    def __init__(self, pixels: Pixels, targets: Targets) -> None:
        self.pixels, self.targets = pixels, targets

    def __len__(self) -> int:
        return len(self.targets)

    def __getitem__(self, row: int) -> tuple[Tensor, int]:
        return _AUGMENT(Image.fromarray(self.pixels[row])), int(self.targets[row])


class PlainLoop:
    def __init__(self, method: str, backbone: str, epochs: int, device: str) -> None:
        self.is_pass, self.epochs, self.device = method == "pass", epochs, device
        self.backbone = Backbone(Blueprint(architecture=backbone), 32, False, None).to(device)
        self.width = self.features(np.zeros((1, 32, 32, 3), np.uint8)).shape[1]
        self.head = nn.Linear(self.width, 1)
        self.stride = 4 if self.is_pass else 1
        self.old = self.classes = 0
        self.means = torch.zeros(0, self.width, device=device)
        self.covariances = torch.zeros(0, self.width, self.width, device=device)

    def learn(self, pixels: Pixels, targets: Targets) -> float:
        """Gives the seconds spent in the epochs."""
        self.old, self.classes = self.classes, int(targets.max()) + 1
        self.old_backbone = copy.deepcopy(self.backbone).eval()
        self.grow_head()
        parameters = [*self.backbone.train().parameters(), *self.head.parameters()]
        optimizer = torch.optim.Adam(parameters, weight_decay=2e-4)
        # On two cores, workers only take time from the training.
        workers = 0 if self.device == "cpu" else 8
        loader = DataLoader(
            *(_Augmented(pixels, targets), _BATCH_SIZE, True),
            num_workers=workers,
            persistent_workers=workers > 0,
        )
        started = time.perf_counter()
        for epoch in range(self.epochs):
            total = 0.0
            for step, (images, labels) in enumerate(loader, epoch * len(loader)):
                progress = (step + 0.5) / (self.epochs * len(loader))
                optimizer.param_groups[0]["lr"] = Recipe(schedule="steps").rate_at(progress)
                optimizer.zero_grad()
                loss = self.loss(images.to(self.device), labels.to(self.device))
                loss.backward()
                optimizer.step()
                total += loss.item()
        seconds = time.perf_counter() - started
        for target in range(self.old, self.classes):
            rows = self.features(pixels[targets == target])
            self.means = torch.cat([self.means, rows.mean(0)[None]])
            self.covariances = torch.cat([self.covariances, rows.T.cov()[None]])
        if not self.old:
            self.radius = self.covariances.diagonal(dim1=1, dim2=2).mean().sqrt()
        return seconds

    def grow_head(self) -> None:
        new, kept = self.classes - self.old, self.old * self.stride
        outputs = self.classes * self.stride + (0 if self.is_pass else new * (new - 1) // 2)
        before, self.head = self.head, nn.Linear(self.width, outputs).to(self.device)
        self.head.weight.data[:kept] = before.weight.data[:kept]
        self.head.bias.data[:kept] = before.bias.data[:kept]

    def loss(self, images: Tensor, labels: Tensor) -> Tensor:
        if self.is_pass:
            images = torch.cat([images.rot90(turn, (2, 3)) for turn in range(4)])
            labels = torch.cat([4 * labels + turn for turn in range(4)])
        else:
            images, labels = self.with_blends(images, labels)
        features = self.backbone(images)
        loss = cross_entropy(10 * self.head(features), labels)
        if not self.old:
            return loss
        with torch.no_grad():
            old_features = self.old_backbone(images)
        old = torch.randint(self.old, [_BATCH_SIZE], device=self.device)
        if self.is_pass:
            logits = self.head(self.means[old] + self.radius * torch.randn_like(self.means[old]))
        else:
            towards = self.head.weight[: self.classes] - self.head.weight[old, None]
            variances = (towards @ self.covariances[old] * towards).sum(2)
            logits = self.head(self.means[old])[:, : self.classes] + 1.25 * variances
        rehearsal = cross_entropy(10 * logits, self.stride * old)
        return loss + 10 * rehearsal + 10 * torch.dist(features, old_features)

    def with_blends(self, images: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        all_images, all_labels = [images], [labels]
        for _ in range(4):
            partners = torch.randperm(len(labels), device=self.device)
            differs = labels != labels[partners]
            share = np.random.default_rng(int(torch.randint(2**31, []))).beta(20, 20, len(labels))
            share = np.where(abs(share - 0.5) <= 0.1, share, 0.5)
            shares = images.new_tensor(share).view(-1, 1, 1, 1)
            low, high = (torch.stack([labels, labels[partners]]) - self.old).sort(0).values
            all_images.append((shares * images + (1 - shares) * images[partners])[differs])
            all_labels.append((self.classes + high * (high - 1) // 2 + low)[differs])
        return torch.cat(all_images), torch.cat(all_labels)

    @torch.no_grad()
    def features(self, pixels: Pixels) -> Tensor:
        images = (torch.tensor(pixels).permute(0, 3, 1, 2) / 255).contiguous().to(self.device)
        return torch.cat([self.backbone.eval()(each) for each in images.split(_BATCH_SIZE)])

    def answers(self, pixels: Pixels) -> Targets:
        logits = self.head(self.features(pixels))[:, : self.classes * self.stride : self.stride]
        answers: Targets = logits.argmax(1).cpu().numpy()
        return answers
