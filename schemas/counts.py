"""A version's figures."""

from pydantic import BaseModel, Field


class Leakage(BaseModel):
    """Held-out (fold, protein) pairs that share something with their fold's train."""

    cluster_in_train: int
    sequence_in_train: int
    test2_label_in_train: int


class Relatives(BaseModel):
    """A test partition's (fold, record) pairs: all of them, or a fixed sample."""

    searched: int = Field(ge=1)
    related: int = Field(ge=0, description="Those with a related sequence in their fold's train.")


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
    effective_clusters: dict[str, list[float]] | None = Field(
        default=None,
        description="For each test partition and fold: its size squared, over the sum of its "
        "clusters' squared sizes. Formats 1 and 2 did not count them.",
    )
    fold_overlap: dict[str, float] | None = Field(
        default=None,
        description="The mean share of a fold's test partition that another fold has there too. "
        "Formats 1 and 2 did not count it.",
    )
    leakage: Leakage
    dropped: dict[str, int] = Field(description="Source rows left out, by reason.")
