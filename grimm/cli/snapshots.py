"""Commands that make and check snapshots."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import grimm
from grimm.cli.app import (
    AsJson,
    Engine,
    MemoryGb,
    Scheduler,
    Threads,
    VersionArgument,
    app,
    examples,
    search,
)
from grimm.cli.output import grid, say, say_json

if TYPE_CHECKING:
    from grimm.leakage import Audit
    from grimm.schemas.manifest import VersionRecord

Output = Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="The snapshot folder.")]
Format = Annotated[str, typer.Option(help="tsv, parquet or fasta.")]
Enzyme = Annotated[Path | None, typer.Option(help="enzyme.dat, to follow renumbered ECs.")]
UniRef = Annotated[Path | None, typer.Option(help="UniProt's idmapping file, for UniRef ids.")]
License = Annotated[str | None, typer.Option(help="The data's licence, for the data card.")]
Credit = Annotated[str | None, typer.Option(help="Who made the data, for the data card.")]


@app.command(
    epilog=examples(
        "grimm split proteins.tsv -o my_split",
        "grimm split seqs.fasta --labels labels.tsv --identity 0.3 --protocol kfold -o folds",
        "grimm split next_release.tsv --previous my_split -o next_split",
    )
)
def split(
    input: Annotated[Path, typer.Argument(help="A table, FASTA file or Swiss-Prot flat file.")],
    output: Output,
    protocol: Annotated[str, typer.Option(help="strict, per-label, kfold or random.")] = "strict",
    labels: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN_OR_FILE", help="Default: EC number. Twice: a file's column."),
    ] = None,
    clusters: Annotated[
        str | None,
        typer.Option(metavar="COLUMN_OR_FILE", help="Or none. Default: UniRef50, else Cluster."),
    ] = None,
    identity: Annotated[
        str | None,
        typer.Option(metavar="T", help="The bound, or none. Default: 0.5; none for per-label."),
    ] = None,
    engine: Engine = None,
    folds: Annotated[int, typer.Option(help="The number of folds.")] = 5,
    seed: Annotated[int | None, typer.Option(help="Another split. Default: 0.")] = None,
    previous: Annotated[
        str | None,
        typer.Option(
            metavar="VERSION", help="Continue this version, with its settings as defaults."
        ),
    ] = None,
    test1: Annotated[
        float | None, typer.Option(help="Each label's share of clusters in test1. Default: 0.1.")
    ] = None,
    validation: Annotated[float | None, typer.Option(help="The same for validation.")] = None,
    validation_fold: Annotated[
        bool, typer.Option("--validation-fold", help="kfold: validate on the next fold.")
    ] = False,
    taxon: Annotated[
        list[str] | None, typer.Option(help="Keep this taxon, or prokaryotes. Repeatable.")
    ] = None,
    min_length: Annotated[int | None, typer.Option(help="Drop shorter sequences.")] = None,
    max_length: Annotated[int | None, typer.Option(help="Drop longer sequences.")] = None,
    fragments: Annotated[
        bool | None, typer.Option(help="Keep entries flagged as fragments. Default: keep.")
    ] = None,
    experimental_only: Annotated[
        bool | None, typer.Option(help="Keep only ECs with experimental evidence.")
    ] = None,
    enzyme: Enzyme = None,
    uniref: UniRef = None,
    format: Format = "tsv",
    release: Annotated[str | None, typer.Option(help="Default: the input's name.")] = None,
    license: License = None,
    credit: Credit = None,
    threads: Threads = None,
    memory_gb: MemoryGb = None,
    scheduler: Scheduler = None,
    as_json: AsJson = False,
) -> None:
    """Split a file of proteins into a snapshot. Needs no project."""
    settings = {
        "protocol": protocol,
        "identity": identity,
        "folds": folds,
        "seed": seed,
        "test1": test1,
        "validation": validation,
        "validation_fold": validation_fold,
        "taxa": taxon,
        "min_length": min_length,
        "max_length": max_length,
        "fragments": fragments,
        "experimental_only": experimental_only,
    }
    given: dict[str, Any] = {key: value for key, value in settings.items() if value is not None}
    version = grimm.split(
        input,
        output,
        labels=labels,
        clusters=clusters,
        previous=previous,
        enzyme=enzyme,
        uniref=uniref,
        format=format,
        release=release,
        license=license,
        credit=credit,
        search=search(engine, threads, memory_gb, scheduler),
        **given,
    )
    _say_record(version.record, output, as_json)


@app.command(
    epilog=examples(
        "grimm export ec -o published", "grimm export ec_2025_04 -o dna --molecule nucleotide"
    )
)
def export(
    version: VersionArgument,
    output: Output,
    format: Format = "tsv",
    molecule: Annotated[str, typer.Option(help="protein or nucleotide.")] = "protein",
    as_json: AsJson = False,
) -> None:
    """Write a version as a snapshot, and pin its digest."""
    _say_record(grimm.export(version, output, format=format, molecule=molecule), output, as_json)


def _say_record(record: "VersionRecord", folder: Path, as_json: bool) -> None:
    if as_json:
        return say_json(record.model_dump(mode="json"))
    counts = record.counts
    rows = "proteins" if record.molecule == "protein" else "coding sequences"
    header = [
        "partition",
        *(f"fold {n}" for n in range(1, len(counts.folds) + 1)),
        "labels covered",
    ]
    sizes = [
        [name, *(fold[name] for fold in counts.folds), counts.label_coverage.get(name)]
        for name in counts.folds[0]
    ]
    facts = [record.bound, *record.notes]
    if record.engine and record.recipe.protocol != "random":
        how = "exhaustively" if record.engine.exhaustive else "by a heuristic search"
        facts[0] += f" Checked {how} ({record.engine.name})."
    facts += [f"Dropped {n:,} rows: {reason}." for reason, n in counts.dropped.items()]
    say(
        f"{record.name}: {counts.proteins:,} {rows}, {counts.clusters:,} clusters, "
        f"{counts.labels:,} labels"
        + (f"; continues {record.parent.name}" if record.parent else ""),
        grid(header, sizes),
        "\n".join(facts),
        f"Wrote {folder}, digest {record.digest}",
    )


@app.command(epilog=examples("grimm verify published"))
def verify(
    snapshot: Annotated[Path, typer.Argument(metavar="DIR", help="A snapshot folder.")],
    align: Annotated[bool, typer.Option(help="Align again to check the bound on identity.")] = True,
    threads: Threads = None,
    memory_gb: MemoryGb = None,
    scheduler: Scheduler = None,
    as_json: AsJson = False,
) -> None:
    """Check a snapshot's checksums, digest and rules. Exits 1 on a fault."""
    verdict = grimm.verify(
        snapshot, align=align, search=search(None, threads, memory_gb, scheduler)
    )
    if as_json:
        say_json({"ok": verdict.ok, **asdict(verdict)})
    elif verdict.ok:
        bound = "holds too" if verdict.bound_checked else "is absent or was not checked"
        say(
            f"{verdict.name} is intact: checksums, digest {verdict.digest[:12]} and the protocol's "
            f"rules hold. The bound on identity {bound}."
        )
    else:
        say("\n  ".join([f"{snapshot} is not intact:", *verdict.faults]))
    raise typer.Exit(0 if verdict.ok else 1)


@app.command(
    epilog=examples(
        "grimm audit ec", "grimm audit --train train.csv --test test.fasta --max-identity 0.3"
    )
)
def audit(
    version: Annotated[str | None, typer.Argument(help="A version or a snapshot folder.")] = None,
    train: Annotated[Path | None, typer.Option(help="A table or FASTA file.")] = None,
    test: Annotated[Path | None, typer.Option(help="A table or FASTA file.")] = None,
    max_identity: Annotated[
        str | None, typer.Option(metavar="T", help="Exit 1 if a test protein is above this.")
    ] = None,
    engine: Engine = None,
    threads: Threads = None,
    memory_gb: MemoryGb = None,
    scheduler: Scheduler = None,
    as_json: AsJson = False,
) -> None:
    """Measure what test shares with train, in a version or in anyone's split."""
    found = grimm.audit(
        version,
        train=train,
        test=test,
        max_identity=max_identity,
        search=search(engine, threads, memory_gb, scheduler),
    )
    if as_json:
        say_json(asdict(found))
    else:
        _say_audit(found, "held-out (fold, protein) pairs" if version else "test proteins")
    if found.breaches:
        raise grimm.CheckFailed(
            f"{found.breaches:,} test proteins are above identity {found.max_identity} to train"
        )


def _say_audit(found: "Audit", unit: str) -> None:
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
    how = "exhaustive" if found.engine.exhaustive else "heuristic"
    header = ["partition", "proteins", "identical", *(f"above {limit}" for limit in found.above)]
    worst = [list(pair.values()) for pair in found.worst_pairs]
    say(
        "\n".join(facts),
        grid(header, ([name, *row.values()] for name, row in found.by_partition.items())),
        grid(["fold", "test protein", "nearest in train", "identity", "bits"], worst)
        if worst
        else "",
        f"Engine: {found.engine.name} ({how}).",
    )
