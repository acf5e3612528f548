"""Read a flat file of Swiss-Prot's size with GRIMM and with Biopython.

    python benchmarks/flatfile.py FLAT_FILE... --scratch DIR > benchmarks/results/flatfile.json

The file is made by repeating the given files' entries under new accessions.
"""

import argparse
import hashlib
import json
import platform
import re
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from importlib.metadata import version
from itertools import accumulate, cycle
from multiprocessing import get_context
from pathlib import Path

from xopen import xopen

BYTES_PER_ENTRY = 7_000  # Swiss-Prot's mean


def templates(paths: list[Path]) -> list[bytes]:
    """The shortest entries, as many as bring their mean size to Swiss-Prot's."""
    entries: set[bytes] = set()
    for path in paths:
        with xopen(path, "rb") as file:
            entries.update(re.findall(rb"(?ms)^ID   .*?^//\n", file.read()))
    ordered = sorted(entries, key=lambda entry: (len(entry), entry))
    totals = enumerate(accumulate(map(len, ordered)), 1)
    return ordered[: next((n for n, total in totals if total >= n * BYTES_PER_ENTRY), None)]


def write(path: Path, entries: list[bytes], count: int) -> None:
    halves = [re.split(rb"(?<=\nAC   )\w+", entry, maxsplit=1) for entry in entries]
    with path.open("wb") as file:
        for number, (before, after) in zip(range(count), cycle(halves)):
            file.write(before + b"A%dA%03dB%03d" % (number // 10**6, *divmod(number % 10**6, 1000)))
            file.write(after)


def with_grimm(path: Path) -> tuple[list[str], list[str]]:
    from grimm.sources.flatfile import read_flat_file

    table = read_flat_file(path)
    return table["accession"].to_pylist(), table["sequence"].to_pylist()


def with_biopython(path: Path) -> tuple[list[str], list[str]]:
    from Bio import SwissProt

    accessions, sequences = [], []
    for record in SwissProt.parse(path):
        accessions.append(record.accessions[0])
        sequences.append(record.sequence)
    return accessions, sequences


READERS = {"grimm": with_grimm, "biopython": with_biopython}


def measure(reader: str, path: Path) -> dict[str, object]:
    wall, cpu = time.perf_counter(), time.process_time()
    accessions, sequences = READERS[reader](path)
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    digest = hashlib.sha256()
    for accession, sequence in zip(accessions, sequences, strict=True):
        digest.update(f"{accession}\t{sequence}\n".encode())
    return {
        "wall_s": round(wall, 1),
        "cpu_s": round(cpu, 1),
        "peak_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024,
        "residues": sum(map(len, sequences)),
        "digest": digest.hexdigest(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--entries", type=int, default=570_000)
    parser.add_argument("--scratch", type=Path)
    arguments = parser.parse_args()
    entries, results = templates(arguments.files), {}
    with tempfile.TemporaryDirectory(dir=arguments.scratch) as folder:
        path = Path(folder) / "repeated.dat"
        write(path, entries, arguments.entries)
        size = path.stat().st_size
        for reader in READERS:  # a process each, for its own peak of memory
            with ProcessPoolExecutor(1, get_context("spawn")) as process:
                results[reader] = process.submit(measure, reader, path).result()
    if len({result["digest"] for result in results.values()}) > 1:
        raise SystemExit("The readers disagree on accessions or sequences")
    cpu = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    report = {
        "entries": arguments.entries,
        "distinct_entries": len(entries),
        "bytes": size,
        "cpu": cpu[1] if cpu else platform.machine(),
        "versions": {"python": platform.python_version()}
        | {name: version(name) for name in ("biopython", "pyarrow", "numpy")},
        **results,
    }
    print(json.dumps(report, indent=2))


if __name__ == "__main__":
    main()
