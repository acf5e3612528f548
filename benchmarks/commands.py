"""Time what users call, through the command line and through Python.

    python benchmarks/commands.py TABLE ONTOLOGY [GROUP...]

Each group adds to results/commands.json, from which its table in docs/measurements.md is written.
"""

import argparse
import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from pages import fill, markdown, measured_by
from ruamel.yaml import YAML
from timing import RESULTS, median, record, timed

HERE = Path(__file__).resolve().parent
SMALL, PROJECT, LARGE = 1000, 50_000, 202_030
UNALIGNED = "--identity none"
# Each kind's option for `split` and for `evaluate --truth`.
KINDS = {
    "classes": "--labels family",
    "numbers": "--target acidity",
    "GO": "--labels GO --ontology {ontology}",
    "peptides": "--labels family",
    "DNA": "--labels family",
}

Figures = dict[str, float]


class Step(NamedTuple):
    title: str
    command: str
    """Run in a scratch folder. `{inputs}` is the folder of the tables."""


def python(title: str, code: str) -> Step:
    return Step(f"Python: {title}", f"python -c 'import grimm; {code}'")


def start(_: Path) -> Iterator[Step]:
    yield Step("`--help`", "grimm --help")
    yield Step("`init`", "grimm init new")
    yield python("`import grimm`", "")


def two_snapshots(options: str) -> Iterator[Step]:
    yield Step("`split`", f"grimm split {{inputs}}/r1.tsv -o a {options}")
    yield Step("`split --previous`", f"grimm split {{inputs}}/r2.tsv -o b --previous a {options}")
    yield Step("`diff`", "grimm diff a b")
    yield python("`load`, one partition", 'grimm.load("b").partition("train", 1)')


def small(_: Path) -> Iterator[Step]:
    yield from two_snapshots("")
    yield Step("`verify`", "grimm verify b")
    yield Step("`audit`", "grimm audit b")
    yield Step("`audit`, empty cache", "env GRIMM_CACHE=empty grimm audit b")
    yield Step("`baseline`", "grimm baseline b -o homology.tsv")
    yield Step("`evaluate --version`", "grimm evaluate homology.tsv --version b")
    yield python("`evaluate`", 'grimm.evaluate("homology.tsv", version="b")')
    yield Step("`similarity`", "grimm similarity b")
    yield Step("`report`", "grimm report b -o b.html")
    files = "--train {inputs}/train.tsv --test {inputs}/test.tsv"
    yield Step("`audit --train --test`", f"grimm audit {files}")
    yield Step("`import`", f"grimm import {files} -o imported")


def unaligned(_: Path) -> Iterator[Step]:
    yield from two_snapshots(UNALIGNED)
    yield Step("`verify --no-align`", "grimm verify b --no-align")
    truth = "{inputs}/predictions.tsv --truth {inputs}/test.tsv"
    yield Step("`evaluate --truth`, a tenth of the rows", f"grimm evaluate {truth}")


def large(folder: Path) -> Iterator[Step]:
    yield from unaligned(folder)
    yield python("`split`, nothing written", 'grimm.split("{inputs}/r1.tsv", identity="none")')
    files = "--train {inputs}/train.tsv --test {inputs}/test.tsv"
    yield Step("`import`", f"grimm import {files} -o imported {UNALIGNED}")
    yield Step("`sql --version`", "grimm sql 'SELECT count(*) FROM train' --version b")
    yield Step("`show --version`", "grimm show {accession} --version b")
    yield Step("a plain pandas script", "{pandas} {here}/pandas_split.py {inputs}/r1.tsv p")


def of_kind(kind: str, aligned: bool) -> Callable[[Path], Iterator[Step]]:
    def steps(_: Path) -> Iterator[Step]:
        split = f"grimm split {{inputs}}/r1.tsv -o a {KINDS[kind]}"
        yield Step(f"{kind}: `split`", split if aligned else f"{split} {UNALIGNED}")
        if aligned:
            yield Step(f"{kind}: `baseline`", "grimm baseline a -o homology.tsv")
            scored = "homology.tsv --version a"
        else:
            scored = f"{{inputs}}/predictions.tsv --truth {{inputs}}/test.tsv {KINDS[kind]}"
        yield Step(f"{kind}: `evaluate`", f"grimm evaluate {scored}")

    return steps


def project(releases: int) -> Callable[[Path], Iterator[Step]]:
    def steps(folder: Path) -> Iterator[Step]:
        def set_recipes(**recipes: dict[str, object]) -> None:
            params = YAML().load(folder / "params.yaml") | {"recipes": recipes, "assessed": []}
            YAML().dump(params, folder / "params.yaml")

        def add(number: int) -> str:
            return f"grimm add-release r{number} {{inputs}}/r{number}.tsv --drop-samples"

        yield Step("", "grimm init .")
        yield from (Step("", add(number)) for number in range(1, releases))
        yield Step("`add-release`", add(releases))
        set_recipes(ec={"identity": "none"})
        yield Step("`dvc repro`", "dvc repro -q")
        yield Step("`dvc repro`, nothing changed", "dvc repro -q")
        yield Step("`versions`", "grimm versions")
        yield Step("`sql`", "grimm sql 'SELECT fold, count(*) FROM ec.test1 GROUP BY 1'")
        yield Step("`show`, a protein", "grimm show {accession}")
        yield Step("`show`, a label", "grimm show {label}")
        yield python("`load`, one partition", 'grimm.load("ec").partition("train", 1)')
        yield python("`sql`, all of train", 'grimm.sql("FROM ec.train WHERE fold = 1")')
        yield Step("`export`", "grimm export ec -o exported")
        if releases > 1:
            yield Step("`diff`", f"grimm diff ec_r{releases - 1} ec_r{releases}")
        else:
            set_recipes(ec={"identity": "none"}, more={"identity": "none", "seed": 1})
            yield Step("`dvc repro`, one more recipe", "dvc repro -q")

    return steps


class Case(NamedTuple):
    steps: Callable[[Path], Iterator[Step]]
    size: int
    releases: int = 1
    kind: str = "EC"


GROUPS = {
    "start": ("Starting", [Case(start, 10)]),
    "small": (f"{SMALL:,} proteins, aligned", [Case(small, SMALL, 2)]),
    "large": (f"{LARGE:,} proteins", [Case(large, LARGE, 2)]),
    "tenfold": (f"{10 * LARGE:,} proteins", [Case(unaligned, 10 * LARGE, 2)]),
    "kinds-small": (
        f"Other targets and molecules: {SMALL:,} sequences, aligned",
        [Case(of_kind(kind, True), SMALL, kind=kind) for kind in KINDS],
    ),
    "kinds-large": (
        f"Other targets and molecules: {LARGE:,} sequences",
        [Case(of_kind(kind, False), LARGE, kind=kind) for kind in KINDS],
    ),
    "one-release": (f"A project of {PROJECT:,} proteins", [Case(project(1), PROJECT)]),
    "ten-releases": ("The same project with ten releases", [Case(project(10), PROJECT, 10)]),
}


def run(case: Case, folder: Path, names: dict[str, object]) -> dict[str, Figures]:
    """The steps run in order, from an empty cache. One without a title only prepares."""
    figures = {}
    (work := folder / "work").mkdir(parents=True)
    os.environ["GRIMM_CACHE"] = str(folder / "cache")
    for step in case.steps(work):
        command = [word.format(**names) for word in shlex.split(step.command)]
        if command[0]:
            figures[step.title] = timed(command, work, Path(sys.executable).parent)
    shutil.rmtree(folder)
    return {title: each for title, each in figures.items() if title}


def measure(cases: list[Case], given: argparse.Namespace) -> dict[str, Figures]:
    found = {}
    for case in cases:
        with tempfile.TemporaryDirectory() as scratch:
            inputs, size = Path(scratch), max(case.size // given.shrink, min(case.size, 300))
            arguments = [given.table, inputs, case.kind, size, case.releases]
            subprocess.run(
                [sys.executable, HERE / "command_inputs.py", *map(str, arguments)], check=True
            )
            names = {name: (inputs / name).read_text() for name in ("accession", "label")}
            names |= {"inputs": inputs, "here": HERE, "ontology": given.ontology.resolve()}
            names["pandas"] = given.pandas or ""
            runs = [run(case, inputs / "run", names) for _ in range(given.runs)]
            found |= {title: median([each[title] for each in runs]) for title in runs[0]}
    return found


def compile_kernels(_: Path) -> Iterator[Step]:
    yield Step("", "grimm split {inputs}/r1.tsv -o a")
    yield Step("", "grimm report a")


def tables(groups: dict[str, dict[str, Any]]) -> str:
    def cells(figures: Figures) -> Iterator[str]:
        for key in ("seconds", "cpu_seconds", "peak_gb"):
            yield f"{figures[key]:.{1 if figures[key] >= 1 else 2}f}"

    parts = []
    for name in (name for name in GROUPS if name in groups):
        rows = [(title, *cells(figures)) for title, figures in groups[name]["steps"].items()]
        table = markdown(("command", "seconds", "CPU seconds", "peak GB"), rows)
        parts += [f"### {GROUPS[name][0]}", table, measured_by(groups[name]["grimm"])]
    return "\n\n".join(parts)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("table", type=Path, help="swissprot_2014_01.tsv.gz")
    parser.add_argument("ontology", type=Path, help="the OBO file of its GO terms")
    parser.add_argument("groups", nargs="*", help=f"default: all of {', '.join(GROUPS)}")
    parser.add_argument("--pandas", metavar="PYTHON", help="one that has pandas, for the yardstick")
    parser.add_argument("--runs", type=int, default=1, help="give the median of so many")
    parser.add_argument("--shrink", type=int, default=1, help="divide the sizes, and only print")
    given = parser.parse_intermixed_args()
    if unknown := set(given.groups) - set(GROUPS):
        parser.error(f"there is no group {unknown.pop()}")
    measure([Case(compile_kernels, 300)], given)
    results = RESULTS / "commands.json"
    for name in given.groups or GROUPS:
        groups = {name: {"grimm": version("grimm-bench"), "steps": measure(GROUPS[name][1], given)}}
        if given.shrink == 1:
            stored = json.loads(results.read_text())["groups"] if results.exists() else {}
            record("commands", {"groups": stored | groups})
            fill("benchmarks/commands.py", tables(stored | groups))
        print(tables(groups), flush=True)


if __name__ == "__main__":
    main()
