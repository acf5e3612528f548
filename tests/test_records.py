"""What makes a record: its id, its sequence, its molecule and the user's other columns."""

import gzip
import hashlib
import io
import os
import random
import threading

import duckdb
import pyarrow as pa
import pytest

import grimm
from grimm.sources.release import read_release
from grimm.sources.roles import read_by_id

RNG = random.Random(1)
PROTEINS = ["M" + "".join(RNG.choices("ACDEFGHIKLMNPQRSTVWY", k=59 + n)) for n in range(12)]
DNA = ["".join(RNG.choices("ACGT", k=120)) for _ in range(12)]
TABLE = "Entry,Label,Sequence\n" + "".join(
    f"p{n},{'ab'[n % 2]},{s}\n" for n, s in enumerate(PROTEINS)
)
SCREEN = [(s, substrate, n % 3) for n, s in enumerate(PROTEINS) for substrate in ("CCO", "C=O")]


@pytest.fixture
def save(tmp_path):
    def write(content, name="in.txt"):
        (tmp_path / name).write_text(content, encoding="utf-8")
        return tmp_path / name

    return write


@pytest.fixture
def piped(tmp_path):
    def write(content, name="pipe"):
        os.mkfifo(tmp_path / name)
        threading.Thread(target=(tmp_path / name).write_bytes, args=[content], daemon=True).start()
        return tmp_path / name

    return write


def read_records(source, **options):
    """Too few to split, so they are only read."""
    return read_release("r", {"proteins": source}, **options)


def cells(records, column):
    return records.proteins[column].to_pylist()


def others(records):
    return records.table.cells.select(records.table.others).to_pydict()


def fasta(sequences):
    return "".join(f">s{n:02}\n{sequence}\n" for n, sequence in enumerate(sequences))


def csv(header, rows):
    return "".join(",".join(map(str, row)) + "\n" for row in [header, *rows])


@pytest.mark.parametrize("content", [TABLE.encode(), gzip.compress(TABLE.encode())])
def test_a_pipe_and_stdin_are_read_whole_and_their_checksum_is_recorded(
    save, piped, monkeypatch, content
):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(content)))
    expected = grimm.split(save(TABLE), folds=1).digest
    for source in (piped(content), "-"):
        version = grimm.split(source, folds=1)
        assert version.digest == expected
        assert version.record.release.sources[0].sha256 == hashlib.sha256(content).hexdigest()


def test_labels_can_come_through_a_pipe(save, piped):
    labels = piped("".join(f"s{n:02}\t{['RNA', 'protein'][n % 2]}\n" for n in range(12)).encode())
    version = grimm.split(save(fasta(PROTEINS)), labels=str(labels), folds=1)
    assert version.proteins["labels"].to_pylist() == [["RNA"], ["protein"]] * 6


def test_an_audit_of_pipes_finds_the_leak(cli, piped):
    train, test = piped(TABLE.encode(), "train"), piped(fasta(PROTEINS[:2]).encode(), "test")
    ran = cli("audit", "--train", train, "--test", test, "--max-identity", "0.9", code=1)
    assert "Of 2 test proteins, 2 have an identical sequence" in ran.out


def test_a_table_or_a_frame_splits_as_its_file_does_and_keeps_its_types(save):
    table = pa.table(
        {
            "Entry": [f"p{n}" for n in range(12)],
            "Label": pa.array(["a", "b"] * 6).dictionary_encode(),
            "Sequence": pa.array(PROTEINS, pa.string_view()),
            "Tm (°C)": [0.1 + n for n in range(12)],
        }
    )
    for frame in (table, duckdb.connect().from_arrow(table)):
        version = grimm.split(frame, folds=1)
        assert version.digest == grimm.split(save(TABLE), folds=1).digest
        assert version.columns["Tm (°C)"].to_pylist()[:3] == [0.1, 1.1, 10.1]
    with pytest.raises(grimm.GrimmError, match="this int cannot be read as a table"):
        grimm.split(3)


def test_columns_keep_their_names_and_values(save):
    header = ["", "Entry", "Accession", "CD4+", "CD4-", "Plate no.", "Größe", "Sequence"]
    rows = [[0, "b", "y", 1, 0, "007", "NA", "MKF"], [1, "a", "x", 0, 1, "1.50", "µ", "MKE"]]
    assert others(read_records(save(csv(header, rows)))) == {
        "Accession": ["x", "y"],
        "CD4+": ["0", "1"],
        "CD4-": ["1", "0"],
        "Plate no.": ["1.50", "007"],
        "Größe": ["µ", "NA"],
    }


def test_any_column_can_be_the_id_or_the_sequence(save):
    path = save("Entry,locus,Sequence,mature\nP1,b0001,MKWF,KWF\n")
    records = read_records(path, id="Locus", sequence="mature")
    assert (cells(records, "accession"), cells(records, "sequence")) == (["b0001"], ["KWF"])
    assert others(records) == {"Entry": ["P1"], "Sequence": ["MKWF"]}
    with pytest.raises(grimm.GrimmError, match="no 'gene' column; the header has: Entry, locus"):
        read_records(path, id="gene")
    with pytest.raises(grimm.GrimmError, match=r"Seq, .* would do too; --sequence names another"):
        read_records(save("Entry,mature\nP1,KWF\n"))


def test_a_made_id_depends_on_its_row_alone(save):
    def ids(source, **options):
        records = read_records(source, **options)
        smiles = others(records)["SMILES"]
        return set(
            zip(cells(records, "sequence"), smiles, cells(records, "accession"), strict=True)
        )

    header = ["seq", "SMILES", "y"]
    every = ids(save(csv(header, SCREEN)))
    assert len({accession for _, _, accession in every}) == len(SCREEN)
    assert ids(save(csv(header, SCREEN[::3]))) < every
    numbered = [(n, f"{y}.0", smiles, s.lower()) for n, (s, smiles, y) in enumerate(SCREEN[::-1])]
    assert ids(save(csv(["", *header[::-1]], numbered))) == every
    assert ids(pa.table(dict(zip(header, zip(*SCREEN, strict=True), strict=True)))) == every
    assert len(ids(save(csv(header, SCREEN * 2)))) == 2 * len(SCREEN)


def test_a_made_id_stays_the_same_in_every_version_of_grimm(save):
    sequence, rest = (hashlib.sha256(each).hexdigest() for each in (b"MKF", b"labels\0a\0ph\x007"))
    records = read_records(save("seq,pH,note,Label\nMKF,7.0,NA,a\n"))
    assert cells(records, "accession") == [f"seq_{sequence[:16]}_{rest[:12]}"]


def test_rows_that_share_an_id_but_differ_elsewhere_need_id_none(cli, save, tmp_path):
    rows = [(f"e{PROTEINS.index(s)}", s, *rest) for s, *rest in SCREEN]
    path = save(csv(["id", "seq", "Substrate", "label"], rows))
    ran = cli("split", path, "-o", tmp_path / "out", code=2)
    assert "line 3: e0 has another 'Substrate' on line 2. Give --id none" in ran.err
    version = grimm.split(path, id="none", folds=1)
    assert version.columns.column_names == ["id", "Substrate"]
    assert len(version.proteins) == 24
    assert len(set(zip(version.columns["id"], version.partitions[0], strict=True))) == 12
    assert len(grimm.split(path, columns="none", folds=1).proteins) == 12


def test_two_measurements_of_one_id_are_not_merged(save):
    with pytest.raises(grimm.GrimmError, match="a has another 'label' on line 2"):
        grimm.split(save("id,seq,label\na,MKF,1.5\na,MKF,2\n"), target="label")


def test_words_are_not_sequences(save):
    cells_ = [
        "Not available",
        "DELETED",
        "see table two",
        "retracted",
        *PROTEINS[:5],
        PROTEINS[5].lower(),
    ]
    records = read_records(save(csv(["id", "seq"], enumerate(cells_))))
    assert cells(records, "sequence") == PROTEINS[:6]
    assert records.dropped["reason"].to_pylist() == ["no sequence"] * 4
    peptides = ["KLAKLAK", "klaklak", "FLPII", "R H R F"]
    records = read_records(save(csv(["id", "seq"], enumerate(peptides))))
    assert cells(records, "sequence") == ["KLAKLAK", "KLAKLAK", "FLPII", "RHRF"]


@pytest.mark.parametrize(
    ("header", "accession", "fields"),
    [
        ("P1|label=a b|GPI-anchored=1", "P1", {"label": "a b", "GPI-anchored": "1"}),
        (
            "sp|P1|X_Y A name OS=Homo sapiens (man) OX=9606",
            "P1",
            {"OS": "Homo sapiens (man)", "OX": "9606"},
        ),
        ("lcl|c_1 [gene=thrL] [note=a [2Fe] b]", "lcl|c_1", {"gene": "thrL", "note": "a [2Fe] b"}),
        ("otu1;size=12;", "otu1", {"size": "12"}),
        ("x smiles=CC(=O)C=C id=7 t=a t=b", "x", {"smiles": "CC(=O)C=C", "id": "7", "t": "a;b"}),
        ("YWJj== k=v", "YWJj==", {"k": "v"}),
        ("seq_1|TATA a = b", "seq_1|TATA", {}),
    ],
)
def test_fields_of_a_fasta_header_are_columns(save, header, accession, fields):
    records = read_records(save(f">0\nMKE\n>{header}\nMKF\n>~ plain\nMKL\n"))
    assert cells(records, "accession") == ["0", accession, "~"]
    found = others(records)
    assert found == {key: ["", value, ""] for key, value in fields.items()}


def wrapped(text, width):
    return "\n".join(text[at : at + width] for at in range(0, len(text), width))


def topology(sequence):
    return ("S" * 20).ljust(len(sequence), "O")


ANNOTATED = {
    "another alphabet": lambda s: f"{s}\n{s[::-1].lower() if len(s) > 50 else '(.)' * 16 + '..'}",
    "one line": lambda s: f"{s}\n{topology(s)}",
    "wrapped": lambda s: f"{wrapped(s, 25)}\n{wrapped(topology(s), 25)}",
    "two lines": lambda s: f"{s}\n{topology(s)}\n{'1' * len(s)}",
}


@pytest.mark.parametrize("form", ANNOTATED)
@pytest.mark.parametrize("sequences", [PROTEINS, [s[:50] for s in PROTEINS]])
def test_labels_of_residues_never_join_the_sequence(save, form, sequences):
    records = read_records(save(fasta(map(ANNOTATED[form], sequences))))
    assert cells(records, "sequence") == sequences


def test_labels_of_residues_in_some_records_are_refused(save):
    some = [PROTEINS[0], ANNOTATED["one line"](PROTEINS[1]), *PROTEINS[2:]]
    with pytest.raises(grimm.GrimmError, match="line 5: this looks like a label for each residue"):
        read_records(save(fasta(some)))


@pytest.mark.parametrize(
    "sequences",
    [
        DNA,
        [s[:60] + "A" * 60 for s in DNA],
        [s[:60] * 2 for s in PROTEINS],
        [PROTEINS[0] + "Q" * 60, *PROTEINS[1:]],
    ],
)
def test_lines_of_equal_length_can_be_one_wrapped_sequence(save, sequences):
    records = read_records(save(fasta(wrapped(sequence, 60) for sequence in sequences)))
    assert cells(records, "sequence") == sequences


@pytest.mark.parametrize(
    ("sequences", "molecule"),
    [
        (DNA, "nucleotide"),
        ([s.replace("T", "u") for s in DNA], "nucleotide"),
        ([s[:20] for s in DNA], "nucleotide"),
        ([s + "NRYK" for s in DNA] + ["A" * 30], "nucleotide"),
        ([*PROTEINS, "A" * 40, "GAGAGT" * 9, "CATG"], "protein"),
        (["KWKWRR", "RHRHRH", "GAGA"], "protein"),
    ],
)
def test_the_letters_tell_the_molecule(save, sequences, molecule):
    assert read_records(save(fasta(sequences))).molecule == molecule


def test_one_id_may_have_its_sequence_as_rna_and_as_dna(save):
    rna = [sequence.replace("T", "U") for sequence in DNA[:2]]
    records = read_records(save(fasta(rna) + fasta(DNA[:1])))
    assert cells(records, "sequence") == [DNA[0], rna[1]]


def test_a_mixed_file_is_refused_at_its_odd_record(save):
    with pytest.raises(grimm.GrimmError, match="line 25: the sequence is a protein, but others"):
        read_records(save(fasta([*DNA, PROTEINS[0]])))
    mixed = save(fasta([*PROTEINS, DNA[0]]))
    with pytest.raises(grimm.GrimmError, match=r"line 25: the sequence is DNA.*--molecule protein"):
        read_records(mixed)
    assert read_records(mixed, molecule="protein").molecule == "protein"
    with pytest.raises(grimm.GrimmError, match="line 1: the sequence has letters that are not"):
        read_records(mixed, molecule="dna")


@pytest.mark.parametrize(
    "content",
    [
        "P1\tGO:1\t0.5\nP2\tprotein\t0.4\n",
        "# a note\nP1 GO:1 0.5\nP2 protein 0.4\n",
        "AUTHOR Us\nMODEL 1\nKEYWORDS a, b.\nP1\tGO:1\t0.5\nP2\tprotein\t0.4\nEND\n",
        "## a run\n#query\tprediction\tscore\nP1\tGO:1\t0.5\nP2\tprotein\t0.4\n## 2 queries\n",
    ],
)
def test_a_tools_output_may_lack_a_header(save, content):
    table = read_by_id(save(content), headerless=("Entry", "Prediction", "Score"))
    assert table.cells.rename_columns(["accession", *map(str.lower, table.others)]).to_pydict() == {
        "accession": ["P1", "P2"],
        "prediction": ["GO:1", "protein"],
        "score": ["0.5", "0.4"],
    }


def test_a_frames_index_holds_the_ids_unless_it_counts_the_rows(save):
    frame = pa.table({"a": [0.5, 0.1], "__index_level_0__": ["340", "12"]})
    for source in (save(",a,b\n340,1,0\n12,0,1\n"), frame):
        rows = read_by_id(source, headerless=("Entry", "Prediction"))
        assert rows.text(rows.roles.id).to_pylist() == ["340", "12"]
    assert rows.cells["a"].type == pa.float64()
    with pytest.raises(grimm.GrimmError, match="the index only counts the rows"):
        read_by_id(save(",a,b\n0,1,0\n1,0,1\n"))


def test_an_audit_takes_named_columns_from_the_file_that_has_them(save):
    train = save(
        csv(["locus", "aa", "label"], [(f"s{n:02}", s, n / 7) for n, s in enumerate(PROTEINS)])
    )
    found = grimm.audit(train=train, test=save(fasta(PROTEINS[:3]), "t"), id="locus", sequence="aa")
    assert (found.shared_accessions, found.identical_sequences) == (3, 3)
    assert grimm.audit(train=train, test=train, sequence="aa").unseen_labels is None
    with pytest.raises(grimm.GrimmError, match="no 'gene' column"):
        grimm.audit(train=train, test=train, id="gene", sequence="aa")


def test_an_audit_finds_the_other_strand_and_refuses_two_molecules(cli, save):
    other_strand = DNA[0][::-1].translate(str.maketrans("ACGT", "TGCA"))
    train, test = save(fasta(DNA[:8])), save(fasta([other_strand, *DNA[8:]]), "test")
    ran = cli("audit", "--train", train, "--test", test, "--max-identity", "0.9", code=1)
    assert "Of 5 test sequences, 1 have an identical" in ran.out
    assert "1 test sequences are above identity 0.9" in ran.err
    ran = cli("audit", "--train", train, "--test", save(TABLE, "proteins"), code=2)
    assert "in.txt holds nucleotide sequences, but" in ran.err


def test_an_audit_says_that_a_heuristic_search_can_miss(cli, save):
    sides = ["--train", save(TABLE), "--test", save(TABLE)]
    assert "(heuristic). It can miss" in cli("audit", *sides, "--engine", "seeded").out
    assert "can miss" not in cli("audit", *sides, "--engine", "builtin").out


def test_an_audit_counts_labels_as_the_kind_of_target_means_them(save):
    terms = ["T:1"] + ["T:2"] * 11
    table = pa.table({"id": list(range(12)), "seq": PROTEINS, "label": terms, "y": list(range(12))})
    obo = save("[Term]\nid: T:1\n\n[Term]\nid: T:2\nis_a: T:1\n", "t.obo")

    def unseen(**settings):
        return grimm.audit(grimm.split(table, protocol="kfold", folds=2, **settings)).unseen_labels

    assert (unseen(), unseen(ontology=obo), unseen(target="y")) == (["T:1"], [], None)
