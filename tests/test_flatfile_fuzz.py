"""Whatever the damage to a source's file, its reader gives a table or a message."""

import gzip
import os
import random

import pyarrow as pa
import pytest
from servers import archive, enzyme_file, flat_file, generated_entries, idmapping_selected

from grimm.base.errors import GrimmError
from grimm.sources.coding import read_coding
from grimm.sources.enzyme import read_enzyme
from grimm.sources.flatfile import read_flat_file
from grimm.sources.idmapping import read_uniref

ROUNDS = int(os.environ.get("GRIMM_FUZZ_ROUNDS", 200))
ENTRIES = generated_entries(3)
PROTEINS = pa.Table.from_pylist(
    [
        {"accession": e.accession, "sequence": e.sequence, "coding_ids": min(e.coding)}
        for e in ENTRIES
    ]
)
FASTA = "".join(f">{name}\n{bases}\n" for e in ENTRIES for name, bases in e.coding.items())
TAR = gzip.decompress(archive({"uniprot_sprot.dat.gz": gzip.compress(flat_file(ENTRIES), mtime=0)}))
READERS = {
    "flat": (flat_file(ENTRIES), read_flat_file),
    "archive": (TAR[:2048], read_flat_file),
    "enzyme": (enzyme_file(["1.1.1.1"], {"1.1.1.2": ["1.1.1.3"], "1.1.1.4": []}), read_enzyme),
    "mapping": (idmapping_selected(ENTRIES), lambda path: read_uniref(path, PROTEINS["accession"])),
    "coding": (FASTA.encode(), lambda path: read_coding(path, PROTEINS)),
}
PIECES = [b"", b"\n", b"\r", b"\0", b"\xff", b"\t", b" ", b";", b"//\n", b">", "é٣".encode()]


def damaged(content, dice):
    for _ in range(dice.randint(1, 3)):
        start = dice.randrange(len(content) + 1)
        stop = start + dice.choice([0, 0, 1, 1, 5, 80, 5000])
        piece = dice.choice([*PIECES, content[dice.randrange(len(content) + 1) :][:70]])
        content = content[:start] + piece + content[stop:]
    return content


@pytest.mark.parametrize("kind", READERS)
def test_damaged_files(tmp_path, kind):
    content, read = READERS[kind]
    dice, path, refused = random.Random(kind), tmp_path / "input", 0
    for _ in range(ROUNDS):
        path.write_bytes(
            damaged(gzip.compress(content, mtime=0) if dice.random() < 0.1 else content, dice)
        )
        try:
            table = read(path)
        except GrimmError as error:
            assert str(path) in str(error)
            refused += 1
        else:
            table.validate(full=True)
            if read is read_flat_file:
                assert set(table["sequence"].to_pylist()) <= {e.sequence for e in ENTRIES}
    assert 0 < refused < ROUNDS
