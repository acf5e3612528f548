"""Read a model's output: a file, a table or an array."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from grimm.base.cells import unsafe_name
from grimm.base.errors import GrimmError
from grimm.evaluation.predictions import from_array, from_call_lists, from_rows
from grimm.evaluation.scoring import Model
from grimm.evaluation.target import Target
from grimm.sources.call_lists import read_call_lists
from grimm.sources.inputs import Input, Readable, as_input
from grimm.workflows.truth import read_by_names

Output: TypeAlias = Readable | np.ndarray
_UNNAMED = "predictions"


@dataclass(frozen=True)
class Names:
    """What the user says of the predictions' rows and columns."""

    column: str | None = None
    id: str | None = None
    sequence: str | None = None
    ids: Sequence[Any] | None = None
    classes: Sequence[Any] | None = None


def read_model(output: Output, name: str | None, target: Target, names: Names) -> Model:
    if _is_array(output):
        if names.ids is None:
            raise GrimmError("an array of predictions needs `ids`, with one for each of its rows")
        found = from_array(output, names.ids, names.classes, target)
        digest = hashlib.sha256(repr([found.ids.to_pylist(), str(names.classes)]).encode())
        array = np.asarray(output)
        plain = np.ascontiguousarray(array.astype(str) if array.dtype.hasobject else array)
        digest.update(plain.reshape(-1).view(np.uint8).data)
        return Model(_checked(_UNNAMED if name is None else name), found, digest.hexdigest())
    source = as_input(output)  # type: ignore[arg-type]
    if name is None:
        name = Path(source.name.removesuffix(".gz")).stem if source.path else _UNNAMED
        name += f"-{names.column}" if names.column else ""
    name = _checked(name)
    text = source.text if target.is_ec or target.prefix else None
    if text and not names.column and (rows := read_call_lists(str(source), text)):
        return Model(name, from_call_lists(rows, target), source.sha256)
    required = ["accession", *([names.column] if names.column else [])]
    chosen = {"id": names.id, "sequence": names.sequence}
    rows = read_by_names(source, required, ("Entry", "Prediction", "Score"), chosen)
    return Model(name, from_rows(rows, target, names.column), source.sha256)


def _is_array(output: object) -> bool:
    is_table = isinstance(output, Input) or hasattr(output, "columns")
    return isinstance(output, list) or (hasattr(output, "__array__") and not is_table)


def _checked(name: str) -> str:
    if not name.strip():
        raise GrimmError("the model's name is empty")
    name = name.encode(errors="replace").decode()
    if unsafe := unsafe_name(pa.array([name])):
        raise GrimmError(f"the model's name {unsafe[1]}")
    return name
