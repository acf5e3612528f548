"""The clusters of rows with several members, as the intervals need them."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import Ints, codes, distinct_pairs, exploded, first_rows, flags
from grimm.core.members import clusters_of_rows
from grimm.core.members.several import NO_CLUSTER, member_clusters
from grimm.core.version import Version
from grimm.evaluation.resampling import Combinations

_LIST = rf"^({NO_CLUSTER}|[a-z_]+:\d+( [a-z_]+:\d+)*)$"


def of_version(version: Version) -> tuple[Ints, Ints] | None:
    """Pairs of a row and a cluster, if rows have several."""
    record = version.record
    return clusters_of_rows(version.proteins, record.roles) if record.several_members else None


def listed_clusters(rows: pa.Table) -> tuple[Ints, Ints] | None:
    """The same for a truth file whose clusters are written as in such a version's snapshot."""
    if "cluster" not in rows.column_names:
        return None
    cells = rows["cluster"]
    are_lists = pc.all(pc.match_substring_regex(cells, _LIST)).as_py()
    has_several = pc.any(pc.match_substring(cells, " ")).as_py()
    return member_clusters(cells) if are_lists and has_several else None


def with_combinations(row_of_case: Ints, row: Ints, cluster: Ints) -> tuple[Ints, Combinations]:
    """Each case's combination of clusters, and what these consist of."""
    rows = max(row.max(initial=0), row_of_case.max()) + 1
    without = np.flatnonzero(~flags(row, rows))  # a scan's wild type and its replicates
    spare = np.full(len(without), cluster.max(initial=-1) + 1)
    row, cluster = distinct_pairs(np.append(row, without), np.append(cluster, spare))
    offsets = np.append(0, np.bincount(row).cumsum())
    lists = pa.LargeListArray.from_arrays(offsets, pa.array(cluster).cast(pa.string()))
    combination, _ = codes(pc.binary_join(lists.take(row_of_case), " "))
    owner, names = exploded(lists.take(row_of_case[first_rows(combination)]))
    return combination, Combinations(owner, codes(names)[0])
