"""Clusters and folds for scikit-learn, which GRIMM itself does not need."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
import pyarrow as pa

from grimm.api.split import split
from grimm.base.arrays import Ints
from grimm.base.errors import GrimmError
from grimm.base.progress import log
from grimm.core.members import stated_molecule
from grimm.core.records import identity_bound, parsed
from grimm.core.table import Table
from grimm.schemas.recipe import Recipe
from grimm.similarity import Search, single_linkage
from grimm.sources.header import NoHeader
from grimm.sources.roles import read_sequences, warn_of_other_sequences
from grimm.sources.sequence_lists import Sequences, as_list, in_order, is_frame, sequence_input


def clusters(
    sequences: Sequences,
    identity: float | str = 0.5,
    *,
    molecule: str | None = None,
    search: Search | None = None,
) -> Ints:
    """A number from 0 for each sequence, in their order. No link joins two numbers."""
    limit = identity_bound(identity)
    table = _read(sequences, "sequences", molecule)
    (member,) = table.roles.members
    cells = table.cells[member.column]
    linkage = single_linkage(cells, limit, search or Search(), molecule=member.kind)
    return linkage.component.astype(np.int64)


@dataclass(frozen=True)
class KFold:
    """The `kfold` protocol as a scikit-learn splitter.

    The sequences are `X`, or `groups` if `X` holds features. If `y` holds classes, the folds are
    balanced by them.
    """

    n_splits: int = 5
    identity: float | str = 0.5
    seed: int = 0
    _: KW_ONLY
    molecule: str | None = None
    search: Search | None = None

    def __post_init__(self) -> None:
        parsed(Recipe, self._settings())

    def _settings(self) -> dict[str, Any]:
        return {
            "protocol": "kfold",
            "folds": self.n_splits,
            "identity": identity_bound(self.identity),
            "seed": self.seed,
        }

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return self.n_splits

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[Ints, Ints]]:
        """For each fold, the positions of its train rows and of its test rows, ascending."""
        table = self._sequences(X, groups)
        for name, given in (("X", X), ("y", y)):
            if given is not None and _length(given) != len(table):
                raise GrimmError(
                    f"{name} has {_length(given):,} rows, but there are {len(table):,} sequences"
                )
        (member,) = table.roles.members
        columns, target = {"sequence": table.cells[member.column]}, {"labels": "none"}
        if (classes := _classes(y)) is not None:
            columns["labels"], target = classes, {"labels": "auto", "kind": "classes"}
        source = sequence_input(pa.table(columns), table.place)
        settings: dict[str, Any] = self._settings() | target
        version = split(source, molecule=member.kind, search=self.search, **settings)
        folds = range(1, version.folds + 1)
        sizes = [len(version.indices("test", fold)) for fold in folds]
        if max(sizes) > 2 * min(sizes):
            log.warning("The clusters allow only uneven folds, of the sizes %s.", sizes)
        for fold in folds:
            yield np.sort(version.indices("train", fold)), np.sort(version.indices("test", fold))

    def get_metadata_routing(self) -> Any:
        """Asks for `groups`. Only scikit-learn calls this, under `enable_metadata_routing`."""
        from sklearn.utils.metadata_routing import MetadataRequest

        request = MetadataRequest(owner=type(self).__name__)
        request.split.add_request(param="groups", alias=True)
        return request

    def _sequences(self, X: Any, groups: Any) -> Table:
        items = None if is_frame(X) else as_list(X)
        is_text = items is not None and any(isinstance(item, str) for item in items)
        if groups is not None:
            if is_text and items != as_list(groups):
                raise GrimmError("X and groups hold different text; give the sequences only once")
            return _read(groups, "groups", self.molecule)
        advice = "X holds no sequences, so give them as `groups`"
        if not (is_text or is_frame(X)):
            raise GrimmError(advice)
        try:
            return _read(X, "X", self.molecule)
        except NoHeader:
            raise GrimmError(f"{advice}, or in a column of X named 'sequence'") from None


def _read(given: Sequences, name: str, molecule: str | None) -> Table:
    source = sequence_input(given, name)
    table = read_sequences(source)
    warn_of_other_sequences(table, "bounded")
    return in_order(table.with_roles(molecule=stated_molecule(molecule)), source)


def _length(given: Any) -> int:
    return given.shape[0] if hasattr(given, "shape") else len(given)  # a sparse matrix has no len


def _classes(y: Any) -> pa.Array | None:
    """Under plain names. As in scikit-learn, classes are text or whole numbers, one for a row."""
    items = as_list(y) or []
    are_text = all(isinstance(item, str) for item in items)
    are_whole = all(
        isinstance(item, Integral | np.bool_) or (isinstance(item, Real) and item % 1 == 0)
        for item in items
    )
    if not (items and (are_text or are_whole)):
        return None
    return pa.array([f"class {number}" for number in np.unique(items, return_inverse=True)[1]])
