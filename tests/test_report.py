"""The report, as a file and in Chromium."""

import random
import shutil
from xml.etree import ElementTree

import pytest
from proteins import families, random_sequence, write_table

import grimm

HOSTILE = "<img src=x onerror=alert(1)>{{7*7}}</svg><script>alert(2)</script>&amp"


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("needs Chromium")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser):
    """Open a page offline. It may ask for nothing, log nothing and open no dialog."""
    context, events = browser.new_context(offline=True), []

    def opened(path, width=1200):
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 800})
        page.on(
            "request", lambda request: request.is_navigation_request() or events.append(request)
        )
        for kind in ("console", "pageerror", "dialog"):
            page.on(kind, lambda event: events.append(event))
        page.goto(path.resolve().as_uri())
        return page

    yield opened
    context.close()
    assert not events


@pytest.mark.parametrize("width", [1200, 360])
def test_the_pipeline_s_report_fits_the_window_and_has_the_figures(visit, project, width):
    page = visit(project / "data/reports/r2/ec.html", width)
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.locator("figure svg").count() == 4
    for link in page.locator("nav a").all():
        assert page.locator(link.get_attribute("href")).is_visible()
    version, changes = grimm.load("ec"), grimm.diff("ec_r1", "ec_r2").summary()["proteins"]
    assert version.digest in page.inner_text("#provenance")
    assert f"{changes['added']} added, {changes['removed']} removed" in page.inner_text("#changes")
    sizes = page.locator("#partitions tbody tr").first.locator("td").all_inner_texts()
    assert sizes[:3] == [str(len(version.partition("train", fold))) for fold in (1, 2, 3)]
    assert page.locator("#leakage .tile").count() == 4 and not page.locator(".leak").count()


def test_a_figure_is_saved_as_svg(visit, project):
    page = visit(project / "data/reports/r2/ec.html")
    with page.expect_download() as saving:
        page.click("#curve a")
    root = ElementTree.parse(saving.value.path()).getroot()
    assert saving.value.suggested_filename == "ec_r2_curve.svg"
    assert root.tag == "{http://www.w3.org/2000/svg}svg" and "homology" in "".join(root.itertext())


def test_users_text_stays_text(visit, tmp_path):
    rng, source = random.Random(0), tmp_path / "<b>in.tsv"
    rows = [f"P{n}\t{HOSTILE if n % 2 else 'x' * 300}\t{random_sequence(rng)}" for n in range(20)]
    source.write_text("\n".join(["Entry\tLabels\tSequence", *rows]))
    version = grimm.split(source, credit=HOSTILE)
    model = tmp_path / "<img src=y>.tsv"
    grimm.baseline(version, model)
    page = visit(grimm.report(version, tmp_path / "r.html", predictions=[model]), 360)
    assert not page.locator("img, script").count()
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    for section in ("#partitions", "#provenance"):
        assert HOSTILE in page.inner_text(section)
    assert "<img src=y>" in page.text_content("#curve svg")


def test_a_report_shows_stored_models_and_leaks(cli, project):
    cli("baseline", "published", "-o", "out.tsv")
    cli("evaluate", "out.tsv", "--version", "published", "--name", "my model", "--fold", 2)
    text = (project / cli("report", "published").out.strip()).read_text()
    leaks = grimm.load("published").record.counts.leakage.cluster_in_train
    assert "my model (fold 2): weighted F1" in text
    assert f'<div class="tile leak"><b>{leaks}</b>share a cluster' in text


@pytest.mark.parametrize(
    "recipe",
    [
        {"protocol": "kfold", "labels": "none"},
        {"protocol": "kfold", "folds": 3, "validation_fold": True},
        {"protocol": "random"},
        {"folds": 1, "validation": 0},
    ],
)
def test_any_snapshot_has_a_report(cli, tmp_path, monkeypatch, recipe):
    monkeypatch.chdir(tmp_path)
    version = grimm.split(
        write_table(tmp_path / "p.tsv", families(5, 5, 2, 1)), "snapshot", **recipe
    )
    text = (tmp_path / cli("report", "snapshot", "--previous", "snapshot").out.strip()).read_text()
    assert ("Scores (Table 2)" in text) == (version.record.label_kind == "ec")
    assert "Similarity to train (Table 1)" in text and "are equal" in text
    assert ">nan" not in text and '"nan"' not in text


def test_a_large_version_s_table_1_is_sampled_and_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr("grimm.reporting.contents.ALL_PAIRS_UP_TO", 10)
    monkeypatch.setattr("grimm.reporting.contents.SAMPLE", 16)
    monkeypatch.setattr("grimm.evaluation.table1.FEWEST_SAMPLED", 1)
    version = grimm.split(write_table(tmp_path / "p.tsv", families(9, 9, 2, 1)))
    text = grimm.report(version, tmp_path / "r.html").read_text()
    assert "among a random sample of 16 of the" in text
    assert "Other thresholds are shown for a project" in text
