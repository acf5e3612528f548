"""Time what users call, through the command line and through Python, at three sizes.

    python benchmarks/commands.py TABLE

This writes results/commands.json and its table in docs/measurements.md.
"""

import argparse
import os
import shlex
import sys
import tempfile
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path

from pages import fill, markdown, measured_by
from ruamel.yaml import YAML
from timing import record, timed

SIZES = (2_000, 20_000, 200_000)
SEQUENCES = 'grimm; rows = open("aligned.tsv").readlines()[1:]; X = [r.split()[-1] for r in rows]'


def steps(folder: Path) -> Iterator[tuple[str, str]]:
    """Titles and commands, in their order. A step without a title only prepares."""
    split, evaluate = "grimm split --identity none", "grimm evaluate"
    yield "`split`", f"{split} first.tsv -o first"
    yield "`split --previous`", f"{split} second.tsv --previous first -o second"
    yield "`diff`", "grimm diff first second --no-baseline"
    yield "`verify --no-align`", "grimm verify second --no-align"
    yield "`export --blind`", "grimm export second --blind --fold 1 -o blind"
    yield "`split --test-where`", f"{split} annotated.tsv --test-where 'year >= 2022' -o by_year"
    yield (
        "`import --partition`",
        "grimm import --identity none annotated.tsv --partition part -o imported",
    )
    scored = f"{evaluate} enzymes_predicted.tsv"
    yield "`evaluate --truth`", f"{scored} --truth annotated.tsv"
    yield "`evaluate --by`, 200 groups", f"{scored} --truth annotated.tsv --by assay"

    members = "--sequence a --sequence b --lookup paired.tsv"
    yield "pairs: `split`", f"{split} pairs.tsv {members} -o pairs"
    yield "pairs: `evaluate`", f"{evaluate} pairs_predicted.tsv --truth pairs/split_1/train.tsv"
    mutants = "--mutants mutant --wild-type wild_type.fasta --target score"
    yield "scan: `split`", f"grimm split scan.tsv {mutants} -o scan"
    for kind, target in (("residues", "--labels ss"), ("tasks", "--kind tasks")):
        yield f"{kind}: `split`", f"{split} {kind}.tsv {target} -o {kind}"
        yield f"{kind}: `evaluate`", f"{evaluate} {kind}_predicted.tsv --truth {kind}.tsv {target}"

    inside = "env -C project"
    yield "", "grimm init project"
    yield "", f"{inside} grimm add-release first ../first.tsv --drop-samples"
    params = YAML().load(path := folder / "project" / "params.yaml")
    YAML().dump(params | {"recipes": {"ec": {"identity": "none"}}, "assessed": []}, path)
    yield "project: `dvc repro`, one recipe", f"{inside} dvc repro -q"
    yield "project: `sql`", f"{inside} grimm sql 'SELECT fold, count(*) FROM ec.test1 GROUP BY 1'"
    (folder / "project" / "data" / "grimm.duckdb").unlink()
    yield "project: `sql`, rebuilding the catalog", f"{inside} grimm sql 'FROM leaderboard'"
    yield "project: `report`", f"{inside} grimm report -o index.html"

    yield "`split`*", "grimm split aligned.tsv -o aligned"
    yield "`audit`*", "grimm audit aligned"
    yield "`grimm.KFold`*", f"python -c 'import {SEQUENCES}; list(grimm.KFold().split(X))'"
    yield "`grimm.clusters`*", f"python -c 'import {SEQUENCES}; grimm.clusters(X)'"


def measure(table: Path, rows: int) -> dict[str, dict[str, float]]:
    figures = {}
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        timed([sys.executable, Path(__file__).with_name("command_inputs.py"), table, folder, rows])
        for number, (title, command) in enumerate(steps(folder)):
            os.environ["GRIMM_CACHE"] = str(folder / f"cache_{number}")
            figures[title] = timed([*shlex.split(command)], folder)
    return {title: each for title, each in figures.items() if title}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("table", type=Path, help="swissprot_2014_01.tsv.gz")
    table = parser.parse_args().table
    measure(table, SIZES[0])  # Numba compiles what it has not stored
    found = {size: measure(table, size) for size in SIZES}
    record("commands", {"grimm": version("grimm-bench"), "rows": found})
    rows = [
        (
            title,
            *(f"{each[title]['cpu_seconds']:.1f}" for each in found.values()),
            f"{largest['peak_gb']:.1f}",
        )
        for title, largest in found[SIZES[-1]].items()
    ]
    header = ("CPU seconds for", *(f"{size:,} rows" for size in SIZES), "peak GB")
    text = f"{markdown(header, rows)}\n\n{measured_by(version('grimm-bench'))}"
    fill("benchmarks/commands.py", text)


if __name__ == "__main__":
    main()
