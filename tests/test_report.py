"""The report, as a file and in Chromium."""

import random
import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest
from proteins import families, mutated, random_sequence, write_table

import grimm
from grimm.reporting.contents import Sibling, gather

MARKUP = '<img src=x><a href="x">{{7*7}}</svg></script><script>alert(2)</script>&amp'
OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("needs Chromium")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=OFFLINE)


@pytest.fixture
def visit(browser):
    """Open a page offline. It may ask for nothing, log nothing and open no dialog."""
    context, events = browser.new_context(offline=True), []
    context.set_default_timeout(120_000)

    def opened(path):
        page = context.new_page()
        page.on("request", lambda r: r.url.startswith(("file:", "data:")) or events.append(r))
        for kind in ("console", "pageerror", "dialog"):
            page.on(kind, lambda event: events.append(event))
        page.goto(path.resolve().as_uri())
        return page

    yield opened
    context.close()
    assert not events


def fits(page, width):
    page.set_viewport_size({"width": width, "height": 800})
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    return page.evaluate("document.documentElement.scrollWidth") <= width


def read(path):
    """The page without its links' data, and its figures by name."""
    text = re.sub(r'"data:[^"]*"', "", path.read_text("utf-8"))
    found = re.findall(r'<figure id="figure_(\w+)">(<svg.*?</svg>)', text)
    return text, {name: ElementTree.fromstring(svg) for name, svg in found}


def symbols(figure):
    """The place of each, and what it says under the pointer."""
    return [
        (
            *map(float, re.match(r"M(\S+) ([\d.-]+)", each.get("d")).groups()),
            "".join(each.itertext()),
        )
        for each in figure.findall("{*}path")
    ]


def test_the_pipeline_s_report_fits_the_window_and_saves_its_figures(visit, project):
    path = project / "data/reports/r2/ec.html"
    page = visit(path)
    assert fits(page, 360) and fits(page, 1200)
    assert page.locator("figure > svg").count() == len(read(path)[1]) >= 6
    for link in page.locator("nav a").all():
        assert page.locator(link.get_attribute("href")).is_visible()
    version, changes = grimm.load("ec"), grimm.diff("ec_r1", "ec_r2").summary()["proteins"]
    assert version.digest in page.inner_text("#provenance")
    assert f"{changes['added']} added, {changes['removed']} removed" in page.inner_text("#changes")
    sizes = page.locator("#partitions tbody tr").first.locator("td").all_inner_texts()
    assert sizes[:3] == [str(len(version.partition("train", fold))) for fold in (1, 2, 3)]
    assert page.locator("#leakage .tile").count() == 4 and not page.locator(".leak").count()

    with page.expect_download() as saving:
        page.click("#curve a")
    root = ElementTree.parse(saving.value.path()).getroot()
    assert saving.value.suggested_filename == "ec_r2_curve.svg"
    assert root.tag == "{http://www.w3.org/2000/svg}svg" and "homology" in "".join(root.itertext())
    assert grimm.report("ec", project / "again.html").read_bytes() == path.read_bytes()


def test_users_text_stays_text(visit, tmp_path):
    rng, source = random.Random(0), tmp_path / "<b>in.tsv"
    rows = [f"P{n}\t{MARKUP if n % 2 else 'x' * 300}\t{random_sequence(rng)}" for n in range(20)]
    source.write_text("\n".join(["Entry\tLabels\tSequence", *rows]))
    version = grimm.split(source, credit=MARKUP)
    model = tmp_path / "<b>y<br>&lt;.tsv"
    grimm.baseline(version, model)
    page = visit(grimm.report(version, tmp_path / "r.html", predictions=[model]))
    assert not page.locator("img, svg a, script").count()
    assert fits(page, 360)
    for section in ("#partitions", "#provenance"):
        assert MARKUP in page.inner_text(section)
    assert "<b>y<br>&lt;" in page.text_content("#curve figure > svg")
    assert MARKUP[:25] in page.text_content("#figure_by_class > svg")


def test_a_report_shows_stored_models_and_leaks(cli, project):
    cli("baseline", "published", "-o", "out.tsv")
    cli("evaluate", "out.tsv", "--version", "published", "--name", "my model", "--fold", 2)
    text, _ = read(project / cli("report", "published").out.strip())
    leaks = grimm.load("published").record.counts.leakage.cluster_in_train
    assert "my model (fold 2): micro F1" in text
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
    text, _ = read(tmp_path / cli("report", "snapshot", "--previous", "snapshot").out.strip())
    assert ("Scores (Table 2)" in text) == (version.record.label_kind == "ec")
    assert "Every pair was compared" in text and "are equal" in text
    assert ">nan" not in text and "heuristic" not in text


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Families whose members are about 60% alike, and loners, with a target of each kind."""
    rng, folder = random.Random(0), tmp_path_factory.mktemp("kinds")
    rows = ["Entry\tClass\tTerms\tHeat\tSequence"]
    for family in range(24):
        ancestor, kind = random_sequence(rng, 90), family % 3
        for member in range(3 if family < 18 else 1):
            target = f"c{kind}\tX:{kind + 1};Y:{family % 2 + 1}\t{family + rng.random():.2f}"
            rows.append(f"P{family}_{member}\t{target}\t{mutated(rng, ancestor, 0.75)}")
    (folder / "p.tsv").write_text("\n".join(rows))
    terms = [
        f"[Term]\nid: {space}:{n}\nname: {space}{n}\nnamespace: {space.lower()}\n"
        + (f"is_a: {space}:0\n" if n else "")
        for space in "XY"
        for n in range(4)
    ]
    (folder / "terms.obo").write_text("format-version: 1.2\n\n" + "\n".join(terms))
    dna = [f"D{n}\tc{n % 2}\t{''.join(rng.choices('ACGT', k=80))}" for n in range(30)]
    (folder / "dna.tsv").write_text("\n".join(["Entry\tClass\tSequence", *dna]))
    return folder


@pytest.mark.parametrize(
    ("file", "options", "shown", "absent", "metric"),
    [
        ("p.tsv", {"labels": "Class"}, "precision_recall by_class support", "target", "MCC"),
        ("p.tsv", {"target": "Heat"}, "predicted_1 target", "support by_class", "Spearman"),
        (
            "p.tsv",
            {"labels": "Terms", "ontology": "terms.obo"},
            "precision_recall_1 precision_recall_2 support",
            "target",
            "micro Fmax",
        ),
        ("dna.tsv", {"labels": "Class"}, "by_class support", "target", "MCC"),
    ],
)
def test_each_kind_of_target_has_its_figures(
    folder, monkeypatch, file, options, shown, absent, metric
):
    monkeypatch.chdir(folder)
    version = grimm.split(file, identity=0.9, protocol="kfold", folds=3, **options)
    text, figures = read(grimm.report(version, "r.html"))
    assert {"identity", "curve", *shown.split()} <= figures.keys()
    assert not figures.keys() & absent.split()
    assert f"homology: {metric}" in text and f"no_skill: {metric}" in text
    assert ("</b>proteins" in text) == (file == "p.tsv")
    for figure in figures.values():
        width, height = float(figure.get("width")), float(figure.get("height"))
        assert all(0 < x < width and 0 < y < height for x, y, _ in symbols(figure))


def test_the_curve_covers_its_data_and_sets_the_unrelated_apart(folder):
    version = grimm.split(folder / "p.tsv", labels="Class", identity=0.9, protocol="kfold")
    curve = grimm.evaluate(grimm.baseline(version), version=version).curve
    figure = read(grimm.report(version, folder / "r.html"))[1]["curve"]
    bins = [each for each in curve.bins if each.pairs]
    texts = [each for each in figure.findall("{*}text") if each.get("text-anchor") == "middle"]
    *edges, no, relative = (each.text for each in texts[:-2])  # the last two are the axes' titles
    assert (no, relative) == ("no", "relative")
    assert float(edges[0]) == pytest.approx(1 - bins[0].identity_up_to) and edges[0] != "0.0"
    assert float(edges[-1]) == pytest.approx(1 - bins[-1].identity_over) and edges[-1] != "1.0"
    points = sorted(each for each in symbols(figure) if each[2].startswith("homology: "))
    scores = [each.score.value for each in (*bins, curve.no_relative)]
    assert [float(hover.split()[1]) for *_, hover in points] == pytest.approx(scores, abs=1e-4)
    assert points[-1][0] > float(texts[len(edges) - 1].get("x"))
    # A tick's text stands 4 pixels under its line.
    height = {e.text: float(e.get("y")) - 4 for e in figure if e.get("text-anchor") == "end"}
    drawn = [(height["0"] - y) / (height["0"] - height["1"]) for _, y, _ in points]
    assert drawn == pytest.approx(scores, abs=0.005)


def test_diversity_shows_the_clusters_of_a_release_s_recipes(folder, monkeypatch):
    options = {"labels": "Class", "clusters": "none", "protocol": "kfold"}
    versions = [grimm.split(folder / "p.tsv", identity=each, **options) for each in (0.9, 0.3)]
    siblings = [Sibling(each.record) for each in versions]
    monkeypatch.setattr(
        "grimm.api.report.gather",
        lambda *given, **named: gather(*given, **named | {"siblings": siblings}),
    )
    figure = read(grimm.report(versions[0], folder / "r.html"))[1]["diversity"]
    hovers = [hover for *_, hover in sorted(symbols(figure)) if hover.startswith("clusters")]
    assert hovers == ["clusters: 24", "clusters: 60"]


def test_a_heuristic_search_and_a_sampled_table_are_called_so(folder, monkeypatch):
    monkeypatch.setattr("grimm.reporting.contents.SAMPLE", 40)
    version = grimm.split(folder / "p.tsv", labels="Class", protocol="kfold", engine="seeded")
    text, _ = read(grimm.report(version, folder / "r.html", search=grimm.Search(engine="seeded")))
    assert "heuristic" in text.partition("<nav>")[0] and "was heuristic" in text
    assert "among a random sample of 40 of the" in text
    assert "Other thresholds are shown for a project" in text


def test_a_snapshot_of_format_1_has_a_report(tmp_path):
    snapshot = Path(__file__).parent / "stored" / "format_1" / "snapshot"
    text, figures = read(grimm.report(snapshot, tmp_path / "r.html"))
    assert "split under an earlier rule" in text and "by_class" in figures
