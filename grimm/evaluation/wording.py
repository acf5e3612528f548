"""Results as rows and sentences, for the terminal and the report alike."""

from typing import NamedTuple

from grimm.evaluation.results import AVERAGES, LEVELS, Curve, Estimate, Evaluation, Stratum
from grimm.evaluation.table1 import SimilarityTable, held_out_sample

NONE = "-"
TITLES = {
    **{
        f"{average}_{name.lower()}": f"{average} {name}"
        for average in AVERAGES
        for name in ("precision", "recall", "F1")
    },
    **{name: f"accuracy, level {level}" for level, name in enumerate(LEVELS[:3], 1)},
    "accuracy": "accuracy, whole label",
    "exact_match": "exact set of labels",
}


class Grid(NamedTuple):
    header: list[str]
    rows: list[list[str]]


def number(value: float | None, digits: int = 3, sign: str = "") -> str:
    return NONE if value is None else f"{round(value, 9):{sign}z,.{digits}f}"


def with_interval(found: Estimate | None, sign: str = "") -> str:
    if found is None:
        return NONE
    bounds = f" [{number(found.low)}, {number(found.high)}]" if found.low is not None else ""
    return number(found.value, sign=sign) + bounds


def with_spread(found: Estimate | None, sign: str = "") -> str:
    if found is None:
        return NONE
    spread = f" ± {number(found.spread)}" if found.spread is not None else ""
    return number(found.value, sign=sign) + spread


def heading(evaluation: Evaluation) -> str:
    version, trained, folds = evaluation.version, evaluation.trained_on, evaluation.folds
    text = evaluation.model
    if version and trained:
        text += f" on {version.name} ({version.digest[:12]})"
        text += f", trained on {trained.name}" if trained != version else ""
    if version or folds != [1]:
        text += f", fold{'s' * (len(folds) > 1)} {', '.join(map(str, folds))}"
    return text


def metric_grid(evaluation: Evaluation) -> Grid:
    """A column for each partition, with the spread over folds."""
    parts = evaluation.partitions.values()
    rows = [
        [title, *(with_spread(part.metrics[name]) for part in parts)]
        for name, title in TITLES.items()
        if name in evaluation.partitions[evaluation.partition].metrics
    ]
    if any(part.f1_from_validation for part in parts):
        drops = (with_spread(part.f1_from_validation, "+") for part in parts)
        rows.append(["weighted F1 less validation's", *drops])
    return Grid(["", *evaluation.partitions], rows)


def interval_grid(evaluation: Evaluation) -> Grid:
    header = [
        "partition",
        "scored",
        "no call",
        "clusters",
        "effective n",
        "weighted F1",
        "micro F1",
    ]
    rows = [
        [
            name,
            *(number(n, 0) for n in (p.pairs, p.missing, p.clusters, p.effective_samples)),
            *(with_interval(p.metrics[metric]) for metric in ("weighted_f1", "micro_f1")),
        ]
        for name, p in evaluation.partitions.items()
    ]
    return Grid(header, rows)


def _stratum_cells(stratum: Stratum) -> list[str]:
    return [f"{stratum.pairs:,}", f"{stratum.clusters:,}", with_interval(stratum.micro_f1)]


def curve_grid(curve: Curve) -> Grid:
    rows = [
        [
            f"{1 - each.identity_up_to:.1f} to {1 - each.identity_over:.1f}",
            *_stratum_cells(each),
        ]
        for each in curve.bins
        if each.pairs
    ]
    return Grid(["δ", "scored", "clusters", "micro F1"], rows)


def sweep_grid(curve: Curve) -> Grid:
    rows = [[f"{each.identity_up_to:.1f}", *_stratum_cells(each)] for each in curve.sweep]
    return Grid(["identity at most", "scored", "clusters", "micro F1"], rows)


def curve_sentence(curve: Curve) -> str:
    area = f"The area under R(δ), per unit of δ, is {with_interval(curve.area)}."
    if curve.under_floor_below is None:
        return f"{area} Micro F1 does not fall under {curve.floor:g}."
    return (
        f"{area} Micro F1 falls under {curve.floor:g} below identity {curve.under_floor_below:g}."
    )


def comparison_grid(evaluation: Evaluation) -> Grid:
    compared = evaluation.comparison.partitions if evaluation.comparison else {}
    rows = [
        [name, TITLES[metric], with_interval(found[metric], "+"), number(found[metric].p_value)]
        for name, found in compared.items()
        for metric in ("weighted_f1", "micro_f1", "accuracy")
    ]
    return Grid(["partition", "metric", "difference", "p"], rows)


def notes(evaluation: Evaluation) -> list[str]:
    lines = []
    if auroc := evaluation.novelty_auroc:
        lines.append(f"The score tells novel labels from known with AUROC {with_interval(auroc)}.")
    for name, overlap in evaluation.external.items():
        lines.append(
            f"{name}: {overlap.left_out:,} of {overlap.pairs:,} (fold, protein) pairs are left out "
            f"for an accession or sequence in train. Of the rest, {overlap.above['0.5']:,} are "
            f"over 50% identical to train and {overlap.with_unseen_label:,} have a label it lacks."
        )
    if missing := sum(part.missing for part in evaluation.partitions.values()):
        lines.append(f"Proteins without a call count as wrong: {missing:,}.")
    if evaluation.tied:
        lines.append(
            f"Proteins with more top calls than true labels, which flatters accuracy but not "
            f"precision: {evaluation.tied:,}."
        )
    if (rival := evaluation.comparison) and (rival.missing or rival.unknown_ids):
        lines.append(
            f"{rival.against} has {rival.missing:,} proteins without a call, which count as "
            f"wrong, and {rival.unknown_ids:,} unknown ids."
        )
    if evaluation.unknown_ids:
        examples = ", ".join(evaluation.unknown_examples)
        lines.append(f"Unknown ids are ignored: {evaluation.unknown_ids:,}, such as {examples}.")
    if evaluation.not_held_out:
        lines.append(
            f"Predictions for proteins not under test are ignored: {evaluation.not_held_out:,}."
        )
    if evaluation.resamples:
        lines.append(
            f"[low, high] is a 95% interval from {evaluation.resamples:,} resamples of "
            f"{evaluation.resampled}."
            + (" ± is the standard deviation over folds." if len(evaluation.folds) > 1 else "")
        )
    return lines


def similarity_grid(table: SimilarityTable) -> Grid:
    means = {"mean_without_zeros": ("without zeros", 2), "mean_with_zeros": ("with zeros", 4)}
    header = [
        f"{title}: {side}" for title, _ in means.values() for side in ("real", "random", "diff")
    ]
    rows = [
        [name]
        + [
            cell
            for key, (_, digits) in means.items()
            for cell in (
                number(getattr(row.real, key), digits),
                number(getattr(row.random, key), digits),
                number(row.diff[key], digits, "+"),
            )
        ]
        for name, row in table.rows.items()
    ]
    return Grid(["train against", *header], rows)


def pairs_grid(table: SimilarityTable) -> Grid:
    rows = [
        [
            name,
            *(number(n, 0) for n in (row.real.train_size, row.real.size, row.real.pairs)),
            *(number(n, 0) for n in (row.real.aligned_pairs, row.real.sum, row.random.sum)),
        ]
        for name, row in table.rows.items()
    ]
    header = ["train against", "train", "other", "pairs", "aligned", "sum: real", "sum: random"]
    return Grid(header, rows)


def similarity_note(table: SimilarityTable) -> str:
    sample = ""
    if table.sample:
        sample = (
            f" Estimated from at most {table.sample:,} train proteins and "
            f"{held_out_sample(table.sample):,} of each partition; the sizes are the sample's."
        )
    return (
        "Similarity is the percentage of identical columns in a local alignment, and 0 for a pair "
        f"that does not align. Means over folds; engine: {table.engine.name}.{sample}"
    )
