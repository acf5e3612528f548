"""What the page of a whole project shows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter
from typing import Any

from grimm.base.grid import Grid
from grimm.protocols.partitions import PARTITIONS
from grimm.reporting.wording import title
from grimm.schemas.manifest import Origin, VersionRecord

Row = Mapping[str, Any]
# The catalog's `leaderboard` ranks together the rows that agree in these, and lists them together.
_SETTING = itemgetter("partition", "folds", "trained_on", "zero_shot", "ranked_by")


@dataclass(frozen=True)
class Leaderboard:
    """Results that are ranked together."""

    record: VersionRecord
    rows: Sequence[Row]

    @property
    def partition(self) -> str:
        return str(self.rows[0]["partition"])

    @property
    def heading(self) -> str:
        first, folds = self.rows[0], self.rows[0]["folds"].split(",")
        parts = [f"{title(first['ranked_by'])} on {self.partition}"]
        if len(folds) != self.record.recipe.folds:
            parts.append(f"fold{'s' * (len(folds) > 1)} {', '.join(folds)}")
        if first["trained_on"] != self.record.name:
            parts.append(f"trained on {first['trained_on']}")
        parts += ["zero-shot"] * first["zero_shot"]
        parts += ["as GRIMM 0.1 scored it"] * (first["format_version"] == 1)
        return " · ".join(parts)

    @property
    def limits(self) -> tuple[float, float]:
        """Of the bars: 0 to 1, and further if a score lies outside."""
        values = [
            r[end] for r in self.rows for end in ("low", "score", "high") if r[end] is not None
        ]
        return min([0, *values]), max([1, *values])

    def percent(self, value: float) -> str:
        low, high = self.limits
        return f"{(value - low) / (high - low):.1%}"


@dataclass(frozen=True)
class ListedVersion:
    record: VersionRecord
    pinned: bool
    changes: dict[str, Any] | None
    """The summary of the diff from the previous release."""
    results: Sequence[Row]
    """Its rows of the catalog's `leaderboard`, in that view's order."""

    def leaderboards(self) -> tuple[list[Leaderboard], list[Leaderboard]]:
        """Those of the main test partition, and the others."""
        scored = (row for row in self.results if row["score"] is not None)
        groups = groupby(scored, lambda row: (_SETTING(row), row["format_version"] == 1))
        boards = [Leaderboard(self.record, list(rows)) for _, rows in groups]
        boards.sort(key=self._place)
        main = [board for board in boards if board.partition == boards[0].partition]
        return main, boards[len(main) :]

    def _place(self, board: Leaderboard) -> tuple[bool, str, bool, int]:
        """Test partitions first, and in each the results on all folds of this version's train."""
        first = board.rows[0]
        return (
            not (board.partition.startswith("test") and board.partition in PARTITIONS),
            board.partition,
            first["trained_on"] != self.record.name,
            -first["folds"].count(","),
        )


@dataclass(frozen=True)
class Overview:
    name: str
    versions: Sequence[ListedVersion]
    """Oldest release first."""

    @property
    def recipes(self) -> dict[str, list[ListedVersion]]:
        found: dict[str, list[ListedVersion]] = {}
        for version in self.versions:
            found.setdefault(version.record.recipe_name, []).append(version)
        return found

    @property
    def releases(self) -> list[Origin]:
        return list({v.record.release.name: v.record.release for v in self.versions}.values())

    @property
    def models(self) -> set[str]:
        return {row["model"] for version in self.versions for row in version.results}

    def versions_table(self) -> list[Grid]:
        """A group of rows for each recipe, with its newest version first."""
        header = ["version", "rows", "clusters", "labels"]
        return [
            Grid(header, [_version_row(version.record) for version in reversed(chain)])
            for chain in self.recipes.values()
        ]


def _version_row(record: VersionRecord) -> list[str]:
    counts = record.counts
    labels = f"{counts.labels:,}" if counts.labels else "-"
    return [record.name, f"{counts.proteins:,}", f"{counts.clusters:,}", labels]
