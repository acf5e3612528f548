"""Versioned, leakage-free benchmarks of protein function prediction.

>>> import grimm
>>> train = grimm.load("ec").partition("train", fold=1)
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from grimm.base.errors import CheckFailed, GrimmError

if TYPE_CHECKING:
    from grimm.api.add_release import add_release
    from grimm.api.audit import audit, nearest
    from grimm.api.baseline import baseline
    from grimm.api.check_servers import check_servers
    from grimm.api.cross_validation import KFold, clusters
    from grimm.api.diff import diff
    from grimm.api.evaluate import evaluate, similarity_table
    from grimm.api.export import export, unpin
    from grimm.api.filter import filter
    from grimm.api.import_split import import_split
    from grimm.api.init import init
    from grimm.api.locate import load
    from grimm.api.queries import connect, show, sql, versions
    from grimm.api.report import report
    from grimm.api.split import split
    from grimm.api.verify import verify
    from grimm.core.version import Version
    from grimm.evaluation.results import Evaluation
    from grimm.project.stages.run import repro
    from grimm.project.upgrade import upgrade
    from grimm.similarity import Search

# Imported on first use, so that `grimm --help` does not wait for Arrow.
_MODULES = {
    "grimm.evaluation.results": "Evaluation",
    "grimm.core.version": "Version",
    "grimm.project.stages.run": "repro",
    "grimm.project.upgrade": "upgrade",
    "grimm.similarity": "Search",
    "grimm.api.add_release": "add_release",
    "grimm.api.audit": "audit nearest",
    "grimm.api.baseline": "baseline",
    "grimm.api.check_servers": "check_servers",
    "grimm.api.cross_validation": "KFold clusters",
    "grimm.api.diff": "diff",
    "grimm.api.evaluate": "evaluate similarity_table",
    "grimm.api.export": "export unpin",
    "grimm.api.filter": "filter",
    "grimm.api.import_split": "import_split",
    "grimm.api.init": "init",
    "grimm.api.locate": "load",
    "grimm.api.queries": "connect show sql versions",
    "grimm.api.report": "report",
    "grimm.api.split": "split",
    "grimm.api.verify": "verify",
}
__all__ = [
    "CheckFailed",
    "Evaluation",
    "GrimmError",
    "KFold",
    "Search",
    "Version",
    "add_release",
    "audit",
    "baseline",
    "check_servers",
    "clusters",
    "connect",
    "diff",
    "evaluate",
    "export",
    "filter",
    "import_split",
    "init",
    "load",
    "nearest",
    "report",
    "repro",
    "show",
    "similarity_table",
    "split",
    "sql",
    "unpin",
    "upgrade",
    "verify",
    "versions",
]


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names.split():
            return getattr(import_module(module), name)
    raise AttributeError(f"module 'grimm' has no attribute '{name}'")


def __dir__() -> list[str]:
    return __all__
