"""Why two proteins are in one cluster: the chain of links from one to the other."""

from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from grimm.base.arrays import codes, positions, whole
from grimm.base.errors import GrimmError
from grimm.project.catalog.contents import Contents
from grimm.project.catalog.query import Connection, ask
from grimm.project.layout import Project

_KNOWN = "SELECT min(accession) FROM member WHERE lower(accession) = lower($name)"
_CLUSTERS = """
    SELECT split AS version, a.cluster = b.cluster AS "in one cluster",
           a.cluster AS "cluster of the first", b.cluster AS "cluster of the second"
    FROM member a JOIN member b USING (split) JOIN split v ON v.name = split
    WHERE a.accession = $first AND b.accession = $second ORDER BY v.rowid"""
_LINKS = "SELECT accession, linked_to, kind, identity FROM link WHERE split = $version"


def connection(source: Project | Contents, first: str, second: str) -> dict[str, pa.Table]:
    def question(catalog: Connection) -> dict[str, pa.Table]:
        ends = {"first": _accession(catalog, first), "second": _accession(catalog, second)}
        clusters = catalog.sql(_CLUSTERS, params=ends).to_arrow_table()
        if not len(clusters):
            raise GrimmError(f"no version holds both {first} and {second}")
        steps = []
        for version in clusters.filter(clusters["in one cluster"])["version"].to_pylist():
            links = catalog.sql(_LINKS, params={"version": version}).to_arrow_table()
            steps += [{"version": version, **step} for step in _chain(links, *ends.values())]
        return {"clusters": clusters} | ({"links": pa.Table.from_pylist(steps)} if steps else {})

    return ask(source, question)


def _accession(catalog: Connection, written: str) -> str:
    (found,) = catalog.sql(_KNOWN, params={"name": written.strip()}).fetchall()[0]
    if found is None:
        raise GrimmError(f"'{written}' is an accession of no version")
    return str(found)


def _chain(links: pa.Table, first: str, second: str) -> list[dict[str, Any]]:
    """The fewest links that lead from one to the other."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import breadth_first_order

    not_stored = [{"from": first, "to": second, "kind": "not stored", "identity": None}]
    ends, names = codes(pa.concat_arrays([whole(links["accession"]), whole(links["linked_to"])]))
    start, goal = positions(pa.array([first, second]), names)
    if first == second or min(start, goal) < 0:
        return [] if first == second else not_stored
    left, right = np.split(ends, 2)
    graph = coo_array((np.ones(len(links)), (left, right)), shape=(len(names), len(names)))
    _, towards_goal = breadth_first_order(graph.tocsr(), goal, directed=False)
    if towards_goal[start] < 0:
        return not_stored
    path = [start]
    while path[-1] != goal:
        path.append(towards_goal[path[-1]])
    steps = []
    for here, there in pairwise(path):
        joins = ((left == here) & (right == there)) | ((left == there) & (right == here))
        link = links.select(["kind", "identity"]).slice(int(joins.argmax()), 1).to_pylist()[0]
        steps.append({"from": names[here].as_py(), "to": names[there].as_py(), **link})
    return steps
