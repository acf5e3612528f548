"""A version's figures."""

from pydantic import BaseModel, Field


class Leakage(BaseModel):
    """Held-out (fold, protein) pairs that share something with their fold's train."""

    cluster_in_train: int
    sequence_in_train: int
    test2_label_in_train: int


class Counts(BaseModel):
    proteins: int
    clusters: int
    largest_cluster_share: float
    labels: int
    testable_labels: int = Field(description="Labels with two clusters or more.")
    folds: list[dict[str, int]] = Field(description="Proteins per partition, fold by fold.")
    clusters_per_partition: dict[str, float] = Field(description="The mean over folds.")
    label_coverage: dict[str, float] = Field(
        description="In the worst fold, the share of the labels with enough clusters that reach "
        "each partition."
    )
    labels_tested: int | None = Field(
        default=None,
        description="Labels that some fold has in a test partition. Format 1 did not count them.",
    )
    labels_per_partition: dict[str, int] | None = Field(
        default=None, description="In the worst fold. Format 1 did not count them."
    )
    leakage: Leakage
    dropped: dict[str, int] = Field(description="Source rows left out, by reason.")
