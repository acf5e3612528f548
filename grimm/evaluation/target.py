"""What is to be predicted."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import Column, codes, numpy, positions, whole
from grimm.base.errors import GrimmError
from grimm.core.targets import Kind
from grimm.core.targets.class_names import other_spellings, plain_number
from grimm.core.version import SIDE_TABLES, Version

_POSITIVE = ("1", "1.0", "true", "yes", "y", "positive", "pos", "+")


class Ontology(NamedTuple):
    terms: pa.Table
    parents: pa.Table
    weights: pa.Table | None = None
    """`term` and `weight`, from a file. Without them, they come from train."""

    @classmethod
    def of(cls, terms: pa.Table, parents: pa.Table) -> "Ontology":
        """CAFA scores each namespace apart, so a relation that leaves one is not followed."""
        namespace, _ = codes(terms["namespace"])
        child, parent = (
            namespace[positions(parents[e], terms["term"])] for e in ("term", "parent")
        )
        return cls(terms, parents.filter(child == parent))


@dataclass(frozen=True)
class Target:
    kind: Kind
    place: str
    """The version or file that has the true values, for messages."""
    labels: Column
    """Each protein's list of true labels."""
    name: str | None = None
    """The user's own name for it, if its kind has none."""
    transfers: pa.Table = field(default_factory=SIDE_TABLES["transfers"].empty_table)
    ontology: Ontology | None = None
    trained_names: pa.Array = field(default_factory=lambda: pa.array([], pa.string()))
    """The labels of the version that the model trained on."""
    noun: str = "record"
    """What messages call a row. A truth file need not tell its molecule."""
    values: Column = field(default_factory=lambda: pa.array([], pa.string()))
    """Each protein's true target, as its kind holds it."""

    @classmethod
    def of(cls, version: Version, trained: Version) -> Self:
        """`trained` is the version that the model trained on."""
        kind = version.kind
        if kind.metrics is None:
            raise GrimmError(f"{version.name} has no labels to predict")
        if trained.kind is not kind:
            raise GrimmError(f"{trained.name} and {version.name} have different kinds of target")
        if kind.has_own_names and trained is not version:
            others = other_spellings(version.proteins["labels"], trained.proteins["labels"])
            if others:
                name, other = min(others.items())
                raise GrimmError(
                    f"the class {name!r} of {version.name} is written {other!r} in {trained.name}, "
                    "and would pass for a novel one. Continue that version with --previous"
                )
        return cls(
            kind,
            version.name,
            version.proteins["labels"],
            version.record.target,
            pa.concat_tables([version.transfers, trained.transfers]),
            Ontology.of(version.terms, version.parents) if len(version.terms) else None,
            pc.unique(whole(trained.proteins["labels"]).flatten()),
            version.record.noun,
            version.table["target"],
        )

    @property
    def is_ec(self) -> bool:
        return self.kind.name == "ec"

    @cached_property
    def names(self) -> pa.Array:
        """The distinct true labels."""
        return pc.unique(whole(self.labels).flatten())

    @cached_property
    def prefix(self) -> str | None:
        """What all labels have before a colon, such as GO."""
        prefixes = pc.unique(pc.extract_regex(self.names, r"^(?P<p>[A-Za-z]*):\w+$").flatten()[0])
        return prefixes[0].as_py() if len(prefixes) == 1 else None

    def spelt(self, written: str) -> str | None:
        """The true label that is written so. A data frame may have turned 1 into 1.0."""
        return self._spellings.get(written) or self._spellings.get(plain_number(written))

    @cached_property
    def _spellings(self) -> dict[str, str]:
        names = self.names.to_pylist()
        return {plain_number(name): name for name in names} | {name: name for name in names}

    @cached_property
    def labels_per_protein(self) -> float:
        counts = numpy(pc.list_value_length(self.labels))
        return float(counts.sum() / max(1, (counts > 0).sum()))

    @property
    def one_class_each(self) -> bool:
        """Judged on the whole version or truth, so that all partitions have the same metric."""
        return self.labels_per_protein == 1 and len(self.names) > 1 and not self.ontology

    @property
    def is_binary(self) -> bool:
        return self.one_class_each and len(self.names) == 2

    @property
    def usual_positive(self) -> str | None:
        """Of two classes, the one whose name says that it is the positive one."""
        names = self.names.to_pylist()
        if "2" in map(plain_number, names):  # 1 and 2 only count the classes
            return None
        return next((name for name in names if name.lower() in _POSITIVE), None)

    @property
    def rarer_class(self) -> str:
        label, names = codes(whole(self.labels).flatten())
        _, name = min(zip(np.bincount(label).tolist(), names.to_pylist(), strict=True))
        return str(name)
