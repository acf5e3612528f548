"""The protocols' rules and the chain's promises, written as plainly as they are stated."""

from collections import defaultdict

HELD_OUT = {"validation", "validation2", "test1", "test2", "test"}


def straddling(proteins, fold, key):
    seen = defaultdict(set)
    for protein in proteins:
        if fold[protein.accession] != "excluded":
            seen[key(protein)].add(fold[protein.accession])
    return [name for name, partitions in seen.items() if len(partitions) > 1]


def labels_in(proteins, fold, *partitions):
    return {label for p in proteins if fold[p.accession] in partitions for label in p.labels}


def check_fold(proteins, fold, protocol):
    assert fold.keys() == {protein.accession for protein in proteins}
    if protocol == "per-label":
        assert not straddling(proteins, fold, lambda p: (p.labels, p.cluster))
        proteins = [p._replace(labels=(p.labels,)) for p in proteins]
        trained = {(p.sequence, p.labels) for p in proteins if fold[p.accession] == "train"}
        assert not [p for p in proteins if fold[p.accession] in HELD_OUT and p[3:0:-2] in trained]
    else:
        assert not straddling(proteins, fold, lambda p: p.cluster)
        assert not straddling(proteins, fold, lambda p: p.sequence)
        assert "excluded" not in fold.values()
    if protocol != "kfold":
        assert labels_in(proteins, fold, "validation", "test1") <= labels_in(
            proteins, fold, "train"
        )
        closed = labels_in(proteins, fold, "train", "validation", "test1")
        tuning = labels_in(proteins, fold, "validation2")
        assert not labels_in(proteins, fold, "test2") & (closed | tuning)
        assert not tuning & closed


def contaminated(old_proteins, old, proteins, new):
    trained = [p for p in old_proteins if old[p.accession] == "train"]
    accessions, sequences = {p.accession for p in trained}, {p.sequence for p in trained}
    clusters = {p.cluster for p in proteins if p.accession in accessions}
    return [
        p.accession
        for p in proteins
        if new[p.accession] in HELD_OUT and (p.sequence in sequences or p.cluster in clusters)
    ]


def check_promises(old_proteins, old, proteins, new):
    assert not contaminated(old_proteins, old, proteins, new)
    used = labels_in(old_proteins, old, "train", "validation2")
    assert not labels_in(proteins, new, "test2") & used
    assert not labels_in(proteins, new, "validation2") & labels_in(old_proteins, old, "train")
    validated = [p for p in old_proteins if old[p.accession].startswith("validation")]
    tested = [p for p in proteins if new[p.accession].startswith("test")]
    assert not {p.accession for p in validated} & {p.accession for p in tested}
    assert not {p.sequence for p in validated} & {p.sequence for p in tested}
