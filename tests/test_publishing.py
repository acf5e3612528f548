"""Blind challenges, and the page of a whole project."""

import csv
import re
import shutil
from pathlib import Path

import pytest
from projects import file_bytes
from proteins import evolve, random_release, write_table
from test_report import MARKUP, browser, fits, visit  # noqa: F401 (fixtures)

import grimm

STORED = Path(__file__).parent / "stored"


def rows(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file, delimiter="\t"))


def hidden(version, fold):
    tests = [name for name in version.record.partitions if name.startswith("test")]
    return {r["accession"]: r for name in tests for r in version.partition(name, fold).to_pylist()}


def with_names(path, proteins):
    """A table whose column `Name` gives the label away."""
    write_table(path, proteins)
    header, *lines = path.read_text().splitlines()
    named = [f"{line}\tenzyme {p.labels[0]}\t=7" for line, p in zip(lines, proteins, strict=True)]
    path.write_text("\n".join([f"{header}\tName\tpH", *named, ""]))
    return path


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    return with_names(tmp_path_factory.mktemp("blind") / "r1.tsv", random_release(seed=1))


@pytest.fixture(scope="module")
def version(table):
    return grimm.split(table, folds=3)


@pytest.mark.parametrize(
    "options",
    [
        {"validation2": True},
        {"protocol": "kfold", "validation_fold": True},
        {"protocol": "per-label"},
        {"protocol": "random"},
        {"previous": True},
        {"stored": "format_1"},
        {"stored": "format_2"},
    ],
    ids=str,
)
def test_a_challenge_hides_the_test_rows_and_scores_as_the_open_version(
    options, table, version, tmp_path
):
    if "stored" in options:
        source = grimm.load(STORED / options["stored"] / "snapshot")
    elif "previous" in options:
        write_table(tmp_path / "r2.tsv", evolve(random_release(seed=1), seed=2))
        source = grimm.split(tmp_path / "r2.tsv", previous=version)
    else:
        source = grimm.split(table, folds=3, **options)
    grimm.export(source, tmp_path / "c", blind=True, fold=2)
    public, private = tmp_path / "c" / "public", tmp_path / "c" / "private"
    assert grimm.verify(private).faults == []

    words = set(re.split(r"\s", b"".join(file_bytes(public).values()).decode()))
    assert not words & {*source.rows["accession"].to_pylist(), *source.rows["cluster"].to_pylist()}
    test, key, secret = rows(public / "test.tsv"), hidden(grimm.load(private), 1), hidden(source, 2)
    assert list(test[0]) == ["Entry", "Sequence"]
    assert sorted(key[row["Entry"]]["Original ID"] for row in test) == sorted(secret)
    for row in test:
        old = secret[key[row["Entry"]]["Original ID"]]
        assert (row["Sequence"], key[row["Entry"]]["labels"]) == (old["sequence"], old["labels"])
    labelled = {path.stem: rows(path) for path in public.glob("*.tsv") if path.stem != "test"}
    terms = (public / "LICENSE.md").read_text()
    assert f"Licence of the data: {source.record.release.license}." in terms
    assert {"train", "validation"} <= set(labelled)
    for name, found in labelled.items():
        assert len(found[0]) == 4
        assert sorted((row["Sequence"], row["EC number"]) for row in found) == sorted(
            (row["sequence"], ";".join(row["labels"]))
            for row in source.partition(name, 2).to_pylist()
        )
    clusters = {row["Cluster"] for found in labelled.values() for row in found}
    assert clusters == {f"cluster_{n + 1}" for n in range(len(clusters))}

    blind, opened = (
        grimm.evaluate(grimm.baseline(each, fold=fold), version=each, fold=fold, resamples=0)
        for each, fold in ((private, 1), (source, 2))
    )
    assert blind.partitions.keys() == opened.partitions.keys()
    for name in opened.partitions:
        assert blind.value(partition=name) == pytest.approx(opened.value(partition=name))


def test_the_shuffle_cannot_be_repeated_and_mixes_the_partitions(version, tmp_path):
    orders, first = set(), set()
    for number in range(12):
        grimm.export(version, tmp_path / str(number), blind=True)
        test = rows(tmp_path / str(number) / "public" / "test.tsv")
        assert [row["Entry"] for row in test] == sorted(row["Entry"] for row in test)
        orders.add(tuple(row["Sequence"] for row in test))
        test2 = rows(tmp_path / str(number) / "private" / "split_1" / "test2.tsv")
        first.add(tuple(row["Entry"] for row in test2))
    assert len(orders) == 12 and len(first) > 2


def test_a_private_snapshot_leads_back_to_the_input_s_rows(table, version, tmp_path):
    grimm.export(version, tmp_path / "c", blind=True)
    private, given = grimm.load(tmp_path / "c" / "private"), rows(table)
    ids = [given[row]["Entry"] for row in private.indices("test1")]
    assert ids == private.partition("test1")["Original ID"].to_pylist()


def test_only_the_named_columns_are_public(table, tmp_path, cli):
    grimm.split(table, tmp_path / "open", folds=2)
    ran = cli("export", tmp_path / "open", "-o", tmp_path / "c", "--blind", "--columns", "pH")
    assert "only in private/: Name." in ran.err and "can still be looked up" in ran.out
    row = rows(tmp_path / "c" / "public" / "test.tsv")[0]
    assert list(row) == ["Entry", "Sequence", "pH"] and row["pH"] == "'=7"
    assert b"enzyme" not in b"".join(file_bytes(tmp_path / "c" / "public").values())

    before = file_bytes(tmp_path)
    for arguments, cause in [
        (["c", "--blind"], "replaces nothing"),
        (["c", "--blind", "--force"], "takes no"),
        (["d", "--blind", "--format", "fasta"], "takes no"),
        (["d", "--blind", "--fold", 0], "folds 1 to 2, not 0"),
        (["d", "--blind", "--fold", 3], "folds 1 to 2, not 3"),
        (["d", "--blind", "--columns", "Cluster"], "no column 'Cluster'"),
        (["d", "--fold", 1], "need --blind"),
    ]:
        folder, *more = arguments
        assert cause in cli("export", tmp_path / "open", "-o", tmp_path / folder, *more, code=2).err
    assert file_bytes(tmp_path) == before


def test_an_imported_split_of_numbers_warns_of_a_copy_in_train(tmp_path, caplog):
    sequences = list(dict.fromkeys(protein.sequence for protein in random_release(seed=3)))
    for name, numbers in (("train", range(21)), ("test", range(20, 30))):
        lines = [f"{name}{n}\t{n / 4}\t{sequences[n]}\n" for n in numbers]
        (tmp_path / f"{name}.tsv").write_text("".join(["Entry\tTm\tSequence\n", *lines]))
    source = grimm.import_split(
        train=tmp_path / "train.tsv", test=tmp_path / "test.tsv", target="Tm"
    )
    grimm.export(source, tmp_path / "c", blind=True)
    assert "1 test rows have their sequence" in caplog.text
    assert grimm.verify(tmp_path / "c" / "private").faults == []
    assert [row["Tm"] for row in rows(tmp_path / "c" / "public" / "train.tsv")][1] == "0.25"
    assert list(rows(tmp_path / "c" / "public" / "test.tsv")[0]) == ["Entry", "Sequence"]


def test_the_project_s_page_has_the_chain_its_changes_and_the_leaderboards(project, cli, visit):  # noqa: F811
    grimm.evaluate(grimm.baseline("ec", fold=2), version="ec", fold=2, name=MARKUP)
    earlier = grimm.baseline("ec", trained_on="ec_r1")
    grimm.evaluate(earlier, version="ec", trained_on="ec_r1", name="old model")
    grimm.export("ec_r1", project.parent / "c", blind=True)
    assert cli("report").out.strip() == "project.html"
    text = (project / "project.html").read_text()
    assert grimm.report().read_text() == text and str(project.parent) not in text
    assert not any(name in text for name in grimm.load("ec").rows["accession"].to_pylist())

    page = visit(project / "project.html")
    assert page.inner_text("h1") == project.name and not page.query_selector("img, script")
    assert page.inner_text("#recipe-ec .chain").split() == ["r1", "continued", "by", "r2"]
    assert "split afresh" in page.inner_text("#recipe-published .chain")
    assert page.locator("h3:has(.pinned)").all_inner_texts() == ["ec_r1 pinned"]
    assert "No results are stored" in page.inner_text("#version-published_r2")
    old, new = (set(grimm.load(f"ec_{r}").rows["accession"].to_pylist()) for r in ("r1", "r2"))
    newest = page.inner_text("#version-ec_r2")
    assert f"{len(new - old)} added, {len(old - new)} removed" in newest
    assert grimm.load("ec_r2").digest in newest

    boards = page.locator("#version-ec_r2 .pair > div > table")
    headings = [
        each.partition(" on test1")[2] for each in boards.locator("caption").all_inner_texts()
    ]
    assert headings == ["", " · fold 2", " · trained on ec_r1"]
    assert MARKUP in boards.nth(1).inner_text() and "old model" in boards.nth(2).inner_text()
    result = grimm.evaluate(grimm.baseline("ec"), version="ec", store=False)
    score = result.partitions["test1"].metrics[result.metric]
    row = boards.first.locator("tr", has_text="homology")
    assert f"{score.value:.3f} [{score.low:.3f}, {score.high:.3f}]" in row.text_content()
    drawn = re.findall(r'(?:x1|x2|cx)="([\d.]+)%"', row.inner_html())[-3:]
    expected = [100 * each for each in (score.low, score.high, score.value)]
    assert list(map(float, drawn)) == pytest.approx(expected, abs=0.06)
    assert all(fits(page, width) for width in (320, 390, 1100))


def test_the_project_s_page_refuses_what_it_cannot_follow(project, cli, monkeypatch):
    assert "name a version" in cli("report", "--previous", "ec_r1", code=2).err
    assert "is not a report" in cli("report", "-o", "params.yaml", code=2).err
    monkeypatch.chdir(project.parent)
    assert "not in a GRIMM project" in cli("report", code=2).err
    assert cli("report", "--project", project, "--json").json == {"report": "project.html"}


@pytest.mark.parametrize("release", ["format_1", "format_2"])
def test_a_project_of_an_earlier_release_has_a_page(release, tmp_path):
    shutil.unpack_archive(STORED / release / "project.tar.gz", tmp_path, filter="data")
    root = min(tmp_path.rglob("params.yaml")).parent
    text = grimm.report(output=tmp_path / "page.html", project=root).read_text()
    assert all(each["digest"] in text for each in grimm.versions(project=root))
    assert "homology</div>" in text
