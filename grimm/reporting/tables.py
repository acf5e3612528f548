"""The report's own tables. Those that the terminal shows too are in `wording`."""

from collections import Counter
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import Ints, codes, numpy
from grimm.base.column_names import column_name
from grimm.base.grid import Grid
from grimm.core.counts import effective_clusters, fold_overlap
from grimm.core.members import clusters_of_rows
from grimm.core.version import Version
from grimm.evaluation.audit import THRESHOLDS
from grimm.evaluation.metrics import metrics_named
from grimm.evaluation.results import LEVELS, Evaluation
from grimm.protocols.partitions import EXCLUDED, PARTITIONS, present
from grimm.reporting.contents import Report
from grimm.reporting.wording import NONE, TITLES, number, share, with_interval

_LABELS_LISTED = 8


def leak_counts(contents: Report) -> dict[str, int]:
    """Held-out (fold, protein) pairs that leak, in each way."""
    record = contents.version.record
    leakage = record.counts.leakage
    counts = {
        "share a cluster with train": leakage.cluster_in_train,
        "have their sequence in train": leakage.sequence_in_train,
    }
    if "test2" in contents.identities:
        counts["are in test2 with a label of train"] = leakage.test2_label_in_train
    # The bound holds for each member, and such a row's identity is their mean.
    if (bound := record.recipe.identity) and not record.several_members:
        counts[f"are over {bound:.0%} identical to train"] = int((contents.identity > bound).sum())
    return counts


def leakage_table(contents: Report) -> Grid:
    rows = [
        [name, f"{len(identity):,}", *(f"{(identity > limit).mean():.1%}" for limit in THRESHOLDS)]
        for name, identity in contents.identities.items()
    ]
    return Grid(["", "pairs", *(f"over {limit}" for limit in THRESHOLDS)], rows)


def sizes_table(contents: Report) -> Grid:
    counts, kind = contents.version.record.counts, contents.kind
    folds = (f"fold {n}" for n in range(1, len(counts.folds) + 1))
    header = [f"{contents.noun}s in", *folds, "clusters (mean)"]
    rows = [
        [
            name,
            *(f"{fold[name]:,}" for fold in counts.folds),
            number(counts.clusters_per_partition[name], 0),
        ]
        for name in counts.folds[0]
    ]
    if kind.has_labels:
        header.append(f"{kind.nouns} covered")
        for row in rows:
            coverage = counts.label_coverage.get(row[0])
            row.append(NONE if coverage is None else f"{coverage:.0%}")
    return Grid(header, rows)


def support_table(support: pa.Table, contents: Report) -> Grid:
    listed, terms = support[:_LABELS_LISTED], contents.version.terms
    names = terms["name"].take(pc.index_in(listed["label"], terms["term"].combine_chunks()))
    rows = [
        [f"{row['label']} {name or ''}".strip(), f"{row['proteins']:,}", f"{row['clusters']:,}"]
        for row, name in zip(listed.to_pylist(), names.to_pylist(), strict=True)
    ]
    return Grid([f"best supported {contents.kind.nouns}", f"{contents.noun}s", "clusters"], rows)


def diversity_table(contents: Report) -> Grid:
    steps = contents.sweep
    columns = {
        "identity": [f"{step.identity:g}" for step in steps],
        "clusters": [f"{step.clusters:,}" for step in steps],
        "largest": [f"{step.largest_cluster_share:.1%}" for step in steps],
    }
    if contents.kind.has_labels:
        columns[f"testable {contents.kind.nouns}"] = [f"{s.testable_labels:,}" for s in steps]
    if baseline := next((step.baseline for step in steps if step.baseline), None):
        found = [
            s.baseline if s.baseline and s.baseline.metric == baseline.metric else None
            for s in steps
        ]
        parts = [each.partitions[each.partition] if each else None for each in found]
        columns[f"homology: {TITLES[baseline.metric]}"] = [
            with_interval(part.metrics.get(baseline.metric) if part else None) for part in parts
        ]
        columns["coverage"] = [share(part.coverage if part else None) for part in parts]
    return Grid(list(columns), [list(row) for row in zip(*columns.values(), strict=True)])


def score_tables(contents: Report) -> list[Grid]:
    """The paper's Table 2, as a group of rows for each model, all with one header."""
    evaluations = contents.evaluations
    partitions = list(dict.fromkeys(name for each in evaluations for name in each.partitions))
    return [
        Grid(["", *partitions], _score_rows(name, evaluation, partitions))
        for name, evaluation in zip(contents.model_names, evaluations, strict=True)
    ]


def _score_rows(name: str, evaluation: Evaluation, partitions: list[str]) -> list[list[str]]:
    parts = [evaluation.partitions.get(partition) for partition in partitions]
    measured = evaluation.partitions[evaluation.partition].metrics
    titles = {evaluation.metric: f"{name}: {TITLES[evaluation.metric]}"}
    others = metrics_named(evaluation.kind).in_report
    titles |= {metric: TITLES[metric] for metric in others if metric in measured}
    namespaces = [metric.removesuffix(".fmax") for metric in measured if metric.endswith(".fmax")]
    if len(namespaces) > 1:
        titles |= {f"{namespace}.fmax": f"Fmax, {namespace}" for namespace in namespaces}
    rows = [
        [title, *(with_interval(part.metrics.get(metric) if part else None) for part in parts)]
        for metric, title in titles.items()
    ]
    rows.insert(1, ["coverage", *(share(part.coverage if part else None) for part in parts)])
    changes = [part.f1_from_validation if part else None for part in parts]
    if any(changes):
        rows.append(
            ["weighted F1 less validation's", *(with_interval(each, "+") for each in changes)]
        )
    return rows


def open_set_table(contents: Report) -> Grid | None:
    scored = [
        (name, evaluation.partitions["test2"].metrics, evaluation.novelty_auroc)
        for name, evaluation in zip(contents.model_names, contents.evaluations, strict=True)
        if "test2" in evaluation.partitions
    ]
    levels = [level for level in LEVELS[:3] if any(level in metrics for _, metrics, _ in scored)]
    if not levels and not any(auroc for _, _, auroc in scored):
        return None
    rows = [
        [name, *(with_interval(metrics.get(level)) for level in levels), with_interval(auroc)]
        for name, metrics, auroc in scored
    ]
    return Grid(["", *(TITLES[level] for level in levels), "novel or known: AUROC"], rows)


_COMPARED = {"fragment", "organism", "lineage", "species", "taxon", "taxonomy", "phylum"}
_COMPARED |= {"kingdom", "superkingdom"}
_COMMONEST = 4
# Of a lineage, the highest rank that tells organisms apart.
_TOP_RANK = r"^(?:cellular organisms[^,;]*[,;] *)?([^,;(]*).*"


def evidence_table(contents: Report) -> Grid:
    version, overlap = contents.version, fold_overlap(contents.version.partitions)
    row, cluster = clusters_of_rows(version.proteins, version.record.roles)
    rows = []
    for name, by_fold in effective_clusters(version.partitions, row, cluster).items():
        folds = (own for own in version.partitions == PARTITIONS.index(name) if own.any())
        largest = max(np.bincount(cluster[own[row]]).max() / own.sum() for own in folds)
        rows.append(
            [
                name,
                f"{min(by_fold):,.0f}",
                f"{largest:.0%}",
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
    if version.record.several_members:  # such a row has no one length or cluster
        rows = [["rows", *(f"{len(each):,}" for each in members.values())]]
    for name, column in zip(version.columns.column_names, version.columns.columns, strict=True):
        if column_name(name) in _COMPARED and not pa.types.is_nested(column.type):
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
