"""CLEAN's head, trained on triplets with hard negatives."""

from collections.abc import Callable

import numpy as np
import numpy.typing as npt
import torch
from torch import Tensor, nn

from grimm.base.arrays import Ints

HIDDEN, OUTPUT, DROPOUT = 512, 128, 0.1
LEARNING_RATE, MARGIN, BATCH = 5e-4, 1.0, 6000
HARD_NEGATIVES = 30
REFRESH_EPOCHS = 100

Distances = npt.NDArray[np.float32]


class Training:
    """The train proteins, as pairs of a row of the embeddings and a label, sorted by row."""

    def __init__(self, row: Ints, label: Ints, first_copy: Ints, copies: int) -> None:
        self.row, self.label, self.first_copy, self.copies = row, label, first_copy, copies
        self.size = np.bincount(label)
        self._by_label = np.argsort(label, kind="stable")
        self._start = np.cumsum(self.size) - self.size
        self._place = np.argsort(self._by_label) - self._start[label]
        self._keys = np.sort(row * len(self.size) + label)

    def _member(self, label: Ints, place: Ints) -> Ints:
        return self.row[self._by_label[self._start[label] + place % self.size[label]]]

    def centroids(self, vectors: Tensor, head: nn.Module) -> Tensor:
        sums = None
        for start in range(0, len(self.row), BATCH):
            part = head(vectors[self.row[start : start + BATCH]]).cpu()
            sums = torch.zeros(len(self.size), part.shape[1]) if sums is None else sums
            # On a GPU this sum would depend on the order in which threads finish.
            sums.index_add_(0, torch.from_numpy(self.label[start : start + BATCH]), part)
        assert sums is not None
        return (sums / torch.from_numpy(self.size).float()[:, None]).to(vectors.device)

    def triplets(
        self, distances: Distances, neighbours: Ints, random: np.random.Generator
    ) -> tuple[Ints, Ints, Ints]:
        """One anchor for each label, with a positive and a negative."""
        labels = random.permutation(len(self.size))
        anchor = self._member(labels, random.integers(self.size[labels]))
        pair = random.integers(self.row.searchsorted(anchor), self.row.searchsorted(anchor + 1))
        label = self.label[pair]
        step = random.integers(1, np.maximum(self.size[label], 2))
        positive = np.where(
            self.size[label] > 1,
            self._member(label, self._place[pair] + step),
            self.first_copy[anchor] + random.integers(self.copies, size=len(anchor)),
        )
        keys = anchor[:, None] * len(self.size) + neighbours[label]
        own = self._keys[np.searchsorted(self._keys, keys).clip(max=len(self._keys) - 1)] == keys
        # The first of exponential waits at rates of 1 / distance is a draw with those weights.
        waits = np.where(own, np.inf, random.exponential(size=own.shape) * distances[label])
        other = neighbours[label, waits.argmin(axis=1)]
        negative = self._member(other, random.integers(self.size[other]))
        usable = np.isfinite(waits.min(axis=1))
        return anchor[usable], positive[usable], negative[usable]


def train_head(
    vectors: Tensor, training: Training, epochs: int, seed: int, done: Callable[[], object]
) -> nn.Module:
    torch.manual_seed(seed)
    random = np.random.default_rng(seed)
    layers: list[nn.Module] = []
    for width in (vectors.shape[1], HIDDEN):
        layers += [nn.Linear(width, HIDDEN), nn.LayerNorm(HIDDEN), nn.Dropout(DROPOUT), nn.ReLU()]
    head = nn.Sequential(*layers, nn.Linear(HIDDEN, OUTPUT)).to(vectors.device)
    loss = nn.TripletMarginLoss(margin=MARGIN)
    for epoch in range(epochs):
        if epoch % REFRESH_EPOCHS == 0:
            with torch.no_grad():
                centroids = training.centroids(vectors, head.eval() if epoch else nn.Identity())
                near = _nearest(centroids, centroids, HARD_NEGATIVES, apart=True)
            optimizer = torch.optim.Adam(head.train().parameters(), LEARNING_RATE)
        triplets = np.array(training.triplets(*near, random))
        for start in range(0, triplets.shape[1], BATCH):
            optimizer.zero_grad()
            rows = torch.from_numpy(triplets[:, start : start + BATCH])
            loss(*head(vectors[rows])).backward()
            optimizer.step()
        done()
    return head.eval()


def nearest_labels(
    head: nn.Module, vectors: Tensor, training: Training, rows: Ints, count: int
) -> tuple[Distances, Ints]:
    """For each of `rows`, the distances to the nearest label centroids, and those labels."""
    with torch.no_grad():
        return _nearest(head(vectors[rows]), training.centroids(vectors, head), count)


def _nearest(
    points: Tensor, centroids: Tensor, count: int, apart: bool = False
) -> tuple[Distances, Ints]:
    found = []
    for part in points.split(BATCH):
        # The faster form, by matrix product, does not give 0 for equal points.
        distances = torch.cdist(part, centroids, compute_mode="donot_use_mm_for_euclid_dist")
        if apart:
            distances[distances == 0] = torch.inf
        values, labels = distances.sort(stable=True)
        found.append(
            (values[:, :count].cpu().numpy().copy(), labels[:, :count].cpu().numpy().copy())
        )
    return np.concatenate([f[0] for f in found]), np.concatenate([f[1] for f in found])
