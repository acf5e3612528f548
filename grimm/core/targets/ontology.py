"""Terms of an ontology as the target. A term means its ancestors too.

A record keeps the terms that its source gave it. Ancestors are added where they matter: a term
is not novel if train has one of its descendants.
"""

from collections.abc import Mapping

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
    first_rows,
    flags,
    positions,
    whole,
)
from grimm.core.renumbering import renumbered
from grimm.core.table import Table
from grimm.core.targets.class_names import term_ids
from grimm.core.targets.kind import Kind, Meaning

_TERM_ID = r"\w:\w|(?i:GO)_\d"


class Terms(Kind):
    name = "ontology"
    option = "terms"
    vocabulary = "ontology"
    nouns = "terms"
    when_missing = "no term"
    metrics = "ontology"
    may_be_terms = True

    def fits(self, table: Table, column: str) -> bool:
        return bool(pc.any(pc.match_substring_regex(table.text(column), _TERM_ID)).as_py())

    def read(self, table: Table, column: str) -> pa.Array:
        return table.lists(column, term_ids)

    def interpreted(
        self, target: pa.Array, vocabulary: pa.Table | None, earlier: Mapping[str, pa.Table]
    ) -> Meaning:
        tables = earlier if vocabulary is None else ontology_tables(vocabulary)
        target = renumbered(target, tables["transfers"])
        used = pc.unique(target.flatten())
        unknown = used.filter(pc.invert(pc.is_in(used, whole(tables["terms"]["term"]))))
        if not len(unknown):
            return Meaning(target, tables)
        share = f"{len(unknown):,} of {len(used):,} labels, such as {pc.min(unknown)}, are"
        if 2 * len(unknown) > len(used):
            raise ValueError(f"{share} not terms of the ontology")
        note = f"{share} obsolete or not in the ontology. They count without ancestors."
        return Meaning(target, tables, (note,))

    def with_ancestors(self, labels: Column, parents: pa.Table) -> pa.Array:
        return with_ancestors(labels, parents)

    def never_novel(self, labels: Column, cluster: Ints, parents: pa.Table) -> Mask:
        """The records with a term that a record of another cluster has or implies."""
        record, names = exploded(labels)
        term, terms = codes(names)
        lower, upper = exploded(_lineages(terms, parents))
        upper = positions(upper, terms)
        lower, upper = lower[upper >= 0], upper[upper >= 0]
        # A term lies in one cluster if the lowest and the highest that imply it are the same.
        ends = []
        for extreme, start in ((np.minimum, cluster.max()), (np.maximum, cluster.min())):
            given, implied = np.full((2, len(terms)), start)
            extreme.at(given, term, cluster[record])
            extreme.at(implied, upper, given[lower])
            ends.append(implied)
        lowest, highest = ends
        shared = lowest != highest
        return flags(record[shared[term]], len(labels))


def with_ancestors(labels: Column, parents: pa.Table) -> pa.Array:
    """Each list of terms with all their ancestors, sorted. `parents` has `term` and `parent`."""
    # Many records have the same list, and many lists share terms: each is looked up once.
    labels = whole(labels)
    of_record, _ = codes(pc.binary_join(labels, ";"))
    lists = labels.take(first_rows(of_record))
    row, names = exploded(lists)
    term, terms = codes(names)
    item, ancestors = exploded(_lineages(terms, parents).take(term))
    return collected(row[item], ancestors, len(lists)).take(of_record)


def _lineages(terms: pa.Array, parents: pa.Table) -> pa.Array:
    """For each of these distinct terms, a list of itself and its ancestors."""
    columns = (terms, parents["term"], parents["parent"])
    numbers, names = codes(pa.concat_arrays([whole(c).cast(pa.string()) for c in columns]))
    start, child, parent = np.split(numbers, [len(terms), len(terms) + len(parents)])
    order = np.argsort(child, kind="stable")
    offsets = np.searchsorted(child[order], np.arange(len(names) + 1))
    parents_of = pa.LargeListArray.from_arrays(offsets, parent[order])

    term: Ints = np.arange(len(terms))
    ancestor, found = start, 0
    while len(term) > found:  # one generation per round; a cycle adds nothing new
        found = len(term)
        pair, above = exploded(parents_of.take(ancestor))
        term, ancestor = distinct_pairs(
            np.concatenate([term, term[pair]]), np.concatenate([ancestor, above.to_numpy()])
        )
    return collected(term, names.take(ancestor), len(terms))


def ontology_tables(ontology: pa.Table) -> dict[str, pa.Table]:
    """A version's `terms`, `parents` and `transfers`, from the table that `read_ontology` gives."""
    in_use = ontology.filter(pc.equal(ontology["term"], ontology["current"]))
    replaced = ontology.filter(pc.not_equal(ontology["term"], ontology["current"]))
    row, parents = exploded(in_use["parents"])
    return {
        "terms": in_use.select(["term", "name", "namespace"]),
        "parents": pa.table({"term": in_use["term"].take(row), "parent": parents}),
        "transfers": pa.table({"old": replaced["term"], "current": replaced["current"]}),
    }
