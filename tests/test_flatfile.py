import gzip
import io
import random
import re
from datetime import datetime

import pyarrow as pa
import pytest
from Bio import SwissProt
from Bio.SeqUtils import CheckSum
from servers import Entry, archive, flat_file, generated_entries

from grimm.base.errors import GrimmError
from grimm.sources import inputs
from grimm.sources.flatfile import crc64, is_flat_file, read_flat_file

ENTRY = b"""\
ID   TEST_BACSP              Reviewed;          20 AA.
AC   Q00001; Q00003;
AC   A0A000B002;
DT   05-JUL-2004, integrated into UniProtKB/Swiss-Prot.
DT   01-DEC-2001, sequence version 2.
DT   05-FEB-2025, entry version 9.
DE   RecName: Full=Fragment-binding protein;
DE            EC=3.5.1.n3 {ECO:0000269|PubMed:1, ECO:0000305};
DE   AltName: EC=3.4.24.-;
DE   Includes:
DE     RecName: Full=Domain {ECO:0000269|PubMed:1};
DE              EC=1.1.1.10 {ECO:0000303|PubMed:2};
DE   Contains:
DE     RecName: Full=Chain;
DE              EC=1.1.1.2;
DE              EC=3.5.1.n3;
DE   Flags: Precursor;
OS   Bacillus sp. (strain NRRL B-
OS   4536 / K1).
OC   Bacteria; Bacillota;
OC   Bacillus cereus group.
OX   NCBI_TaxID=1409 {ECO:0000313|EMBL:AAA00009.1};
OH   NCBI_TaxID=9606; Homo sapiens (Human).
CC   -!- CATALYTIC ACTIVITY:
CC       Reaction=a = b; EC=9.9.9.9; Evidence={ECO:0000269|PubMed:1};
DR   EMBL; X00002; CAA00002.2; ALT_INIT; mRNA. [Q00001-2]
DR   EMBL; X00003; AAA0000001.1; -; Genomic_DNA.
DR   EMBL; X00004; AAA0000001.1; JOINED; Genomic_DNA.
DR   EMBL; X00005; -; NOT_ANNOTATED_CDS; Genomic_DNA.
DR   EMDB; EMD-1; BAA00001.1.
DR   GO; GO:0005737; C:cytoplasm; IDA:UniProtKB.
DR   Pfam; PF00244; 14-3-3; 1.
SQ   SEQUENCE   20 AA;  2396 MW;  F0D170F3DFA2290A CRC64;
     ACDEFGHIKL MNPQRSTVWY
//
"""


@pytest.fixture
def read(tmp_path):
    def read(content):
        (tmp_path / "input").write_bytes(content)
        return read_flat_file(tmp_path / "input")

    return read


def test_fields(read):
    assert read(b"\n" + ENTRY).to_pylist() == [
        {
            "accession": "Q00001",
            "secondary_accessions": "A0A000B002; Q00003",
            "sequence": "ACDEFGHIKLMNPQRSTVWY",
            "ec": "1.1.1.10; 1.1.1.2; 3.4.24.-; 3.5.1.n3",
            "ec_experimental": "3.5.1.n3",
            "fragment": "",
            "organism": "Bacillus sp. (strain NRRL B-4536 / K1)",
            "organism_id": "1409",
            "lineage": "Bacteria; Bacillota; Bacillus cereus group",
            "created": "2004-07-05",
            "sequence_modified": "2001-12-01",
            "coding_ids": "AAA0000001.1; CAA00002.2",
            "go": "GO:0005737",
            "pfam": "PF00244",
            "line": 2,
        }
    ]


def test_fragments_and_bare_entries(read):
    bare = flat_file([Entry("P83570", "GW", organism="Sepia sp", coding={})])
    table = read(ENTRY.replace(b"Precursor;", b"Precursor; Fragments;") + bare)
    assert table["fragment"].to_pylist() == ["fragment", ""]
    assert table.select(["ec", "coding_ids", "organism"]).to_pylist()[1] == {
        "ec": "",
        "coding_ids": "",
        "organism": "Sepia sp.",
    }


def check_against_biopython(path):
    def joined(values):
        return "; ".join(sorted(set(values) - {"-"}))

    def references(record, database, field):
        return joined(each[field] for each in record.cross_references if each[0] == database)

    content = path.read_bytes()
    text = (gzip.decompress(content) if path.suffix == ".gz" else content).decode()
    expected = [
        {
            "accession": record.accessions[0],
            "secondary_accessions": joined(record.accessions[1:]),
            "sequence": record.sequence,
            "ec": joined(re.findall(r"EC=([^ ;]+)", record.description)),
            "organism_id": record.taxonomy_id[0],
            "lineage": "; ".join(record.organism_classification),
            "created": f"{datetime.strptime(record.created[0], '%d-%b-%Y'):%Y-%m-%d}",
            "coding_ids": references(record, "EMBL", 2),
            "go": references(record, "GO", 1),
            "pfam": references(record, "Pfam", 1),
        }
        for record in SwissProt.parse(io.StringIO(text))
    ]
    assert read_flat_file(path).select(list(expected[0])).to_pylist() == expected


def test_generated_entries_agree_with_biopython(tmp_path):
    rich = Entry(
        "Q00009",
        "MKWVH",
        "1.1.1.1;2.7.-.-",
        secondary=("Q00007", "Q00008"),
        go="GO:0005737",
        pfam=("PF00001",),
    )
    (tmp_path / "in.dat").write_bytes(ENTRY + flat_file([rich, *generated_entries(20)]))
    check_against_biopython(tmp_path / "in.dat")


def test_real_files_agree_with_biopython(shared):
    paths = sorted((shared / "flat").iterdir())
    assert len(paths) >= 7
    for path in paths:
        check_against_biopython(path)


def test_crc64_agrees_with_biopython():
    dice = random.Random(1)
    sequences = ["".join(dice.choices("ACDEFGHIKLMNPQRSTVWYUOBZX", k=n)) for n in range(70)]
    dice.shuffle(sequences)
    column = pa.chunked_array([sequences[:9], sequences[9:]])
    assert [f"CRC-{int(crc):016X}" for crc in crc64(column)] == list(map(CheckSum.crc64, sequences))


@pytest.mark.parametrize(
    "saved",
    [
        gzip.compress,
        lambda text: archive({"a.txt": b"a", "./uniprot_sprot.dat.gz": gzip.compress(text)}),
        lambda text: b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n"),
        lambda text: text.replace(b"\n", b"\r"),
        lambda text: text.replace(b"\n", b"  \n"),
        lambda text: text.rstrip(),
        lambda text: text + b"\n \n\n",
    ],
)
def test_any_way_of_saving_and_any_block_size(read, monkeypatch, tmp_path, saved):
    text = ENTRY + flat_file(generated_entries(12)) + ENTRY
    expected = read(text)
    monkeypatch.setattr(inputs, "BLOCK_BYTES", len(ENTRY) + 41)
    assert read(saved(text)).equals(expected)
    assert len(expected) == 14 and is_flat_file(tmp_path / "input")


def test_a_line_end_split_between_blocks(read, monkeypatch):
    text = (ENTRY * 2).replace(b"\n", b"\r\n")
    monkeypatch.setattr(inputs, "BLOCK_BYTES", len(text) // 2 - 1)
    assert read(text)["line"].to_pylist() == [1, 36]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b"MNPQ", b"MNPA", "line 36: the sequence of Q00001 has CRC64"),
        (b"MNPQ", b"MNP", "line 68: the sequence has 19 residues"),
        (b"//\n", b"", "line 36: the file ends inside this entry"),
        (b"//\n", ENTRY, "line 70: an entry starts before the last one ended"),
        (b"//\n", b"//\n\n\nError encountered when streaming data.", "line 73: not a line of"),
        (b"//\n", b"//\nCC   stray\n", "line 71: an entry must start with its ID line"),
        (b"AC   ", b"XX   ", "has no AC line"),
        (b"SQ   ", b"XX   ", "has no SQ line"),
        (b"EC=1.1.1.2;", b"EC=1.1.1;", "line 50: expected a line like"),
        (b"RecName: Full=Fragment-binding protein;", b"Lipase (EC 3.1.1.3).", "line 42: expected"),
        (b"Bacillus sp.", b"Bacill\xfcs", "line 53: not UTF-8"),
    ],
)
def test_damage_is_named_with_its_line(read, old, new, message):
    with pytest.raises(GrimmError, match=f"input, .*{message}"):
        read(ENTRY + ENTRY.replace(old, new))


@pytest.mark.parametrize("text", [b"", b"ID\tSequence\n", b">P1\nMK\n", b"ID   1.1.1.1\n//\n"])
def test_other_files_are_not_flat_files(read, tmp_path, text):
    with pytest.raises(GrimmError, match="not a UniProt flat file"):
        read(text)
    assert not is_flat_file(tmp_path / "input")


def test_damaged_archives(read):
    member = gzip.compress(flat_file(generated_entries(200)))
    with pytest.raises(GrimmError, match="holds no uniprot_sprot"):
        read(archive({"README": b"text"}))
    for cut in (member[:-100], archive({"uniprot_sprot.dat.gz": member})[:-3000]):
        with pytest.raises(GrimmError, match="truncated"):
            read(cut)


def test_endless_input_is_refused(read, monkeypatch):
    with pytest.raises(GrimmError, match="line 36: the entry is longer than the limit"):
        read(gzip.compress(ENTRY + ENTRY[:-3]) + gzip.compress(b"CC   more\n" * 100_000) * 1000)
    monkeypatch.setattr("grimm.sources.inputs.ALWAYS_ALLOWED_BYTES", 1 << 20)
    with pytest.raises(GrimmError, match="past the size limit"):
        read(gzip.compress(ENTRY.replace(b"//", b"\n" * 1_000_000 + b"//") * 3))
    zeros = gzip.decompress(archive({"padding": bytes(1 << 23)}))
    with pytest.raises(GrimmError, match="past the size limit"):
        read(gzip.compress(zeros))
