"""All that the catalog knows about an accession, a label or a cluster."""

import pyarrow as pa

from grimm.base.errors import GrimmError
from grimm.catalog.query import Connection, ask
from grimm.project.layout import Project

_IN_ORDER = "JOIN split v ON v.name = split JOIN release r ON r.name = v.release"
_BY_FOLD = "string_agg(partition, ' ' ORDER BY fold)"
_QUERIES = {
    "protein": """
        SELECT release, accession, length, organism, residues AS sequence
        FROM protein p JOIN sequence ON digest = sequence_digest JOIN release r ON r.name = release
        WHERE lower(accession) = $name ORDER BY position""",
    "protein in each version": f"""
        SELECT split AS version, m.labels, cluster, {_BY_FOLD} AS "partition in each fold",
               string_agg(DISTINCT reason, '; ' ORDER BY reason) AS reason
        FROM member m JOIN assignment USING (split, accession) {_IN_ORDER}
        WHERE lower(accession) = $name
        GROUP BY position, split, accession, m.labels, cluster ORDER BY position, split""",
    "dropped": """
        SELECT split AS version, line, reason FROM dropped
        WHERE lower(accession) = $name ORDER BY ALL""",
    "secondary accession of": """
        SELECT release, accession FROM secondary_accession
        WHERE lower(secondary) = $name ORDER BY ALL""",
    "EC number": """
        SELECT ec, name, renumbered_to FROM ec_label WHERE ec = $name AND name IS NOT NULL""",
    "label in each version (proteins in fold 1)": f"""
        SELECT split AS version, count(*) AS proteins, count(DISTINCT cluster) AS clusters,
               count(*) FILTER (partition = 'train') AS train,
               count(*) FILTER (partition = 'validation') AS validation,
               count(*) FILTER (partition = 'test1') AS test1,
               count(*) FILTER (partition = 'test2') AS test2,
               count(*) FILTER (partition = 'test') AS test
        FROM protein_label JOIN assignment USING (split, accession) {_IN_ORDER}
        WHERE lower(label) = $name AND fold = 1
        GROUP BY position, split ORDER BY position, split""",
    "cluster in each version": f"""
        WITH members AS (
            SELECT split, accession, labels, {_BY_FOLD} AS partitions
            FROM member JOIN assignment USING (split, accession)
            WHERE lower(cluster) = $name GROUP BY ALL)
        SELECT split AS version, count(*) AS proteins, partitions AS "partition in each fold",
               list_sort(list_distinct(flatten(list(m.labels)))) AS labels,
               list(accession ORDER BY accession) AS members
        FROM members m {_IN_ORDER}
        GROUP BY position, split, partitions ORDER BY position, split, partitions""",
}


def look_up(project: Project, name: str) -> dict[str, pa.Table]:
    wanted = name.strip().lower().removeprefix("ec:").removeprefix("ec ")

    def question(catalog: Connection) -> dict[str, pa.Table]:
        return {
            title: table
            for spelling in dict.fromkeys([wanted, name.strip().lower()])
            for title, query in _QUERIES.items()
            if len(table := catalog.sql(query, params={"name": spelling}).to_arrow_table())
        }

    if found := ask(project, question):
        return found
    raise GrimmError(f"'{name}' is no accession, label or cluster of {project.root}")
