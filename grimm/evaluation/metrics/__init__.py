"""What the metrics of every kind of target answer.

A kind names its module here in `Kind.metrics`, and that module names its class `METRICS`.
"""

from abc import ABC, abstractmethod
from importlib import import_module
from typing import Any, ClassVar, NamedTuple

from grimm.base.arrays import Ints, Mask, flags
from grimm.core.targets import Kind
from grimm.evaluation.answers import Answers
from grimm.evaluation.cases import Cases
from grimm.evaluation.predictions import Calls, Predictions
from grimm.evaluation.resampling import Floats, Jackknife, Scale
from grimm.evaluation.results import Evaluation, Threshold


class Options(NamedTuple):
    zero_shot: bool = False
    threshold: float | None = None
    cafa: int | None = None


class Metrics(ABC):
    """One model's predictions, set against the truth of some cases."""

    answers: ClassVar[Answers]
    """The form of the predictions."""
    titles: ClassVar[dict[str, str]]
    """What people call each metric."""
    brief: ClassVar[tuple[str, ...]]
    """The metrics that the short form of a result shows."""
    in_report: ClassVar[tuple[str, ...]] = ()
    """Those that the report's Table 2 shows beside the ranked one."""
    compared: ClassVar[tuple[str, ...]] = ()
    """Those that a printed comparison of two models shows beside the ranked one."""
    takes_threshold: ClassVar[bool] = False
    by_chance: ClassVar[float] = 0
    """The ranked metric where it cannot tell one model from another."""
    ranked: str
    """The metric that ranks models."""
    answered: Mask
    """The cases for which the model predicts something."""
    calls: Calls | None = None
    """The labels that it stands by."""
    confidence: Floats | None = None
    """How sure it is that a case has labels that it knows."""

    def __init__(
        self,
        cases: Cases,
        predictions: Predictions,
        case_of_row: Ints,
        jackknife: Jackknife,
        options: Options,
        tuned: "Metrics | None" = None,
    ) -> None:
        """For an external set, `tuned` is the same model on the version, which has a validation."""
        self.cases, self.jackknife, self.options = cases, jackknife, options
        self.case_of_row = case_of_row
        self.has_row = flags(case_of_row[case_of_row >= 0], len(cases))
        self.thresholds: list[Threshold] = tuned.thresholds if tuned else []
        self._compare(predictions)

    @abstractmethod
    def _compare(self, predictions: Predictions) -> None:
        """Work out what is right and wrong in each case."""

    @abstractmethod
    def figures(self, members: Mask) -> dict[str, Floats]:
        """The samples of each metric on these cases, which are all of one fold."""

    @abstractmethod
    def ranked_figure(self, members: Mask) -> Floats:
        """The samples of the ranked metric on these cases, of whichever folds."""

    def pooled_figure(self, members: Mask) -> Floats:
        """The same for cases that are a test set of their own, as if one model had made all."""
        return self.ranked_figure(members)

    @classmethod
    @abstractmethod
    def scale(cls, metric: str) -> Scale | None:
        """None for a metric whose interval would cover the truth too seldom."""

    def details(self, members: Mask) -> dict[str, Any]:
        """The fields of an evaluation that are this kind's own; `members` are the main test set."""
        return {}

    @classmethod
    def notes(cls, evaluation: Evaluation) -> list[str]:
        """What a reader must know of how these metrics were taken."""
        return []


def metrics_named(name: str) -> type[Metrics]:
    found: type[Metrics] = import_module(f"{__name__}.{name}").METRICS
    return found


def metrics_of(kind: Kind) -> type[Metrics]:
    assert kind.metrics is not None
    return metrics_named(kind.metrics)
