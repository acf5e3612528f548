"""DataSAIL's split of a table of pairs. `pairs.py` runs this in DataSAIL's own environment.

It reads pairs.json and the matrices e.npy and f.npy, and writes each row's part to parts.json.
"""

import json
import sys
from collections import Counter
from pathlib import Path

import cvxpy
import numpy as np
from datasail.sail import datasail

NAMES = ["train", "validation", "test1"]
SOLVER_SECONDS = 60


def solve_by_cpu_time(problem, solve=cvxpy.Problem.solve, **options):
    """So that a busy machine takes nothing from the solver."""
    options["scip_params"]["timing/clocktype"] = 1
    return solve(problem, **options)


cvxpy.Problem.solve = solve_by_cpu_time
technique, given = sys.argv[1], json.loads(Path("pairs.json").read_text())
rows = list(map(tuple, given["rows"]))
settings = {"techniques": [technique], "max_sec": SOLVER_SECONDS}
for side in "e" if technique == "C1e" else "ef":
    kind, texts = given[side]
    matrix = list(texts), np.load(f"{side}.npy")
    settings |= {f"{side}_type": kind, f"{side}_data": texts, f"{side}_sim": matrix}
if technique == "C1e":
    # One set of proteins, weighed by their rows. Most have no relative, and its spectral clustering
    # puts those in one cluster, which it must break. The pieces fit five equal parts, and three of
    # those as train give rows in the shares 9:1:1.
    fifths = dict(zip("abcde", ["train", "train", *NAMES], strict=True))
    degrees = dict(Counter(member for row in rows for member in row))
    found = datasail(
        splits=[1] * 5, names=[*fifths], overflow="break", e_weights=degrees, **settings
    )
    part = {member: fifths[name] for member, name in found[0]["C1e"][0].items()}
    parts = [part[a] if part[a] == part[b] else "excluded" for a, b in rows]
else:
    # Version 1.4.0 takes the roots of the shares twice, so their squares give 8:1:1.
    found = datasail(splits=[64, 1, 1], names=NAMES, inter=rows, **settings)
    parts = [found[2]["C2"][0][row] for row in rows]
Path("parts.json").write_text(json.dumps([p if p in NAMES else "excluded" for p in parts]))
