"""CAFA's measures, against their definitions and against CAFA-evaluator's figures."""

import math
import random

import numpy as np
import pyarrow as pa
import pytest
from proteins import mutated, random_sequence

import grimm


@pytest.mark.parametrize(
    ("name", "figures"),
    [
        ("pred_1", (0.517, 2.034, 0.368, 3.285)),
        ("pred_2", (0.540, 2.043, 0.381, 3.541)),
        ("pred_3", (0.669, 1.860, 0.543, 3.245)),
    ],
)
def test_cafa_evaluator_s_example(cli, shared, name, figures):
    folder = shared / "go/cafa"
    found = cli(
        *("evaluate", folder / f"{name}.tsv", "--truth", folder / "ground_truth.tsv", "--json"),
        *("--ontology", folder / "IDPO_disorder_function.obo"),
        *("--weights", folder / "ia_synthetic.tsv"),
    ).json["cafa"]["disorder_function"]
    names = "fmax", "smin", "weighted_fmax", "weighted_smin"
    assert [found[name] for name in names] == pytest.approx(figures, abs=5e-4)


class Ontology:
    """Two namespaces of random terms, with a relation between them and a former id."""

    def __init__(self, rng, path):
        self.path, self.parents, stanzas = path, {}, []
        for space in "AB":
            for n in range(15):
                term = f"X:{space}{n}"
                self.parents[term] = {f"X:{space}{rng.randrange(n)}" for _ in range(2 * (n > 0))}
                lines = [f"id: {term}", f"namespace: {space}", f"alt_id: X:old{space}{n}"]
                lines += [f"is_a: {parent}" for parent in sorted(self.parents[term])]
                lines += ["relationship: part_of X:A3"] if space == "B" else []
                stanzas.append("\n".join(["[Term]", *lines, ""]))
        path.write_text("\n".join(stanzas))
        self.terms = list(self.parents)

    def implied(self, terms):
        return {each for term in terms for each in {term} | self.implied(self.parents[term])}

    def micro_fmax(self, truth, calls):
        def pairs(given):
            return {
                (name, t) for name, term in given for t in self.implied([term]) if self.parents[t]
            }

        true, best = pairs((name, term) for name in truth for term in truth[name]), 0
        spaces = {(name, term[2]) for name, term in true}
        for threshold in np.arange(0.01, 1, 0.01):
            called = pairs((p, t) for p, t, x in calls if x >= threshold and (p, t[2]) in spaces)
            best = max(best, 2 * len(true & called) / (len(true) + len(called)))
        return best

    def measures(self, space, truth, calls, weight):
        def size(terms):
            return sum(weight[term] for term in terms if term.startswith(f"X:{space}"))

        true = {name: self.implied(terms) for name, terms in truth.items()}
        true = {name: terms for name, terms in true.items() if f"X:{space}0" in terms}
        f, s = [0], []
        for threshold in np.arange(0.01, 1, 0.01):
            called = [
                self.implied(t for p, t, x in calls if p == n and x >= threshold) for n in true
            ]
            counts = [
                (size(a), size(b), size(a & b)) for a, b in zip(true.values(), called, strict=True)
            ]
            if covered := [hit / made for _, made, hit in counts if made]:
                precision = np.mean(covered)
                recall = np.mean([hit / (n or 1) for n, _, hit in counts])
                f.append(2 * precision * recall / (precision + recall or 1))
                means = np.mean(counts, axis=0)
                s.append((math.hypot(*(means[:2] - means[2])), len(covered) / len(true)))
        return {"fmax": max(f), "smin": min(s)[0], "coverage": s[0][1]}


def write_case(folder):
    """An ontology, a truth, predictions and weights, in the files that CAFA-evaluator reads."""
    rng = random.Random(7)
    ontology = Ontology(rng, folder / "terms.obo")
    truth = {f"P{n}": rng.sample(ontology.terms, rng.randint(1, 3)) for n in range(40)}
    files = {
        "truth.tsv": [f"{name}\t{term}" for name in truth for term in truth[name]],
        "model.tsv": [
            f"{name}\t{term}\t0.{rng.randrange(30 * (term in truth[name]), 99):02}5"
            for name in list(truth)[3:]
            for term in sorted({*rng.sample(ontology.terms, 4), truth[name][0]})
        ],
        "weights.tsv": [
            f"{t}\t{rng.randint(1, 9) * len(p) / 4}" for t, p in ontology.parents.items()
        ],
    }
    for name, lines in files.items():
        (folder / name).write_text("\n".join(lines) + "\n")


@pytest.mark.parametrize(
    ("given", "said", "figures"),
    [
        ("", "defaults", [[0.794, 1.953, 0.780, 2.717], [0.842, 1.395, 0.780, 2.850]]),
        (
            "--cafa 5",
            "-prop fill",
            [[0.7964, 1.9044, 0.7804, 2.6151], [0.8203, 1.5787, 0.7521, 3.3183]],
        ),
    ],
)
def test_cafa_evaluator_s_figures_on_generated_data(
    cli, tmp_path, monkeypatch, given, said, figures
):
    """The figures are those of CAFA-evaluator 1.3.0 on these files, by default and as in CAFA 5."""
    write_case(tmp_path)
    monkeypatch.chdir(tmp_path)
    options = f"model.tsv --truth truth.tsv --ontology terms.obo --weights weights.tsv {given}"
    found = cli("evaluate", *options.split(), "--json").json["cafa"]
    names = "fmax", "smin", "weighted_fmax", "weighted_smin"
    for space, expected in zip("AB", figures, strict=True):
        assert [found[space][name] for name in names] == pytest.approx(expected, abs=5e-4)
    assert said in cli("evaluate", *options.split()).out


@pytest.mark.parametrize(("before", "fmax"), [(500, 1), (501, 2 / 504)])
def test_cafa_5_reads_a_protein_s_first_501_terms(tmp_path, before, fmax):
    stanzas = (f"[Term]\nid: X:{n}\nnamespace: A\nis_a: X:root\n" for n in range(502))
    (tmp_path / "x.obo").write_text("\n".join(["[Term]\nid: X:root\nnamespace: A\n", *stanzas]))
    (tmp_path / "truth.tsv").write_text("P1\tX:501\n")
    wrong = [f"P1\tX:{n}\t0.1\n" for n in [0, *range(before)]]
    (tmp_path / "model.tsv").write_text("".join([*wrong, "P1\tX:501\t0.9\n", "P2\tX:root\t1\n"]))
    given = {"truth": tmp_path / "truth.tsv", "cafa": 5}
    found = grimm.evaluate(tmp_path / "model.tsv", ontology=tmp_path / "x.obo", **given)
    assert found.value("fmax") == pytest.approx(fmax)
    with pytest.raises(grimm.GrimmError, match="--cafa is for the terms of an ontology"):
        grimm.evaluate(tmp_path / "model.tsv", **given)


@pytest.mark.parametrize("seed", range(2))
def test_measures_and_weights_from_train_follow_their_definitions(tmp_path, monkeypatch, seed):
    monkeypatch.setattr("grimm.evaluation.metrics.ontology._CELLS_AT_ONCE", 5000)
    rng = random.Random(seed)
    ontology = Ontology(rng, tmp_path / "terms.obo")
    labels = {f"P{n}": rng.sample(ontology.terms, rng.randint(1, 3)) for n in range(60)}
    sequences = [random_sequence(rng, 40) for _ in labels]
    table = pa.table({"Entry": [*labels], "Labels": [*labels.values()], "Sequence": sequences})
    version = grimm.split(table, ontology=ontology.path, protocol="kfold", folds=3)
    test, train = (version.partition(name)["accession"].to_pylist() for name in ("test", "train"))
    calls = [
        (name, rng.choice(ontology.terms + labels[name] * 5), round(rng.random(), 2))
        for name in test[2:]
        for _ in range(5)
    ]
    rows = [(name, rng.choice([term, term.replace(":", ":old")]), x) for name, term, x in calls]
    lines = ["\t".join(map(str, row)) for row in [*rows, (test[0], "X:unknown", 1)]]
    (tmp_path / "model.tsv").write_text("\n".join(lines))
    found = grimm.evaluate(tmp_path / "model.tsv", version=version, fold=1).summary()

    def having(terms):
        return 1 + sum(terms <= ontology.implied(labels[name]) for name in train)

    accretion = {
        term: math.log2(having(parents) / having({term})) if parents else 0
        for term, parents in ontology.parents.items()
    }
    truth = {name: labels[name] for name in test}
    for space in "AB":
        plain = ontology.measures(space, truth, calls, dict.fromkeys(accretion, 1))
        weighted = ontology.measures(space, truth, calls, accretion)
        expected = plain | {f"weighted_{name}": value for name, value in weighted.items()}
        assert found["cafa"][space] == pytest.approx(expected)
    assert found["fmax"] == pytest.approx(np.mean([e["fmax"] for e in found["cafa"].values()]))
    assert found["micro_fmax"] == pytest.approx(ontology.micro_fmax(truth, calls))
    assert (found["missing"], found["skipped_labels"]) == (2, 1)
    naive = grimm.evaluate(grimm.baseline(version, method="no_skill"), version=version)
    assert naive.skipped_labels == 0
    assert naive.value("A.coverage") == naive.value("B.coverage") == 1 > naive.value() > 0.2


def test_what_the_measures_cannot_take_is_refused(tmp_path):
    ontology = Ontology(random.Random(0), tmp_path / "terms.obo").path
    truth = pa.table({"Entry": ["a"], "Labels": ["X:A1"]})
    calls = pa.table({"id": ["a"], "prediction": ["X:A1"], "score": [0.5]})
    (tmp_path / "weights.tsv").write_text("X:A0\t0\nX:A1\t-1\n")
    for predictions, options, cause in [
        (calls.set_column(2, "score", [[7]]), {}, "scores from 0 to 1"),
        (calls.set_column(1, "prediction", [["X:C1"]]), {}, "none of its labels"),
        (calls, {"weights": tmp_path / "weights.tsv"}, "line 2: the weight must be"),
        (calls, {"weights": tmp_path / "weights.tsv", "ontology": None}, "give --ontology too"),
        (calls, {"truth": truth.set_column(1, "Labels", [["X:C1"]])}, "is a term of the ontology"),
    ]:
        with pytest.raises(grimm.GrimmError, match=cause):
            grimm.evaluate(predictions, **({"truth": truth, "ontology": ontology} | options))


@pytest.fixture(scope="module")
def flat(tmp_path_factory):
    """A root with sixty children, of which forty have one protein. Families are alike."""
    rng, path = random.Random(0), tmp_path_factory.mktemp("flat") / "terms.obo"
    stanzas = [f"[Term]\nid: X:{n}\nis_a: X:root\n" for n in range(60)]
    path.write_text("\n".join(["default-namespace: x\n\n[Term]\nid: X:root\n", *stanzas]))
    rows = [
        {
            "Entry": name,
            "Cluster": name,
            "Labels": f"X:{n}",
            "Sequence": mutated(rng, ancestor, 0.9),
        }
        for n in range(60)
        for ancestor in [random_sequence(rng, 50)]
        for name in (f"P{n}_{m}" for m in range(5 if n < 20 else 1))
    ]
    return grimm.split(pa.Table.from_pylist(rows), ontology=path, identity="none", folds=2)


def test_no_entry_without_skill_rises_in_the_ranked_metric(flat):
    homology, rng = grimm.baseline(flat), random.Random(0)
    terms = [f"X:{n}" for n in range(60)]
    assert grimm.evaluate(homology, version=flat, resamples=0).value() == 1
    for calls in (
        lambda: "X:root",
        lambda: rng.choice(terms),
        lambda: ";".join(terms),
        lambda: rng.choice(["X:root", ";".join(terms)]),
    ):
        rows = [
            row | {"prediction": calls(), "score": rng.random()} for row in homology.to_pylist()
        ]
        found = grimm.evaluate(pa.Table.from_pylist(rows), version=flat, resamples=0)
        assert found.value() < 0.15 and found.value(None, "test2") == 0
    assert found.value("fmax") > 0.5


def test_leaked_terms_are_refused_at_any_score(flat):
    true = {row["accession"]: row["labels"][0] for row in flat.proteins.to_pylist()}
    rows = [
        row | {"prediction": term, "score": score}
        for row in grimm.baseline(flat).to_pylist()
        for term, score in (("X:root", 1.0), (true[row["accession"]], 0.1))
    ]
    with pytest.raises(grimm.CheckFailed, match="leakage"):
        grimm.evaluate(pa.Table.from_pylist(rows), version=flat)
