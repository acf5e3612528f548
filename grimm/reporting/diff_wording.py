"""A diff's summary in words: for the terminal, and as a release note in Markdown."""

from collections.abc import Iterator
from dataclasses import dataclass
from statistics import mean
from textwrap import shorten
from typing import Any

import pyarrow as pa

from grimm.base.grid import Grid, escaped
from grimm.core.targets import KINDS
from grimm.evaluation.diff_summary import Summary
from grimm.schemas.roles import noun_of

_ROWS_IN_MARKDOWN, _ROWS_IN_TEXT = 10, 5
_LABELS_IN_A_CELL = 3
_TEXT_CELL_WIDTH = 72


@dataclass(frozen=True)
class Section:
    title: str
    sentence: str
    header: list[str]
    rows: list[list[Any]]


def as_text(summary: Summary) -> str:
    blocks = ["\n".join(answer(summary)), "\n".join(changes(summary))]
    for section in _sections(summary, _ROWS_IN_TEXT):
        table = Grid.of(section.header, section.rows, _short_cell).text()
        blocks.append(f"{section.title}. {section.sentence}\n{table}")
    return "\n\n".join(blocks)


def as_markdown(summary: Summary) -> str:
    a, b = summary["a"], summary["b"]
    blocks = [
        f"## From {escaped(a['name'])} to {escaped(b['name'])}",
        " ".join(map(escaped, answer(summary))),
        "\n".join(f"- {escaped(line)}" for line in changes(summary)),
    ]
    for section in _sections(summary, _ROWS_IN_MARKDOWN):
        table = Grid.of(section.header, section.rows, _cell).markdown()
        blocks += [f"### {section.title}", escaped(section.sentence), table]
    versions = (
        f"- {escaped(each['name'])}, digest `{each['digest']}`. {escaped(each['bound'])}"
        for each in (a, b)
    )
    return "\n\n".join([*blocks, "### Versions", "\n".join(versions)])


def rows_as_markdown(rows: pa.Table) -> str:
    cells = [[cell or "" for cell in row.values()] for row in rows.to_pylist()]
    return f"### Every change\n\n{Grid.of(rows.column_names, cells).markdown()}" if cells else ""


def answer(summary: Summary) -> list[str]:
    """Whether a model trained on the first version can be scored on the second."""
    a, b = summary["a"]["name"], summary["b"]["name"]
    if a == b:
        a, b = (f"{summary[side]['name']} ({summary[side]['digest'][:8]})" for side in "ab")
    lines = [f"{a} and {b} are equal."] if summary["equal"] else []
    contaminated, noun = summary["contaminated"], _noun(summary)
    held_out = f"{summary['held_out']:,} held-out (fold, {noun}) pairs"
    if contaminated and summary["equal"]:
        lines.append(
            f"By its own protocol, {contaminated:,} of its {held_out} share a sequence or cluster "
            "with train."
        )
    elif contaminated:
        lines.append(
            f"A model trained on {a} cannot be scored on {b}: {contaminated:,} of {held_out} are "
            "contaminated, by accession, sequence or cluster."
        )
    else:
        lines.append(
            f"A model trained on {a} can be scored on {b}, fold by fold: nothing that it trained "
            "on is held out."
        )
        if not summary["continued"] and not summary["equal"]:
            lines.append(
                f"But {b} does not continue {a}, so similar sequences were not kept apart: "
                "check them with grimm audit."
            )
    if unseen := summary["unseen_labels"]:
        parts = ", ".join(f"{n['unseen']:,} of {n['of']:,} in {name}" for name, n in unseen.items())
        folds = ", summed over the folds" if summary["folds_compared"] > 1 else ""
        lines.append(f"Test {noun}s with a label that it never trained on{folds}: {parts}.")
    if summary["a"]["folds"] != summary["b"]["folds"]:
        count = summary["folds_compared"]
        folds = f"first {count} folds are" if count > 1 else "first fold is"
        lines.append(f"Only the {folds} compared.")
    return lines


def changes(summary: Summary) -> list[str]:
    """One line each on the proteins, labels, clusters and recipe."""
    lines = []
    if not summary["equal"]:
        lines.append(_proteins_line(summary))
        if summary["a"]["labels"] or summary["b"]["labels"]:
            lines += _label_lines(summary)
        clusters = summary["clusters"]
        lines.append(
            f"Clusters: {clusters['merged']:,} formed by merging, {clusters['split']:,} split."
        )
    settings = [
        f"{key} from {_setting(old)} to {_setting(new)}"
        for key, (old, new) in summary["recipe"].items()
    ]
    return [*lines, f"Recipe: {', '.join(settings) or 'unchanged'}."]


def _noun(summary: Summary) -> str:
    return noun_of(summary["b"]["molecule"])


def _setting(value: object) -> str:
    if isinstance(value, list | tuple):
        return " ".join(map(str, value)) or "none"
    return str(value).lower() if value is None or isinstance(value, bool) else str(value)


def _cell(cell: object) -> str:
    if isinstance(cell, float):
        return f"{cell:.3f}"
    return f"{cell:,}" if isinstance(cell, int) else str(cell)


def _short_cell(cell: object) -> str:
    return shorten(_cell(cell), _TEXT_CELL_WIDTH, placeholder="...")


def _from_to(summary: Summary, count: str) -> str:
    return f"from {summary['a'][count]:,} to {summary['b'][count]:,}"


def _proteins_line(summary: Summary) -> str:
    counts, kind = summary["proteins"], KINDS[summary["b"]["label_kind"]]
    fates = [f"{counts[fate]:,} {fate}" for fate in ("merged", "demerged") if counts[fate]]
    parts = [
        f"{counts['added']:,} added",
        f"{counts['removed']:,} removed" + (f" ({', '.join(fates)})" if fates else ""),
    ]
    if kind.metrics or counts["relabelled"]:
        parts.append(f"{counts['relabelled']:,} {kind.when_changed}")
    if counts["renumbered"]:
        parts.append(f"{counts['renumbered']:,} only renumbered")
    parts.append(f"{counts['sequence_changed']:,} with a changed sequence")
    return f"{_noun(summary).title()}s: {_from_to(summary, 'proteins')}; {', '.join(parts)}."


def _label_lines(summary: Summary) -> list[str]:
    count = {name: len(labels) for name, labels in summary["labels"].items()}
    labels, testable = _from_to(summary, "labels"), _from_to(summary, "testable_labels")
    return [
        f"Labels: {labels}; {count['gained']:,} gained, {count['lost']:,} lost.",
        f"Testable labels, which have two clusters or more: {testable}; "
        f"{count['became_testable']:,} became so, {count['ceased_to_be_testable']:,} ceased to be.",
    ]


def _sections(summary: Summary, limit: int) -> Iterator[Section]:
    if summary["equal"]:
        return
    sections = [
        _partitions(summary),
        *_baseline(summary),
        *_replacements(summary, limit),
        *_labels(summary, limit),
        _moves(summary),
    ]
    yield from (section for section in sections if section.rows)


def _partitions(summary: Summary) -> Section:
    folds, noun = summary["folds_compared"], _noun(summary)
    sentence = f"Mean sizes over the {folds} folds. " if folds > 1 else ""
    rows = [
        [name, *(round(mean(sizes[side])) for side in ("before", "after", "new"))]
        for name, sizes in summary["partitions"].items()
    ]
    sentence += f"A {noun} is new if {summary['a']['name']} did not have its accession."
    return Section("Partitions", sentence, ["partition", "before", "after", "of them new"], rows)


def _baseline(summary: Summary) -> Iterator[Section]:
    if baseline := summary["baseline"]:
        rows = [
            [name, before, after, f"{round(after, 3) - round(before, 3):+.3f}"]
            for name, (before, after) in baseline["partitions"].items()
        ]
        yield Section(
            "Homology baseline",
            f"The score ({baseline['title']}) of copying from the most similar train "
            f"{_noun(summary)}. Each version is scored with its own train.",
            ["partition", "before", "after", "change"],
            rows,
        )


def _named(labels: list[str], summary: Summary) -> str:
    names = summary["names"]
    shown = [f"{each} {names.get(each, '')}".strip() for each in labels[:_LABELS_IN_A_CELL]]
    if len(labels) > len(shown):
        shown.append(f"and {len(labels) - len(shown):,} more")
    return "; ".join(shown)


def _replacements(summary: Summary, limit: int) -> Iterator[Section]:
    nouns = f"{_noun(summary)}s"
    for key, change in (("relabellings", "relabelled"), ("renumberings", "renumbered")):
        largest, total = summary[key][:limit], summary["proteins"][change]
        covered = sum(each["proteins"] for each in largest)
        share = "all" if covered == total else f"{covered:,} of the"
        rows = [
            [
                _named(each["old"], summary) or "(none lost)",
                _named(each["new"], summary) or "(none gained)",
                each["proteins"],
            ]
            for each in largest
        ]
        sentence = f"These account for {share} {total:,} {change} {nouns}."
        yield Section(f"Largest {key}", sentence, ["old", "new", nouns], rows)


def _labels(summary: Summary, limit: int) -> Iterator[Section]:
    sizes, nouns = summary["labels"]["sizes"], f"{_noun(summary)}s"
    titles = {
        "became_testable": "Labels that became testable",
        "ceased_to_be_testable": "Labels that ceased to be testable",
        "gained": "Labels gained that cannot be tested",
        "lost": "Labels lost that could not be tested",
    }
    listed: set[str] = set()
    for key, title in titles.items():
        labels = [label for label in summary["labels"][key] if label not in listed]
        labels.sort(key=lambda label: -max(sizes[label]["proteins"]))
        listed.update(labels)
        rows = [
            [
                _named([label], summary),
                *(f"{old:,} to {new:,}" for old, new in sizes[label].values()),
            ]
            for label in labels[:limit]
        ]
        sentence = f"The {limit} largest of {len(labels):,}."
        if len(labels) <= limit:
            sentence = f"{len(labels)} in all."
        if summary["renumberings"]:
            sentence += " The counts before include a label's former numbers."
        yield Section(title, sentence, ["label", nouns, "clusters"], rows)


def _moves(summary: Summary) -> Section:
    rows = [[m["before"], m["after"], m["pairs"], m["reason"]] for m in summary["moves"]]
    sentence = f"The (fold, {_noun(summary)}) pairs that changed their partition."
    return Section("Moves", sentence, ["from", "to", "pairs", "reason"], rows)
