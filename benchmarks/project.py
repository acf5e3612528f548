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

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyopal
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
        """Test proteins against all of train. DIAMOND aligns every pair, and Opal aligns again each
        pair that could be related. Neither shares code with GRIMM's search."""
        ours = f"FROM placement WHERE split = '{recipe}_first' AND fold = 1"
        tests = self.rows(
            f"SELECT sequence {ours} AND partition LIKE 'test_' "
            f"ORDER BY md5(accession) LIMIT {QUERIES}"
        )
        train = self.rows(f"SELECT DISTINCT sequence {ours} AND partition = 'train'")
        as_x = str.maketrans("JOU", "XXX")
        sides = [[row["sequence"].translate(as_x) for row in rows] for rows in (tests, train)]
        for name, texts in zip(("test", "train"), sides, strict=True):
            records = (f">{number}\n{text}\n" for number, text in enumerate(texts))
            (self.folder / f"{name}.fasta").write_text("".join(records))
        command = (
            "diamond blastp -q test.fasta -d train.fasta -o hits.tsv --swipe -k 0 --min-score 15 "
            "--masking 0 --comp-based-stats 0 --outfmt 6 qseqid sseqid score --quiet"
        )
        subprocess.run(command.split(), cwd=self.folder, check=True)
        hits = np.loadtxt(self.folder / "hits.tsv", dtype=np.int64, ndmin=2)
        highest, aligner = np.zeros(len(tests)), pyopal.Aligner("BLOSUM62", 12, 1)
        for query, target, score in hits[hits[:, 2] >= 60].tolist():
            a, b = sides[0][query], sides[1][target]
            short, long = sorted((len(a), len(b)))
            bits = (0.267 * score - np.log(0.041)) / np.log(2)
            if bits < 50 and short >= 50 and short <= long / 2:
                continue
            [found] = aligner.align(a, pyopal.Database([b]), mode="full")
            same = found.alignment.count("M")
            peptide = short < 50 and (bits >= np.log2(short * long) + 20 or same >= 0.9 * short)
            if bits >= 50 or same > long / 2 or peptide:
                highest[query] = max(highest[query], same / short)
        return {
            "test_proteins": len(tests),
            "distinct_train_sequences": len(train),
            "with_a_relative": int((highest > 0).sum()),
            "above_0.3": int((highest > 0.3).sum()),
            "above_0.5": int((highest > 0.5).sum()),
            "highest_identity": round(highest.max(), 3),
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
