"""A diff's summary in words, for the terminal and for release notes."""

from typing import Any

from tabulate import tabulate

from grimm.base.markdown import escaped, markdown_table

Summary = dict[str, Any]
_MOVE_COLUMNS = ["from", "to", "pairs", "reason"]
_LABELS_NAMED = 8


def answer(summary: Summary) -> list[str]:
    """Whether a model trained on the first version can be scored on the second."""
    a, b = summary["a"]["name"], summary["b"]["name"]
    if a == b:
        a, b = (f"{summary[side]['name']} ({summary[side]['digest'][:8]})" for side in "ab")
    lines = [f"{a} and {b} are equal."] if summary["equal"] else []
    contaminated = summary["contaminated"]
    if contaminated and summary["equal"]:
        lines.append(
            f"By its own protocol, {contaminated:,} of its {summary['held_out']:,} held-out "
            "(fold, protein) pairs share a sequence or cluster with train."
        )
    elif contaminated:
        lines.append(
            f"A model trained on {a} cannot be scored on {b}: {contaminated:,} of "
            f"{summary['held_out']:,} held-out (fold, protein) pairs are contaminated, by "
            "accession, sequence or cluster."
        )
    else:
        lines.append(
            f"A model trained on {a} can be scored on {b}, fold by fold: nothing that it trained "
            "on is held out."
        )
        if not summary["continued"] and not summary["equal"]:
            lines.append(
                f"But {b} does not continue {a}, so similar sequences were not kept apart: "
                "check them with `grimm audit --train FILE --test FILE`."
            )
    if unseen := summary["unseen_labels"]:
        parts = ", ".join(f"{n['unseen']:,} of {n['of']:,} in {name}" for name, n in unseen.items())
        lines.append(f"Test proteins with a label that it never trained on: {parts} (all folds).")
    if "folds" in summary["recipe"]:
        lines.append(f"Only the first {summary['folds_compared']} folds are compared.")
    return lines


def changes(summary: Summary) -> list[str]:
    proteins, labels, clusters = summary["proteins"], summary["labels"], summary["clusters"]
    lines = []
    if not summary["equal"]:
        fates = [f"{proteins[fate]:,} {fate}" for fate in ("merged", "demerged") if proteins[fate]]
        renumbered = (
            f"{proteins['renumbered']:,} only renumbered, " if proteins["renumbered"] else ""
        )
        lines += [
            f"Proteins: {proteins['added']:,} added, {proteins['removed']:,} removed"
            f"{' (' + ', '.join(fates) + ')' if fates else ''}, "
            f"{proteins['relabelled']:,} relabelled, {renumbered}"
            f"{proteins['sequence_changed']:,} with a changed sequence.",
            f"Labels: {_some(labels['gained'], 'gained')}, {_some(labels['lost'], 'lost')}.",
            f"Clusters: {clusters['merged']:,} formed by merging, {clusters['split']:,} split.",
        ]
    settings = (f"{key} from {old} to {new}" for key, (old, new) in summary["recipe"].items())
    return [*lines, f"Recipe: {', '.join(settings).replace('None', 'none') or 'unchanged'}."]


def as_text(summary: Summary) -> str:
    blocks = ["\n".join(answer(summary)), "\n".join(changes(summary))]
    if moves := _moves(summary):
        blocks.append(tabulate(moves, _MOVE_COLUMNS, intfmt=","))
    return "\n\n".join(blocks)


def as_markdown(summary: Summary) -> str:
    blocks = [
        f"## From {escaped(summary['a']['name'])} to {escaped(summary['b']['name'])}",
        " ".join(map(escaped, answer(summary))),
        "\n".join(f"- {escaped(line)}" for line in changes(summary)),
    ]
    if moves := _moves(summary):
        blocks.append(markdown_table(_MOVE_COLUMNS, moves))
    return "\n\n".join(blocks)


def _moves(summary: Summary) -> list[list[Any]]:
    return [[m["before"], m["after"], m["pairs"], m["reason"]] for m in summary["moves"]]


def _some(labels: list[str], verb: str) -> str:
    named = ", ".join(labels[:_LABELS_NAMED]) + (", ..." if len(labels) > _LABELS_NAMED else "")
    return f"{len(labels):,} {verb}" + (f" ({named})" if labels else "")
