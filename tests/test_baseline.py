"""Both baselines, from a version to scores."""

import csv
import io
import os
import random
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from proteins import Protein, families, mutated, random_sequence, write_table

import grimm
from grimm.evaluation.baselines.clean import masked, max_separation

ESM = "facebook/esm2_t6_8M_UR50D"
needs_torch = pytest.mark.skipif(not find_spec("torch"), reason="needs the clean extra")


@pytest.fixture
def esm():
    """The tests stay off the network, so the model must have been downloaded before."""
    hub = pytest.importorskip("huggingface_hub")
    if not hub.try_to_load_from_cache(ESM, "config.json"):
        pytest.skip(f"needs the model: hf download {ESM}")


@pytest.fixture(scope="module")
def snapshot(tmp_path_factory):
    """Eight families of four, each protein its own cluster, and five proteins without kin."""
    rng, folder = random.Random(0), tmp_path_factory.mktemp("baseline")
    proteins = [
        Protein(f"P{label}_{n}", (f"1.1.1.{label}",), f"C{label}_{n}", mutated(rng, ancestor, 0.9))
        for label, ancestor in ((label, random_sequence(rng, 60)) for label in range(1, 14))
        for n in range(4 if label <= 8 else 1)
    ]
    grimm.split(
        write_table(folder / "p.tsv", proteins), folder / "snapshot", identity="none", folds=2
    )
    return folder / "snapshot"


def test_homology_copies_the_nearest_train_protein_or_guesses(cli, snapshot, tmp_path):
    rows = list(csv.DictReader(io.StringIO(cli("baseline", snapshot).out), delimiter="\t"))
    labels = {p["accession"]: p["labels"][0] for p in grimm.load(snapshot).proteins.to_pylist()}
    guess = grimm.baseline(snapshot, method="no_skill").to_pydict()
    guess = dict(zip(guess["fold"], guess["prediction"], strict=True))
    assert [(r["accession"], r["prediction"], int(r["fold"]), float(r["score"])) for r in rows] == [
        (
            n["accession"],
            labels.get(n["train_accession"], guess[n["fold"]]),
            n["fold"],
            pytest.approx(n["identity"], abs=1e-4),
        )
        for n in grimm.nearest(snapshot).to_pylist()
    ]
    cli("baseline", snapshot, "--fold", 2, "-o", tmp_path / "homology.tsv")
    found = grimm.evaluate(tmp_path / "homology.tsv", version=snapshot, resamples=0)
    assert (found.folds, found.value("weighted_f1"), found.novelty_auroc.value) == ([2], 1, 1)


def test_a_baseline_replaces_no_predictions_but_the_same_ones(cli, snapshot, tmp_path):
    file = tmp_path / "predictions.tsv"
    cli("baseline", snapshot, "-o", file)
    cli("baseline", snapshot, "-o", file)
    own = file.read_text().replace("1.1.1.1", "1.1.1.2", 1)
    file.write_text(own)
    assert "holds other predictions" in cli("baseline", snapshot, "-o", file, code=2).err
    assert file.read_text() == own


@pytest.mark.parametrize(("classes", "guesses"), [(3, True), (30, False)])
def test_with_several_labels_homology_guesses_only_where_that_pays(tmp_path, classes, guesses):
    rng, proteins = random.Random(0), []
    for family in range(60):
        ancestor = random_sequence(rng, 60)
        labels = tuple(sorted(f"1.1.1.{n + 1}" for n in rng.sample(range(classes), 2)))
        proteins += [
            Protein(f"P{family}_{n}", labels, f"C{family}_{n}", mutated(rng, ancestor, 0.9))
            for n in range(1 + family % 2)
        ]
    source = write_table(tmp_path / "p.tsv", proteins)
    version = grimm.split(source, identity="none", protocol="kfold", folds=3)
    rows, constant = (
        grimm.baseline(version, method=m).to_pylist() for m in ("homology", "no_skill")
    )
    assert {bool(row["prediction"]) for row in rows if not row["score"]} == {guesses}
    guess = {row["fold"]: "" if guesses else row["prediction"] for row in constant}
    other = [row if row["score"] else row | {"prediction": guess[row["fold"]]} for row in rows]
    ours, theirs = (
        grimm.evaluate(pa.Table.from_pylist(each), version=version, resamples=0).value()
        for each in (rows, other)
    )
    assert ours > theirs


def test_homology_predicts_external_sets_once_each(snapshot, tmp_path):
    held = grimm.load(snapshot).partition("test1").to_pylist()[0]
    same = Protein(held["accession"], tuple(held["labels"]), "", held["sequence"])
    file = write_table(
        tmp_path / "lab.tsv", [same, same._replace(accession='X"1', sequence=same.sequence[3:])]
    )
    external = {"a": file, "b": file}
    rows = grimm.baseline(snapshot, tmp_path / "out.tsv", external=external).to_pylist()
    assert len({(row["accession"], row["fold"]) for row in rows}) == len(rows)
    found = grimm.evaluate(tmp_path / "out.tsv", version=snapshot, external=external, resamples=0)
    assert (found.value("accuracy", "b"), found.unknown_ids) == (1, 0)


def test_max_separation_follows_the_published_rule():
    def plain(d):
        background = (sum(d[1:]) + 10 * d[9]) / 19
        s = [abs(x - background) for x in d]
        gaps = [abs(s[i] - s[i + 1]) for i in range(9)]
        k = next((i + 1 for i in range(9) if gaps[i] > sum(gaps) / 9), 1)
        return k if k <= 5 else 1

    distances = np.random.default_rng(0).exponential(size=(300, 10)).cumsum(axis=1)
    distances = np.vstack([distances, np.ones(10), [1, 1.1, *range(50, 58)]])
    calls = max_separation(distances).tolist()
    assert calls == [plain(row) for row in distances.tolist()]
    assert calls[-2:] == [1, 2] and max(calls) == 5


def test_masked_copies_differ_and_repeat():
    sequence = random_sequence(random.Random(0), 1000)
    copies = [masked(sequence, copy, "?") for copy in range(10)]
    assert len(set(copies)) == 10 and copies[3] == masked(sequence, 3, "?")
    assert 75 < np.mean([copy.count("?") for copy in copies]) < 115


def test_the_core_runs_without_torch_and_names_the_extra(snapshot, tmp_path):
    script = """if True:
        import sys, grimm
        sys.modules["torch"] = None
        grimm.report(sys.argv[1], sys.argv[2])
        try:
            grimm.baseline(sys.argv[1], method="clean")
        except grimm.GrimmError as error:
            print(error)"""
    said = subprocess.check_output([sys.executable, "-c", script, snapshot, tmp_path / "r.html"])
    assert b"pip install '.[clean]'" in said


def test_settings_of_the_other_method_are_refused(cli, snapshot):
    assert "--method clean" in cli("baseline", snapshot, "--epochs", 5, code=2).err
    assert "not one of" in cli("baseline", snapshot, "--method", "blast", code=2).err


@needs_torch
def test_clean_learns_the_families_and_embeds_each_sequence_once(snapshot, esm):
    settings = {"method": "clean", "model": ESM, "epochs": 120, "masked_copies": 2}
    predictions = grimm.baseline(snapshot, **settings)
    found = grimm.evaluate(predictions, version=snapshot, resamples=0)
    assert found.value("accuracy") > 0.8 and found.novelty_auroc.value > 0.7
    shards = set(Path(os.environ["GRIMM_CACHE"]).glob("embeddings/*/*"))
    assert grimm.baseline(snapshot, **settings) == predictions
    assert shards and set(Path(os.environ["GRIMM_CACHE"]).glob("embeddings/*/*")) == shards


@needs_torch
def test_embeddings_are_the_model_s_own_and_cover_long_proteins(esm):
    import torch
    from transformers import AutoModel, AutoTokenizer

    from grimm.evaluation.baselines.network import embed

    rng = random.Random(1)
    short, first, second = (random_sequence(rng, length) for length in (40, 600, 600))
    found = embed(
        [short[:9] + "?" + short[10:], first, second, first + second, short * 2],
        ESM,
        torch.device("cpu"),
    )
    tokens = AutoTokenizer.from_pretrained(ESM)(
        short[:9] + "<mask>" + short[10:], return_tensors="pt"
    )
    states = AutoModel.from_pretrained(ESM)(**tokens).last_hidden_state.detach()
    assert found[0] == pytest.approx(states[0, 1:-1].mean(0).numpy(), abs=1e-4)
    assert found[3] == pytest.approx((found[1] + found[2]) / 2, abs=1e-4)


@needs_torch
def test_triplets_obey_the_recipe():
    from grimm.evaluation.baselines.network import Training

    row, label = np.array([0, 0, 1, 2, 3, 4, 5]), np.array([0, 1, 0, 1, 2, 3, 3])
    own = {protein: set(label[row == protein]) for protein in range(6)}
    training = Training(row, label, np.array([-1, -1, -1, 10, -1, -1]), copies=2)
    neighbours = np.array([[other for other in range(4) if other != n] for n in range(4)])
    distances, rng = np.tile(np.float32([1, 1, 8]), (4, 1)), np.random.default_rng(0)
    drawn = np.hstack([training.triplets(distances, neighbours, rng) for _ in range(1000)])
    assert drawn.shape == (3, 4000)
    for anchor, positive, negative in np.unique(drawn, axis=1).T:
        assert (
            positive in (10, 11)
            if anchor == 3
            else positive != anchor and own[anchor] & own[positive]
        )
        assert own[negative] - own[anchor]
    assert np.isin(drawn[2, drawn[0] == 3], (4, 5)).mean() == pytest.approx(1 / 17, abs=0.025)


def test_the_no_skill_baseline_calls_train_s_commonest_label(tmp_path):
    version = grimm.split(write_table(tmp_path / "p.tsv", families(3, 12, 3)), folds=2)
    rows = grimm.baseline(version, method="no-skill").to_pylist()
    assert {row["prediction"] for row in rows} == {"1.1.1.2"}
    assert grimm.evaluate(pa.Table.from_pylist(rows), version=version).without_row == 0


def test_rna_is_scored_like_protein_and_on_both_strands(tmp_path):
    rng = random.Random(0)
    rows = [
        {"Entry": f"R{n}", "Labels": "ab"[n % 2], "Sequence": "".join(rng.choices("ACGT", k=80))}
        for n in range(30)
    ]
    version = grimm.split(pa.Table.from_pylist(rows), folds=1)
    known = version.partition("train").to_pylist()[0]
    reverse = known["sequence"].translate(str.maketrans("ACGT", "TGCA"))[::-1]
    lines = [f"{name},{known['labels'][0]},{s}" for name, s in (("X", reverse), ("Y", reverse[5:]))]
    (tmp_path / "lab.csv").write_text("\n".join(["Entry,Labels,Sequence", *lines]))
    external = {"lab": tmp_path / "lab.csv"}
    predictions = grimm.baseline(version, external=external)
    found = grimm.evaluate(predictions, version=version, external=external)
    assert (found.external["lab"].left_out, found.value("accuracy", "lab")) == (1, 1)
