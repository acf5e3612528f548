"""CLEAN's network: frozen ESM-2 embeddings, and a head trained on triplets with hard negatives.

This is the only module that needs PyTorch.
"""

import hashlib
import math
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import torch
from torch import Tensor, nn
from transformers import AutoConfig, AutoTokenizer, EsmModel
from transformers.utils import logging as transformers_logging

from grimm.base.arrays import Ints, codes, first_rows, numpy, positions
from grimm.base.errors import GrimmError
from grimm.base.files import cache_folder, write_parquet
from grimm.base.progress import progress

Vectors = npt.NDArray[np.float32]
MASK = "?"  # stands for the model's mask token in a sequence
WINDOW = 1022  # the length that ESM-2 was trained on
TOKENS_PER_BATCH = {"cpu": 1024, "cuda": 16384}
CHECKPOINT_SECONDS = 30


def embed(sequences: list[str], model: str, device: torch.device) -> Vectors:
    """The mean of the last layer over each sequence's residues."""
    tokenizer, network = _load(model)
    folder = cache_folder() / "embeddings" / _fingerprint(network)
    row, digests = codes(pa.array([hashlib.sha256(s.encode()).hexdigest() for s in sequences]))
    found = list(_cached(folder, digests))
    absent = positions(digests, pa.chunked_array([t["digest"] for t in found], pa.string())) < 0
    if absent.any():
        first = first_rows(row)
        wanted = sorted(np.flatnonzero(absent), key=lambda new: -len(sequences[first[new]]))
        done = 0
        texts = [sequences[first[new]] for new in wanted]
        for vectors in _computed(texts, tokenizer, network.to(device), device):
            names = digests.take(wanted[done : done + len(vectors)])
            done += len(vectors)
            lists = pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
            found.append(pa.table({"digest": names, "vector": lists}))
            shard = hashlib.sha256("".join(names.to_pylist()).encode()).hexdigest()[:32]
            write_parquet(folder / f"{shard}.parquet", found[-1])
    stored = np.concatenate(
        [numpy(pc.list_flatten(t["vector"])).reshape(len(t), -1) for t in found]
    )
    return stored[positions(digests, pa.chunked_array([t["digest"] for t in found]))[row]]


def _load(model: str) -> tuple[Any, Any]:
    transformers_logging.set_verbosity_error()
    transformers_logging.disable_progress_bar()
    try:
        kind = AutoConfig.from_pretrained(model).model_type
        if kind != "esm":
            raise GrimmError(f"{model}: is a {kind} model, not an ESM model")
        network = EsmModel.from_pretrained(model, add_pooling_layer=False, dtype=torch.float32)
        return AutoTokenizer.from_pretrained(model), network.eval().requires_grad_(False)
    except (OSError, ValueError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise GrimmError(f"{model}: cannot load the model: {cause}") from None


def _fingerprint(network: Any) -> str:
    """A name can come to mean other weights, so the cache goes by the encoder's own."""
    digest = hashlib.sha256()
    for weights in network.encoder.parameters():
        digest.update(weights.detach().contiguous().numpy())
    return digest.hexdigest()[:32]


def _cached(folder: Path, digests: pa.Array) -> Iterator[pa.Table]:
    for path in sorted(folder.glob("*.parquet")):
        try:
            table = pq.ParquetFile(path).read()
        except (pa.ArrowException, OSError):
            continue  # damaged, so its sequences are embedded again
        if len(table := table.filter(pc.is_in(table["digest"], digests))):
            yield table


def _computed(
    sequences: list[str], tokenizer: Any, network: Any, device: torch.device
) -> Iterator[Vectors]:
    """Embeddings of `sequences`, which come longest first, in parts worth saving."""
    token_of = np.full(256, tokenizer.unk_token_id)
    for token, number in tokenizer.get_vocab().items():
        if len(token) == 1:
            token_of[ord(token)] = number
    token_of[ord(MASK)] = tokenizer.mask_token_id

    def sums(windows: list[str]) -> Vectors:
        tokens = np.full((len(windows), max(map(len, windows)) + 2), tokenizer.pad_token_id)
        residues = np.zeros(tokens.shape, np.float32)
        for row, window in enumerate(windows):
            letters = token_of[np.frombuffer(window.encode(), np.uint8)]
            tokens[row, : len(window) + 2] = (
                tokenizer.cls_token_id,
                *letters,
                tokenizer.eos_token_id,
            )
            residues[row, 1 : len(window) + 1] = 1
        ids = torch.from_numpy(tokens).to(device)
        states = network(ids, attention_mask=ids != tokenizer.pad_token_id).last_hidden_state
        return (states * torch.from_numpy(residues).to(device)[..., None]).sum(1).cpu().numpy()

    start, part, saved = 0, [], time.monotonic()
    with progress("Embedding", sum(map(len, sequences)), "residues") as bar:
        while start < len(sequences):
            longest = sequences[start]
            if len(longest) > WINDOW:  # in equal windows, so that no residue is lost
                batch, count = [longest], math.ceil(len(longest) / WINDOW)
                width = math.ceil(len(longest) / count)
                windows = (longest[at : at + width] for at in range(0, len(longest), width))
                total = np.sum([sums([window]) for window in windows], axis=0)
            else:
                batch = sequences[start : start + TOKENS_PER_BATCH[device.type] // len(longest)]
                total = sums(batch)
            lengths = np.array([len(sequence) for sequence in batch], np.float32)
            part.append(total / lengths[:, None])
            start += len(batch)
            bar.update(int(lengths.sum()))
            if start == len(sequences) or time.monotonic() - saved > CHECKPOINT_SECONDS:
                yield np.concatenate(part)
                part, saved = [], time.monotonic()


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
