"""The metrics, with one module for each kind of target."""

from grimm.evaluation.metrics.base import Metrics, Options
from grimm.evaluation.metrics.labels import LabelMetrics
from grimm.evaluation.metrics.number import NumberMetrics
from grimm.evaluation.metrics.ontology import OntologyMetrics

__all__ = ["METRICS", "Metrics", "Options"]

# By the name of the target's kind.
METRICS: dict[str, type[Metrics]] = {
    "ec": LabelMetrics,
    "other": LabelMetrics,
    "ontology": OntologyMetrics,
    "number": NumberMetrics,
}
