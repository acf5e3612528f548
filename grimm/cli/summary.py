"""The summary of a new snapshot."""

from pathlib import Path
from typing import TYPE_CHECKING

from grimm.cli.output import grid, say, say_json

if TYPE_CHECKING:
    from grimm.schemas.manifest import VersionRecord


def say_record(record: "VersionRecord", folder: Path, as_json: bool) -> None:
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
    if record.engine and record.recipe.scheme.keeps_clusters:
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
