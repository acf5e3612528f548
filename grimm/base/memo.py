"""Results that are computed once for equal Arrow columns."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from threading import Lock
from typing import Any, TypeVar, TypeVarTuple

import numpy as np

Arguments = TypeVarTuple("Arguments")
Result = TypeVar("Result")
# A call holds on to its columns, so only the latest are kept.
_KEPT = 8


@dataclass
class _Call:
    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    result: Any = None
    lock: Lock = field(default_factory=Lock)


class Memo:
    """`memo(function, *arguments)` calls a pure function, unless it knows the result.

    Columns cannot be hashed, but comparing them is far quicker than sorting them again. Threads
    may share a memo, so its results are read-only.
    """

    def __init__(self) -> None:
        self._calls: deque[_Call] = deque(maxlen=_KEPT)
        self._lock = Lock()

    def __call__(self, function: Callable[[*Arguments], Result], *arguments: *Arguments) -> Result:
        with self._lock:
            same = (c for c in self._calls if (c.function, c.arguments) == (function, arguments))
            if (call := next(same, None)) is None:
                self._calls.append(call := _Call(function, arguments))
        with call.lock:
            if call.result is None:
                call.result = function(*arguments)
                if isinstance(call.result, np.ndarray):
                    call.result.setflags(write=False)
        result: Result = call.result
        return result
