"""Digests and scores that users may have cited, for each protocol, target and molecule.

They change only with a method's number. `python tests/test_frozen.py` then records them again.
"""

import json
import random
import tempfile
from pathlib import Path

import pyarrow as pa
import pytest
from proteins import sample

import grimm

FROZEN = Path(__file__).with_name("frozen.json")
OBO = "".join(
    f"[Term]\nid: GO:{n:07}\nnamespace: n\n" + (f"is_a: GO:{n // 4:07}\n" if n else "") + "\n"
    for n in range(40)
)


def proteins(release):
    rows = [
        p for p in sample(release) if p.labels[0][:3] in ("1.1", "3.1") and len(p.sequence) < 300
    ]
    return pa.table(
        {
            "Entry": [p.accession for p in rows],
            "EC number": [";".join(p.labels) for p in rows],
            "Cluster": [p.cluster for p in rows],
            "Sequence": [p.sequence for p in rows],
            "enzyme class": [f"class {p.labels[0][0]}" for p in rows],
            "GO": [[f"GO:{sum(map(ord, ec)) % 40:07}" for ec in p.labels] for p in rows],
            "charge": [p.sequence.count("K") - p.sequence.count("E") / 2 for p in rows],
        }
    )


def peptides(release):
    table = proteins(release).drop_columns(["Entry", "Cluster"])
    cut = [sequence[20:34] for sequence in table["Sequence"].to_pylist()]
    return table.set_column(1, "Sequence", [cut])


def genes(release):
    table, rng = proteins(release), random.Random(0)
    codon = {letter: "".join(rng.choices("ACGT", k=3)) for letter in "ABCDEFGHIJKLMNOPQRSTUVWXYZ"}
    coded = ["".join(map(codon.get, s[:70])) for s in table["Sequence"].to_pylist()]
    return table.set_column(3, "Sequence", [coded])


TARGETS = {
    "ec": {},
    "classes": {"labels": "enzyme class"},
    "terms": {"labels": "GO", "ontology": OBO},
    "number": {"target": "charge"},
}
CASES = {
    **{
        f"{protocol} {target} {make.__name__}": (make, {"protocol": protocol, **options})
        for protocol in ("strict", "kfold")
        for target, options in TARGETS.items()
        for make in ((proteins, genes, peptides) if target in ("ec", "number") else (proteins,))
    },
    "per-label": (proteins, {"protocol": "per-label"}),
    "random": (proteins, {"protocol": "random"}),
    "no labels": (genes, {"protocol": "kfold", "labels": "none", "validation_fold": True}),
    "validation2": (proteins, {"validation2": True, "identity": 0.3, "clusters": "none"}),
    "seeded": (proteins, {"engine": "seeded", "identity": 0.3, "max_excluded": 0.05}),
    "imported": (proteins, {"protocol": "random"}),
}


def measured(name, folder):
    make, options = CASES[name]
    if "ontology" in options:
        (folder / "go.obo").write_text(OBO)
        options = options | {"ontology": folder / "go.obo"}
    first = version = grimm.split(make("sample_1"), folds=3, **options)
    if name == "imported":
        first = grimm.import_split(train=first.partition("train"), test=first.partition("test1"))
    if name != "random":
        version = grimm.split(make("sample_2"), previous=first)
    found = {"first": first.digest, "next": version.digest}
    found["contaminated"] = grimm.diff(first, version, baseline=False).contaminated
    found["above"] = grimm.audit(version).above
    for method in () if name == "no labels" else ("homology", "no_skill"):
        scores = grimm.evaluate(grimm.baseline(version, method=method), version=version)
        figure = scores.partitions[scores.partition].metrics[scores.metric]
        bounds = (figure.value, figure.low, figure.high)
        found[f"{method} {scores.metric}"] = [n if n is None else round(n, 6) for n in bounds]
    return found


@pytest.mark.parametrize("name", CASES)
def test_digests_and_scores_stay(name, tmp_path):
    assert measured(name, tmp_path) == json.loads(FROZEN.read_text())[name]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        lines = (f"{json.dumps(n)}: {json.dumps(measured(n, Path(scratch)))}" for n in CASES)
        FROZEN.write_text("{\n" + ",\n".join(lines) + "\n}\n")
