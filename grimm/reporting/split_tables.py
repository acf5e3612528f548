"""Tables that tell whether a test set is like train, and how much evidence it holds."""

from collections import Counter
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import Ints, codes, numpy
from grimm.base.column_names import column_name
from grimm.core.counts import effective_clusters, fold_overlap
from grimm.core.version import Version
from grimm.evaluation.wording import NONE, Grid
from grimm.protocols.partitions import EXCLUDED, PARTITIONS, present
from grimm.reporting.contents import Contents

_COMPARED = {"fragment", "organism", "lineage", "species", "taxon", "taxonomy", "phylum"}
_COMPARED |= {"kingdom", "superkingdom"}
_COMMONEST = 4
# Of a lineage, the highest rank that tells organisms apart.
_TOP_RANK = r"^(?:cellular organisms[^,;]*[,;] *)?([^,;(]*).*"


def evidence_table(contents: Contents) -> Grid:
    partitions = contents.version.partitions
    cluster, _ = codes(contents.version.proteins["cluster"])
    overlap = fold_overlap(partitions)
    rows = []
    for name, by_fold in effective_clusters(partitions, cluster).items():
        sizes = (np.bincount(cluster[fold == PARTITIONS.index(name)]) for fold in partitions)
        rows.append(
            [
                name,
                f"{min(by_fold):,.0f}",
                f"{max(each.max() / each.sum() for each in sizes if len(each)):.0%}",
                f"{overlap[name]:.0%}" if overlap else NONE,
                f"{(contents.identities[name] > 0).mean():.0%}",
            ]
        )
    header = ["effective clusters", "largest cluster", "shared by two folds", "relative in train"]
    return Grid(["", *header], rows)


def likeness_table(version: Version) -> Grid:
    """Train and each held-out partition side by side, with their folds pooled."""
    members = {
        PARTITIONS[part]: np.nonzero(version.partitions == part)[1]
        for part in present(version.partitions)
        if part != EXCLUDED
    }
    length = numpy(pc.binary_length(version.proteins["sequence"]))
    cluster, _ = codes(version.proteins["cluster"])
    size, half = np.bincount(cluster)[cluster], int(np.median(length) // 2)

    def row(title: str, values: np.ndarray, figure: Callable[..., float], form: str) -> list[str]:
        return [title, *(format(figure(values[rows]), form) for rows in members.values())]

    rows = [
        row("median length", length, np.median, ",.0f"),
        *(
            row(f"length under {n:,}", length < n, np.mean, ".1%")
            for n in sorted({half // 2, half})
        ),
        row("median size of its cluster", size, np.median, ",.0f"),
        row("alone in its cluster", size == 1, np.mean, ".1%"),
    ]
    for name, column in zip(version.columns.column_names, version.columns.columns, strict=True):
        if column_name(name) in _COMPARED:
            value, texts = _values(column, is_lineage=column_name(name) == "lineage")
            counted = Counter(value[numpy(pc.not_equal(texts, ""))[value]].tolist())
            rows += [
                row(f"{name}: {texts[each]}", value == each, np.mean, ".1%")
                for each, _ in counted.most_common(_COMMONEST)
            ]
    return Grid(["", *members], rows)


def _values(column: pa.ChunkedArray, *, is_lineage: bool) -> tuple[Ints, pa.Array]:
    texts = column.cast(pa.string()).fill_null("")
    if is_lineage:
        texts = pc.replace_substring_regex(texts, _TOP_RANK, r"\1")
    return codes(pc.utf8_trim_whitespace(texts))
