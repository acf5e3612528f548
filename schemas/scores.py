"""The catalog's table of stored evaluations."""

import sqlalchemy as sa
from grimm.schemas.entities import DIGEST, key
from sqlmodel import Field, SQLModel


class Score(SQLModel, table=True):
    """One metric of one model on one partition. The digest says which rows were scored.

    `ranks` marks the metric by which the leaderboard ranks. `format_version` is that of the stored
    result, which tells the definitions that it was scored by.
    """

    digest: str = key(pattern=DIGEST)
    model: str = key()
    trained_on: str = key(pattern=DIGEST)
    folds: str = key(pattern=r"^\d+(,\d+)*$")
    partition: str = key()
    metric: str = key()
    split: str
    zero_shot: bool
    format_version: int = Field(ge=1)
    ranks: bool
    value: float = Field(sa_type=sa.Double)
    spread: float | None = Field(ge=0, sa_type=sa.Double)
    low: float | None = Field(sa_type=sa.Double)
    high: float | None = Field(sa_type=sa.Double)
    pairs: int = Field(ge=1)
    missing: int = Field(ge=0)
    clusters: int = Field(ge=1)
