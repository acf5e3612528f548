"""`grimm verify` as a second opinion on the bound."""

import json
import random
from dataclasses import replace

import pytest
from proteins import Protein, families, mutated, write_table

import grimm
from grimm.snapshot import bound
from grimm.splitting import build


@pytest.fixture
def blind_split(tmp_path, monkeypatch):
    """Split with a search that finds no link, as a faulty engine or a poisoned cache would."""
    single_linkage = build.single_linkage

    def blind(*arguments, **keywords):
        linkage = single_linkage(*arguments, **keywords)
        return replace(linkage, links=linkage.links[:0])

    def run(proteins, name="out", **settings):
        with monkeypatch.context() as patch:
            patch.setattr(build, "single_linkage", blind)
            table = write_table(tmp_path / "in.tsv", proteins)
            grimm.split(table, tmp_path / name, **{"protocol": "kfold", **settings})
        return tmp_path / name

    return run


def relatives(proteins, labels=None):
    rng = random.Random(5)
    return [
        Protein(f"r{n}", labels or p.labels, f"r{n}", mutated(rng, p.sequence, 0.85))
        for n, p in enumerate(proteins)
    ]


@pytest.mark.parametrize(
    ("options", "method"),
    [([], "exhaustive"), (["--sample", "0"], "heuristic"), (["--engine", "seeded"], "heuristic")],
)
def test_verify_finds_what_the_splitter_missed(cli, blind_split, options, method):
    snapshot = blind_split(families(5) + relatives(families(5)))
    verdict = cli("verify", snapshot, "--json", *options, code=1).json
    assert verdict["bound"]["method"] == method
    assert 1 <= verdict["bound"]["pairs_above"] <= 5
    assert "linked proteins lie in two partitions" in verdict["faults"][0]


def test_the_sample_finds_what_the_heuristic_search_misses_too(blind_split, monkeypatch):
    crossing_links = bound.crossing_links

    def blind_unless_exhaustive(*arguments, exhaustive, **keywords):
        links, engine = crossing_links(*arguments, exhaustive=True, **keywords)
        return links if exhaustive else links[:0], replace(engine, exhaustive=exhaustive)

    snapshot = blind_split(families(5) + relatives(families(5)))
    monkeypatch.setattr(bound, "crossing_links", blind_unless_exhaustive)
    assert grimm.verify(snapshot, sample=0).ok
    assert not grimm.verify(snapshot, sample=9).ok


def test_the_verdict_says_how_it_checked_and_what_it_rules_out(cli, blind_split, monkeypatch):
    snapshot = blind_split(families(40))
    assert "0.5 holds: every pair across partitions was aligned" in cli("verify", snapshot).out
    said = cli("verify", snapshot, "--sample", "29").out
    assert "A heuristic search (seeded) found no pair" in said
    assert "with 95% confidence, under 9.82% of all held-out" in said
    assert "holds" not in said
    assert cli("verify", snapshot, "--no-align", "--json").json["bound"]["method"] == "none"
    monkeypatch.setattr(bound, "EXHAUSTIVE_SECONDS", 0)
    assert grimm.verify(snapshot).bound.method == "heuristic"
    assert grimm.verify(snapshot, engine="builtin").bound.method == "exhaustive"


def test_verify_aligns_with_what_earlier_versions_trained_on(blind_split):
    first = blind_split(families(10), "first")
    second = blind_split(relatives(families(10)), previous=first, seed=1)
    assert "in an earlier version's train" in grimm.verify(second).faults[0]


def test_per_label_promises_nothing_across_labels(blind_split):
    proteins = families(10) + relatives(families(10), labels=("2.2.2.2",))
    assert grimm.verify(blind_split(proteins, protocol="per-label", identity=0.5)).ok


@pytest.mark.parametrize(
    ("length", "padding", "last_unaware"), [(11, 0, 1), (60, 140, 2), (60, 0, 0)]
)
def test_a_snapshot_is_held_to_the_rule_that_it_states(blind_split, length, padding, last_unaware):
    cores = [p.sequence[1 : 1 + length] + "X" * padding for p in families(5)]
    texts = cores + [core[:4] + "CC" + core[6:] for core in cores]
    snapshot = blind_split(
        [Protein(f"p{n}", ("1.1.1.1",), f"p{n}", t) for n, t in enumerate(texts)]
    )
    manifest = json.loads((snapshot / "manifest.json").read_text())
    for rule in (1, 2, 3):
        manifest["engine"]["rule"] = rule
        (snapshot / "manifest.json").write_text(json.dumps(manifest))
        verdict = grimm.verify(snapshot)
        assert verdict.ok == (rule <= last_unaware) == (verdict.bound.pairs_by_newer_rule > 0)
        assert verdict.ok == any("Today's rule" in note for note in verdict.notes)
