"""What an evaluation finds."""

from typing import Any, Literal

from pydantic import BaseModel, Field

from grimm.schemas.manifest import Parent

AVERAGES = ("weighted", "micro", "macro")
LEVELS = ("accuracy_level_1", "accuracy_level_2", "accuracy_level_3", "accuracy")


class Estimate(BaseModel):
    value: float = Field(description="The mean over folds.")
    spread: float | None = Field(description="The standard deviation over folds.")
    low: float | None = Field(description="The 95% interval, from resampling clusters.")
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


class Stratum(BaseModel):
    """The test proteins whose highest identity to train is over one bound and up to another."""

    identity_over: float
    identity_up_to: float
    pairs: int
    clusters: int
    micro_f1: Estimate | None


class Curve(BaseModel):
    """R(δ), where δ is 1 minus the highest identity to train. Folds are pooled."""

    bins: list[Stratum]
    area: Estimate = Field(description="Per unit of δ, over the bins that hold proteins.")
    floor: float
    under_floor_below: float | None = Field(description="An identity; None if it never is.")
    sweep: list[Stratum]


class Comparison(BaseModel):
    """This model minus another, on the same resamples."""

    against: str
    partitions: dict[str, dict[str, Difference]]
    missing: int = Field(description="The other model's cases without a call.")
    unknown_ids: int


class Evaluation(BaseModel):
    format_version: Literal[1] = 1
    model: str
    predictions_sha256: str
    version: Parent | None
    trained_on: Parent | None
    folds: list[int]
    resamples: int
    resampled: str
    partition: str = Field(description="The main test partition.")
    partitions: dict[str, PartitionScores]
    external: dict[str, Overlap] = {}
    novelty_auroc: Estimate | None
    curve: Curve | None
    comparison: Comparison | None = None
    tied: int = Field(description="Cases with more top calls than true labels.")
    unknown_ids: int
    unknown_examples: list[str]
    not_held_out: int = Field(description="Predicted (fold, protein) pairs that are not scored.")

    def value(self, metric: str, partition: str | None = None) -> float:
        """A metric, such as `weighted_f1`, by default of the main test partition."""
        return self.partitions[partition or self.partition].metrics[metric].value

    def summary(self) -> dict[str, Any]:
        """All of it as JSON, headed by the main partition's figures."""
        main = self.partitions[self.partition]
        headline: dict[str, Any] = {
            average: {
                name: self.value(f"{average}_{name}") for name in ("precision", "recall", "f1")
            }
            for average in AVERAGES
        }
        by_level = [self.value(name) for name in LEVELS] if LEVELS[0] in main.metrics else None
        headline |= {"accuracy_by_level": by_level, "missing": main.missing}
        return headline | self.model_dump(mode="json")
