"""Run the diff's SQL on two versions in memory."""

from importlib.resources import files

import pyarrow as pa

from grimm.base.errors import GrimmError
from grimm.core.contamination import database_of
from grimm.core.imported import with_folds
from grimm.core.members import member_kind
from grimm.core.version import Version
from grimm.evaluation.diff_summary import Changes, Diff, Summary

_PAIR = "[{'earlier': 'a', 'later': 'b'}]"
_QUERIES = (
    "FROM listed_changes('a', 'b')",
    f"SELECT * EXCLUDE (earlier, later) FROM label_changes({_PAIR}, NULL) ORDER BY label",
    f"SELECT old, current FROM renumberings({_PAIR}) ORDER BY old",
    # Where rows have several members, those are clustered and not the rows.
    """WITH clustered AS (
        SELECT split, member_id::VARCHAR AS key, cluster::VARCHAR AS cluster FROM new_member
        UNION
        SELECT split, accession, cluster FROM member ANTI JOIN new_member USING (split))
    SELECT DISTINCT was.cluster AS before, now.cluster AS after
    FROM clustered was JOIN clustered now USING (key) WHERE was.split = 'a' AND now.split = 'b'""",
)


def diff_macros() -> str:
    return files(__package__).joinpath("diff.sql").read_text(encoding="utf-8")


def find_changes(a: Version, b: Version) -> Changes:
    with database_of(a, b) as database:
        database.execute(diff_macros())
        return Changes(*(database.sql(query).to_arrow_table() for query in _QUERIES))


def changes_since(previous: Version, version: Version) -> Summary:
    """The summary that a report shows, which needs neither ENZYME's names nor a baseline."""
    old, new = comparable(previous, version)
    names = label_names([], [old.terms, new.terms])
    return Diff(old, new, find_changes(old, new), names, lambda: None).summary()


def comparable(old: Version, new: Version) -> tuple[Version, Version]:
    old.refuse_if_coding()
    new.refuse_if_coding()
    if old.record.molecule != new.record.molecule:
        ours, theirs = (_described(each) for each in (old, new))
        raise GrimmError(f"{old.name} holds {ours} and {new.name} {theirs}")
    return with_folds(old, new.folds), new


def _described(version: Version) -> str:
    roles = version.record.roles
    kinds = [member.kind for member in roles.members] if roles else [version.record.molecule]
    return " with ".join(member_kind(kind).nouns for kind in kinds)


def label_names(enzymes: list[pa.Table], terms: list[pa.Table]) -> dict[str, str]:
    """Each label's newest name. An obsolete EC number has one only in an older file."""
    tables = [table.select(["ec", "name"]) for table in enzymes]
    tables += [table.select(["term", "name"]) for table in terms]
    return {
        label: name
        for table in tables
        for label, name in zip(table[0].to_pylist(), table[1].to_pylist(), strict=True)
        if name
    }
