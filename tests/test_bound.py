"""The bound on identity and the audit, through the CLI."""

import random
import shutil
from itertools import pairwise

import pytest
from proteins import Protein, families, mutated, random_sequence, read_folds, write_table

import grimm


def chain(rng, name, length, identity):
    """Proteins that each resemble the one before; the ends need not be alike."""
    sequence = random_sequence(rng, 200)
    for number in range(length):
        yield Protein(f"{name}{number}", ("1.1.1.1",), f"{name}{number}", sequence)
        sequence = mutated(rng, sequence, identity)


def clusters(version):
    members = {}
    for row in version.proteins.to_pylist():
        members.setdefault(row["cluster"], set()).add(row["accession"])
    return list(members.values())


@pytest.mark.parametrize("engine", ["builtin", "seeded", "mmseqs", "diamond"])
def test_chains_fragments_and_peptides_stay_together(cli, tmp_path, engine):
    if engine in ("mmseqs", "diamond") and not shutil.which(engine):
        pytest.skip(f"{engine} is not installed")
    linked = list(chain(random.Random(9), "a|b $(x) ", 5, 0.65))
    whole = linked[0]
    linked.append(whole._replace(accession="fragment", cluster="f", sequence=whole.sequence[:120]))
    linked.append(whole._replace(accession="peptide", cluster="p", sequence=whole.sequence[50:62]))
    twins = [Protein(name, ("1.1.1.1",), name, "MKWVHHHY") for name in ("twin1", "twin2")]
    table = write_table(tmp_path / "in.tsv", linked + twins + families(6))
    record = cli("split", table, "-o", tmp_path / "out", "--engine", engine, "--json").json
    assert record["counts"]["clusters"] == 8
    assert record["engine"]["exhaustive"] == (engine == "builtin")
    for fold in read_folds(tmp_path / "out"):
        assert len({fold[p.accession] for p in linked}) == 1
        assert fold["twin1"] == fold["twin2"]
    cli("audit", tmp_path / "out", "--max-identity", "0.5")


def test_clusters_nest_and_a_percentage_means_the_same(tmp_path):
    rng = random.Random(1)
    steps = (0.95, 0.8, 0.6, 0.42)
    proteins = [p for step in steps for p in chain(rng, f"s{step}_", 3, step)]
    table = write_table(tmp_path / "in.tsv", proteins)
    versions = [grimm.split(table, clusters="none", identity=t) for t in (0.9, 0.7, 0.5, 0.3)]
    assert [version.record.counts.clusters for version in versions] == [10, 8, 6, 4]
    for finer, coarser in pairwise(versions):
        assert all(any(a <= b for b in clusters(coarser)) for a in clusters(finer))
    for written in (30, "30", "30%", "0.30"):
        assert grimm.split(table, clusters="none", identity=written).digest == versions[3].digest


def test_uneven_folds_come_with_figures_and_a_threshold_that_works(cli, tmp_path):
    proteins = [*chain(random.Random(2), "big", 10, 0.62), *families(10)]
    table = write_table(tmp_path / "in.tsv", proteins)
    said = cli("split", table, "-o", tmp_path / "out", "--protocol", "kfold").out
    assert "the largest cluster holds 10 of 20 proteins (50%), and a fold should hold 20%" in said
    assert "The lowest threshold that gives even folds is 0.65" in said
    again = cli("split", table, "-o", tmp_path / "new", "--protocol", "kfold", "--identity", "0.65")
    assert "are uneven" not in again.out


def test_per_label_without_ids_falls_back_on_identity_and_says_so(cli, tmp_path):
    table = write_table(tmp_path / "in.tsv", [p._replace(cluster="") for p in families(4)])
    said = cli("split", table, "-o", tmp_path / "out", "--protocol", "per-label").out
    assert "no cluster ids: clusters are by identity 0.5" in said
    assert "Only pairs with the same label count." in cli("verify", tmp_path / "out").out


def test_audit_of_anyones_files(cli, tmp_path):
    rng = random.Random(3)
    train = [p._replace(sequence=random_sequence(rng, 200)) for p in families(5)]
    test = [
        train[0],
        train[1]._replace(accession="copy", labels=("2.2.2.2",)),
        train[2]._replace(accession="near", sequence=mutated(rng, train[2].sequence, 0.8)),
        train[3]._replace(accession="far", sequence=mutated(rng, train[3].sequence, 0.45)),
        train[4]._replace(accession="unrelated", sequence=random_sequence(rng, 200)),
    ]
    files = ["--train", write_table(tmp_path / "a.tsv", train), "--test", tmp_path / "b"]
    write_table(tmp_path / "b", test)
    found = cli("audit", *files, "--json").json
    assert found["above"] == {"0.3": 4, "0.5": 3, "0.7": 3, "0.9": 2}
    counts = ("test_proteins", "identical_sequences", "shared_accessions", "with_unseen_label")
    assert [found[name] for name in counts] == [5, 2, 1, 1]
    assert found["unseen_labels"] == ["2.2.2.2"]
    assert found["worst_pairs"][2]["train_accession"] == train[2].accession
    assert "3 test proteins are above" in cli("audit", *files, "--max-identity", 50, code=1).err

    (tmp_path / "b").write_text("".join(f">{p.accession}\n{p.sequence}\n" for p in test[3:]))
    assert "Of 2 test proteins" in cli("audit", *files, "--max-identity", "0.5").out
    assert "either a version, or both" in cli("audit", *files[:2], code=2).err


@pytest.mark.parametrize(("letters", "padding"), [("ACDEFGHIKLMNPQRSTVWY", "X"), ("ACGT", "N")])
def test_padding_hides_no_relative_and_is_exported(tmp_path, letters, padding):
    rng, proteins = random.Random(4), []
    for family in range(6):
        core = "".join(rng.choices(letters, k=60))
        texts = core + padding * 140, padding * 70 + core[1:] + padding * 71
        proteins += [
            Protein(f"{family}_{n}", ("1.1.1.1",), "", text) for n, text in enumerate(texts)
        ]
    proteins += [Protein(f"empty{n}", ("1.1.1.1",), "", padding * n) for n in (1, 200)]
    table = write_table(tmp_path / "in.tsv", proteins)
    molecule = "protein" if padding == "X" else "nucleotide"
    grimm.split(table, tmp_path / "out", protocol="kfold", folds=2, molecule=molecule)
    version = grimm.load(tmp_path / "out")
    assert [len(members) for members in clusters(version)] == [2] * 7
    assert sorted(version.proteins["sequence"].to_pylist()) == sorted(p.sequence for p in proteins)
    assert grimm.verify(tmp_path / "out").ok
