"""Evaluations that GRIMM 0.1.0 stored, in today's terms."""

from typing import Any

from grimm.evaluation.results import LEVELS, MIN_CLUSTERS


def from_format_1(stored: dict[str, Any]) -> dict[str, Any]:
    """Figures keep their values. One whose definition has changed loses today's name."""
    partitions = {}
    for name, scores in stored["partitions"].items():
        # Accuracy was CARE's, which is today's too unless calls tied.
        renamed = {
            part: {
                new: figure
                for metric, figure in scores[part].items()
                for new in _names(metric, stored["tied"] > 0)
            }
            for part in ("metrics", "by_fold")
        }
        partitions[name] = scores | renamed
    curve = stored["curve"]
    if curve:
        strata = {
            part: [each | {"enough": each["clusters"] >= MIN_CLUSTERS} for each in curve[part]]
            for part in ("bins", "sweep")
        }
        # The lowest bin was that of the proteins without a relative.
        *bins, lowest = strata["bins"]
        curve = curve | strata | {"bins": bins, "no_relative": lowest, "area_of_all_bins": True}
    changed = {"kind": "labels", "metric": "micro_f1"}
    return stored | changed | {"partitions": partitions, "curve": curve}


def _names(metric: str, tied: bool) -> list[str]:
    if metric not in LEVELS:
        return [metric]
    return [f"care_{metric}"] if tied else [metric, f"care_{metric}"]
