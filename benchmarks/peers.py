"""GRIMM beside its peers, judged by GRIMM's and by GraphPart's measure.

    python benchmarks/peers.py judge FOLDER --enzymes FILE --netgpi FILE --rnas FILE --peptides FILE
    python benchmarks/peers.py run FOLDER ENVIRONMENTS [--datasets SET...] [--tools TOOL...]
    python benchmarks/peers.py page FOLDER

`judge` stores each data set and its links in FOLDER, once for all tools. `run` times the tools, and
stores their parts beside the links. `page` counts the leaks, and writes the table of
docs/measurements.md. Each peer from PyPI is installed into a folder of its own under ENVIRONMENTS.
`mmseqs`, `diamond` and `cd-hit-est` must be on the path.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from judge import links
from pages import fill, markdown
from peers_data import DATASETS, SOURCES, Dataset, load
from peers_tools import TOOLS, run, tool_version
from tables import read, write
from timing import record

COLUMNS = (
    *("set, bound", "tool", "CPU seconds", "peak GB", "leaks by GRIMM's measure", "by GraphPart's"),
    *("dropped", "part sizes", "label imbalance"),
)
CHANCE_BITS = 35


def judge(given: argparse.Namespace) -> None:
    for name in given.datasets:
        dataset, folder = DATASETS[name], given.folder / name
        folder.mkdir(parents=True, exist_ok=True)
        table = load(dataset, getattr(given, dataset.source))
        write(table, folder / "table.tsv")
        texts = table["sequence"].to_pylist()
        found = links(
            *((texts[: dataset.judged], texts) if dataset.judged else (texts, None)),
            dataset.identity,
            nucleotide=dataset.source == "rnas",
            exhaustive=dataset.exhaustive,
        )
        np.save(folder / "links.npy", found[found["query"] < found["target"]])


def run_tools(given: argparse.Namespace) -> None:
    for name in given.datasets:
        dataset, table = DATASETS[name], read(given.folder / name / "table.tsv")
        for tool in given.tools:
            folder = given.folder.resolve() / name / tool
            figures = run(tool, dataset, table, given.environments, given.cap, folder)
            figures["version"] = tool_version(tool, given.environments)
            (given.folder / name / f"{tool}.json").write_text(json.dumps(figures))
            print(name, tool, figures.get("failure") or figures["cpu_seconds"], flush=True)


def graphpart_links(path: Path, bound: float) -> np.ndarray:
    """The pairs that GraphPart kept apart, from the alignments of its own run."""
    columns = [("query", int), ("target", int), ("identity", float), ("bits", float)]
    rows = dict.fromkeys((0, 1), lambda header: header.partition("|")[0].removeprefix("S"))
    found = np.loadtxt(path, columns, usecols=(0, 1, 2, 11), converters=rows)
    return found[found["identity"] > bound]


def quality(
    table: pa.Table, parts: dict[str, Any], measures: dict[str, np.ndarray], judged: int
) -> dict[str, Any]:
    numbers = {part: number for number, part in enumerate(set(parts.values()))}
    part = np.array([numbers.get(parts.get(each), -1) for each in table["id"].to_pylist()])
    leaks, worst = {}, {}
    for measure, found in measures.items():
        a, b = part[found["query"]], part[found["target"]]
        across = found[(a != b) & (a >= 0) & (b >= 0)]
        leaks[measure] = int((np.union1d(across["query"], across["target"]) < judged).sum())
        worst[measure] = round(across["identity"].max(initial=0), 3)
    labels = np.unique(table["label"].to_pylist(), return_inverse=True)[1]
    counts = np.zeros((len(numbers), labels.max() + 1), int)
    np.add.at(counts, (part[part >= 0], labels[part >= 0]), 1)
    shares = counts / counts.sum(axis=1, keepdims=True)
    return {
        "leaks": leaks,
        "worst_leak": worst,
        "dropped": int((part < 0).sum()),
        "label_imbalance": round(abs(shares - counts.sum(axis=0) / counts.sum()).max(), 4),
        "part_sizes": sorted(counts.sum(axis=1).tolist()),
    }


def results_of(folder: Path, dataset: Dataset) -> dict[str, dict[str, Any]]:
    """The figures of each tool that was run on a data set."""
    table, measures = read(folder / "table.tsv"), {"GRIMM": np.load(folder / "links.npy")}
    stored = {tool: folder / f"{tool}.json" for tool in TOOLS}
    rows = {tool: json.loads(path.read_text()) for tool, path in stored.items() if path.exists()}
    if "parts" in rows.get("GraphPart", {}):
        found = graphpart_links(folder / "GraphPart/temp/alignments.tab", dataset.identity)
        measures["GraphPart"] = found
        measures[f"GraphPart, from {CHANCE_BITS} bits"] = found[found["bits"] >= CHANCE_BITS]
    for row in rows.values():
        if parts := row.pop("parts", None):
            row |= quality(table, parts, measures, dataset.judged or len(table))
    return rows


def cells(row: dict[str, Any]) -> list[str]:
    if failure := row.get("failure"):
        return ["failed" if failure.startswith("exit") else failure, *[""] * 6]
    own, *graphparts = row["leaks"].values()
    return [
        f"{row['cpu_seconds']:.0f}" if row["cpu_seconds"] >= 10 else f"{row['cpu_seconds']:.1f}",
        f"{row['peak_gb']:.1f}",
        f"{own:,}",
        "{:,} ({:,})".format(*graphparts) if graphparts else "",
        f"{row['dropped']:,}",
        f"{row['part_sizes'][0]:,} to {row['part_sizes'][-1]:,}",
        f"{row['label_imbalance']:.0%}",
    ]


def page(given: argparse.Namespace) -> None:
    results, versions, lines = {}, {}, []
    for name in given.datasets:
        dataset = DATASETS[name]
        results[name] = results_of(given.folder / name, dataset)
        title = f"{dataset.title}, {dataset.identity}"
        for tool, row in results[name].items():
            versions[tool] = row.pop("version")
            lines.append([title, tool, *cells(row)])
            title = ""
    record("peers", {"versions": versions, "datasets": results})
    names = ", ".join(f"{tool} {number}" for tool, number in versions.items())
    fill("benchmarks/peers.py", f"{markdown(COLUMNS, lines, left=2)}\n\nVersions: {names}.")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    steps, options = parser.add_subparsers(required=True), {}
    for name, step in {"judge": judge, "run": run_tools, "page": page}.items():
        options[name] = steps.add_parser(name)
        options[name].set_defaults(step=step)
        options[name].add_argument("folder", type=Path)
        options[name].add_argument("--datasets", nargs="+", choices=DATASETS, default=DATASETS)
    for source in SOURCES:
        options["judge"].add_argument(f"--{source}", type=Path, required=True)
    options["run"].add_argument("environments", type=Path)
    options["run"].add_argument("--tools", nargs="+", choices=TOOLS, default=TOOLS)
    options["run"].add_argument("--cap", type=float, default=150, help="CPU seconds for one tool")
    given = parser.parse_args()
    given.step(given)


if __name__ == "__main__":
    main()
