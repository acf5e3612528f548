"""`grimm filter`, judged by another aligner."""

import csv
import gzip
import io
import lzma
import random
import subprocess
import sys

import pytest
from judge import other_strand, related_pairs

import grimm
from grimm.similarity import filtering
from grimm.sources import corpus as reader

AMINO_ACIDS = "ACDEFGHIKLMNPQRSTVWY"


def drawn(seed, letters=AMINO_ACIDS):
    """A test set, and a corpus of its relatives at every distance and of strangers."""
    rng = random.Random(seed)

    def new():
        return "".join(rng.choices(letters, k=rng.randint(60, 260)))

    def changed(text):
        share = rng.uniform(0, 0.9)
        return "".join(rng.choice(letters) if rng.random() < share else each for each in text)

    test = {f"t{n}": new() for n in range(12)} | {"peptide": letters[:4]}
    texts = [changed(each) for each in list(test.values())[:12] * 5] + [new() for _ in range(30)]
    texts += [test["t0"], test["t0"], test["t1"][10:50], letters[:4]]
    rng.shuffle(texts)
    return test, {f"c{n}": text for n, text in enumerate(texts)}


TEST, CORPUS = drawn(1)
JUDGED = related_pairs(TEST | CORPUS)


def linked(threshold, test=TEST, judged=JUDGED):
    return {
        a for (a, b), value in judged.items() if a[0] == "c" and b in test and value > threshold
    }


def fasta(records):
    return "".join(f">{name}\n{text}\n" for name, text in records.items())


def listed(path):
    return list(csv.DictReader(path.read_text().splitlines(), delimiter="\t"))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """Small batches and blocks, so that every test crosses their ends."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(reader, "BATCH_BYTES", 8000)
    monkeypatch.setattr(filtering, "LARGEST_BLOCK", 2500)
    (tmp_path / "test.fasta").write_text(fasta(TEST))
    (tmp_path / "corpus.fasta").write_text(fasta(CORPUS))
    return tmp_path


@pytest.mark.parametrize(
    ("engine", "threshold"), [("builtin", 0.3), ("builtin", 0.7), ("seeded", 0.5)]
)
def test_exactly_the_linked_records_are_removed_and_listed(cli, folder, engine, threshold):
    ran = cli(
        *("filter", "corpus.fasta", "--against", "test.fasta", "-o", "out.fasta"),
        *("--identity", threshold, "--removed", "removed.tsv", "--engine", engine),
    )
    gone = linked(threshold)
    assert 10 < len(gone) < 70
    assert (folder / "out.fasta").read_text() == fasta(
        {name: text for name, text in CORPUS.items() if name not in gone}
    )
    rows = listed(folder / "removed.tsv")
    assert [row["id"] for row in rows] == [name for name in CORPUS if name in gone]
    for row in rows:
        # The judge may take another of two alignments with the best score.
        assert 0 <= float(row["identity"]) - JUDGED[row["id"], row["match"]] < 0.02
        assert int(row["line"]) == 2 * int(row["id"][1:]) + 1
    assert ("exhaustive" if engine == "builtin" else "heuristic") in ran.out


def test_nucleotides_are_removed_on_either_strand(folder):
    test, corpus = drawn(2, "ACGT")
    corpus = {name: other_strand(text) for name, text in corpus.items()}
    (folder / "test.fasta").write_text(fasta(test))
    (folder / "corpus.fasta").write_text(fasta(corpus))
    grimm.filter("corpus.fasta", "out", against="test.fasta", identity=0.8, removed="removed")
    gone = linked(0.8, test, related_pairs(test | corpus, "nucleotide"))
    assert len(gone) > 5
    assert {row["id"] for row in listed(folder / "removed")} == gone


LAYOUTS = {
    "wrapped": (
        "\ufeff; a note\r\n",
        lambda name, text: f">{name} é x=1\r\n{text[:37].lower()}\r\n{text[37:]}*\r\n\r\n",
    ),
    "old mac": ("", lambda name, text: f">{name}\r{text}\r"),
    "quoted": (
        "# made by hand\nEntry,note,Sequence\r\n",
        lambda name, text: f'{name},"a ""b"",\nc", {text}\r\n',
    ),
    "no ids": ("seq\tvalue\n", lambda _, text: f'{text}\t5" 1.50\n'),
    "of R": ('"id" "sequence"\n', lambda name, text: f'"7" "{name}" "{text}"\n'),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_kept_records_keep_their_bytes(folder, layout):
    start, record = LAYOUTS[layout]

    def written(without):
        kept = (record(*each) for each in CORPUS.items() if each[0] not in without)
        return (start + "".join(kept) + record("empty", "")).rstrip("\r\n").encode()

    (folder / "in.gz").write_bytes(gzip.compress(written(())))
    done = grimm.filter("in.gz", "out.xz", against="test.fasta")
    assert lzma.decompress((folder / "out.xz").read_bytes()) == written(linked(0.5))
    assert (done.records, done.removed, done.without_sequence) == (95, len(linked(0.5)), 1)


def test_a_spreadsheet_s_empty_rows_stay(folder):
    (folder / "in.csv").write_text(TABLE + ",\n" * 300)
    done = grimm.filter("in.csv", "out.csv", against="test.fasta")
    assert (done.records, done.removed) == (len(CORPUS), len(linked(0.5)))
    assert (folder / "out.csv").read_text().endswith(",\n" * 300)


def test_a_pipe_is_read_and_a_small_corpus_is_searched_exhaustively(folder):
    command = [sys.executable, "-m", "grimm", "filter", "-", "--against", "test.fasta", "-o", "out"]
    given = gzip.compress(fasta(CORPUS).encode())
    ran = subprocess.run(command, input=given, capture_output=True, check=True)
    assert b"exhaustive" in ran.stdout
    assert (folder / "out").read_text().count(">") == len(CORPUS) - len(linked(0.5))


def test_a_version_gives_its_held_out_rows_and_its_bound(cli, folder):
    version = grimm.split("test.fasta", "split", protocol="kfold", identity=0.7)
    held = TEST.keys() - version.partition("train", 2)["accession"].to_pylist()
    given = "filter", "corpus.fasta", "--against", "split", "--json"
    assert cli(*given, "-o", "all").json["removed"] == len(linked(0.7))
    cli(*given, "-o", "one", "--fold", 2, "--removed", "removed")
    assert {row["id"] for row in listed(folder / "removed")} == linked(0.7, held) != linked(0.7)
    assert "folds 1 to" in cli(*given, "-o", "none", "--fold", 0, code=2).err
    assert "would change the input" in cli(*given, "-o", "split/more", code=2).err


def test_a_filter_says_that_it_keeps_the_homologs_that_a_version_parts(cli, folder):
    pytest.importorskip("pyhmmer")
    grimm.split("test.fasta", "split", protocol="kfold", folds=2, homologs=True)
    assert "goes by identity" in cli("filter", "corpus.fasta", "--against", "split", "-o", "o").err


def test_dask_and_threads_change_nothing(folder):
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "processes": False}
    with distributed.LocalCluster(n_workers=2, protocol="tcp://", **options) as cluster:
        remote = grimm.Search(scheduler=cluster.scheduler_address)
        for name, search in (("a", grimm.Search(threads=1)), ("b", remote)):
            grimm.filter(
                "corpus.fasta", name, against="test.fasta", removed=f"{name}.tsv", search=search
            )
        assert cluster.scheduler.n_tasks > 3
    for end in ("", ".tsv"):
        assert (folder / f"a{end}").read_bytes() == (folder / f"b{end}").read_bytes()


def labelled(records, seed):
    rng = random.Random(seed)
    rows = (f"{name},1.1.1.{rng.randint(1, 60)},{text}\n" for name, text in records.items())
    return "Entry,EC number,Sequence\n" + "".join(rows)


@pytest.mark.parametrize("engine", ["builtin", "seeded"])
def test_a_streamed_audit_is_that_of_the_whole_file(folder, monkeypatch, engine):
    twins = {"t3": CORPUS["c0"], "a_twin": CORPUS["c80"], "z_twin": CORPUS["c1"], "none": ""}
    (folder / "train.csv").write_text(labelled(CORPUS | twins, 1))
    (folder / "test.csv").write_text(labelled(TEST | {"c1": CORPUS["c80"][3:]}, 2))
    given = {"test": "test.csv", "max_identity": 0.9, "search": grimm.Search(engine)}
    whole = grimm.audit(train="train.csv", **given)
    assert whole.shared_accessions == whole.identical_sequences == 2 and whole.unseen_labels
    monkeypatch.setattr(reader, "LARGE_BYTES", 10_000)
    monkeypatch.setattr("grimm.api.audit._read_sides", None)
    assert grimm.audit(train="train.csv", **given) == whole
    piped = io.BytesIO((folder / "train.csv").read_bytes())
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(piped))
    assert grimm.audit(train="-", **given) == whole


def test_a_large_train_file_that_cannot_be_streamed_is_read_whole(monkeypatch):
    whole = grimm.audit(train="corpus.fasta", test="test.fasta")
    monkeypatch.setattr(reader, "LARGE_BYTES", 10_000)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(fasta(CORPUS).encode("utf-16"))))
    assert grimm.audit(train="-", test="test.fasta") == whole


TABLE = "Entry,Sequence\n" + "".join(f"{name},{text}\n" for name, text in CORPUS.items())


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (f"{fasta(CORPUS)}>bad\nMK7V\n".encode(), "line 189: '7' at position 3"),
        (f"{TABLE}bad,MKV,1\n".encode(), "line 96: 3 cells"),
        (f'{TABLE}bad,"MKV\nhidden,{TEST["t0"]}\n'.encode(), "line 96: a quote opens"),
        (f"above,{TEST['t0']}\n{TABLE}".encode(), "line 1: a row above the header"),
        (gzip.compress(fasta(CORPUS).encode())[:-30], "truncated"),
        (TABLE.encode("utf-16"), "not FASTA or a delimited table"),
        (b'{"sequence": "MKV"}\n', "not FASTA or a delimited table"),
        (b">a\n" + b"ACGT" * 20, "holds nucleotide sequences"),
        (b"Entry,Sequence\n", "no rows"),
        (b"", "empty"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_bad_input_is_named_and_nothing_is_written(cli, folder, content, message):
    (folder / "corpus.fasta").write_bytes(content)
    (folder / "out").write_text("earlier")
    given = "corpus.fasta", "--against", "test.fasta", "-o", "out", "--removed", "list", "--force"
    assert message in cli("filter", *given, code=2).err
    assert {each.name for each in folder.iterdir()} == {"corpus.fasta", "test.fasta", "out"}
    assert (folder / "out").read_text() == "earlier"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-o corpus.fasta --force", "would change the input"),
        ("-o alias --force", "would change the input"),
        ("-o out --removed test.fasta --force", "would change the input"),
        ("-o out --removed ./out", "the same file"),
        ("-o other", "--force"),
        ("-o out.parquet", "the output is text"),
        ("-o out --identity none", "needs a bound"),
        ("-o out --fold 1", "go with a version"),
        ("-o out --sequence absent", "no 'absent' column"),
    ],
)
def test_bad_options_change_no_file(cli, folder, options, message):
    (folder / "alias").symlink_to("corpus.fasta")
    (folder / "other").write_text("mine")
    before = {each: each.read_bytes() for each in folder.iterdir()}
    ran = cli("filter", "corpus.fasta", "--against", "test.fasta", *options.split(), code=2)
    assert message in ran.err
    assert {each: each.read_bytes() for each in folder.iterdir()} == before


def test_a_version_of_pairs_is_refused(cli, folder):
    texts = list(CORPUS.values())
    rows = "".join(f"{n},{texts[n]},{texts[n + 47]}\n" for n in range(47))
    (folder / "pairs.csv").write_text(f"Entry,a,b\n{rows}")
    grimm.split("pairs.csv", "pairs", sequence=["a", "b"], protocol="kfold", folds=2)
    ran = cli("filter", "corpus.fasta", "--against", "pairs", "-o", "out", code=2)
    assert "does not bound one sequence in each row" in ran.err


# Of Swiss-Prot 2014_01. C0RHL3 and P32459 have six gaps in 186 columns.
LYASES = (
    (
        "MQIETLTVEPLTKEAFAPFGDVIEVEGAQLRLINNGTTERYHDLARVEAAGTQTRALINIFRGQSFAAPIDIMMMERHPFGSQAFIPL"
        "NGRPFLVVVAEDAGAGPARPRAFLARGDQGVNYLRNIWHHPLLALEQKSDFLVVDRAGREDNLEEYFFSDYAYRIETTQTA"
    ),
    (
        "MVTVVAETLTKESFEEYGTIISPDEEISRMQNLEKGANQGTAIKLLQVSQVENKSTSKVPNWNLFRCFPQPHLNRVFTQGSNQAISHS"
        "IKVLEKHPCSTQTFVPMGRTSAEVAYLVVVAKEIGNKPDLSTLRAFTCLGNQAVTYGLGTWHAPMIVLGKEEHLDFSVLIYESLDPDR"
        "PEKDCVEEHYSDGDVCIII"
    ),
)
# B8J468 and A8LCM4 are 36% identical, but no stretch around a seed has the score that a split asks.
KINASES = (
    (
        "MQPELLLFDIGNTSIKIGLAHERQVVTSYTLRTDAGQTADDLGLKLATLLGHAGVTPQSLRACVASSVVPGFDPLLREAVARYVDCPL"
        "YRVGADLSVPLENRYERPAEVGADRLVGAYAARRLYPEFPGLLVVDFGTAVTIDCVNGNAYMGGLIFPGPRTALSALSREAAKLPRVN"
        "LDVRADEPTPGRSTATSIQHGLVFGFACMVEGLAQRLKRQLPGPARVLGTGGFAASIARVSPVFDHVLPALLLEGLRRLYYEERTAF"
    ),
    (
        "MLLTIDVGNTNTVLGVFDGDQLANSWRVRTDPRATADELGWLYRGLLGDHPIGGVSVCSTVPAALREIRRMVSRTFPAMPTVVVEPGT"
        "RTGVPILIDNPKEAGADRIMNTLAAHHLYGGPAIVVDFGTATNIDVVSARGEFLGGAFAPGIEVALDALASRAAQLRNVELTTPRSVI"
        "GKSTVEALQSGMIYGVVGQVDALVRRIRAELGTPATTIATGGLAPLVIKESETLDNHEPHLTLIGLRLVFEKNTEPR"
    ),
)


@pytest.mark.parametrize(("first", "second"), [LYASES, KINASES], ids=["lyases", "kinases"])
def test_seeded_finds_distant_relatives_with_gaps(folder, first, second):
    assert related_pairs({"a": first, "b": second})["a", "b"] > 0.3
    (folder / "test.fasta").write_text(fasta({"a": first}))
    (folder / "corpus.fasta").write_text(fasta({"b": second}))
    search = grimm.Search("seeded")
    done = grimm.filter("corpus.fasta", "out", against="test.fasta", identity=0.3, search=search)
    assert done.removed == 1
