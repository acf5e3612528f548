"""Commands that make, check and publish a split."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

import grimm
from grimm.cli import options
from grimm.cli.command import argument, command, option
from grimm.cli.output import grid, say, say_json
from grimm.cli.summary import say_record

if TYPE_CHECKING:
    from grimm.evaluation.audit import Audit


@command(
    "grimm split proteins.tsv -o my_split",
    "grimm split seqs.fasta --labels labels.tsv --identity 0.3 --protocol kfold -o folds",
    "grimm split peptides.csv --id none --target pMIC -o mic",
    "grimm split next_release.tsv --previous my_split -o next_split",
    input=argument(Path, "A table, FASTA file or Swiss-Prot flat file; - for stdin."),
    **options.SNAPSHOT,
    labels=option(
        list[str],
        "The column or file of labels. Default: EC number, else Labels. Repeat it for one-hot "
        "columns, or for a file and its column.",
        metavar="COLUMN_OR_FILE",
    ),
    **options.TARGET,
    **options.MASK,
    **options.MEMBERS,
    **options.COLUMNS,
    protocol=option(str, "strict (the default), per-label, kfold, random or rule."),
    identity=option(
        str,
        "The highest identity allowed between partitions, or none. Default: 0.5, and none for "
        "per-label.",
        metavar="T",
    ),
    **options.TANIMOTO,
    positions=option(str, "kfold on a scan: modulo or contiguous."),
    clusters=option(
        str, "Cluster ids, or none. Default: UniRef50, else Cluster.", metavar="COLUMN_OR_FILE"
    ),
    **options.KINSHIP,
    homologs=option(bool, "Keep proteins together if phmmer finds them homologous. Default: no."),
    max_excluded=option(
        float, "Cut a cluster that is too large, excluding at most this share.", metavar="SHARE"
    ),
    folds=option(int, "The number of folds. Default: 5."),
    seed=option(int, "Another seed gives another split. Default: 0."),
    previous=option(
        str,
        "Continue this version, with its settings and its way to read the table.",
        metavar="VERSION",
    ),
    test1=option(float, "Each label's share of records in test1. Default: 0.1."),
    validation=option(float, "The same for validation."),
    validation_fold=option(bool, "kfold: validate on the next fold.", "--validation-fold"),
    validation2=option(
        bool, "strict: hold out orphans to tune open-set models on.", "--validation2"
    ),
    test_where=option(str, "Split by rule: test the rows that meet this condition.", metavar="SQL"),
    validation_where=option(str, "The same for validation. Default: a share.", metavar="SQL"),
    keep=option(str, "train (the default) or test: which of two linked rows a rule keeps."),
    taxa=option(
        list[str], "Keep this taxon, or prokaryotes. Repeatable.", "--taxon", metavar="NAME"
    ),
    min_length=option(int, "Drop shorter sequences."),
    max_length=option(int, "Drop longer sequences."),
    fragments=option(bool, "Keep entries flagged as fragments. Default: keep."),
    experimental_only=option(bool, "Keep only ECs with experimental evidence."),
    **options.VOCABULARIES,
    **options.RELEASE,
    **options.SEARCH,
    **options.JSON,
)
def split(as_json: bool = False, **given: Any) -> None:
    """Split a file of sequences into a snapshot. Needs no project."""
    say_record(grimm.split(**given).record, given["output"], as_json)


@command(
    "grimm import --train split10.csv --test new-392.csv -o clean_split",
    "grimm import EC_v2/amino_acids -o published",
    "grimm import sampled.csv --partition set --target target -o flip",
    folder=argument(
        Path,
        "A folder with split_1/train.tsv and so on, or one file with --partition.",
        required=False,
        metavar="FOLDER_OR_FILE",
    ),
    **options.SNAPSHOT,
    partition=option(str, "The file's column of partitions or of fold numbers.", metavar="COLUMN"),
    train=option(Path, "The train file: a table or FASTA."),
    validation=option(Path, "The validation file, if there is one."),
    test=option(Path, "The test file."),
    labels=option(
        list[str],
        "The column of labels. Default: EC number, else Labels. Repeat it for one-hot columns.",
        metavar="COLUMN",
    ),
    **options.TARGET,
    mask=option(str, "0 or 1 for each residue: only 1 counts.", metavar="COLUMN"),
    **options.MEMBERS,
    **options.TANIMOTO,
    **options.COLUMNS,
    clusters=option(
        str, "Cluster ids, or none. Default: UniRef50, else Cluster.", metavar="COLUMN"
    ),
    identity=option(
        str, "Count relatives above this as leaks, or none. Default: 0.5.", metavar="T"
    ),
    **options.VOCABULARIES,
    **options.RELEASE,
    **options.SEARCH,
    **options.JSON,
)
def import_(as_json: bool = False, **given: Any) -> None:
    """Turn a split made elsewhere into a snapshot, and tell what leaks. Needs no project."""
    say_record(grimm.import_split(**given).record, given["output"], as_json)


@command(
    "grimm export ec -o published",
    "grimm export ec_2025_04 -o dna --molecule nucleotide",
    "grimm export ec -o challenge --blind --fold 2",
    version=options.VERSION,
    **options.SNAPSHOT,
    molecule=option(str, "nucleotide: the proteins' coding sequences instead."),
    blind=option(bool, "Write a challenge: public/ without test labels, and private/.", "--blind"),
    fold=option(int, "With --blind: the fold. Default: 1."),
    columns=option(str, "With --blind: other columns to publish. Default: none.", metavar="A,B"),
    **options.PROJECT,
    **options.JSON,
)
def export(as_json: bool = False, **given: Any) -> None:
    """Write a version as a snapshot, and pin its digest."""
    manifest, folder, blind = grimm.export(**given), given["output"], given.get("blind")
    say_record(manifest, folder / "private" if blind else folder, as_json)
    if blind and not as_json:
        say(
            f"Publish only {folder / 'public'}. Keep private/, for its ids cannot be drawn again. "
            "A test sequence that is public elsewhere can still be looked up."
        )


@command(
    "grimm verify published",
    "grimm verify published --engine builtin",
    snapshot=argument(Path, "A snapshot folder.", metavar="DIR"),
    align=option(bool, "Align again to check the bound on identity. Default: align."),
    sample=option(
        int,
        "Search heuristically, and align N held-out sequences with all others. Default: all "
        "pairs if that is quick, else 300.",
        metavar="N",
        min=0,
    ),
    **options.SEARCH,
    **options.JSON,
)
def verify(as_json: bool = False, **given: Any) -> None:
    """Check a snapshot's checksums, digest and rules. Exits 1 on a fault."""
    verdict = grimm.verify(**given)
    if as_json:
        say_json({"ok": verdict.ok, **asdict(verdict)})
    else:
        result = (
            f"{verdict.name} is intact: checksums, digest {verdict.digest[:12]} and the protocol's "
            "rules hold."
            if verdict.ok
            else "\n  ".join([f"{given['snapshot']} is not intact:", *verdict.faults])
        )
        say("\n".join([result, verdict.bound.statement, *verdict.notes]))
    raise typer.Exit(0 if verdict.ok else 1)


@command(
    "grimm audit ec",
    "grimm audit --train train.csv --test test.fasta --max-identity 0.3",
    version=argument(str, "A version or a snapshot folder.", required=False),
    train=option(Path, "A table or FASTA file; - for stdin."),
    test=option(Path, "A table or FASTA file; - for stdin."),
    **options.MEMBERS,
    **options.TANIMOTO,
    max_identity=option(str, "Exit 1 if a test sequence is above this.", metavar="T"),
    **options.PROJECT,
    **options.SEARCH,
    **options.JSON,
)
def audit(as_json: bool = False, **given: Any) -> None:
    """Measure what test shares with train, in a version or in anyone's split."""
    from grimm.schemas.roles import noun_of

    found = grimm.audit(**given)
    noun = noun_of(found.molecule)
    unit = f"held-out (fold, {noun}) pairs" if "version" in given else f"test {noun}s"
    if as_json:
        say_json(asdict(found))
    else:
        _say_audit(found, noun, unit)
    if found.breaches:
        raise grimm.CheckFailed(
            f"{found.breaches:,} test {noun}s are above identity {found.max_identity} to train"
        )


@command(
    "grimm filter uniref50.fasta.gz --against test.fasta --identity 0.3 -o clean.fasta.gz",
    "grimm filter more.tsv --against ec --fold 1 -o clean.tsv --removed removed.tsv",
    input=argument(Path, "A FASTA file or delimited table of any size; - for stdin."),
    against=option(
        str,
        "A file of test sequences, or a version for its held-out rows.",
        metavar="FILE_OR_VERSION",
        required=True,
    ),
    output=option(Path, "The records that stay.", "--output", "-o", metavar="FILE", required=True),
    identity=option(str, "Remove above this. Default: the version's bound, or 0.5.", metavar="T"),
    removed=option(Path, "A table of each removed record and its match.", metavar="FILE"),
    fold=option(int, "Only this fold's held-out rows. Default: every fold's."),
    force=option(bool, "Replace the outputs if they exist.", "--force"),
    **options.READING,
    **options.PROJECT,
    **options.SEARCH,
    **options.JSON,
)
def filter_(as_json: bool = False, **given: Any) -> None:
    """Remove from a corpus what is linked to a test set."""
    done = grimm.filter(**given)
    if as_json:
        return say_json(asdict(done))
    search = "exhaustive" if done.engine.exhaustive else "heuristic, so it can miss a link"
    say(
        f"Removed {done.removed:,} of {done.records:,} records, which are linked at identity "
        f"{done.identity:g} to one of {done.test_sequences:,} test sequences. "
        f"{given['output']} has the other {done.kept:,}.\n"
        f"The search ({done.engine.name}) was {search}."
    )


def _say_audit(found: "Audit", noun: str, unit: str) -> None:
    facts = [
        f"Of {found.test_proteins:,} {unit}, {found.identical_sequences:,} have an identical "
        f"sequence in train and {found.shared_accessions:,} have their accession there."
    ]
    if found.unseen_labels is not None:
        named = ", ".join(found.unseen_labels[:5]) + (", ..." if found.unseen_labels[5:] else "")
        facts.append(
            f"{found.with_unseen_label:,} have a label that train lacks"
            + (f" ({len(found.unseen_labels):,} labels: {named})." if named else ".")
        )
    searched = f"Engine: {found.engine.name} (exhaustive)."
    if not found.engine.exhaustive:
        searched = (
            f"Engine: {found.engine.name} (heuristic). It can miss a related pair, so the counts "
            "above each identity are lower bounds. --engine builtin compares every pair."
        )
    if found.members_seen is not None:
        rows = (
            [name, *(f"{n:,} ({n / sum(row.values()):.0%})" for n in row.values())]
            for name, row in found.members_seen.items()
        )
        seen = grid(["members linked to train", "none", "some", "all"], rows)
        return say("\n".join(facts), seen, searched)
    header = ["partition", f"{noun}s", "identical", *(f"above {limit}" for limit in found.above)]
    worst = [list(pair.values()) for pair in found.worst_pairs]
    say(
        "\n".join(facts),
        grid(header, ([name, *row.values()] for name, row in found.by_partition.items())),
        grid(["fold", f"test {noun}", "nearest in train", "identity", "bits"], worst)
        if worst
        else "",
        searched,
    )
