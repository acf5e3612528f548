"""Each engine's speed beside GraphPart, and its misses against exact pairs.

    python benchmarks/engines.py TABLE PAIRS ENVIRONMENTS

PAIRS has the columns a, b, bits and identity, from an exhaustive search of TABLE's enzymes.
"""

import argparse
import os
import tempfile
from pathlib import Path

import numpy as np
import pyarrow.compute as pc
from peers import run, tool_version
from sweep import THRESHOLDS, read
from timing import median, record

from grimm.similarity import ENGINES, Search, single_linkage

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("table", type=Path)
parser.add_argument("pairs", type=Path)
parser.add_argument("environments", type=Path)
arguments = parser.parse_args()
root = arguments.environments

proteins = read(arguments.table)
proteins = proteins.filter(pc.match_substring_regex(proteins["EC number"], r"^(\d+\.){3}n?\d+"))
pairs = read(arguments.pairs).filter(pc.field("bits") >= 50)
a, b = (pc.index_in(pairs[end], proteins["Entry"].combine_chunks()).to_numpy() for end in "ab")
identity = pairs["identity"].to_numpy()

results: dict[str, object] = {"table": arguments.table.name, "proteins": len(proteins)}
results["GraphPart"] = run("GraphPart", proteins, root, 600)[0] | {
    "version": tool_version("GraphPart", root)
}
with tempfile.TemporaryDirectory() as os.environ["GRIMM_CACHE"]:
    for engine in ENGINES:
        misses = {}
        for threshold in map(float, THRESHOLDS):  # this also compiles the kernels, if need be
            linkage = single_linkage(proteins["Sequence"], threshold, Search(engine))
            apart = linkage.component[a] != linkage.component[b]
            misses[threshold] = {
                "pairs": int((identity > threshold).sum()),
                "pairs_apart": int((apart & (identity > threshold)).sum()),
                "pairs_apart_above_margin": int((apart & (identity > threshold + 0.02)).sum()),
                "clusters": len(np.unique(linkage.component)),
            }
        runs = 1 if engine == "mmseqs" else 3
        times = [run("GRIMM", proteins, root, 600, "--engine", engine)[0] for _ in range(runs)]
        results[engine] = {"version": linkage.engine.version, **median(times), "misses": misses}
record("engines", results)
