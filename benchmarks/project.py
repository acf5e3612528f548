"""The main job: `dvc repro` with the default params.yaml, from cold caches.

    python benchmarks/project.py FOLDER [--table TABLE] [--bin DIR] [STEP...]

Without TABLE it builds the sample. DIR holds another GRIMM's `python`, `grimm` and `dvc`. The steps
share FOLDER, run in the order given, and add to results/project.json.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import judge
import numpy as np
import pyarrow as pa
import pyarrow.csv
from ruamel.yaml import YAML
from timing import RESULTS, record, timed

MORE_RECIPES = {
    "threshold": {"clusters": "none", "identity": 0.4},
    "seed": {"seed": 1},
    "recipe": {"protocol": "kfold", "max_length": 1000},
}
QUERIES = 300


class Build:
    def __init__(self, folder: Path, table: Path | None, programs: Path) -> None:
        self.folder, self.table, self.root = folder, table, folder / "project"
        self.programs = programs
        os.environ["GRIMM_CACHE"] = str(folder / "cache")

    def grimm(self, *arguments: object) -> str:
        command = list(map(str, [self.programs / "grimm", *arguments]))
        return subprocess.check_output(command, cwd=self.root, text=True)

    def repro(self) -> dict[str, float]:
        return timed([self.programs / "dvc", "repro"], self.root, self.programs)

    def first(self) -> dict[str, float]:
        shutil.rmtree(self.folder, ignore_errors=True)
        self.root.mkdir(parents=True)
        self.grimm("init", ".")
        if self.table:
            self.grimm("add-release", "first", self.table, "--drop-samples")
        return self.repro()

    def more(self, name: str) -> dict[str, float]:
        """One more assessed recipe, which is then taken out again."""
        path = self.root / "params.yaml"
        before, params = path.read_text(), YAML().load(path)
        params["recipes"]["more"] = MORE_RECIPES[name]
        params["assessed"].append("more")
        YAML().dump(params, path)
        figures = self.repro()
        path.write_text(before)
        return figures

    def next(self) -> dict[str, float]:
        """3% more proteins, each 20% changed from a real one, and 0.2% deleted."""
        options = pyarrow.csv.ParseOptions(delimiter="\t", quote_char=False)
        old, random = (
            pyarrow.csv.read_csv(self.table, parse_options=options),
            np.random.default_rng(0),
        )
        new = old.take(random.permutation(len(old))[: round(0.03 * len(old))]).to_pylist()
        for number, row in enumerate(new):
            letters = np.array(list(row["Sequence"]))
            changed = random.random(len(letters)) < 0.2
            letters[changed] = random.choice(list("ACDEFGHIKLMNPQRSTVWY"), changed.sum())
            row |= {"Entry": f"NEW{number}", "Sequence": "".join(letters)}
        kept = old.filter(random.random(len(old)) >= 0.002)
        table = pa.concat_tables([kept, pa.Table.from_pylist(new, old.schema)])
        pyarrow.csv.write_csv(table, self.folder / "next.csv")
        self.grimm("add-release", "second", self.folder / "next.csv")
        return self.repro()

    def rows(self, query: str) -> list[dict]:
        return json.loads(self.grimm("sql", query, "--json"))

    def nearest(self) -> list[dict]:
        """Each bounded version's highest identity to train, by its nearest table."""
        return self.rows(
            "SELECT name, any_value(v.identity) AS bound, max(n.identity) AS highest "
            "FROM split v JOIN nearest n ON n.split = v.name "
            "WHERE protocol = 'strict' GROUP BY 1 ORDER BY 1"
        )

    def exhaustive(self, recipe: str) -> dict[str, float]:
        """Test proteins against all of train, by a judge that shares no code with GRIMM."""
        ours = f"FROM placement WHERE split = '{recipe}_first' AND fold = 1"
        tests = self.rows(
            f"SELECT sequence {ours} AND partition LIKE 'test_' "
            f"ORDER BY md5(accession) LIMIT {QUERIES}"
        )
        train = self.rows(f"SELECT DISTINCT sequence {ours} AND partition = 'train'")
        [bound] = self.rows(f"SELECT identity FROM split WHERE name = '{recipe}_first'")[0].values()
        sides = ([row["sequence"] for row in rows] for rows in (tests, train))
        found = judge.links(*sides, bound)
        return {
            "test_proteins": len(tests),
            "distinct_train_sequences": len(train),
            "bound": bound,
            "above_the_bound": len(set(found["query"])),
            "highest_above": round(float(found["identity"].max(initial=0)), 3),
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("steps", nargs="*", default=["first"])
    parser.add_argument("--table", type=Path)
    parser.add_argument("--bin", type=Path, default=Path(sys.executable).parent)
    given = parser.parse_intermixed_args()
    build = Build(given.folder.resolve(), given.table and given.table.resolve(), given.bin)
    steps = {
        "first": build.first,
        **{name: lambda name=name: build.more(name) for name in MORE_RECIPES},
        "next": build.next,
        "nearest": build.nearest,
        **{f"exhaustive-{r}": lambda r=r: build.exhaustive(r) for r in ("ec", "identity_30")},
    }
    release = subprocess.check_output([given.bin / "grimm", "--version"], text=True).strip()
    run = f"{given.table.name if given.table else 'sample'}, {release}"
    for step in given.steps:
        figures, results = steps[step](), RESULTS / "project.json"
        runs = json.loads(results.read_text())["runs"] if results.exists() else {}
        record("project", {"runs": runs | {run: runs.get(run, {}) | {step: figures}}})


if __name__ == "__main__":
    main()
