import gzip
import re

import pyarrow as pa
import pytest
from servers import LEVELS, Entry, generated_entries, idmapping_selected

from grimm.base.errors import GrimmError
from grimm.sources import inputs
from grimm.sources.idmapping import read_uniref, write_uniref

ENTRIES = [*generated_entries(60), Entry("P83570", "GW")]
WANTED = pa.array([entry.accession for entry in ENTRIES[::-2]] + ["Q99999", "P00000"])
EXPECTED = [
    {"accession": e.accession, **{level.lower(): e.uniref.get(level, "") for level in LEVELS}}
    for e in ENTRIES[::2]
]
SELECTED = idmapping_selected(ENTRIES)
DAT = "".join(
    f"{e.accession}\tGene_Name\tabc\n{e.accession}-2\t{level}\t{level}_Q1\n"
    f"{e.accession}\t{level}\t{cluster}\n"
    for e in ENTRIES
    for level, cluster in e.uniref.items()
).encode()


@pytest.mark.parametrize(
    "content",
    [
        SELECTED,
        DAT,
        gzip.compress(DAT),
        SELECTED * 2,
        b"\xef\xbb\xbfMy mapping, saved\r\n\r\n" + SELECTED.replace(b"\n", b"\r\n").rstrip(),
        SELECTED.replace(b"\t", b","),
        b'"' + DAT.replace(b"\t", b'";"').replace(b"\n", b'"\n"')[:-1],
        DAT.replace(b"abc", b"\xfc"),
        re.sub(rb"(?m)^(\w+)\t", rb"\1\t\t", SELECTED),  # the old layout has a column more
    ],
    ids=range(9),
)
def test_layouts_give_the_same_table(tmp_path, monkeypatch, content):
    monkeypatch.setattr(inputs, "BLOCK_BYTES", 300)
    (tmp_path / "mapping").write_bytes(content)
    table = read_uniref(tmp_path / "mapping", WANTED)
    assert table.to_pylist() == EXPECTED
    write_uniref(tmp_path / "kept.tsv.gz", table)
    assert read_uniref(tmp_path / "kept.tsv.gz", WANTED).equals(table)


def test_real_file_in_the_old_layout(shared):
    path = shared / "uniprot/idmapping_selected.tab.example.gz"
    rows = [line.split("\t") for line in gzip.decompress(path.read_bytes()).decode().splitlines()]
    table = read_uniref(path, pa.array([row[0] for row in rows]))
    expected = sorted([row[0], row[10], row[9], row[8]] for row in rows)
    assert [list(row.values()) for row in table.to_pylist()] == expected


def test_an_isoforms_cluster_yields(tmp_path, caplog):
    (tmp_path / "mapping").write_text("P00000\tUniRef50_P00000-2; UniRef50_Q00001\n")
    assert read_uniref(tmp_path / "mapping", WANTED)["uniref50"].to_pylist() == ["UniRef50_Q00001"]
    assert "1 UniRef50 ids are left out" in caplog.text


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"From\tTo\nP00000\tYWHAB\n", "no line has an accession followed by"),
        (b"", "no line has an accession followed by"),
        (b"Q00001\tUniRef50\tUniRef50_Q00001\n", "no UniRef id for any of the 33 accessions"),
        (gzip.compress(DAT)[:-20], "truncated"),
        (gzip.compress(b"A" * (1 << 20)) * 1000, "line 1: the line is longer than the limit"),
    ],
    ids=range(5),
)
def test_bad_files(tmp_path, content, message):
    (tmp_path / "mapping").write_bytes(content)
    with pytest.raises(GrimmError, match=message):
        read_uniref(tmp_path / "mapping", WANTED)
