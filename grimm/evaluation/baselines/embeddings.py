"""Frozen ESM-2 embeddings, cached by sequence digest."""

import hashlib
import math
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import torch
from transformers import AutoConfig, AutoTokenizer, EsmModel
from transformers.utils import logging as transformers_logging

from grimm.base.arrays import codes, first_rows, numpy, positions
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
