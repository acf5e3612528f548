"""What each member says about a row on its own: its mean target, or its class rates, in train."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import scipy  # it loads `sparse` on first use

from grimm.base.arrays import Mask, exploded, numpy, sorted_codes
from grimm.core.members import kinds_in
from grimm.core.members.several import Pool
from grimm.core.version import Version
from grimm.evaluation.resampling import Floats
from grimm.evaluation.target import Target
from grimm.protocols.partitions import TRAIN

LABELS_GIVEN = 20
_CELLS_AT_ONCE = 2_000_000


def has_member_means(version: Version, target: Target) -> bool:
    kind = target.kind
    return version.record.several_members and (kind.has_labels or kind.name == "number")


def member_means(version: Version, trained: Version, target: Target, asked: Mask) -> pa.Table:
    """`asked` has a row for each fold. A row of classes gets its likeliest labels, with rates."""
    known, own = _mentions(trained, version)
    if target.kind.has_labels:
        row, labels = exploded(trained.proteins["labels"])
        label, names = sorted_codes(labels)
        shape = len(trained.proteins), len(names)
        values = scipy.sparse.csr_array((np.ones(len(row)), (row, label)), shape)
    else:
        values = scipy.sparse.csr_array(numpy(trained.table["target"])[:, None])
    has_target = ~target.kind.missing(trained.table["target"])
    tables = []
    for fold in np.flatnonzero(asked.any(axis=1)):
        train = np.flatnonzero((trained.partitions[fold] == TRAIN) & has_target)
        rows = np.flatnonzero(asked[fold])
        for chunk, means in _means(known[train], values[train], own[rows]):
            row = rows[chunk]
            if target.kind.has_labels:
                best = np.argsort(-means, axis=1, kind="stable")[:, :LABELS_GIVEN]
                score = np.take_along_axis(means, best, axis=1).ravel().round(6).clip(0, 1) + 0.0
                row = row.repeat(best.shape[1])
                answer = {"prediction": names.take(best.ravel()), "score": score}
            else:
                answer = {"prediction": target.kind.cells(pa.array(means[:, 0]))}
            ids, folds = version.proteins["accession"].take(row), np.full(len(row), fold + 1, "i4")
            tables.append(pa.table({"accession": ids, **answer, "fold": folds}))
    return pa.concat_tables(tables)


def _mentions(
    trained: Version, version: Version
) -> tuple["scipy.sparse.csr_array", "scipy.sparse.csr_array"]:
    """For each of the two, a matrix that says which row has which member."""
    both = [trained] if trained is version else [trained, version]
    cells = pa.concat_tables([each.proteins.select(["sequence"]) for each in both])["sequence"]
    matrices = [
        scipy.sparse.csr_array(
            (np.ones(len(pool.row), bool), (pool.row, pool.member)), (len(cells), len(pool.values))
        )
        for pool in Pool.all_of(cells, kinds_in(version.record.molecule))
    ]
    mentions = scipy.sparse.hstack(matrices, "csr", np.float64)
    return mentions[: len(trained.proteins)], mentions[-len(version.proteins) :]


def _means(
    train: "scipy.sparse.csr_array",
    values: "scipy.sparse.csr_array",
    asked: "scipy.sparse.csr_array",
) -> Iterator[tuple[slice, Floats]]:
    """For runs of the asked rows, the mean over each row's members of their means in train."""
    overall, count = values.sum(axis=0) / max(train.shape[0], 1), train.sum(axis=0)
    by_member = (train.T @ values).multiply(1 / np.maximum(count, 1)[:, None]).tocsr()
    step = max(1, _CELLS_AT_ONCE // len(overall))
    for start in range(0, asked.shape[0], step):
        rows = asked[start : start + step]
        members, seen = np.maximum(rows.sum(axis=1), 1)[:, None], (rows @ (count > 0))[:, None]
        # In this form, all rows without a seen member get the same figure to the last bit.
        means = overall + ((rows @ by_member).toarray() - seen * overall) / members
        yield slice(start, start + step), means
