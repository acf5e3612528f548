from dataclasses import replace

import pyarrow as pa
import pytest
from grimm.schemas.tables import validate
from proteins import evolve, random_release, write_table

import grimm
from grimm.core.entity_rows import check_entities, version_rows
from grimm.schemas import entities


@pytest.fixture(scope="module")
def version(tmp_path_factory):
    folder, first = tmp_path_factory.mktemp("entities"), random_release(0)
    parent = grimm.split(write_table(folder / "a.tsv", first), identity=None)
    return grimm.split(write_table(folder / "b.tsv", evolve(first, 1)), previous=parent)


@pytest.mark.parametrize(
    ("entity", "column", "value", "fault"),
    [
        (entities.Member, "cluster", "nowhere", "(split, cluster) is in cluster"),
        (entities.Member, "partitions", "00900", "matches"),
        (entities.Fold, "fold", 2, "is unique"),
        (entities.AssignmentReason, "accession", "nobody", "(split, accession) is in member"),
        (entities.AssignmentReason, "fold", 6, "(split, fold) is in fold"),
        (entities.EarlierAssignment, "fold", 6, "(split, fold) is in fold"),
        (entities.EarlierAssignment, "split", "another", "invalid EarlierAssignment"),
        (entities.Cluster, "size", 0, "invalid Cluster"),
        (entities.Member, "labels", None, "null"),
    ],
)
def test_one_wrong_cell_is_refused(version, entity, column, value, fault):
    tables = version_rows(version)
    validate(tables)
    rows = tables[entity].to_pylist()
    rows[0][column] = value
    with pytest.raises(grimm.CheckFailed) as refusal:
        validate(tables | {entity: pa.Table.from_pylist(rows, tables[entity].schema)})
    assert fault in str(refusal.value)


def test_a_former_accession_of_no_protein_is_refused(version):
    stray = pa.table({"secondary": ["old"], "accession": ["nobody"]})
    with pytest.raises(grimm.CheckFailed, match="FormerAccession"):
        check_entities(replace(version, secondaries=stray))
