"""Versioned, leakage-free benchmarks of protein function prediction.

>>> import grimm
>>> train = grimm.load("ec").partition("train", fold=1)
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from grimm.base.errors import CheckFailed, GrimmError

if TYPE_CHECKING:
    from grimm.evaluation.results import Evaluation
    from grimm.model.version import Version
    from grimm.pipeline.stages import repro
    from grimm.pipeline.upgrade import upgrade
    from grimm.similarity import Search
    from grimm.workflows.add_release import add_release
    from grimm.workflows.audit import audit, nearest
    from grimm.workflows.baseline import baseline
    from grimm.workflows.check_servers import check_servers
    from grimm.workflows.diff import diff
    from grimm.workflows.evaluate import evaluate, similarity_table
    from grimm.workflows.export import export, unpin
    from grimm.workflows.import_split import import_split
    from grimm.workflows.init import init
    from grimm.workflows.locate import load
    from grimm.workflows.queries import connect, show, sql, versions
    from grimm.workflows.report import report
    from grimm.workflows.split import split
    from grimm.workflows.verify import verify

# Imported on first use, so that `grimm --help` does not wait for Arrow.
_MODULES = {
    "grimm.evaluation.results": "Evaluation",
    "grimm.model.version": "Version",
    "grimm.pipeline.stages": "repro",
    "grimm.pipeline.upgrade": "upgrade",
    "grimm.similarity": "Search",
    "grimm.workflows.add_release": "add_release",
    "grimm.workflows.audit": "audit nearest",
    "grimm.workflows.baseline": "baseline",
    "grimm.workflows.check_servers": "check_servers",
    "grimm.workflows.diff": "diff",
    "grimm.workflows.evaluate": "evaluate similarity_table",
    "grimm.workflows.export": "export unpin",
    "grimm.workflows.import_split": "import_split",
    "grimm.workflows.init": "init",
    "grimm.workflows.locate": "load",
    "grimm.workflows.queries": "connect show sql versions",
    "grimm.workflows.report": "report",
    "grimm.workflows.split": "split",
    "grimm.workflows.verify": "verify",
}
__all__ = [
    "CheckFailed",
    "Evaluation",
    "GrimmError",
    "Search",
    "Version",
    "add_release",
    "audit",
    "baseline",
    "check_servers",
    "connect",
    "diff",
    "evaluate",
    "export",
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
