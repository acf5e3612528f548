"""Files as users save them give the clean result, or one message that names the cause."""

import gzip
import io
import json
import random
import shutil
import subprocess
import sys
import zipfile

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from grimm.schemas.recipe import Recipe
from projects import file_bytes
from proteins import families, random_release, write_table

import grimm
from grimm.sources.header import NoHeader, NoRows
from grimm.sources.release import read_release
from grimm.splitting.selection import select

PROTEINS = random_release(5)[:40]
HEADER = ["Entry", "EC number", "Cluster", "Sequence"]
ROWS = [[p.accession, ";".join(p.labels), p.cluster, p.sequence] for p in PROTEINS]


def text(rows=ROWS, header=HEADER, separator="\t", end="\n"):
    return "".join(separator.join(row) + end for row in [header, *rows])


def changed(column, change):
    return [[change(cell) if n == column else cell for n, cell in enumerate(row)] for row in ROWS]


def quoted(rows):
    return [[f'"{cell}"' for cell in row] for row in rows]


def fasta(width=60):
    def wrapped(sequence):
        return "\n".join(sequence[at : at + width] for at in range(0, len(sequence), width))

    return "".join(f">sp|{row[0]}|X_Y a name\n{wrapped(row[3])}\n\n" for row in ROWS)


def zipped(**members):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return packed.getvalue()


def as_r_writes(separator):
    numbered = [[str(n), *row] for n, row in enumerate(ROWS, 1)]
    return text(quoted(numbered), quoted([HEADER])[0], separator)


def digest(path, **settings):
    return grimm.split(path, identity=None, **settings).digest


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return digest(write_table(tmp_path_factory.mktemp("clean") / "in.tsv", PROTEINS))


@pytest.fixture
def save(tmp_path):
    def write(content, name="g[1].csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return write


VARIANTS = {
    "commas": text(separator=","),
    "semicolons": text(quoted(ROWS), separator=";"),
    "Windows": ("\ufeff" + text(end="\r\n")).encode(),
    "Excel's CSV": text([[*row, "Café € 5 µM"] for row in ROWS], [*HEADER, "Note"]).encode(
        "cp1252"
    ),
    "R's write.table": as_r_writes(" "),
    "R's write.table with tabs": as_r_writes("\t"),
    "ids as R's row names": text(quoted(ROWS), quoted([HEADER[1:]])[0]),
    "a separator ends each row": text([[*row, ""] for row in ROWS]),
    "zipped on a Mac": zipped(**{"d/in.tsv": text(), "__MACOSX/d/._in.tsv": "x"}),
    "JSON Lines": "".join(json.dumps(dict(zip(HEADER, p, strict=True))) + "\n" for p in PROTEINS),
    "JSON": json.dumps([dict(zip(HEADER, row, strict=True)) for row in ROWS], indent=1),
    "FASTA with fields": "".join(f">{a} EC={e} cluster={c}\n{s}\n" for a, e, c, s in ROWS),
    "aligned FASTA": "".join(
        f">{a}|EC={e}|cluster={c}\n--{s[:9]}..{s[9:]}-\n" for a, e, c, s in ROWS
    ),
    "old Mac": text(end="\r"),
    "UTF-16": text(end="\r\n").encode("utf-16"),
    "UTF-32": text().encode("utf-32"),
    "gzip without the suffix": gzip.compress(text().encode()),
    "title": "My proteins,,\nExported by ID\n\n" + text(separator=","),
    "empty rows": text(end="\n\n \n\t\t\t\n"),
    "no last line end": text().rstrip(),
    "header case": text(header=["ENTRY", " ec_Number ", "cluster", "sequence"]),
    "other spellings": text(header=["accession", "EC", "UniRef50", "protein_sequence"]),
    "ECs under Label": text(
        [[a, f"{e};1.1.-.-", c, s] for a, e, c, s in ROWS], ["ID", "Label", *HEADER[2:]]
    ),
    "row numbers": text([[str(n), *row] for n, row in enumerate(ROWS)], ["", *HEADER]),
    "joined with cat": text(ROWS[:9]) + text(ROWS[9:]),
    "stray spaces": text([[f" {cell} " for cell in row] for row in ROWS]),
    "lower case and star": text(changed(3, lambda s: s.lower() + "*")),
    "wrapped": text(quoted(changed(3, lambda s: f"{s[:10]} {s[10:30]}\n{s[30:]}")), separator=","),
    "EC prefixes": text(changed(1, lambda ec: "EC:" + ec.replace(";", ", ec "))),
    "partial ECs": text(changed(1, lambda ec: f"3.4.-.-; {ec};")),
    "UniProt ids": text(changed(0, lambda name: f"sp|{name}|NAME_HUMAN")),
    "a row per EC": text([[a, ec, c, s] for a, e, c, s in ROWS * 2 for ec in e.split(";")]),
    "UniRef50 before Cluster": text(
        [[*row, "x"] for row in ROWS], [*HEADER[:2], "UniRef50", "Sequence", "Cluster"]
    ),
    "UniProt's quotes": text([[*row, '"U1; A.1; -.";"U2";'] for row in ROWS], [*HEADER, "EMBL"]),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_a_variant_gives_the_clean_result(save, clean, name):
    assert digest(save(VARIANTS[name])) == clean


def test_a_file_that_a_browser_unpacked_may_still_be_named_gz(save, clean):
    assert digest(save(text(), "in.tsv.gz")) == clean


def test_parquet_and_excel_give_the_clean_result(tmp_path, clean):
    columns = dict(zip(HEADER, zip(*PROTEINS, strict=True), strict=True))
    pq.write_table(pa.table(columns), tmp_path / "in.parquet")
    book = openpyxl.Workbook()
    book.active.append(["Notes on this workbook"])
    sheet = book.create_sheet("proteins")
    numbers = {row[2]: number for number, row in enumerate(ROWS)}
    for row in [["Table S1"], [], HEADER, *changed(2, numbers.get)]:
        sheet.append(row)
    book.save(tmp_path / "in.xlsx")
    assert digest(tmp_path / "in.parquet") == digest(tmp_path / "in.xlsx") == clean


CLUSTER_FILES = {
    "MMseqs2": "".join(f"{c}\t{a}\n" for a, _, c, _ in ROWS),
    "title and trailing tabs": "Clusters, run 3\n\n"
    + "".join(f"{c}\t{a}\t\n" for a, _, c, _ in ROWS),
    "member first": "".join(f"{a},{c}\n" for a, _, c, _ in ROWS),
    "with a header": text([[a, c] for a, _, c, _ in ROWS], ["From", "To"]),
    "CD-HIT": "".join(
        f">Cluster {number}\n"
        + "".join(f"0\t70aa, >sp|{a}|TRUNC... at 99%\n" for a, _, c, _ in ROWS if c == cluster)
        for number, cluster in enumerate(sorted({row[2] for row in ROWS}))
    ),
}
LABEL_FILES = {
    "table": text([row[:2] for row in ROWS], HEADER[:2]),
    "no header": "".join(f"{a}\t{ec}\n" for a, ecs, _, _ in ROWS for ec in ecs.split(";")),
    "any column name": text([row[:2] for row in ROWS], ["id", "function"], ","),
}


@pytest.mark.parametrize("clusters", CLUSTER_FILES)
@pytest.mark.parametrize("labels", LABEL_FILES)
def test_fasta_with_label_and_cluster_files(save, clean, labels, clusters):
    files = {
        "labels": save(LABEL_FILES[labels], "l"),
        "clusters": save(CLUSTER_FILES[clusters], "c"),
    }
    assert digest(save(fasta(), "in.fasta"), **files) == clean


@pytest.mark.parametrize(
    ("column", "cell", "labels"),
    [
        ("GO", "GO:0000001, GO:0000002|GO:0000003", ["GO:0000001", "GO:0000002", "GO:0000003"]),
        ("My Family", "a, b; c", ["a, b", "c"]),
        ("CATH", "3.40.50.720;3.40", ["3.40", "3.40.50.720"]),
    ],
)
def test_labels_need_not_be_ec_numbers(save, column, cell, labels):
    rows = [*([*row, cell] for row in ROWS), ["unlabelled", "", "c", "MKW", "NA"]]
    version = grimm.split(save(text(rows, [*HEADER, column])), labels=column.lower(), identity=None)
    assert version.proteins["labels"][0].as_py() == labels
    assert (version.record.label_kind, version.record.counts.dropped) == ("other", {"no label": 1})


def test_a_label_file_leaves_the_tables_clusters_alone(save, clean):
    labels = save(text([[a, ec, "one"] for a, ec, _, _ in ROWS], HEADER[:3]), "labels.tsv")
    assert digest(save(text()), labels=labels) == clean


def test_an_accent_is_the_same_however_it_is_encoded(save):
    labels = save("id,Label\n\u00e9,caf\u00e9\nb,cafe\u0301\n", "labels.csv")
    version = grimm.split(save(">e\u0301\nMKW\n>b\nDEH\n"), labels=labels)
    assert (version.record.counts.proteins, version.record.counts.labels) == (2, 1)


def test_every_dropped_row_is_counted_with_its_line(save):
    extra = [
        ["partial", "1.1.-.-", "c", "MKW"],
        ["preliminary", "3.5.1.n3", "c", "MKW"],
        ["obsolete", "1.1.1.1", "c", "NA"],
        [ROWS[0][0], "9.9.9.9", *ROWS[0][2:]],
    ]
    version = grimm.split(save("title\n" + text(extra + ROWS)), identity=None)
    assert [tuple(row.values()) for row in version.dropped.to_pylist()] == [
        ("partial", 3, "no complete EC number"),
        ("obsolete", 5, "no sequence"),
        (ROWS[0][0], 7, "repeats an accession; merged"),
    ]
    labels = {row["accession"]: row["labels"] for row in version.proteins.to_pylist()}
    assert labels["preliminary"] == ["3.5.1.n3"]
    assert labels[ROWS[0][0]] == [*PROTEINS[0].labels, "9.9.9.9"]


def with_row(*cells):
    return text([*ROWS[:3], list(cells), *ROWS[3:]])


FAULTS = {
    "the file is empty": "\n \n",
    "g[1].csv: the file is empty": "",
    "no rows below the header": text([]),
    "line 1: no 'Sequence' column; the header has: Entry, EC number": text([], HEADER[:2]),
    "no 'EC number' column": text([[a, s] for a, _, _, s in ROWS], HEADER[::3]),
    "no protein is left after filtering (40 with no complete EC": text(
        changed(1, lambda _: "1.-.-.-")
    ),
    "the compressed file is truncated": gzip.compress(text().encode())[:-200],
    "line 5: '4' at position 3 of the sequence": with_row("x", "1.1.1.1", "c", "MK4W"),
    "line 5: '*' at position 3": with_row("x", "1.1.1.1", "c", "MK*W"),
    "line 5: the sequence is DNA": with_row("x", "1.1.1.1", "c", "atggcgtaa" * 5),
    "line 5: '01/01/2001' is not an EC number. A spreadsheet": with_row(
        "x", "01/01/2001", "c", "MK"
    ),
    "line 5: '1.111.111' is not an EC number. A spreadsheet": with_row("x", "1.111.111", "c", "MK"),
    "line 5: '36892' is not an EC number. A spreadsheet": with_row("x", "36892", "c", "MK"),
    "line 5: 'kinase' is not an EC number": with_row("x", "kinase", "c", "MK"),
    "line 5: the sequence ends in the word 'partial'": with_row(
        "x", "", "c", "MKWVTFISLLF partial"
    ),
    "must hold one file, but holds a, b": zipped(a=text(), b=text()),
    "line 2: not JSON Lines": '{"Entry": "x"}\n{"Entry": \n',
    "lines are empty": gzip.compress(text().encode() + b"\n" * 3_000_000),
    "line 5: the accession is empty": with_row("", "1.1.1.1", "c", "MK"),
    f"line 5: {ROWS[0][0]} has another sequence on line 2": with_row(*ROWS[0][:3], "MK"),
    "line 5: 3 cells where 4 are expected": with_row("x", "1.1.1.1", "MK"),
    "line 5: the accession '=1+1' would run as a formula": with_row("=1+1", "1.1.1.1", "c", "MK"),
    "line 5: '@SUM(A1)' would run as a formula": with_row("x", "1.1.1.1", "@SUM(A1)", "MK"),
    "line 5: a quote opens here": with_row("x", "1.1.1.1", "c", '"MK'),
    "line 5: the sequence is longer than the limit": with_row("x", "1.1.1.1", "c", "M" * 100_001),
    "line 1: two columns are named": text([[*row, "MK"] for row in ROWS], [*HEADER, "Sequence"]),
}


@pytest.fixture(scope="module")
def earlier(tmp_path_factory):
    folder = tmp_path_factory.mktemp("earlier")
    grimm.split(write_table(folder / "good.tsv", families(3)), folder / "out", identity=None)
    return folder / "out"


@pytest.mark.parametrize("message", FAULTS)
def test_a_fault_is_named_and_earlier_output_stays(cli, save, earlier, tmp_path, message):
    out = shutil.copytree(earlier, tmp_path / "out")
    ran = cli("split", save(FAULTS[message]), "-o", out, "--identity", "none", code=2)
    assert "g[1].csv" in ran.err
    assert message in ran.err
    *roles, error = ran.err.splitlines()
    assert not ran.out and error.startswith("error: ") and len(roles) <= 1
    assert file_bytes(out) == file_bytes(earlier)


def test_a_side_file_that_matches_nothing_is_refused(cli, save, tmp_path):
    clusters = save("x\ty\nx\tx\n", "clusters.tsv")
    ran = cli("split", save(text()), "--clusters", clusters, "-o", tmp_path / "out", code=2)
    assert "clusters.tsv: none of its accessions" in ran.err


@pytest.mark.parametrize(
    ("filler", "message"), [(b"A", "longer than the limit"), (b"\n", "size limit")]
)
def test_a_decompression_bomb_is_refused_under_a_memory_cap(save, tmp_path, filler, message):
    resource = pytest.importorskip("resource")
    bomb = save(gzip.compress(text().encode()) + gzip.compress(filler * (1 << 24)) * 300, "bomb.gz")
    done = subprocess.run(
        [sys.executable, "-m", "grimm", "split", bomb, "-o", tmp_path / "out"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (3 << 30,) * 2),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 2
    assert message in done.stderr


def damaged(rng, content):
    data = bytearray(content if isinstance(content, bytes) else content.encode())
    for _ in range(rng.randint(1, 4)):
        at = rng.randrange(len(data) + 1) if rng.random() < 0.7 else rng.randrange(40)
        insert = rng.choice([b"", b'"', b"\n", b"\t", b",", b";", b">", b"\0", b"\xff", b"|", b" "])
        data[at : at + rng.choice([0, 1, 5, 100, 10_000])] = insert
    return bytes(data)


def test_damaged_files_give_a_result_or_a_message(save):
    rng, outcomes = random.Random(0), set()
    good = {
        "proteins": fasta(),
        "labels": LABEL_FILES["table"],
        "clusters": CLUSTER_FILES["MMseqs2"],
    }
    pools = {
        "proteins": [fasta()] * 5 + list(VARIANTS.values()),
        "labels": list(LABEL_FILES.values()),
        "clusters": list(CLUSTER_FILES.values()),
    }
    for _ in range(200):
        role = rng.choice(list(pools))
        contents = good | {role: damaged(rng, rng.choice(pools[role]))}
        try:
            select(read_release("r", {n: save(c, n) for n, c in contents.items()}), Recipe())
            outcomes.add("result")
        except grimm.GrimmError as error:
            outcomes.add(type(error))
    assert outcomes - {NoHeader, NoRows} == {"result", grimm.GrimmError}
