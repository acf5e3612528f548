import random
from itertools import product

import pyarrow as pa
import pytest
from Bio import SeqIO
from Bio.Data.CodonTable import unambiguous_dna_by_id
from Bio.Seq import translate
from servers import AMINO_ACIDS, back_translate

from grimm.base.errors import GrimmError
from grimm.sources import coding as translation
from grimm.sources.coding import read_coding

PROTEIN = "MKWLAEGDKWQRSTVHA"
BASES = back_translate(PROTEIN)
# Tables 27, 28 and 31 read a codon as a stop or a residue by its context.
TABLES = [number for number in unambiguous_dna_by_id if number not in (27, 28, 31)]


@pytest.fixture
def statuses(tmp_path):
    def statuses(pairs):
        ids = [f"AAA{number:05}.1" for number in range(len(pairs))]
        fasta = "".join(f">{name}\n{bases}\n" for name, (bases, _) in zip(ids, pairs, strict=True))
        (tmp_path / "coding.fasta").write_text(fasta)
        proteins = pa.table(
            {"accession": ids, "sequence": [p for _, p in pairs], "coding_ids": ids}
        )
        return read_coding(tmp_path / "coding.fasta", proteins)["status"].to_pylist()

    return statuses


@pytest.mark.parametrize(
    ("bases", "protein", "status"),
    [
        (BASES, PROTEIN, "matches"),
        (BASES[:-3], PROTEIN, "matches"),
        (BASES[:-1], PROTEIN, "matches"),
        (BASES[:-4], PROTEIN, "matches"),  # GC is alanine whatever follows
        (BASES.lower().replace("t", "u"), PROTEIN, "matches"),
        ("GTG" + BASES[3:], PROTEIN, "matches"),
        ("CA" + BASES[3:], PROTEIN[1:], "matches"),
        (BASES.replace("TGG", "TGA"), PROTEIN, "matches"),
        ("ATGTGATAGAARGCNNNNTAA", "MUOKAX", "matches"),
        ("ATGGGTTAA", "MX", "matches"),
        (BASES[4:], PROTEIN, "partial"),
        (BASES[5:-8], PROTEIN, "partial"),
        (BASES[:-6], PROTEIN, "partial"),
        (BASES[:-6] + "TAA", PROTEIN, "differs"),
        ("GGG" + BASES[3:], PROTEIN, "differs"),
        ("ATGGTGTAA", "MM", "differs"),
        ("ATGTGATGATAA", "MWG", "differs"),  # no one code gives both
        (BASES, PROTEIN[:-2], "differs"),
        (BASES, PROTEIN.replace("D", "E"), "differs"),
        ("N" * len(BASES), PROTEIN, "differs"),
        (BASES[6:12], PROTEIN, "differs"),
        ("A", "M", "differs"),
        ("", PROTEIN, "missing"),
    ],
)
def test_status(statuses, bases, protein, status):
    assert statuses([(bases, protein)]) == [status]


def test_every_codon_of_every_genetic_code(statuses):
    codons = ["".join(bases) for bases in product("ACGT", repeat=3)]
    pairs = []
    for table in map(unambiguous_dna_by_id.get, TABLES):
        sense = "".join(codon for codon in codons if codon not in table.stop_codons)
        protein = "M" + translate(sense, table.id)
        ends = product(table.start_codons, table.stop_codons)
        pairs += [(start + sense + stop, protein) for start, stop in ends]
    assert set(statuses(pairs)) == {"matches"}


def test_agrees_with_a_plain_search(statuses, monkeypatch):
    def plain(bases, protein):
        frames = (bases[f : len(bases) - (len(bases) - f) % 3] for f in range(3))
        peptides = {translate(frame, table) for frame in frames for table in TABLES}
        if peptides & {protein, protein + "*"}:
            return "matches"
        return "partial" if any(p in protein + "*" for p in peptides) else "differs"

    dice, pairs = random.Random(0), []
    for _ in range(150):
        protein = "K" + "".join(dice.choices(AMINO_ACIDS, k=dice.choice([30, 60, 300]))) + "W"
        bases = list(back_translate(protein, dice.random()))
        if dice.random() < 0.4:
            bases[dice.randrange(len(bases))] = dice.choice("ACGT")
        cuts = dice.choice([0, dice.randrange(30)]), dice.choice([0, dice.randrange(30)])
        pairs.append(("".join(bases[cuts[0] : len(bases) - cuts[1]]), protein))
    monkeypatch.setattr(translation, "_BASES_PER_BATCH", 20_000)
    expected = [plain(*pair) for pair in pairs]
    assert statuses(pairs) == expected
    assert min(map(expected.count, ("matches", "partial", "differs"))) > 15


def test_real_records(shared):
    path = shared / "ena/ena_cds_arabidopsis_100.fasta"
    rows = []
    with path.open() as file:
        for record in SeqIO.parse(file, "fasta"):
            frames = (record.seq[f : len(record) - (len(record) - f) % 3] for f in range(3))
            protein = min((str(f.translate()).rstrip("*") for f in frames), key=lambda p: "*" in p)
            name = record.id.split("|")[2]
            for accession, sequence in ((f"A{name}", protein), (f"B{name}", "MA" + protein)):
                rows.append({"accession": accession, "sequence": sequence, "coding_ids": name})
    found = read_coding(path, pa.Table.from_pylist(rows))["status"].to_pylist()
    assert found == ["matches"] * 100 + ["partial"] * 100


def test_ids_and_versions(tmp_path):
    headers = ["ENA|AAA00001|AAA00001.2 partial x", "AAA00002", "lcl|X1.1_cds_AAA00003.1_7 [a]"]
    (tmp_path / "coding.fasta").write_text("".join(f">{h}\n{BASES}\n" for h in headers * 2))
    proteins = pa.table(
        {
            "accession": ["P3", "P2", "P1"],
            "sequence": [PROTEIN, PROTEIN, "MK"],
            "coding_ids": ["AAA00003.1; AAA00002.5; AAA00001.1", "", "AAA00001.2"],
        }
    )
    table = read_coding(tmp_path / "coding.fasta", proteins)
    assert [tuple(row.values()) for row in table.to_pylist()] == [
        ("P1", "AAA00001.2", "differs", BASES),
        ("P3", "AAA00001.1", "missing", ""),
        ("P3", "AAA00002.5", "matches", BASES),
        ("P3", "AAA00003.1", "matches", BASES),
    ]
    assert len(read_coding(tmp_path / "coding.fasta", proteins.slice(1, 1))) == 0


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f">AAA00002.1\n{PROTEIN}\n", "is not DNA or RNA"),
        (">sp|P99999|CYC_HUMAN\nATG\n", "does not start with a coding sequence's id"),
        (">AAA00001.1\nATGAAA\n", "repeats an id with other bases"),
    ],
)
def test_bad_files(tmp_path, text, message):
    (tmp_path / "coding.fasta").write_text(">AAA00001.1\nATG\n" + text)
    proteins = pa.table({"accession": ["P1"], "sequence": ["M"], "coding_ids": ["AAA00001.1"]})
    with pytest.raises(GrimmError, match=f"line 3: .* {message}"):
        read_coding(tmp_path / "coding.fasta", proteins)
