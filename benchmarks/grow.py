"""Larger tables and later releases, generated from a real table."""

from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
from ruamel.yaml import YAML

import grimm

NEW_PER_RELEASE = 0.03
TAGS = "ACDEFGHIKLMNPQRSTVWY"


def releases(table: Path, folder: Path, copies: int, count: int) -> list[Path]:
    """`count` releases that grow to `copies` times the table.

    Each copy has its own accessions, clusters and sequences, and the same labels.
    """
    # In a process of its own: a command's peak memory starts from that of its parent.
    with ProcessPoolExecutor(1, get_context("fork")) as apart:
        return apart.submit(_write_releases, table, folder, copies, count).result()


def _write_releases(table: Path, folder: Path, copies: int, count: int) -> list[Path]:
    real = pyarrow.csv.read_csv(table, parse_options=pyarrow.csv.ParseOptions(delimiter="\t"))
    tagged = ("Entry", "Cluster", "Sequence")
    grown = pa.concat_tables(
        pa.table(
            {"EC number": real["EC number"]}
            | {name: pc.binary_join_element_wise(real[name], tag * 3, "") for name in tagged}
        )
        for tag in TAGS[:copies]
    )
    arrival = np.random.default_rng(0).random(len(grown))
    paths = [folder / f"r{number}.parquet" for number in range(1, count + 1)]
    for still_to_come, path in enumerate(reversed(paths)):
        pq.write_table(grown.filter(arrival >= still_to_come * NEW_PER_RELEASE), path)
    return paths


def project(root: Path, sources: list[Path]) -> None:
    """A project with one recipe, on given clusters alone."""
    grimm.init(root)
    names = [source.stem for source in sources]
    params = YAML().load(root / "params.yaml")
    params["releases"] = {
        name: {"source": str(source), "previous": previous}
        for name, source, previous in zip(names, sources, ["none", *names], strict=False)
    }
    params["recipes"] = {"ec": {"identity": "none"}}
    params["assessed"] = []
    YAML().dump(params, root / "params.yaml")
