"""The data sets of the comparison with peers, each as a table of id, label and sequence."""

import gzip
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.csv
from Bio import SeqIO
from tables import read, subset


@dataclass(frozen=True)
class Dataset:
    title: str
    source: str
    identity: float
    size: int | None = None  # of a random subset
    exhaustive: bool = True  # or the judge aligns only DIAMOND's hits
    judged: int | None = None  # the first rows; all by default


DATASETS = {
    "1500": Dataset("1,500 enzymes", "enzymes", 0.3, 1500),
    "10000": Dataset("10,000 enzymes", "enzymes", 0.3, 10_000, exhaustive=False),
    "50000": Dataset("50,000 enzymes", "enzymes", 0.3, 50_000, exhaustive=False, judged=1000),
    "netgpi": Dataset("NetGPI's 3,618", "netgpi", 0.3),
    "rnas": Dataset("6,500 RNAs", "rnas", 0.8),
    "peptides": Dataset("4,754 peptides", "peptides", 0.5),
}
SOURCES = tuple(dict.fromkeys(dataset.source for dataset in DATASETS.values()))


def load(dataset: Dataset, path: Path) -> pa.Table:
    if dataset.source == "enzymes":
        table = subset(read(path), dataset.size)
        labels = [ec[0] for ec in table["EC number"].to_pylist()]
        sequences = table["Sequence"].to_pylist()
    elif dataset.source == "peptides":
        table = pyarrow.csv.read_csv(path)
        labels, sequences = table["Y"].to_pylist(), table["sequence"].to_pylist()
    else:
        with gzip.open(path, "rt") as file:
            records = list(SeqIO.parse(file, "fasta"))
        labels = [record.description.partition("|label=")[2] for record in records]
        sequences = [str(record.seq).upper() for record in records]
    if dataset.source == "rnas":  # the set mixes the two letters, which not every tool equates
        sequences = [sequence.replace("U", "T") for sequence in sequences]
    # Plain ids and labels, which every tool reads alike. Some RNAs' own ids occur twice.
    names = {label: f"class{number}" for number, label in enumerate(sorted(set(labels)))}
    return pa.table(
        {
            "id": [f"S{row}" for row in range(len(sequences))],
            "label": [names[label] for label in labels],
            "sequence": sequences,
        }
    )
