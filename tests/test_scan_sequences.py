"""Scans with a column of sequences."""

import pyarrow as pa
import pytest

import grimm

WILD_TYPE = "MKTAYIAKQRQISFVKSHFSRQ"


def changed(position, letter, sequence=WILD_TYPE):
    return sequence[: position - 1] + letter + sequence[position:]


def scan(rows, **options):
    table = pa.table(dict(zip(["mutant", "sequence"], zip(*rows, strict=True), strict=True)))
    table = table.append_column("y", [range(len(rows))])
    return grimm.split(table, target="y", protocol="kfold", positions="modulo", **options)


SINGLES = [(f"{old}{n}W", changed(n, "W")) for n, old in enumerate(WILD_TYPE, 1)]


@pytest.mark.parametrize("options", [{}, {"wild_type": WILD_TYPE, "sequence": "sequence"}])
@pytest.mark.parametrize("row", [("", changed(6, "C")), ("K2C", changed(6, "C", changed(2, "C")))])
def test_a_change_that_the_codes_leave_out_is_refused(row, options):
    with pytest.raises(grimm.GrimmError, match="at position 6, with no code"):
        scan([*SINGLES, row], mutants="mutant", **options)


@pytest.mark.parametrize("options", [{"mutants": "mutant"}, {"wild_type": WILD_TYPE}])
def test_a_stop_inside_a_sequence_is_dropped(options):
    version = scan([*SINGLES, ("A4*", changed(4, "*"))], **options)
    assert sorted(version.rows["y"].to_pylist()) == list(range(len(SINGLES)))


def test_t_for_u_is_no_mutation():
    dna = "ATGCTTGACCTA"
    rows = [("", changed(n, "C" if old == "A" else "A", dna)) for n, old in enumerate(dna, 1)]
    assert set(scan(rows, wild_type=dna.replace("T", "U")).rows["Mutations"].to_pylist()) == {1}


def test_a_first_position_with_nothing_to_number_is_refused():
    table = pa.table({"mutant": [code for code, _ in SINGLES]})
    with pytest.raises(grimm.GrimmError, match="--first-position needs"):
        grimm.split(table, mutants="mutant", first_position=7)
