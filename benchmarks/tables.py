"""Read, cut and write the tables that benchmarks run on."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv


def read(path: Path) -> pa.Table:
    options = pyarrow.csv.ParseOptions(delimiter="\t", quote_char=False)
    return pyarrow.csv.read_csv(path, parse_options=options)


def write(table: pa.Table, path: Path) -> Path:
    style = pyarrow.csv.WriteOptions(delimiter="\t", quoting_style="none", quoting_header="none")
    pyarrow.csv.write_csv(table, path, style)
    return path


def write_fasta(names: list[str], sequences: list[str], path: Path) -> Path:
    path.write_text("".join(f">{n}\n{s}\n" for n, s in zip(names, sequences, strict=True)))
    return path


def subset(table: pa.Table, size: int) -> pa.Table:
    return table.take(np.random.default_rng(0).permutation(len(table))[:size])
