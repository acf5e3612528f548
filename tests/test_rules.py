"""Every build and `grimm verify` rely on the rules' checker, so each of its rules must fire."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from proteins import families, write_table

import grimm
from grimm.base.errors import CheckFailed
from grimm.core.rules import broken_rules
from grimm.protocols import PROTOCOLS
from grimm.protocols.partitions import PARTITIONS
from grimm.protocols.random import Random

# The last protein is an orphan.
PROTEINS = families(10, 1)
FIRST, SECOND, ORPHAN = (PROTEINS[row].accession for row in (0, 1, -1))


@pytest.fixture
def split(tmp_path):
    def run(proteins=PROTEINS, **settings):
        version = grimm.split(write_table(tmp_path / "in.tsv", proteins), identity=None, **settings)
        assert broken_rules(version) == []
        return version

    return run


def moved(version, **partitions):
    """The version with each named protein in that partition, in every fold."""
    accessions, matrix = version.proteins["accession"].to_pylist(), np.array(version.partitions)
    for accession, partition in partitions.items():
        matrix[:, accessions.index(accession)] = PARTITIONS.index(partition)
    return replace(version, partitions=matrix)


def faults(version, **links):
    return "\n".join(broken_rules(version, **links))


@pytest.mark.parametrize(
    ("protocol", "partition", "fault"),
    [
        ("strict", "test", "a partition is not the protocol's"),
        ("strict", "test1", "a validation or test1 label is missing from train"),
        ("strict", "validation", "a validation or test1 label is missing from train"),
        ("strict", "test2", "a protein is in test or test2 in several folds"),
        ("strict", "excluded", "a protein is excluded without a reason"),
        ("kfold", "test", "a protein is in test or test2 in several folds"),
        ("kfold", "train", "a protein is never tested"),
    ],
)
def test_a_misplaced_protein_is_named(split, protocol, partition, fault):
    version = moved(split(protocol=protocol), **{ORPHAN: partition})
    assert f"{fault} (1 proteins, such as {ORPHAN})" in faults(version)


def test_a_new_protocol_is_held_to_every_rule(split, monkeypatch):
    class Toy(Random):
        name = "toy"

        def deal(self, rows, settings):
            # One label with two clusters of two, and an orphan.
            return np.array([[0, 2, 3, 3, 1]] * settings.folds, np.int8)

    monkeypatch.setitem(PROTOCOLS, "toy", Toy())
    proteins = families(2, 1, size=2)[:5]
    proteins[1] = proteins[1]._replace(sequence=proteins[0].sequence)
    with pytest.raises(CheckFailed) as failed:
        split(proteins, protocol="toy")
    for fault in (
        "in test or test2 in several folds",
        "is never tested",
        "a sequence lies in two partitions",
        "a held-out sequence is in train with the same label",
        "a cluster lies in two partitions",
        "a validation or test1 label is missing from train",
        "a test2 label occurs in another partition",
        "train holds less than half",
    ):
        assert fault in str(failed.value)


@pytest.mark.parametrize("other", ["train", "test2"])
def test_a_validation2_label_in_another_partition(split, other):
    version = moved(split(validation2=True), **{FIRST: "validation2", SECOND: other})
    assert "a validation2 label occurs in another partition" in faults(version)


def test_a_fault_among_nucleotides_names_no_protein():
    sequences = ["ACGT" * (10 + row) for row in range(6)]
    table = pa.table({"id": list("ABCDEF"), "cluster": list("abcdef"), "sequence": sequences})
    version = grimm.split(table, protocol="kfold", folds=2, identity=None)
    assert (
        faults(moved(version, A="train")) == "a sequence is never tested (1 sequences, such as A)"
    )


def test_a_given_link_across_partitions(split):
    version = moved(split(), **{FIRST: "train", SECOND: "test1"})
    links = pa.table({"a": [FIRST], "b": [SECOND]})
    assert "a given link lies in two partitions" in faults(version, given_links=links)


def test_a_held_out_copy_under_per_label(split):
    proteins = [PROTEINS[0]._replace(sequence=PROTEINS[1].sequence), *PROTEINS[1:]]
    version = moved(split(proteins, protocol="per-label"), **{FIRST: "train", SECOND: "test1"})
    assert "a held-out sequence is in train with the same label" in faults(version)


def test_an_open_set_of_numbers():
    ids, _, _, sequences = zip(*PROTEINS, strict=True)
    version = grimm.split(pa.table({"id": ids, "sequence": sequences, "y": range(11)}), target="y")
    assert "without an open set has a test2" in faults(moved(version, **{FIRST: "test2"}))


@pytest.mark.parametrize(
    ("was", "in_common", "now", "fault"),
    [
        ("train", "accession", "test1", "an earlier version trained on a held-out protein"),
        ("train", "sequence", "validation", "an earlier version trained on a held-out protein"),
        ("train", "labels", "test2", "an earlier version trained on a test2 label"),
        ("validation", "accession", "test1", "a test protein served as validation before"),
        ("validation2", "sequence", "test2", "a test protein served as validation before"),
        ("validation2", "labels", "test2", "an earlier version had a test2 label in validation2"),
        ("train", "labels", "validation2", "an earlier version trained on a validation2 label"),
    ],
)
def test_a_promise_to_an_earlier_version(split, was, in_common, now, fault):
    version = split()
    stranger = {"fold": 2, "partition": was, "accession": "X", "labels": [], "sequence": "MKW"}
    row = stranger | {in_common: getattr(PROTEINS[-1], in_common)}
    for earlier, expected in ((row, True), (stranger, False)):
        history = pa.Table.from_pylist([earlier], version.history.schema)
        broken = moved(replace(version, history=history), **{ORPHAN: now})
        assert (f"fold 2: {fault}" in faults(broken)) == expected
