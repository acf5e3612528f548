"""A CLEAN-style model (Yu et al. 2023, doi:10.1126/science.adf2465), written from its recipe."""

import hashlib
import math
from importlib.util import find_spec

import numpy as np
import numpy.typing as npt
import pyarrow as pa
from pydantic import Field

from grimm.base.arrays import Ints, Mask, codes, exploded
from grimm.base.errors import GrimmError
from grimm.base.progress import progress
from grimm.schemas.settings import Settings

CANDIDATES = 10
MOST_CALLS = 5


class CleanSettings(Settings):
    model: str = "facebook/esm2_t33_650M_UR50D"
    epochs: int = Field(2000, ge=1)
    masked_copies: int = Field(10, ge=1, le=100)
    seed: int = Field(1234, ge=0, lt=2**32)


def clean_predictions(
    proteins: pa.Table, queries: Mask, train: Mask, settings: CleanSettings
) -> pa.Table:
    """Train one head for each fold that has queries. The score is minus the distance."""
    if not (find_spec("torch") and find_spec("transformers")):
        raise GrimmError(
            "the CLEAN baseline needs PyTorch: in GRIMM's clone, run pip install '.[clean]'"
        )
    import torch

    from grimm.evaluation.baselines.network import MASK, Training, embed, nearest_labels, train_head

    folds = np.flatnonzero(queries.any(axis=1))
    member, names = exploded(proteins["labels"])
    label, names = codes(names)
    entries = [train[fold, member] for fold in folds]
    lone = np.unique(
        np.concatenate([member[e][np.bincount(label[e])[label[e]] == 1] for e in entries])
    )
    used = np.flatnonzero((queries | train)[folds].any(axis=0))
    texts = proteins["sequence"].take(used).to_pylist() + [
        masked(sequence, copy, MASK)
        for sequence in proteins["sequence"].take(lone).to_pylist()
        for copy in range(settings.masked_copies)
    ]
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    vectors = torch.from_numpy(embed(texts, settings.model, device)).to(device)
    first_copy = np.full(len(used), -1)
    first_copy[np.searchsorted(used, lone)] = (
        len(used) + np.arange(len(lone)) * settings.masked_copies
    )

    tables = []
    with progress("Training", len(folds) * settings.epochs, "epochs") as bar:
        for fold, entry in zip(folds, entries, strict=True):
            present, numbers = np.unique(label[entry], return_inverse=True)
            if len(present) < 2:
                raise GrimmError(f"fold {fold + 1}: training needs two labels or more in train")
            rows = np.searchsorted(used, member[entry])
            training = Training(rows, numbers, first_copy, settings.masked_copies)
            head = train_head(vectors, training, settings.epochs, settings.seed, bar.update)
            asked = np.flatnonzero(queries[fold])
            distances, nearest = nearest_labels(
                head, vectors, training, np.searchsorted(used, asked), CANDIDATES
            )
            called = np.arange(distances.shape[1]) < max_separation(distances)[:, None]
            query = asked[np.nonzero(called)[0]]
            columns = {
                "accession": proteins["accession"].take(query),
                "prediction": names.take(present[nearest[called]]),
                "score": -distances[called].astype(np.float64).round(4),
                "fold": np.full(len(query), fold + 1, np.int32),
            }
            tables.append(pa.table(columns))
    return pa.concat_tables(tables)


def masked(sequence: str, copy: int, mask: str) -> str:
    """The sequence with about a tenth masked: a positive for a label that has one protein."""
    seed = hashlib.sha256(f"{copy} {sequence}".encode()).digest()
    random = np.random.RandomState(np.frombuffer(seed, "<u4"))
    count = max(1, math.ceil(random.normal(0.1, 0.02) * len(sequence)))
    letters = np.frombuffer(sequence.encode(), np.uint8).copy()
    letters[random.randint(len(sequence), size=count)] = ord(mask)
    return letters.tobytes().decode()


def max_separation(distances: npt.NDArray[np.floating]) -> Ints:
    """How many labels to call, from each query's ascending distances to the nearest labels."""
    n = distances.shape[1]
    background = (distances[:, 1:].sum(axis=1) + n * distances[:, -1]) / (2 * n - 1)
    gaps = np.abs(np.diff(np.abs(distances - background[:, None])))
    calls = np.argmax(gaps > gaps.mean(axis=1, keepdims=True), axis=1) + 1
    return np.where(calls > MOST_CALLS, 1, calls)
