"""Each kind of target, from its cells to a snapshot and the next release."""

import csv
import random
import statistics

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from proteins import folds_of, random_sequence, read_rows

import grimm
from grimm.base.errors import GrimmError
from grimm.core.targets import with_ancestors

FORMATS = ["tsv", "parquet", "fasta"]


def table(path, **columns):
    """A file with these columns, and an id, a cluster and a sequence for each row."""
    rng, size = random.Random(0), len(next(iter(columns.values())))
    own = {
        "Entry": [f"P{row:03}" for row in range(size)],
        "Cluster": [f"C{row}" for row in range(size)],
        "Sequence": [random_sequence(rng, 40) for _ in range(size)],
    }
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(own | columns)
        writer.writerows(zip(*(own | columns).values(), strict=True))
    return path


def split(path, output=None, **settings):
    return grimm.split(path, output, identity=None, **settings)


def labels_of(version):
    return version.proteins["labels"].to_pylist()


CELLS = [
    ("['b', 'a, c']", ["a, c", "b"]),
    ('["b","caf\\u00e9"]', ["b", "café"]),
    ("['a' 'b']", ["a", "b"]),
    ("[np.str_('a'), np.str_('b')]", ["a", "b"]),
    ("[\"5' end\", 'b']", ["5' end", "b"]),
    ("('a',)", ["a"]),
    ("{'a', 'b'}", ["a", "b"]),
    ('c("a", "b")', ["a", "b"]),
    ("[1, 2]", ["1", "2"]),
    ("[1 2]", ["1", "2"]),
    ("a|b; c", ["a", "b", "c"]),
    ("[2Fe-2S] binding", ["[2Fe-2S] binding"]),
    ("kinase, putative", ["kinase, putative"]),
    ("Na", ["Na"]),
    ("None", ["None"]),
]


def test_cells_of_classes(tmp_path):
    cells, labels = zip(*CELLS, strict=True)
    version = split(table(tmp_path / "t.csv", Label=[*cells, "NA", "", "[]", "nan", "-"]))
    assert labels_of(version) == list(labels)
    assert version.record.counts.dropped == {"no label": 5}


def test_a_dash_is_a_class_beside_a_plus(tmp_path):
    version = split(table(tmp_path / "t.csv", Label=["+", "-", "++"] * 3), tmp_path / "out")
    assert (
        labels_of(grimm.load(tmp_path / "out")) == labels_of(version) == [["+"], ["-"], ["++"]] * 3
    )


@pytest.mark.parametrize("cell", ["SOLUBLE", "soluble.", "1.0", "1E+00", "\uff11", "#REF!"])
def test_a_slip_does_not_become_a_class(tmp_path, cell):
    with pytest.raises(GrimmError, match=r"line 7: .*(is written|spreadsheet's error)"):
        split(table(tmp_path / "t.csv", Label=["soluble", "1", "01", "Co", "CO", cell]))


def test_printed_lists_of_ec_numbers_are_ec_numbers(tmp_path):
    version = split(table(tmp_path / "t.csv", Label=["['1.1.1.1', '2.7.-.-']"] * 4))
    assert (version.record.label_kind, labels_of(version)) == ("ec", [["1.1.1.1"]] * 4)


def test_one_hot_columns(cli, tmp_path):
    columns = {
        "In cytosol": ["1.0", "0,0", "1.00e+00", "0"] * 2,
        "Nucleus": ["True", "1", "", "0"] * 2,
    }
    options = ["--labels", "in cytosol", "--labels", "Nucleus", "--identity", "none"]
    options += ["--kind", "classes"]
    cli("split", table(tmp_path / "t.csv", **columns), "-o", tmp_path / "out", *options)
    version = grimm.load(tmp_path / "out")
    assert labels_of(version) == [["In cytosol", "Nucleus"], ["Nucleus"], ["In cytosol"]] * 2
    assert version.columns.column_names == []
    columns["Nucleus"][2] = "0.7"
    ran = cli("split", table(tmp_path / "t.csv", **columns), "-o", tmp_path / "x", *options, code=2)
    assert "line 4: '0.7' under 'Nucleus' is neither 0 nor 1" in ran.err


CARRIED = {
    "Optimal pH": ["7.0", "6.25", "", "1e-07"],
    "count": ["7", "-3", "", "0"],
    "code": ["007", "1.10", "NA", ""],
    "note": ['two\nlines and a\ttab, "quoted"', "=SUM(A1)", "'=kept", "-2+3+cmd|x!A0"],
    "labels": ["a", "b", "c", "--HHH-"],
    "Reason": ["w", "x", "y", "z"],
    "=name": ["é", "😀", "", "@x"],
}
CARRIED_BACK = CARRIED | {"Optimal pH": [7.0, 6.25, None, 1e-07], "count": [7, -3, None, 0]}


@pytest.mark.parametrize("format", FORMATS)
def test_columns_come_along_with_their_names_and_values(tmp_path, format):
    source = table(tmp_path / "t.csv", EC=["1.1.1.1"] * 4, **CARRIED)
    version = split(source, tmp_path / "out", format=format)
    assert grimm.verify(tmp_path / "out").faults == []
    loaded = grimm.load(tmp_path / "out")
    assert loaded.columns.to_pydict() == version.columns.to_pydict() == CARRIED_BACK
    assert version.digest == split(source, columns="none").digest
    (tested,) = loaded.partition("test1").to_pylist()
    row = int(tested["accession"][1:])
    assert (tested["labels"], tested["labels_source"]) == (["1.1.1.1"], CARRIED["labels"][row])
    assert tested["note"] == CARRIED["note"][row]


def test_no_carried_cell_runs_as_a_formula(tmp_path):
    split(table(tmp_path / "t.csv", EC=["1.1.1.1"] * 4, **CARRIED), tmp_path / "out")
    rows = [row for file in (tmp_path / "out/split_1").iterdir() for row in read_rows(file)]
    assert list(rows[0]) == [
        *("Entry", "EC number", "Cluster", "Sequence"),
        *("Optimal pH", "count", "code", "note", "labels", "Reason_source", "'=name"),
    ]
    notes = {"'=SUM(A1)", "''=kept", "'-2+3+cmd|x!A0", CARRIED["note"][0]}
    assert {row["note"] for row in rows} == notes
    for name in ("Optimal pH", "count", "code", "labels"):
        assert sorted(row[name] for row in rows) == sorted(CARRIED[name])


def test_a_partition_reads_back_with_its_own_labels_beside_a_carried_ec_column(tmp_path):
    source = table(tmp_path / "t.csv", Family=["kinase"] * 6, EC=["1.1.1.1"] * 6)
    split(source, tmp_path / "out", labels="Family")
    assert labels_of(split(tmp_path / "out/split_1/train.tsv"))[0] == ["kinase"]


def test_columns_can_be_chosen(tmp_path):
    source = table(tmp_path / "t.csv", EC=["1.1.1.1"] * 4, **CARRIED)
    assert split(source, columns="code, optimal ph").columns.column_names == ["code", "Optimal pH"]
    with pytest.raises(GrimmError, match="no 'colour' column"):
        split(source, columns=["colour"])


def test_typed_columns_keep_their_values(tmp_path):
    rng = random.Random(0)
    typed = {"flag": [True, None, False], "weight": [0.1, None, 3.0], "n": [1, 2, None]}
    rows = {"id": ["a", "b", "c"], "seq": [random_sequence(rng) for _ in range(3)]}
    source = pa.table(
        {**rows, "label": [["a", None], ["a"], ["a"]], **typed, "sites": [[1, 2], [], None]}
    )
    grimm.split(source, tmp_path / "out", identity=None, clusters="none")
    expected = typed | {"sites": ["[1, 2]", "[]", ""]}
    loaded = grimm.load(tmp_path / "out")
    assert (loaded.columns.to_pydict(), labels_of(loaded)) == (expected, [["a"]] * 3)


def measurements(size):
    rng = random.Random(1)
    return [round(rng.lognormvariate(0, 2), 4) for _ in range(size)]


@pytest.mark.parametrize("format", FORMATS)
def test_a_number_keeps_its_name_and_value(tmp_path, format):
    values = [*measurements(30), 1 / 3, -1e-300]
    source = table(tmp_path / "t.csv", **{"Tm (C)": [*values, "", "NaN"]})
    version = split(source, tmp_path / "out", target="tm (c)", format=format)
    assert grimm.verify(tmp_path / "out").faults == []
    loaded = grimm.load(tmp_path / "out")
    assert (loaded.table["target"].to_pylist(), loaded.digest) == (values, version.digest)
    assert loaded.record.counts.dropped == {"no value": 2}
    assert loaded.partition("train").column_names == ["accession", "Tm (C)", "cluster", "sequence"]
    if format == "parquet":
        schema = pq.read_schema(tmp_path / "out/split_1/train.parquet")
        assert (schema.names[1], schema.types[1]) == ("Tm (C)", pa.float64())


def test_a_value_is_in_the_digest(tmp_path):
    values = measurements(30)
    first = split(table(tmp_path / "t.csv", y=values), target="y")
    values[values.index(max(values))] += 0.0001
    second = split(table(tmp_path / "t.csv", y=values), target="y")
    assert folds_of(first) == folds_of(second)
    assert first.digest != second.digest


@pytest.mark.parametrize(("protocol", "tested"), [("strict", "test1"), ("kfold", "test")])
def test_every_quantile_is_tested_evenly_and_nothing_is_open(tmp_path, protocol, tested):
    values = measurements(400)
    version = split(table(tmp_path / "t.csv", y=values), target="y", protocol=protocol)
    borders = statistics.quantiles(values, n=10)
    for fold in range(1, 6):
        held = version.partition(tested, fold)["y"].to_pylist()
        deciles = [sum(value > border for border in borders) for value in held]
        counts = [deciles.count(decile) for decile in range(10)]
        assert min(counts) >= 3 and max(counts) - min(counts) <= 1
    assert not any("test2" in fold.values() for fold in folds_of(version))


@pytest.mark.parametrize(
    "cells",
    [measurements(24), [str(v).replace(".", ",") for v in measurements(24)], range(5, 500, 7)],
)
def test_measurements_never_become_classes(tmp_path, cells):
    with pytest.raises(GrimmError, match="--target"):
        split(table(tmp_path / "t.csv", label=cells))


@pytest.mark.parametrize(
    ("column", "cells"), [("label", range(40)), ("label", [0.5, 1.0]), ("class", range(5, 500, 7))]
)
def test_numbered_classes_stay_classes(tmp_path, column, cells):
    version = split(table(tmp_path / "t.csv", **{column: [*cells] * 2}), labels=column)
    assert version.record.counts.labels == len(cells)


@pytest.mark.parametrize("cell", ["1,500", ">128", "inf", "1e999", "1;2"])
def test_a_cell_that_is_not_one_number_is_refused(tmp_path, cell):
    with pytest.raises(GrimmError, match=r"line 3: .* is not one finite number"):
        split(table(tmp_path / "t.csv", y=[1, cell, 2]), target="y")


def test_a_numeric_chain_tests_nothing_that_it_trained_on(tmp_path):
    values = measurements(100)
    split(table(tmp_path / "old.csv", y=values[:80]), tmp_path / "old", target="y")
    values[:10] = [1000] * 10
    new = split(table(tmp_path / "new.csv", y=values), tmp_path / "new", previous=tmp_path / "old")
    assert new.table["target"].to_pylist() == values
    for before, after in zip(folds_of(grimm.load(tmp_path / "old")), folds_of(new), strict=True):
        assert {name: after[name] for name in before} == before
    assert grimm.verify(tmp_path / "new").faults == []
    assert grimm.diff(tmp_path / "old", tmp_path / "new").contaminated == 0


def test_a_version_of_dna_is_an_ordinary_version(tmp_path):
    rng = random.Random(0)
    genes = ["".join(rng.choices("ACGT", k=90)) for _ in range(20)]
    # Each gene's other strand, as RNA and a little shorter, comes with the next release.
    others = [gene[::-1].translate(str.maketrans("ACGT", "UGCA"))[3:] for gene in genes]
    records = [f">n{i} label={i % 2} origin=x\n{s}\n" for i, s in enumerate(genes + others)]
    for name, size in (("old", 20), ("new", 40)):
        (tmp_path / f"{name}.fasta").write_text("".join(records[:size]))
    grimm.split(tmp_path / "old.fasta", tmp_path / "old", format="fasta")
    grimm.split(tmp_path / "new.fasta", tmp_path / "new", previous=tmp_path / "old")
    new = grimm.load(tmp_path / "new")
    assert (new.record.molecule, new.is_coding) == ("nucleotide", False)
    assert sorted(new.proteins["sequence"].to_pylist()) == sorted(genes + others)
    for before, after in zip(folds_of(grimm.load(tmp_path / "old")), folds_of(new), strict=True):
        assert [after[f"n{i}"] for i in range(40)] == [before[f"n{i}"] for i in range(20)] * 2
    assert grimm.verify(tmp_path / "new").faults == []
    assert "either strand" in (tmp_path / "new" / "README.md").read_text()


def obo(path, terms):
    """`terms` gives each id's further lines."""
    stanzas = [f"[Term]\nid: {id}\nname: ={id}\n{lines}\n" for id, lines in terms.items()]
    path.write_text("format-version: 1.2\ndefault-namespace: function\n\n" + "\n".join(stanzas))
    return path


TERMS = {
    "T:root": "",
    "T:common": "is_a: T:root ! the root\nalt_id: T:former",
    "T:whole": 'is_a: T:root\ndef: "Not "well" quoted',
    "T:middle": "relationship: part_of T:whole",
    "T:leaf": "is_a: T:middle",
    "T:regulated": "is_a: T:root",
    "T:novel": "is_a: T:common\nrelationship: regulates T:regulated",
    "T:retired": "is_obsolete: true\nreplaced_by: T:former",
    "T:gone": "is_obsolete: true",
}
ANNOTATED = ["T:common", "T:former", "a name [T:retired]", "T:leaf", "T:leaf, T:gone", "T:leaf"]


def in_test2(version):
    folds = range(1, version.folds + 1)
    return {
        t
        for f in folds
        for terms in version.partition("test2", f)["labels"].to_pylist()
        for t in terms
    }


def test_a_term_whose_descendant_is_in_train_is_not_novel(tmp_path):
    source = table(tmp_path / "t.csv", Terms=[*ANNOTATED, "T:whole", "T:regulated", "T:novel"])
    ontology = obo(tmp_path / "t.obo", TERMS)
    version = split(source, tmp_path / "out", labels="Terms", ontology=ontology)
    assert labels_of(version)[:5] == [["T:common"]] * 3 + [["T:leaf"], ["T:gone", "T:leaf"]]
    assert in_test2(version) == {"T:novel", "T:regulated"}
    assert "T:whole" in in_test2(split(source, labels="Terms", folds=10))
    assert any("T:gone" in note for note in version.record.notes)
    assert grimm.verify(tmp_path / "out").faults == []
    loaded = grimm.load(tmp_path / "out")
    for name in ("terms", "parents", "transfers"):
        assert getattr(loaded, name) == getattr(version, name)
    assert loaded.terms.to_pylist()[0] == {
        "term": "T:common",
        "name": "=T:common",
        "namespace": "function",
    }


def test_a_chain_remembers_ancestors_and_replaced_ids(tmp_path):
    ontology = obo(tmp_path / "old.obo", TERMS)
    source = table(tmp_path / "old.csv", Label=["T:common"] * 3 + ["T:leaf"] * 3)
    split(source, tmp_path / "old", ontology=ontology)
    # The records with T:leaf are gone, but a model of the old version has learned their terms.
    renamed = TERMS | {"T:common": "is_obsolete: true\nreplaced_by: T:new", "T:new": "is_a: T:root"}
    cells = ["T:new"] * 3 + [""] * 3 + ["T:whole", "T:regulated"]
    source = table(tmp_path / "new.csv", Label=cells)
    ontology = obo(tmp_path / "new.obo", renamed)
    new = split(source, tmp_path / "new", previous=tmp_path / "old", ontology=ontology)
    assert in_test2(new) == {"T:regulated"}
    changes = grimm.diff(tmp_path / "old", tmp_path / "new").summary()["proteins"]
    assert (changes["renumbered"], changes["relabelled"]) == (3, 0)
    assert split(source, previous=tmp_path / "new").parents == new.parents


def test_other_classes_beside_an_ontology_stay_classes(tmp_path):
    source = table(tmp_path / "t.csv", Terms=ANNOTATED, Family=["serine protease"] * 6)
    version = split(source, labels="Family", ontology=obo(tmp_path / "t.obo", TERMS))
    assert (version.record.label_kind, labels_of(version)[0]) == ("other", ["serine protease"])
    assert any("ontology is not used" in note for note in version.record.notes)


def test_ancestors_are_those_of_a_plain_walk():
    rng = random.Random(0)
    pairs = sorted({(f"t{rng.randrange(40)}", f"t{rng.randrange(40)}") for _ in range(45)})
    lists = [[f"t{rng.randrange(45)}" for _ in range(rng.randrange(4))] for _ in range(60)]

    def walk(terms):
        more = terms | {parent for term, parent in pairs if term in terms}
        return sorted(terms) if more == terms else walk(more)

    parents = pa.table(list(zip(*pairs, strict=True)), ["term", "parent"])
    assert with_ancestors(pa.array(lists), parents).to_pylist() == [walk(set(t)) for t in lists]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Entry\tLabel\n", "not an OBO file"),
        ("[Term]\nid: T:1\n\n[Term]\nis_a T:1\n", "line 5: not valid OBO"),
        ("[Term]\nid: OTHER:1\n", "are not terms of the ontology"),
    ],
)
def test_a_wrong_ontology_is_refused(tmp_path, text, cause):
    (tmp_path / "t.obo").write_text(text)
    with pytest.raises(GrimmError, match=cause):
        split(table(tmp_path / "t.csv", Label=ANNOTATED), ontology=tmp_path / "t.obo")
