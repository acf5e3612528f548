"""Add releases and versions to the catalog."""

from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import duckdb
import pyarrow as pa

from grimm.base.ahead import mapped_ahead
from grimm.base.arrays import codes, distinct_rows, first_rows
from grimm.core.coding import in_nucleotides
from grimm.core.version import Version, key_columns
from grimm.project.catalog.contents import ShownRelease, ShownVersion
from grimm.project.catalog.members import Members
from grimm.project.catalog.rows import Digests, entry_rows
from grimm.project.catalog.version_rows import version_rows
from grimm.project.catalog.views import identifier, proteins_view, version_views
from grimm.schemas import entities
from grimm.schemas.tables import Entity, Tables, shaped, sql_table, validate
from grimm.sources.release import Release
from grimm.splitting.selection import secondary_accessions

Connection = duckdb.DuckDBPyConnection
# The schema of the tables with users' columns. No recipe can have this name.
USERS_COLUMNS = "users' columns"
# Each check and statement has a fixed cost, so small versions wait for each other.
_ROWS_AT_ONCE = 200_000


def insert(catalog: Connection, entity: Entity, rows: pa.Table) -> None:
    if len(rows):
        _execute(catalog, f'INSERT INTO "{sql_table(entity).name}" BY NAME FROM incoming', rows)


def _execute(catalog: Connection, statement: str, incoming: pa.Table) -> None:
    catalog.register("incoming", incoming)
    catalog.execute(statement)
    catalog.unregister("incoming")


class PartWriter:
    """Holds two large versions at a time, and the sequences that all of them share."""

    def __init__(self, catalog: Connection) -> None:
        self.catalog = catalog
        # DuckDB keeps the order of insertion, which is that of the ids.
        known = catalog.sql("SELECT digest, residues FROM sequence").to_arrow_table()
        self.members, self.stored_sequences = Members(known["residues"]), len(known)
        self.digests = Digests(self.members.ids, known["digest"])
        self.waiting: dict[Entity, list[pa.Table]] = defaultdict(list)
        self.unchecked: dict[Entity, list[pa.Table]] = defaultdict(list)
        self.parts: list[dict[str, object]] = []

    def add(
        self, shown: ShownRelease, versions: list[ShownVersion], *, with_release: bool
    ) -> Iterator[None]:
        """Yields after each version."""
        if not versions:
            return
        # The release numbers its sequences first, so that the ids are the same with any recipes.
        has_entries = not with_release or self._add_entries(shown, shown.load())
        coding, remains = shown.table("coding"), []
        loaded = mapped_ahead(lambda each: each.load(), versions, 1)
        for each, version in zip(versions, loaded, strict=True):
            self._add_version(each, version, coding)
            if not has_entries:
                remains.append((entry_rows(version.proteins, self.digests), version.secondaries))
            yield
        if not has_entries:
            self._add_release(shown, _entries_of_versions(remains), check=False)

    def finish(self) -> None:
        self._flush()
        insert(self.catalog, entities.Sequence, self.digests.rows()[self.stored_sequences :])
        _execute(
            self.catalog, "INSERT INTO part BY NAME FROM incoming", pa.Table.from_pylist(self.parts)
        )

    def _add_entries(self, shown: ShownRelease, release: Release | None) -> bool:
        if release is None:
            return False
        proteins = release.proteins_with("organism", "lineage", "created", "secondary_accessions")
        tables: dict[Entity, pa.Table] = {
            entities.Protein: entry_rows(proteins, self.digests),
            entities.SecondaryAccession: secondary_accessions(proteins),
        }
        if release.coding is not None:
            tables[entities.CodingSequence] = entry_rows(release.coding, self.digests)
        self._add_release(shown, tables, check=True)
        return True

    def _add_release(self, shown: ShownRelease, entries: Tables, *, check: bool) -> None:
        row = {name: [getattr(shown, name)] for name in ("name", "position", "previous", "sample")}
        given: Tables = {entities.Release: pa.table(row), **entries}
        tables = {kind: shaped(kind, rows, release=shown.name) for kind, rows in given.items()}
        self._queue(tables, unchecked=tables if check else {})
        self.parts.append({"stamp": shown.stamp, "split": None, "fixed": True})

    def _add_version(self, shown: ShownVersion, version: Version, coding: pa.Table | None) -> None:
        numbered = len(self.members.ids.sequences)
        added: dict[Entity, pa.Table] = {}
        if (nearest := shown.nearest()) is not None:
            added[entities.Nearest] = shaped(entities.Nearest, nearest, split=version.name)
        nucleotides = None if coding is None else in_nucleotides(version, coding)
        if nucleotides is not None:
            added[entities.CodingAssignment] = shaped(
                entities.CodingAssignment, nucleotides.assignments(), split=version.name
            )
        # The version's own tables were validated when it was made.
        self._queue(version_rows(version, self.members) | added, unchecked=added)
        if len(unlisted := self.members.unlisted_train(version)):
            unlisted = unlisted.append_column("split", pa.repeat(version.name, len(unlisted)))
            _execute(self.catalog, "INSERT INTO unlisted_train BY NAME FROM incoming", unlisted)

        self.catalog.execute(f"CREATE SCHEMA {identifier(version.name)}")
        self.catalog.execute(proteins_view(version, self._carried_table(shown, version)))
        self.catalog.execute(
            version_views(version.record, nucleotides is not None, coding=version.is_coding)
        )
        fixed = len(self.members.ids.sequences) > numbered
        self.parts.append({"stamp": shown.stamp, "split": version.name, "fixed": fixed})

    def _carried_table(self, shown: ShownVersion, version: Version) -> str | None:
        """The name of the table with the user's columns. Recipes with the same rows share it."""
        if not version.columns.num_columns:
            return None
        keys = version.proteins.select(key_columns(version.proteins))
        numbered = [f"column_{n}" for n in range(1, version.columns.num_columns + 1)]
        rows = pa.table([*keys.columns, *version.columns.columns], [*keys.column_names, *numbered])
        name = f"{identifier(USERS_COLUMNS)}.{identifier(shown.columns_stamp)}"
        _execute(self.catalog, f"CREATE TABLE IF NOT EXISTS {name} AS FROM incoming", rows)
        return name

    def _queue(self, tables: Tables, unchecked: Tables) -> None:
        for queue, given in ((self.waiting, tables), (self.unchecked, unchecked)):
            for entity, rows in given.items():
                queue[entity].append(rows)
        if sum(len(rows) for each in self.waiting.values() for rows in each) > _ROWS_AT_ONCE:
            self._flush()

    def _flush(self) -> None:
        tables, unchecked = (
            {entity: pa.concat_tables(queue.pop(entity)) for entity in list(queue)}
            for queue in (self.waiting, self.unchecked)
        )
        with ThreadPoolExecutor(1) as meanwhile:
            referred: Tables = {**tables, entities.Sequence: self.digests.rows()}
            check = meanwhile.submit(validate, unchecked, referred) if unchecked else None
            for entity, rows in tables.items():
                if entity is not entities.Split:  # `fill` writes them all, in their order
                    insert(self.catalog, entity, rows)
            if check:
                check.result()


def _entries_of_versions(versions: list[tuple[pa.Table, pa.Table]]) -> dict[Entity, pa.Table]:
    """What its versions' entries and former accessions tell of a release that is not there."""
    entries = pa.concat_tables([rows for rows, _ in versions], promote_options="permissive")
    secondaries = distinct_rows(pa.concat_tables([rows for _, rows in versions]))
    if "coding_id" in entries.column_names:
        return {entities.CodingSequence: entries, entities.SecondaryAccession: secondaries}
    first = first_rows(codes(entries["accession"])[0])
    return {entities.Protein: entries.take(first), entities.SecondaryAccession: secondaries}
