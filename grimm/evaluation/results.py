"""What an evaluation finds."""

from collections.abc import Callable
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, computed_field

from grimm.evaluation import SCORES_FORMAT
from grimm.schemas.manifest import Parent

AVERAGES = ("weighted", "micro", "macro")
LEVELS = ("accuracy_level_1", "accuracy_level_2", "accuracy_level_3", "accuracy")
REGRESSION = ("spearman", "pearson", "rmse", "mae", "r2")
# A bin with fewer clusters is shown, but does not count in the curve's summary.
MIN_CLUSTERS = 10


class Estimate(BaseModel):
    value: float = Field(description="The mean over folds.")
    spread: float | None = Field(description="The standard deviation over folds, which overlap.")
    low: float | None = Field(description="The 95% interval, where a sound one can be given.")
    high: float | None


class Difference(Estimate):
    p_value: float | None = Field(description="Two-sided, for a true difference of 0.")


class Overlap(BaseModel):
    """What an external set shares with train, as (fold, protein) pairs."""

    pairs: int
    left_out: int = Field(description="Their accession or sequence is in train.")
    above: dict[str, int] = Field(description="Of those scored, how many exceed each identity.")
    with_unseen_label: int


class PartitionScores(BaseModel):
    pairs: int = Field(description="The (fold, protein) pairs scored.")
    missing: int = Field(description="Those without a call, which count as wrong.")
    clusters: int
    effective_samples: float = Field(description="Kish's count of equally weighted clusters.")
    metrics: dict[str, Estimate]
    by_fold: dict[str, list[float | None]]
    f1_from_validation: Difference | None = Field(description="Weighted F1 minus validation's.")

    @computed_field  # type: ignore[prop-decorator]
    @property
    def coverage(self) -> float:
        """The share of the pairs for which the model predicts something."""
        return 1 - self.missing / self.pairs


class Stratum(BaseModel):
    """The test proteins whose highest identity to train is over one bound and up to another."""

    # The score stands under its metric's name, which for another kind of target is none of these.
    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Estimate | None] = Field(init=False)

    identity_over: float
    identity_up_to: float
    pairs: int
    clusters: int
    coverage: float | None = None
    enough: bool = Field(description="Whether it has the clusters to count in a summary.")
    micro_f1: Estimate | None = None
    mcc: Estimate | None = None
    micro_fmax: Estimate | None = None
    spearman: Estimate | None = None

    @property
    def metric(self) -> str | None:
        """The name of the ranked metric, if there is a score."""
        return next((name for name, value in self if isinstance(value, Estimate)), None)

    @property
    def score(self) -> Estimate | None:
        return getattr(self, self.metric) if self.metric else None


class Curve(BaseModel):
    """R(δ), where δ is 1 minus the highest identity to train. Folds are pooled."""

    bins: list[Stratum]
    no_relative: Stratum | None = Field(description="The proteins that have no δ.")
    area: Estimate | None = Field(description="The mean of the bins with enough clusters.")
    area_of_all_bins: bool = Field(False, exclude=True, description="As format 1 defined it.")
    floor: float
    under_floor_below: float | None = Field(description="An identity; None without a clear fall.")
    sweep: list[Stratum]


class Comparison(BaseModel):
    """This model minus another, on the same resamples."""

    against: str
    partitions: dict[str, dict[str, Difference]]
    missing: int = Field(description="The other model's cases without a call.")
    unknown_ids: int


class GroupScore(BaseModel):
    pairs: int
    clusters: int
    score: Estimate | None = Field(description="None where the true targets are all the same.")


class ByGroup(BaseModel):
    """The ranked metric within each group of the main test partition. Folds are pooled."""

    columns: list[str] = Field(description="In the order in which they are averaged over.")
    score: float = Field(description="The mean, level by level.")
    low: float | None
    high: float | None
    groups: dict[str, float | None]
    details: dict[str, GroupScore]
    levels: dict[str, dict[str, float]] = Field(description="The means within each later column.")
    partitions: dict[str, Estimate | None] = Field(description="The mean in every partition.")
    difference: Difference | None = Field(description="The mean minus the other model's.")


class Threshold(BaseModel):
    """The score from which a label is called in one fold."""

    fold: int
    value: float | None = Field(description="None if only the top call counts.")
    source: Literal["validation", "default", "given"]


class PrecisionRecall(BaseModel):
    name: str = Field(description="The namespace or the positive class, if there is one.")
    precision: list[float]
    recall: list[float]


class ClassScore(BaseModel):
    label: str
    pairs: int
    f1: float


class SupportScore(BaseModel):
    """The labels that have from `train_from` to `train_to` proteins in the fold's train."""

    train_from: int
    train_to: int
    labels: int
    pairs: int
    micro_f1: float


class Points(BaseModel):
    true: list[float]
    predicted: list[float]


class Evaluation(BaseModel):
    format_version: Literal[1, 2, 3] = Field(SCORES_FORMAT, description="As it was stored.")
    model: str
    predictions_sha256: str
    version: Parent | None
    trained_on: Parent | None
    zero_shot: bool = Field(False, description="The model claims to name labels it never saw.")
    kind: str = Field(description="Which metrics these are: labels, number, tasks and so on.")
    metric: str = Field(description="The metric that ranks models.")
    cafa_edition: int | None = Field(None, description="The competition whose settings were used.")
    folds: list[int]
    resamples: int
    resampled: str
    partition: str = Field(description="The main test partition.")
    partitions: dict[str, PartitionScores]
    not_predicted: list[str] = Field([], description="Partitions for which no row was given.")
    external: dict[str, Overlap] = {}
    novelty_auroc: Estimate | None
    novelty_auroc_unmatched: Estimate | None = Field(
        None, exclude=True, description="Formats 1 and 2 did not match the sizes of clusters."
    )
    rejection_thresholds: list[Threshold] = Field([], description="A lower score means novel.")
    curve: Curve | None
    comparison: Comparison | None = None
    by: ByGroup | None = Field(None, exclude=True, description="It is not stored.")
    thresholds: list[Threshold] = []
    positive: str | None = Field(None, description="The class that a binary score is for.")
    tied: int = Field(0, description="Cases with more top calls than true labels.")
    lucky: int = Field(0, description="Right calls in test2 of labels that train lacks.")
    without_row: int = Field(0, description="Cases that the predictions do not mention.")
    skipped_labels: int = Field(0, description="Calls of another kind of label, or unknown terms.")
    unknown_ids: int
    unknown_examples: list[str]
    not_held_out: int = Field(description="Predicted (fold, protein) pairs that are not scored.")

    # For figures, all of the main test partition with its folds pooled.
    precision_recall: list[PrecisionRecall] = []
    by_class: list[ClassScore] = Field([], description="The most frequent labels.")
    by_support: list[SupportScore] = []
    points: Points | None = Field(None, description="A sample of the predicted numbers.")

    def value(self, metric: str | None = None, partition: str | None = None) -> float:
        """A metric, by default the ranked one of the main test partition."""
        return self.partitions[partition or self.partition].metrics[metric or self.metric].value

    def summary(self) -> dict[str, Any]:
        """All of it as JSON, headed by the main partition's figures."""
        main = self.partitions[self.partition]
        values = {name: found.value for name, found in main.metrics.items()}
        headline: dict[str, Any] = {"score": values.get(self.metric), "coverage": main.coverage}
        headline |= _HEADLINES.get(self.kind, dict)(values) | {"missing": main.missing}
        if self.by:
            headline["by"] = self.by.model_dump(mode="json")
        return headline | self.model_dump(mode="json")


def _label_headline(values: dict[str, float]) -> dict[str, Any]:
    headline: dict[str, Any] = {
        average: {name: values[f"{average}_{name}"] for name in ("precision", "recall", "f1")}
        for average in AVERAGES
    }
    for prefix in ("", "care_"):
        by_level = [values.get(prefix + level) for level in LEVELS]
        headline[f"{prefix}accuracy_by_level"] = None if None in by_level else by_level
    return headline | {name: values.get(name) for name in ("auroc", "auprc", "mcc", "fmax")}


def _ontology_headline(values: dict[str, float]) -> dict[str, Any]:
    cafa: dict[str, dict[str, float]] = {}
    for name, value in values.items():
        namespace, _, metric = name.rpartition(".")
        if namespace:
            cafa.setdefault(namespace, {})[metric] = value
    return {"micro_fmax": values["micro_fmax"], "fmax": values["fmax"], "cafa": cafa}


def _number_headline(values: dict[str, float]) -> dict[str, Any]:
    return {"regression": {name: values.get(name) for name in REGRESSION}}


# Any other kind of metrics is headed by its values, under their names.
_HEADLINES: dict[str, Callable[[dict[str, float]], dict[str, Any]]] = {
    "labels": _label_headline,
    "ontology": _ontology_headline,
    "number": _number_headline,
}
