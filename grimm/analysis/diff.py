"""Compare two versions."""

from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import (
    Column,
    Ints,
    Mask,
    codes,
    collected,
    distinct_pairs,
    exploded,
    flags,
    numpy,
    positions,
    ranks,
)
from grimm.base.errors import GrimmError
from grimm.model.renumbering import renumbered
from grimm.model.version import HELD_OUT, PARTITIONS, TRAIN, VALIDATION, Version, held_out

ROWS = pa.schema(
    {
        "change": pa.string(),
        "accession": pa.string(),
        "fold": pa.int32(),
        "before": pa.string(),
        "after": pa.string(),
        "reason": pa.string(),
    }
)
NOT_CONTINUED = "split separately"


class Diff:
    """From version `a` to version `b`. Folds are compared by number, as far as both have them."""

    def __init__(self, a: Version, b: Version, transfers: pa.Table | None = None) -> None:
        for version in (a, b):
            if version.record.molecule != "protein":
                raise GrimmError(f"{version.name} holds nucleotides; compare the protein versions")
        self.a, self.b = a, b
        self.folds = min(a.folds, b.folds)
        if transfers is None:
            transfers = pa.concat_tables([b.transfers, a.transfers])
        self._labels = [renumbered(v.proteins["labels"], transfers) for v in (a, b)]
        in_a = positions(b.proteins["accession"], a.proteins["accession"])
        self._added = np.flatnonzero(in_a < 0)
        self._kept_b = np.flatnonzero(in_a >= 0)
        self._kept_a = in_a[self._kept_b]
        self._removed = np.flatnonzero(~flags(self._kept_a, len(a.proteins)))

    @property
    def equal(self) -> bool:
        return self.a.digest == self.b.digest

    @property
    def contaminated(self) -> int:
        """The (fold, protein) pairs held out in `b` that `a` trained on."""
        return int(self.contaminated_pairs.sum())

    @cached_property
    def contaminated_pairs(self) -> Mask:
        """By accession (a former one too), by its cluster in `b`, or by sequence."""
        old, new = self._sequences
        cluster, _ = codes(self.b.proteins["cluster"])
        former = positions(self.b.secondaries["secondary"], self.a.proteins["accession"])
        heir = positions(self.b.secondaries["accession"], self.b.proteins["accession"])
        in_a = np.concatenate([self._kept_a, former[former >= 0]])
        in_b = np.concatenate([self._kept_b, heir[former >= 0]])
        trained = []
        for fold in self.a.partitions[: self.folds]:
            same_accession = in_b[fold[in_a] == TRAIN]
            same_sequence = flags(old[fold == TRAIN], len(old) + len(new))[new]
            trained.append(same_sequence | flags(cluster[same_accession], len(cluster))[cluster])
        return np.array(trained) & held_out(self.b.partitions[: self.folds])

    def summary(self) -> dict[str, Any]:
        changed = {name: len(rows) for name, rows in self._changed.items()}
        fates = Counter(self._fates["fate"].to_pylist())
        old_labels, new_labels = (set(pc.unique(c.flatten()).to_pylist()) for c in self._labels)
        old, new = distinct_pairs(
            codes(self.a.proteins["cluster"])[0][self._kept_a],
            codes(self.b.proteins["cluster"])[0][self._kept_b],
        )
        before, after = (v.record.recipe.model_dump() for v in (self.a, self.b))
        keys = ["before", "after", "reason"]
        moves = self._moves.group_by(keys).aggregate([([], "count_all")])
        return {
            "a": {"name": self.a.name, "digest": self.a.digest},
            "b": {"name": self.b.name, "digest": self.b.digest},
            "equal": self.equal,
            "continued": self.a.digest in self.b.record.ancestors,
            "folds_compared": self.folds,
            "contaminated": self.contaminated,
            "held_out": int(held_out(self.b.partitions[: self.folds]).sum()),
            "unseen_labels": self._unseen_labels(),
            "proteins": {
                "added": len(self._added),
                "removed": len(self._removed),
                **changed,
                **{fate: fates[fate] for fate in ("merged", "demerged")},
            },
            "labels": {
                "gained": sorted(new_labels - old_labels),
                "lost": sorted(old_labels - new_labels),
            },
            "clusters": {
                "merged": int((np.bincount(new) > 1).sum()),
                "split": int((np.bincount(old) > 1).sum()),
            },
            "moves": moves.rename_columns({"count_all": "pairs"})
            .sort_by([("pairs", "descending"), *((key, "ascending") for key in keys)])
            .to_pylist(),
            "recipe": {key: [was, after[key]] for key, was in before.items() if was != after[key]},
        }

    def rows(self) -> pa.Table:
        """One row per change."""
        tables = [
            pa.table(
                [
                    columns[field.name].cast(field.type)
                    if field.name in columns
                    else pa.repeat(
                        pa.scalar(change if field.name == "change" else None, field.type),
                        len(columns["accession"]),
                    )
                    for field in ROWS
                ],
                schema=ROWS,
            )
            for change, columns in self._row_groups()
        ]
        return pa.concat_tables(tables)

    def _row_groups(self) -> Iterator[tuple[str, dict[str, Column]]]:
        a, b = self.a.proteins, self.b.proteins
        added, removed = b.take(self._added), a.take(self._removed)
        yield "added", {"accession": added["accession"], "after": _joined(added["labels"])}
        yield (
            "removed",
            {
                "accession": removed["accession"],
                "before": _joined(removed["labels"]),
                "after": self._fates["heirs"],
                "reason": self._fates["fate"],
            },
        )
        for change, kept in self._changed.items():
            old, new = a.take(self._kept_a[kept]), b.take(self._kept_b[kept])
            before, after = (
                table["sequence"] if change == "sequence_changed" else _joined(table["labels"])
                for table in (old, new)
            )
            yield change, {"accession": new["accession"], "before": before, "after": after}
        yield "moved", dict(zip(self._moves.column_names, self._moves.columns, strict=True))
        fold, row = np.nonzero(self.contaminated_pairs)
        yield (
            "contaminated",
            {
                "accession": b["accession"].take(row),
                "fold": pa.array(fold + 1),
                "after": pa.array(PARTITIONS).take(self.b.partitions[fold, row]),
            },
        )

    @cached_property
    def _sequences(self) -> tuple[Ints, Ints]:
        old, new = (version.proteins["sequence"] for version in (self.a, self.b))
        numbers = ranks(pa.chunked_array(old.chunks + new.chunks))
        return numbers[: len(old)], numbers[len(old) :]

    @cached_property
    def _changed(self) -> dict[str, Ints]:
        """Positions among the proteins that both versions have."""

        def differ(old: Column, new: Column) -> Mask:
            return numpy(
                pc.not_equal(_joined(old).take(self._kept_a), _joined(new).take(self._kept_b))
            )

        as_written = differ(self.a.proteins["labels"], self.b.proteins["labels"])
        in_meaning = differ(*self._labels)
        old, new = self._sequences
        return {
            "relabelled": np.flatnonzero(in_meaning),
            "renumbered": np.flatnonzero(as_written & ~in_meaning),
            "sequence_changed": np.flatnonzero(old[self._kept_a] != new[self._kept_b]),
        }

    @cached_property
    def _fates(self) -> pa.Table:
        """For each removed protein, the entries of `b` that carry its accession on."""
        secondaries = self.b.secondaries
        gone = positions(secondaries["secondary"], self.a.proteins["accession"].take(self._removed))
        heirs = collected(
            gone[gone >= 0], secondaries["accession"].filter(gone >= 0), len(self._removed)
        )
        number = numpy(pc.list_value_length(heirs))
        fate = pa.array([None, "merged", "demerged"]).take(np.minimum(number, 2))
        return pa.table({"fate": fate, "heirs": pc.if_else(number > 0, _joined(heirs), None)})

    @cached_property
    def _moves(self) -> pa.Table:
        before = self.a.partitions[: self.folds, self._kept_a]
        after = self.b.partitions[: self.folds, self._kept_b]
        fold, kept = np.nonzero(before != after)
        row, size, reasons = self._kept_b[kept], len(self.b.proteins), self.b.reasons
        explained = (numpy(reasons["fold"]).astype(np.int64) - 1) * size + numpy(reasons["row"])
        reason = reasons["reason"].take(pc.index_in(fold * size + row, pa.array(explained)))
        return pa.table(
            {
                "accession": self.b.proteins["accession"].take(row),
                "fold": fold + 1,
                "before": pa.array(PARTITIONS).take(before[fold, kept]),
                "after": pa.array(PARTITIONS).take(after[fold, kept]),
                "reason": reason.fill_null(NOT_CONTINUED),
            }
        )

    def _unseen_labels(self) -> dict[str, dict[str, int]]:
        """Per test partition of `b`: its pairs, and those with a label that `a`'s train lacks."""
        (old_row, old), (new_row, new) = map(exploded, self._labels)
        numbers, names = codes(pa.chunked_array([old, new]))
        old_label, new_label = numbers[: len(old)], numbers[len(old) :]
        unseen = np.array(
            [
                flags(
                    new_row[~flags(old_label[fold[old_row] == TRAIN], len(names))[new_label]],
                    len(self.b.proteins),
                )
                for fold in self.a.partitions[: self.folds]
            ]
        )
        tests = {part: self.b.partitions[: self.folds] == part for part in HELD_OUT}
        return {
            PARTITIONS[part]: {"unseen": int((unseen & rows).sum()), "of": int(rows.sum())}
            for part, rows in tests.items()
            if part != VALIDATION and rows.any()
        }


def _joined(labels: Column) -> Column:
    return pc.binary_join(labels, ";")
