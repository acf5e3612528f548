"""Versioned, leakage-free benchmarks of protein function prediction.

>>> import grimm
>>> train = grimm.load("ec").partition("train", fold=1)
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from grimm.errors import CheckFailed, GrimmError

if TYPE_CHECKING:
    from grimm.api import (
        audit,
        check_servers,
        connect,
        diff,
        export,
        nearest,
        show,
        split,
        sql,
        unpin,
        verify,
        versions,
    )
    from grimm.baselines.api import baseline
    from grimm.evaluation.api import evaluate, similarity_table
    from grimm.evaluation.results import Evaluation
    from grimm.locate import load
    from grimm.project.create import add_release, init
    from grimm.reporting.api import report
    from grimm.similarity import Search
    from grimm.version import Version

# Imported on first use, so that `grimm --help` does not wait for Arrow.
_MODULES = {
    "grimm.api": "audit check_servers connect diff export nearest show split sql unpin verify "
    "versions",
    "grimm.baselines.api": "baseline",
    "grimm.evaluation.api": "evaluate similarity_table",
    "grimm.evaluation.results": "Evaluation",
    "grimm.locate": "load",
    "grimm.project.create": "add_release init",
    "grimm.reporting.api": "report",
    "grimm.similarity": "Search",
    "grimm.version": "Version",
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
    "init",
    "load",
    "nearest",
    "report",
    "show",
    "similarity_table",
    "split",
    "sql",
    "unpin",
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
