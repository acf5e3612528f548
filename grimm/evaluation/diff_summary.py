"""Sum up what changed between two versions. The changes themselves come from catalog/diff.sql."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import codes, positions
from grimm.core.version import Version
from grimm.evaluation.audit import implied_by_train
from grimm.protocols.partitions import IN_ORDER, PARTITIONS, TEST, TEST1, TEST2, TRAIN, held_out

Summary = dict[str, Any]
# The summary holds this many relabellings and renumberings; the rows hold all.
LARGEST = 50


@dataclass(frozen=True)
class Changes:
    rows: pa.Table
    """`change`, `accession`, `fold`, `before`, `after` and `reason`."""
    labels: pa.Table
    """Each label's proteins and clusters, and whether it is testable, before and after."""
    transfers: pa.Table
    """The renumberings that were followed."""
    clusters: pa.Table
    """Each pair of a cluster `before` and one `after` that have a member in common."""


@dataclass(frozen=True)
class Diff:
    """From version `a` to version `b`. Folds are compared by number, as far as both have them."""

    a: Version
    b: Version
    changes: Changes
    names: Mapping[str, str]
    """Of labels."""
    baseline: Callable[[], Summary | None]
    """How the homology baseline moved. Only a summary asks, since it may have to be computed."""

    @property
    def folds(self) -> int:
        return min(self.a.folds, self.b.folds)

    @property
    def equal(self) -> bool:
        return self.a.digest == self.b.digest

    @property
    def contaminated(self) -> int:
        """The (fold, protein) pairs held out in `b` that `a` trained on."""
        return len(self._rows_of("contaminated"))

    def rows(self) -> pa.Table:
        """One row per change."""
        return self.changes.rows

    def summary(self) -> Summary:
        before, after = (
            version.record.recipe.model_dump(exclude={"imported_partitions"})
            for version in (self.a, self.b)
        )
        labels = self._labels()
        relabellings, renumberings = map(self._replacements, ("relabelled", "renumbered"))
        replaced = (each[side] for each in relabellings + renumberings for side in ("old", "new"))
        mentioned = {*labels["sizes"], *(label for some in replaced for label in some)}
        return {
            "a": _about(self.a),
            "b": _about(self.b),
            "equal": self.equal,
            "continued": self.a.digest in self.b.record.ancestors,
            "folds_compared": self.folds,
            "contaminated": self.contaminated,
            "held_out": int(held_out(self.b.partitions[: self.folds]).sum()),
            "unseen_labels": self._unseen_labels(),
            "proteins": self._proteins(),
            "partitions": self._partitions(),
            "labels": labels,
            "relabellings": relabellings,
            "renumberings": renumberings,
            "names": {label: self.names[label] for label in sorted(mentioned & self.names.keys())},
            "clusters": self._clusters(),
            "moves": self._moves(),
            "baseline": self.baseline(),
            "recipe": {key: [was, after[key]] for key, was in before.items() if was != after[key]},
        }

    def _rows_of(self, change: str) -> pa.Table:
        return self.changes.rows.filter(pc.field("change") == change)

    def _proteins(self) -> dict[str, int]:
        kinds = ("added", "removed", "relabelled", "renumbered", "sequence_changed")
        fates = Counter(self._rows_of("removed")["reason"].to_pylist())
        return {kind: len(self._rows_of(kind)) for kind in kinds} | {
            fate: fates[fate] for fate in ("merged", "demerged")
        }

    def _partitions(self) -> Summary:
        """Each partition's size in each fold, and how many of its proteins `a` did not have."""
        sizes = {}
        is_new = positions(self.b.proteins["accession"], self.a.proteins["accession"]) < 0
        for part in IN_ORDER:
            before, after = (v.partitions[: self.folds] == part for v in (self.a, self.b))
            if before.any() or after.any():
                sides = {"before": before, "after": after, "new": after & is_new}
                sizes[PARTITIONS[part]] = {
                    side: rows.sum(axis=1).tolist() for side, rows in sides.items()
                }
        return sizes

    def _labels(self) -> Summary:
        labels = self.changes.labels
        was_testable, is_testable = pc.field("testable_before"), pc.field("testable_after")
        groups = {
            "gained": labels.filter(pc.field("proteins_before") == 0),
            "lost": labels.filter(pc.field("proteins_after") == 0),
            "became_testable": labels.filter(is_testable & ~was_testable),
            "ceased_to_be_testable": labels.filter(was_testable & ~is_testable),
        }
        sizes = {
            row["label"]: {
                what: [row[f"{what}_before"], row[f"{what}_after"]]
                for what in ("proteins", "clusters")
            }
            for row in pa.concat_tables(groups.values()).sort_by("label").to_pylist()
        }
        return {name: rows["label"].to_pylist() for name, rows in groups.items()} | {"sizes": sizes}

    def _replacements(self, change: str) -> list[Summary]:
        """The labels that proteins lost and those that they got instead, most proteins first."""
        if not all(version.kind.has_labels for version in (self.a, self.b)):
            return []
        cells = self._rows_of(change).group_by(["before", "after"]).aggregate([([], "count_all")])
        counts: Counter[tuple[tuple[str, ...], tuple[str, ...]]] = Counter()
        for row in cells.to_pylist():
            before, after = (set(row[side].split(";")) for side in ("before", "after"))
            counts[tuple(sorted(before - after)), tuple(sorted(after - before))] += row["count_all"]
        largest = sorted(counts.items(), key=lambda item: (-item[1], item[0]))[:LARGEST]
        return [{"old": list(old), "new": list(new), "proteins": n} for (old, new), n in largest]

    def _clusters(self) -> dict[str, int]:
        old, new = (codes(self.changes.clusters[side])[0] for side in ("before", "after"))
        return {
            "merged": int((np.bincount(new) > 1).sum()),
            "split": int((np.bincount(old) > 1).sum()),
        }

    def _moves(self) -> list[Summary]:
        keys = ["before", "after", "reason"]
        moves = self._rows_of("moved").group_by(keys).aggregate([([], "count_all")])
        order = [("pairs", "descending"), *((key, "ascending") for key in keys)]
        return list(moves.rename_columns({"count_all": "pairs"}).sort_by(order).to_pylist())

    def _unseen_labels(self) -> dict[str, dict[str, int]]:
        """Per test partition of `b`: its pairs, and those with a label that `a`'s train lacks."""
        kind = self.b.kind
        if not kind.has_labels:
            return {}
        in_train, transfers = self.a.partitions[: self.folds] == TRAIN, self.changes.transfers
        trained = implied_by_train(self.a, in_train, self.b.proteins, transfers, meant_by=self.b)
        unseen = trained.unseen_label
        tests = {part: self.b.partitions[: self.folds] == part for part in (TEST1, TEST2, TEST)}
        return {
            PARTITIONS[part]: {"unseen": int((unseen & rows).sum()), "of": int(rows.sum())}
            for part, rows in tests.items()
            if rows.any()
        }


def _about(version: Version) -> Summary:
    record = version.record
    about = record.model_dump(include={"name", "digest", "molecule", "label_kind", "bound"})
    about["folds"] = version.folds
    return about | record.counts.model_dump(include={"proteins", "labels", "testable_labels"})
