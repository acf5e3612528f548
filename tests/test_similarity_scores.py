"""One version has one score, wherever it is read from and whichever folds are asked for."""

import pyarrow as pa
import pyarrow.compute as pc
import pytest
from projects import set_params
from proteins import sample, write_table

import grimm
from grimm.similarity import Search, engines, molecule_named
from grimm.similarity.sequences import distinct_sequences


@pytest.mark.parametrize("recipe", [{"identity": 0.3, "clusters": "none"}, {"identity": "none"}])
def test_a_version_has_one_baseline(cli, tmp_path, monkeypatch, recipe):
    proteins = sorted(
        (p for p in sample("sample_1") if len(p.sequence) < 330), key=lambda p: p.labels
    )[:330]
    external = {"other": write_table(tmp_path / "other.tsv", proteins[::11])}
    proteins = [p for number, p in enumerate(proteins) if number % 11]
    root = grimm.init(tmp_path / "project")
    write_table(root / "r1.tsv", proteins[20:])
    write_table(root / "r2.tsv", proteins)
    set_params(
        root,
        releases={
            "r1": {"source": "r1.tsv", "previous": "none"},
            "r2": {"source": "r2.tsv", "previous": "r1"},
        },
        recipes={"ec": {"folds": 2, **recipe}},
        assessed=["ec"],
    )
    # All pairs are just too many for builtin, and those of any one question are not.
    texts = pa.array([p.sequence for p in proteins[20:]])
    work = engines.work(distinct_sequences(texts, molecule_named("protein"))[0])
    monkeypatch.setattr(engines, "BUILTIN_WORK", 0.95 * work)
    monkeypatch.chdir(root)
    for stage in ("release r1", "release r2", "index", "versions", "assess"):
        cli("stage", *stage.split())
    for name in ("ec_r1", "ec_r2"):
        grimm.export(name, tmp_path / name)

    def results(version, earlier, cache):
        monkeypatch.setenv("GRIMM_CACHE", str(tmp_path / cache))
        found = [grimm.nearest(version)]
        for trained_on in (None, earlier):
            settings = {"trained_on": trained_on, "external": external}
            one_fold = grimm.baseline(version, fold=2, **settings)
            found.append(grimm.baseline(version, **settings))
            assert found[-1].filter(pc.field("fold") == 2) == one_fold
        return found

    expected = results("ec_r2", "ec_r1", "project_cache")
    for cache in ("cold", "cold", "project_cache"):
        assert results(tmp_path / "ec_r2", tmp_path / "ec_r1", cache) == expected
    assert results(grimm.load("ec_r2"), grimm.load("ec_r1"), "python") == expected
    assert grimm.nearest("ec_r2", search=Search("seeded")) == expected[0]
    assert grimm.nearest("ec_r2", search=Search("builtin")) != expected[0]
