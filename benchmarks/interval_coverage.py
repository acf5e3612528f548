"""How often the 95% intervals cover the truth, by simulation on real test sets.

The clusters and EC numbers are those of `test1` and `test2` in the first fold of a split of the
given table. A third set, `uneven`, is 89 clusters of `test2` and the largest of `test1`.

The models are made up, and succeed or fail on a whole cluster at once. The truth is a
metric's mean over the simulations. In the design `fixed` only the model's luck varies; in `drawn`
the test set is also drawn anew from the real one's clusters.
"""

import argparse
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from timing import record

import grimm

SKILLS = (0.3, 0.8)
RIVAL_SKILL = 0.7


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("proteins", type=Path, help="about 40,000, with EC numbers and clusters")
    parser.add_argument("--simulations", type=int, default=1000)
    parser.add_argument("--target", action="append", choices=MODELS)
    given = parser.parse_args()
    version = grimm.split(given.proteins, identity="none")
    results = {}
    with tempfile.TemporaryDirectory() as scratch:
        for partition, proteins in real_sets(version).items():
            test = RealSet(proteins, partition != "test1", Path(scratch))
            found = results[partition] = {"size": test.size}
            print(partition, test.size, flush=True)
            for target in given.target or MODELS:
                for design in ("fixed", "drawn"):
                    for skill in SKILLS:
                        name = f"{target}, {design}, skill {skill}"
                        found[name] = coverage(test, target, design, skill, given.simulations)
                        print(" ", name, found[name], flush=True)
    settings = {"proteins": given.proteins.name, "simulations": given.simulations}
    record("interval_coverage", settings | results)


def real_sets(version: "grimm.Version") -> dict[str, pa.Table]:
    test1, test2 = (version.partition(name) for name in ("test1", "test2"))
    largest = Counter(test1["cluster"].to_pylist()).most_common(1)[0][0]
    few = test2.filter(pc.is_in(test2["cluster"], pc.unique(test2["cluster"])[:89]))
    uneven = pa.concat_tables([few, test1.filter(pc.field("cluster") == largest)])
    return {"test1": test1, "test2": test2, "uneven": uneven}


class RealSet:
    def __init__(self, proteins: pa.Table, open_set: bool, folder: Path) -> None:
        self.cluster = np.unique(proteins["cluster"].to_pylist(), return_inverse=True)[1]
        self.label = np.array([labels[0] for labels in proteins["labels"].to_pylist()], object)
        self.open_set, self.obo = open_set, folder / "ec.obo"
        sizes = np.bincount(self.cluster)
        self.members = np.split(np.argsort(self.cluster), sizes.cumsum()[:-1])
        self.size = {
            "proteins": len(proteins),
            "clusters": len(sizes),
            "largest": int(sizes.max()),
            "effective": round(float(sizes.sum() ** 2 / (sizes**2).sum()), 1),
        }
        stems = {".".join(label.split(".")[:n]) for label in self.label for n in (1, 2, 3, 4)}
        stanzas = (f"[Term]\nid: X:{s}\nis_a: X:{s.rpartition('.')[0] or 'root'}\n" for s in stems)
        self.obo.write_text("default-namespace: ec\n\n[Term]\nid: X:root\n\n" + "\n".join(stanzas))

    def drawn(self, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Cluster, label, and how often that cluster had been drawn before."""
        chosen = np.sort(random.integers(len(self.members), size=len(self.members)))
        cluster = np.repeat(np.arange(len(chosen)), [len(self.members[c]) for c in chosen])
        copy = np.arange(len(chosen)) - np.searchsorted(chosen, chosen)
        return cluster, self.label[np.concatenate([self.members[c] for c in chosen])], copy[cluster]


def classes(test, cluster, label, skill, random):
    """A wrong cluster gets another protein's label, or in one case of three no call."""
    luck = random.random(cluster.max() + 1)[cluster]
    other = random.choice(label, cluster.max() + 1)[cluster]
    call = np.where(luck < skill, label, np.where(luck < (2 + skill) / 3, other, ""))
    return {"EC": label}, {"prediction": call}, {}


def binary(test, cluster, label, skill, random):
    positive = np.array([int(each[-1]) % 3 == 0 for each in label])
    logit = 2.5 * skill * (positive - 0.5) + noise(cluster, random)
    return {"Labels": positive.astype(int)}, {"probability": 1 / (1 + np.exp(-logit))}, {}


def number(test, cluster, label, skill, random):
    true = noise(cluster, random)
    predicted = skill * true + np.sqrt(1 - skill**2) * noise(cluster, random)
    return {"y": true}, {"prediction": predicted}, {"target": "y"}


def ontology(test, cluster, label, skill, random):
    """The EC hierarchy serves as the ontology."""
    call = classes(test, cluster, label, skill, random)[1]["prediction"]
    score = 1 / (1 + np.exp(-(call == label).astype(float) - noise(cluster, random)))
    predictions = {"prediction": np.where(call == "", "", "X:" + call), "score": score}
    return {"Labels": "X:" + label}, predictions, {"ontology": test.obo}


MODELS = {"classes": classes, "binary": binary, "number": number, "ontology": ontology}


def noise(cluster: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Standard normal, with four fifths of the variance shared by a cluster."""
    shared = random.normal(size=cluster.max() + 1)[cluster]
    return np.sqrt(0.8) * shared + np.sqrt(0.2) * random.normal(size=len(cluster))


def coverage(test: RealSet, target: str, design: str, skill: float, simulations: int) -> dict:
    """For each metric that has an interval, its coverage in percent."""
    random, found = np.random.default_rng(0), defaultdict(list)
    for seed in range(simulations):
        cluster, label = test.cluster, test.label
        if design == "drawn":
            cluster, label, copy = test.drawn(random)
            if test.open_set and target == "classes":  # each cluster has labels of its own
                label = label + np.array([f"{n:03}" if n else "" for n in copy], object)
        truth, predictions, options = MODELS[target](test, cluster, label, skill, random)
        ids = {"Entry": np.arange(len(cluster))}
        if target == "classes":
            rival = classes(test, cluster, label, RIVAL_SKILL, random)[1]
            options["against"] = pa.table(ids | rival)
        scores = grimm.evaluate(
            pa.table(ids | predictions),
            truth=pa.table(ids | truth | {"Cluster": cluster}),
            seed=seed,
            **options,
        )
        estimates = dict(scores.partitions["test"].metrics)
        if scores.comparison:
            estimates["difference"] = scores.comparison.partitions["test"]["micro_f1"]
        for name, each in estimates.items():
            if each.low is not None:
                found[name].append((each.value, each.low, each.high))
    shares = {}
    for name, rows in found.items():
        value, low, high = np.array(rows).T
        shares[name] = round(
            100 * float(np.mean((low <= value.mean()) & (value.mean() <= high))), 1
        )
    return shares


if __name__ == "__main__":
    main()
