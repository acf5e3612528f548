"""The forms, limits and filters that the pages on input files and params.yaml list."""

import bz2
import datetime
import json
import lzma

import pyarrow as pa
import pytest
from proteins import families, read_folds, write_table

import grimm

PROTEINS = families(6, 6)
TWO_ROWS = "Entry\tLabels\tCluster\tSequence\nP1\ta\tA\tMKW\nP2\ta\tB\tDEH\n"


def split(source, **settings):
    return grimm.split(source, identity=None, folds=1, **settings)


def with_columns(path, columns):
    """The proteins as a TSV file. Each further column repeats its cells."""
    lines = ["\t".join(["Entry", "EC number", "Cluster", "Sequence", *columns])]
    for n, p in enumerate(PROTEINS):
        own = [cells[n % len(cells)] for cells in columns.values()]
        lines.append("\t".join([p.accession, p.labels[0], p.cluster, p.sequence, *own]))
    path.write_text("\n".join(lines) + "\n")
    return path


@pytest.mark.parametrize("compress", [bz2.compress, lzma.compress])
def test_bzip2_and_xz_are_told_by_their_content(tmp_path, compress):
    plain = write_table(tmp_path / "plain.tsv", PROTEINS)
    (tmp_path / "packed.tsv").write_bytes(compress(plain.read_bytes()))
    assert split(tmp_path / "packed.tsv").digest == split(plain).digest


def long_id(size):
    return TWO_ROWS.replace("P1", "x" * size)


def late_header(line):
    return "a note\n" * (line - 1) + TWO_ROWS


def many_columns(count):
    header, *rows = TWO_ROWS.splitlines()
    header += "".join(f"\tc{n}" for n in range(count - 4))
    return "\n".join([header, *(row + "\t" * (count - 4) for row in rows)])


def many_keys(count):
    fields = " ".join(f"k{n}=1" for n in range(count - 2))
    return f">P1 label=a cluster=A {fields}\nMKW\n>P2 label=a cluster=B\nDEH\n"


@pytest.mark.parametrize(
    ("content", "limit", "message"),
    [
        (long_id, 1000, "longer than the limit of 1000"),
        (late_header, 100, "no 'Sequence'"),
        (many_keys, 200, "more than the limit of 200 keys"),
    ],
)
def test_input_is_read_up_to_a_limit_and_refused_beyond(tmp_path, content, limit, message):
    path = tmp_path / "in"
    path.write_text(content(limit))
    assert len(split(path).proteins) == 2
    path.write_text(content(limit + 1))
    with pytest.raises(grimm.GrimmError, match=message):
        split(path)


def test_a_header_of_too_many_columns_is_refused(tmp_path):
    (tmp_path / "in").write_text(many_columns(10_001))
    with pytest.raises(grimm.GrimmError, match="more than the limit of 10000 columns"):
        split(tmp_path / "in")


def test_cells_of_text_change_their_form_only_as_documented(tmp_path):
    columns = {
        "name": ['"Hot" enzyme', '"""Hot"" enzyme"', " spaced ", ""],
        "count": ["1", "2"],
        "plate": ["007", "2"],
        "dose": ["1.10", "2.5"],
    }
    rows = split(with_columns(tmp_path / "in", columns)).rows.select(["accession", *columns])
    by_id = {row.pop("accession"): list(row.values()) for row in rows.to_pylist()}
    assert [by_id[p.accession] for p in PROTEINS[:4]] == [
        ["Hot enzyme", 1, "007", "1.10"],
        ['"Hot" enzyme', 2, "2", "2.5"],
        ["spaced", 1, "007", "1.10"],
        ["", 2, "2", "2.5"],
    ]


def test_dates_become_text_and_nested_cells_become_json(tmp_path):
    cells = {"day": datetime.date(2024, 2, 29), "sites": [3, 5], "assay": {"pH": 7}}
    rows = [
        {"id": p.accession, "EC": p.labels[0], "cluster": p.cluster, "seq": p.sequence, **cells}
        for p in PROTEINS
    ]
    split(pa.Table.from_pylist(rows), output=tmp_path / "out")
    row = grimm.load(tmp_path / "out").rows.to_pylist()[0]
    assert row["day"] == "2024-02-29"
    assert [json.loads(row[name]) for name in ("sites", "assay")] == [[3, 5], {"pH": 7}]


@pytest.mark.parametrize(
    ("settings", "kept", "reason"),
    [
        ({"taxa": ["archaea"]}, [1], "another taxon"),
        ({"taxa": ["prokaryotes"]}, [0, 1], "another taxon"),
        ({"taxa": ["9606", "Archaea"]}, [1, 2], "another taxon"),
        ({"fragments": False}, [0, 2], "a fragment"),
    ],
)
def test_filters_read_the_columns_of_uniprot_s_tables(tmp_path, settings, kept, reason):
    columns = {
        "Taxonomic lineage": [
            f"cellular organisms (no rank), {domain} (domain)"
            for domain in ("Bacteria", "Archaea", "Eukaryota")
        ],
        "Organism (ID)": ["562", "2287", "9606"],
        "Fragment": ["", "fragment", ""],
    }
    version = split(with_columns(tmp_path / "in", columns), **settings)
    expected = [p.accession for n, p in enumerate(PROTEINS) if n % 3 in kept]
    assert version.proteins["accession"].to_pylist() == expected
    assert version.dropped["reason"].to_pylist() == [reason] * (len(PROTEINS) - len(expected))


@pytest.mark.parametrize("name", ["valid.tsv", "val.csv", "dev"])
def test_an_imported_folder_may_call_validation_by_a_short_name(tmp_path, name):
    (folder := tmp_path / "theirs").mkdir()
    files = {"train.tsv": PROTEINS[2:], name: PROTEINS[:1], "test.txt": PROTEINS[1:2]}
    for file, proteins in files.items():
        write_table(folder / file, proteins)
    grimm.import_split(folder, output=tmp_path / "out", identity=None)
    (fold,) = read_folds(tmp_path / "out")
    assert [fold[p.accession] for p in PROTEINS[:3]] == ["validation", "test", "train"]
