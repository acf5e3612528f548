"""The summary of a new snapshot."""

from pathlib import Path
from typing import TYPE_CHECKING

from grimm.base.grid import counted
from grimm.cli.output import grid, say, say_json

if TYPE_CHECKING:
    from grimm.schemas.manifest import VersionRecord


def say_record(record: "VersionRecord", folder: Path, as_json: bool) -> None:
    if as_json:
        return say_json(record.model_dump(mode="json"))
    from grimm.core.counts import in_words
    from grimm.core.targets import kind_of

    counts, kind = record.counts, kind_of(record)
    header = ["partition", *(f"fold {n}" for n in range(1, len(counts.folds) + 1))]
    sizes = [[name, *(fold[name] for fold in counts.folds)] for name in counts.folds[0]]
    facts = [record.bound + _how_checked(record)]
    if kind.has_labels and counts.labels_per_partition:
        header.append(f"{kind.nouns} (worst fold)")
        for size, labels in zip(sizes, counts.labels_per_partition.values(), strict=True):
            size.append(labels)
        facts.append(_labels_tested(record, kind.nouns))
    facts += [*in_words(record), *record.notes]
    facts += [f"Dropped {counted(n, 'rows')}: {reason}." for reason, n in counts.dropped.items()]
    say(
        f"{record.name}: {counts.proteins:,} {record.noun}s "
        f"{kind.described(counts.labels, record.target)}, in {counted(counts.clusters, 'clusters')}"
        + (f"; continues {record.parent.name}" if record.parent else ""),
        grid(header, sizes),
        "\n".join(facts),
        f"Wrote {folder}, digest {record.digest}",
    )


def _how_checked(record: "VersionRecord") -> str:
    engine, recipe = record.engine, record.recipe
    if engine is None or not recipe.scheme.keeps_clusters:
        return ""
    if engine.exhaustive:
        return f" Checked exhaustively ({engine.name})."
    return f" This bound is heuristic ({engine.name}); `grimm verify` gives a second opinion."


def _labels_tested(record: "VersionRecord", nouns: str) -> str:
    counts = record.counts
    sentence = f"{counts.labels_tested:,} of {counts.labels:,} {nouns} are tested in some fold."
    single, scheme = counts.labels - counts.testable_labels, record.recipe.scheme
    if single and scheme.keeps_clusters and not record.several_members:
        sentence += f" Those with only one cluster ({single:,}) cannot be in both train and test."
    return sentence
