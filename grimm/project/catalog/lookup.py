"""All that the catalog knows about an accession, a label or a cluster, or about two proteins."""

from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from grimm.base.arrays import codes, positions, whole
from grimm.base.errors import GrimmError
from grimm.project.catalog.contents import CatalogInputs
from grimm.project.catalog.query import Connection, ask
from grimm.project.layout import Project

_IN_ORDER = "JOIN split v ON v.name = split JOIN release r ON r.name = v.release"
# The view `assignment` would be built for all proteins, and only then be narrowed to a few.
_PLACED = """(FROM member WHERE partitions IS NOT NULL) m
             JOIN (SELECT split, fold FROM fold) USING (split)"""
_BY_FOLD = "string_agg(partition_in(m.partitions, fold), ' ' ORDER BY fold)"
# Most events befall every recipe of a release alike, and are listed once.
_RECIPES = """if(count(*) > 1 AND count(*) = (SELECT count(*) FROM split WHERE release = h.release),
                 'all', string_agg(recipe, ' ' ORDER BY recipe))"""
_QUERIES = {
    "protein": """
        SELECT release, accession, length, organism, residues AS sequence
        FROM protein p JOIN sequence ON digest = sequence_digest JOIN release r ON r.name = release
        WHERE lower(accession) = $name ORDER BY position""",
    "history": f"""
        WITH events AS (
            SELECT * EXCLUDE (fold), string_agg(fold, ' ' ORDER BY fold) AS folds
            FROM history_of($accessions::VARCHAR[])
            WHERE lower(accession) = $name OR event IN ('merged', 'demerged')
            GROUP BY ALL)
        SELECT h.release, event, accession, "before", "after", {_RECIPES} AS recipes,
               h.folds, reason
        FROM events h JOIN split v ON v.name = version JOIN release r ON r.name = h.release
        GROUP BY position, h.release, event, accession, "before", "after", h.folds, reason
        ORDER BY position, event = 'moved', event, recipes, h.folds""",
    "protein in each version": f"""
        SELECT split AS version, m.labels, m.value, m.text_value, cluster,
               {_BY_FOLD} AS "partition in each fold",
               string_agg(DISTINCT reason, '; ' ORDER BY reason) AS reason
        FROM {_PLACED} LEFT JOIN assignment_reason USING (split, fold, accession) {_IN_ORDER}
        WHERE list_contains($accessions::VARCHAR[], accession) AND lower(accession) = $name
        GROUP BY position, split, accession, m.labels, m.value, m.text_value, cluster
        ORDER BY position, split""",
    "dropped": """
        SELECT split AS version, line, reason FROM dropped
        WHERE lower(accession) = $name ORDER BY ALL""",
    "secondary accession of": """
        SELECT release, accession FROM secondary_accession
        WHERE lower(secondary) = $name ORDER BY ALL""",
    "EC number": """
        SELECT ec, name, renumbered_to FROM ec_label WHERE ec = $name AND name IS NOT NULL""",
    "term": """
        SELECT DISTINCT term, name, namespace FROM term WHERE lower(term) = $name ORDER BY ALL""",
    "history of the label": f"""
        SELECT h.release, event, "before", "after", {_RECIPES} AS recipes,
               proteins_before || ' to ' || proteins_after AS proteins,
               if(event LIKE '%testable', clusters_before || ' to ' || clusters_after, NULL)
                   AS clusters
        FROM label_history_of($labels::VARCHAR[]) h
        JOIN split v ON v.name = version JOIN release r ON r.name = h.release
        WHERE lower(label) = $name
        GROUP BY position, h.release, event, "before", "after", 6, 7
        ORDER BY position, event LIKE '%testable', event, recipes""",
    "label in each version (proteins in fold 1)": f"""
        SELECT split AS version, count(*) AS proteins, count(DISTINCT cluster) AS clusters,
               count(*) FILTER (partition = 'train') AS train,
               count(*) FILTER (partition = 'validation') AS validation,
               count(*) FILTER (partition = 'validation2') AS validation2,
               count(*) FILTER (partition = 'test1') AS test1,
               count(*) FILTER (partition = 'test2') AS test2,
               count(*) FILTER (partition = 'test') AS test
        FROM (
            SELECT split, cluster, unnest(labels) AS label, partition_in(partitions, 1) AS partition
            FROM member WHERE list_has_any(labels, $labels::VARCHAR[])) {_IN_ORDER}
        WHERE lower(label) = $name AND partition IS NOT NULL
        GROUP BY position, split ORDER BY position, split""",
    "cluster in each version": f"""
        WITH members AS (
            SELECT split, accession, labels, {_BY_FOLD} AS partitions
            FROM {_PLACED}
            WHERE list_contains($clusters::VARCHAR[], cluster) GROUP BY ALL)
        SELECT split AS version, count(*) AS proteins, partitions AS "partition in each fold",
               list_sort(list_distinct(flatten(list(m.labels)))) AS labels,
               list(accession ORDER BY accession) AS members
        FROM members m {_IN_ORDER}
        GROUP BY position, split, partitions ORDER BY position, split, partitions""",
}


# The exact names that a query needs. It is not asked if there are none.
_NAMES = {
    "accessions": """
        SELECT accession FROM member WHERE lower(accession) = $name
        UNION SELECT secondary FROM former_accession WHERE lower(accession) = $name""",
    "labels": """
        WITH own AS (SELECT DISTINCT label FROM protein_label WHERE lower(label) = $name),
        newer AS (FROM own UNION SELECT current FROM renumbering WHERE old IN (FROM own))
        FROM newer UNION SELECT old FROM renumbering WHERE current IN (FROM newer)""",
    "clusters": "SELECT DISTINCT name FROM cluster WHERE lower(name) = $name",
}


def look_up(source: Project | CatalogInputs, name: str) -> dict[str, pa.Table]:
    wanted = name.strip().lower().removeprefix("ec:").removeprefix("ec ")

    def question(catalog: Connection) -> dict[str, pa.Table]:
        found: dict[str, pa.Table] = {}
        for spelling in dict.fromkeys([wanted, name.strip().lower()]):
            found |= _tables(catalog, spelling, with_history=isinstance(source, Project))
        return found

    if found := ask(source, question):
        return found
    place = source.root if isinstance(source, Project) else source.versions[0].record.name
    raise GrimmError(f"'{name}' is no accession, label or cluster of {place}")


def _tables(catalog: Connection, name: str, *, with_history: bool) -> dict[str, pa.Table]:
    known: dict[str, str | list[str]] = {"name": name}
    for kind, query in _NAMES.items():
        known[kind] = [row[0] for row in catalog.execute(query, {"name": name}).fetchall()]
    tables = {}
    for title, query in _QUERIES.items():
        params = {kind: names for kind, names in known.items() if f"${kind}" in query}
        if not all(params.values()) or (title.startswith("history") and not with_history):
            continue
        if len(table := catalog.sql(query, params=params).to_arrow_table()):
            tables[title] = _without_empty_columns(title, table)
    return tables


def _without_empty_columns(title: str, table: pa.Table) -> pa.Table:
    optional = table.column_names if title.startswith("history") else ["value", "text_value"]
    present = [name for name in optional if name in table.column_names]
    empty = [name for name in present if table[name].null_count == len(table)]
    if "validation2" in table.column_names and not any(table["validation2"].to_pylist()):
        empty.append("validation2")
    return table.drop_columns(empty)


_KNOWN = "SELECT min(accession) FROM member WHERE lower(accession) = lower($name)"
_CLUSTERS = """
    SELECT split AS version, a.cluster = b.cluster AS "in one cluster",
           a.cluster AS "cluster of the first", b.cluster AS "cluster of the second"
    FROM member a JOIN member b USING (split) JOIN split v ON v.name = split
    WHERE a.accession = $first AND b.accession = $second ORDER BY v.rowid"""
_LINKS = "SELECT accession, linked_to, kind, identity FROM link WHERE split = $version"


def connection(source: Project | CatalogInputs, first: str, second: str) -> dict[str, pa.Table]:
    """Why two proteins are in one cluster: the chain of links from one to the other."""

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
