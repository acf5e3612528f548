from dataclasses import replace

import pyarrow as pa
import pytest
from grimm.schemas.tables import validate
from projects import set_params
from proteins import evolve, families, random_release, write_table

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
        (entities.SplitProtein, "cluster", "nowhere", "(split, cluster) is in cluster"),
        (entities.SplitProtein, "partitions", "00900", "matches"),
        (entities.Fold, "fold", 2, "is unique"),
        (entities.AssignmentReason, "accession", "nobody", "(split, accession) is in member"),
        (entities.AssignmentReason, "fold", 6, "(split, fold) is in fold"),
        (entities.EarlierAssignment, "fold", 6, "(split, fold) is in fold"),
        (entities.EarlierAssignment, "split", "another", "invalid EarlierAssignment"),
        (entities.Cluster, "size", 0, "invalid Cluster"),
        (entities.SplitProtein, "labels", None, "null"),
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


@pytest.mark.parametrize(
    ("column", "value", "entity"),
    [("sequence", "", "Protein"), ("target", ["1.1.1.-"], "ECLabel"), ("target", ["1"], "ECLabel")],
)
def test_a_faulty_protein_or_ec_number_is_refused(version, column, value, entity):
    rows = version.table.to_pylist()
    rows[0][column] = value
    with pytest.raises(grimm.CheckFailed, match=f"invalid {entity} rows"):
        check_entities(replace(version, table=pa.Table.from_pylist(rows, version.table.schema)))


@pytest.mark.parametrize("command", ["split", "import", "stage"])
def test_a_faulty_reader_is_caught_wherever_a_version_is_made(cli, tmp_path, monkeypatch, command):
    monkeypatch.setattr("grimm.core.targets.ec.complete_ec_numbers", lambda cell: [cell + "x"])
    proteins = families(6, 6)
    table = write_table(tmp_path / "a.tsv", proteins)
    arguments = [table, "-o", tmp_path / "out"]
    if command == "import":
        train, test = (write_table(tmp_path / f"{n}.tsv", proteins[n::2]) for n in range(2))
        arguments[:1] = ["--train", train, "--test", test]
    if command == "stage":
        monkeypatch.chdir(root := grimm.init(tmp_path / "project"))
        source = write_table(root / "a.tsv", proteins).name
        releases = {"r1": {"source": source, "previous": "none"}}
        set_params(root, releases=releases, recipes={"ec": {"identity": "none"}}, assessed=[])
        cli("stage", "release", "r1")
        cli("stage", "index")
        arguments = ["versions"]
    assert "invalid ECLabel rows" in cli(command, *arguments, code=1).err
    assert not (tmp_path / "out").exists()
