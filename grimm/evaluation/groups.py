"""The ranked metric within each group, and its mean level by level, as ProteinGym takes it."""

from dataclasses import dataclass
from functools import reduce
from typing import Self

import numpy as np
import pyarrow as pa

from grimm.base.arrays import Ints, Mask, codes, first_rows, lines, paired, sorted_codes
from grimm.base.errors import GrimmError
from grimm.evaluation.cases import Cases
from grimm.evaluation.metrics import Metrics
from grimm.evaluation.resampling import Floats, Size, difference, estimate, ratio
from grimm.evaluation.results import ByGroup, GroupScore


@dataclass(frozen=True)
class Groups:
    """Each combination of the columns' values is a group."""

    group: Ints
    """Of each case; -1 for one that is not scored."""
    values: pa.Table
    """A row for each group. The column with the most values comes first."""

    @classmethod
    def of(cls, columns: pa.Table, cases: Cases, scored: Mask, source: str) -> Self:
        """`columns` has a row for each of the cases' accessions."""
        record = np.nonzero(cases.case_of >= 0)[1][scored]
        rows = columns.take(record)
        for name in rows.column_names:
            if missing := rows[name].null_count:  # leaving them out would raise the score
                raise GrimmError(
                    f"{source}: only it has '{name}', and it has no row for {missing:,} of the "
                    f"{cases.target.noun}s to score. Give them rows, even with empty predictions"
                )
        numbers = {name: sorted_codes(rows[name])[0] for name in rows.column_names}
        order = sorted(numbers, key=lambda name: -numbers[name].max())
        group = np.full(len(cases), -1)
        group[scored] = reduce(_sorted_pairs, (numbers[name] for name in order))
        return cls(group, rows.select(order).take(first_rows(group[scored])))

    def names(self, level: int) -> list[str]:
        """For each group, the name of what it belongs to at a level, of which 0 is its own."""
        columns = self.values.columns[level:]
        if codes(columns[0])[0].max() == self.units(level).max():
            columns = columns[:1]
        return lines(*columns, separator=" / ", end="").to_pylist()

    def units(self, level: int) -> Ints:
        """The same as numbers. Past the last level, all groups belong together."""
        numbers = (codes(column)[0] for column in self.values.columns[level:])
        return reduce(paired, numbers, np.zeros(len(self.values), np.int64))


def _sorted_pairs(first: Ints, second: Ints) -> Ints:
    return np.unique(first * (second.max() + 1) + second, return_inverse=True)[1]


class _Means:
    """One model on one partition."""

    def __init__(self, groups: Groups, metrics: Metrics, members: Mask) -> None:
        self.group = np.where(members, groups.group, -1)
        self.pairs = np.bincount(self.group[members], minlength=len(groups.values))
        samples = np.full((len(self.pairs), metrics.jackknife.groups + 1), np.nan)
        for each in np.flatnonzero(self.pairs):
            samples[each] = metrics.pooled_figure(self.group == each)
        self.levels: list[Floats] = [samples]
        """At each level, the samples of each of its units. The last has one unit, the mean."""
        weight = ~np.isnan(samples[:, 0]) / np.maximum(self.pairs, 1)
        for level in range(groups.values.num_columns):
            above = groups.units(level + 1)
            parent = above[first_rows(groups.units(level))]
            sums, counts = np.zeros((2, above.max() + 1, samples.shape[1]))
            np.add.at(sums, parent, np.nan_to_num(self.levels[-1]))
            np.add.at(counts, parent, ~np.isnan(self.levels[-1]))
            self.levels.append(ratio(sums, counts))
            weight /= np.maximum(counts[above, 0], 1)
        cases, weight = metrics.cases, weight[self.group[members]]
        self.size = Size.weighed(cases.cluster[members], weight, cases.combinations)


def by_group(
    groups: Groups, metrics: Metrics, partitions: list[str], main: str, rival: Metrics | None
) -> ByGroup:
    cases, scale = metrics.cases, metrics.scale(metrics.ranked)
    means = {name: _Means(groups, metrics, cases.members(name)) for name in partitions}
    estimates = {name: estimate(each.levels[-1], each.size, scale) for name, each in means.items()}
    own, mean = means[main], estimates[main]
    columns = groups.values.column_names
    if mean is None:
        raise GrimmError(
            f"{cases.target.place}: within each group of '{columns[0]}' in {main}, the true "
            f"targets are all the same, so {metrics.titles[metrics.ranked]} is undefined"
        )
    details = {}
    for each, name in enumerate(groups.names(0)):
        if own.pairs[each]:
            size = cases.size(own.group == each)
            score = estimate(own.levels[0][[each]], size, scale)
            details[name] = GroupScore(pairs=own.pairs[each], clusters=size.clusters, score=score)
    outer = {}
    for level in range(1, len(columns)):
        values = zip(groups.names(level), own.levels[level][groups.units(level), 0], strict=True)
        outer[columns[level]] = {name: v for name, v in sorted(values) if not np.isnan(v)}
    theirs = rival and _Means(groups, rival, cases.members(main))
    return ByGroup(
        columns=columns,
        score=mean.value,
        low=mean.low,
        high=mean.high,
        groups={name: each.score.value if each.score else None for name, each in details.items()},
        details=details,
        levels=outer,
        partitions=estimates,
        difference=difference(own.levels[-1] - theirs.levels[-1], own.size) if theirs else None,
    )
