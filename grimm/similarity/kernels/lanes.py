"""Vectors of 64 bytes for Numba's kernels. LLVM maps them to the SIMD that the machine has."""

import operator
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from llvmlite import ir
from numba import config, njit, types
from numba.core import event
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from grimm.base.files import cache_folder
from grimm.base.progress import log
from grimm.similarity.kernels import DIGEST

VECTOR_BYTES = 64
OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy"}
INDEX, BYTE_POINTER = ir.IntType(32), ir.IntType(8).as_pointer()
F = TypeVar("F", bound=Callable[..., Any])


class _CompilingNotice(event.Listener):
    """Explains the wait once. Numba sends this event only for code that it has not stored."""

    said = False

    def on_start(self, compiling: Any) -> None:
        if not self.said and compiling.data["dispatcher"].py_func.__module__.startswith("grimm."):
            _CompilingNotice.said = True
            log.info("Compiling a part of the search, which later runs reuse")

    def on_end(self, compiling: Any) -> None:
        pass


event.register("numba:compile", _CompilingNotice())


def kernel(function: F) -> F:
    """Compile on first use, keep the machine code on disk, and let threads run it side by side."""
    # Numba stores the code under this name, and notices changes to the function's own file only.
    function.__qualname__ += f"_{DIGEST}"
    try:
        return cast(F, njit(function, cache=True, **OPTIONS))
    except RuntimeError:  # neither the package's folder nor the home folder can be written
        config.CACHE_DIR = str(cache_folder() / "kernels")  # type: ignore[attr-defined]
        return cast(F, njit(function, cache=True, **OPTIONS))


def subroutine(function: F) -> F:
    """A function that only kernels call. It is compiled and stored as a part of them."""
    options: dict[str, Any] = OPTIONS | {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(F, njit(function, **options))


def primitive(definition: Callable[..., Any]) -> Any:
    """A function for kernels, defined by its signature and the LLVM code to emit."""
    return intrinsic(prefer_literal=True)(definition)


class Lanes(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        self.count = 8 * VECTOR_BYTES // dtype.bitwidth
        super().__init__(name=f"Lanes({dtype})")


@register_model(Lanes)
class LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        vector = ir.VectorType(ir.IntType(lanes.dtype.bitwidth), lanes.count)
        super().__init__(manager, lanes, vector)


def _define(operation: Any, instruction: str) -> None:
    @type_callable(operation)
    def result_type(context: Any) -> Any:
        return lambda x, y: x if isinstance(x, Lanes) and x == y else None

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return getattr(builder, instruction)(*values)

    lower_builtin(operation, Lanes, Lanes)(emit)


_define(operator.add, "add")
_define(operator.sub, "sub")
_define(operator.mul, "mul")
_define(operator.and_, "and_")
_define(operator.or_, "or_")
_define(operator.xor, "xor")
_define(operator.rshift, "lshr")


def _address(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    vector = context.get_value_type(Lanes(array_type.dtype))
    return builder.bitcast(builder.gep(data, [index]), vector.as_pointer())


@primitive
def load(typing: Any, array: Any, index: Any) -> Any:
    """The vector that begins at array[index]. Bounds are not checked."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, array, *values), align=1)

    return Lanes(array.dtype)(array, types.intp), emit


@primitive
def widened(typing: Any, array: Any, index: Any, like: Any) -> Any:
    """The signed bytes from array[index] on, as a vector with the element type of `like`."""
    lanes = Lanes(like.dtype)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        narrow = ir.VectorType(ir.IntType(8), lanes.count).as_pointer()
        address = builder.bitcast(_address(context, builder, array, *values[:2]), narrow)
        return builder.sext(builder.load(address, align=1), context.get_value_type(lanes))

    return lanes(array, types.intp, like), emit


@primitive
def store(typing: Any, array: Any, index: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, array, *values[:2]), align=1)

    return types.void(array, types.intp, Lanes(array.dtype)), emit


@primitive
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Begin to fetch array[index] from memory, for a load that comes later."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = builder.bitcast(_address(context, builder, array, *values), BYTE_POINTER)
        kind = ir.FunctionType(ir.VoidType(), [BYTE_POINTER, INDEX, INDEX, INDEX])
        function = builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind)
        builder.call(function, [address, INDEX(0), INDEX(3), INDEX(1)])  # to read, to keep, data

    return types.void(array, types.intp), emit


@primitive
def broadcast(typing: Any, like: Any, value: Any) -> Any:
    """`value` in every lane of a vector that has the element type of the array `like`."""
    lanes = Lanes(like.dtype)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        zeros = context.get_value_type(lanes)(None)
        first = builder.insert_element(zeros, values[1], INDEX(0))
        return builder.shuffle_vector(first, zeros, ir.VectorType(INDEX, lanes.count)(None))

    return lanes(like, like.dtype), emit


@primitive
def maximum(typing: Any, x: Any, y: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.select(builder.icmp_signed(">", *values), *values)

    return x(x, x), emit


def _call(builder: Any, name: str, result: Any, values: Any) -> Any:
    """Call the form of one of LLVM's own functions that takes these vectors."""
    vector = values[0].type
    signature = ir.FunctionType(result, [vector] * len(values))
    name = f"llvm.{name}.v{vector.count}i{vector.element.width}"
    return builder.call(builder.module.declare_intrinsic(name, fnty=signature), values)


@primitive
def add_capped(typing: Any, x: Any, y: Any) -> Any:
    """x + y, held at the ends of the lanes' range."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _call(builder, "sadd.sat", values[0].type, values)

    return x(x, x), emit


@primitive
def highest(typing: Any, x: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _call(builder, "vector.reduce.smax", values[0].type.element, values)

    return x.dtype(x), emit


@primitive
def shift(typing: Any, x: Any, by: Any) -> Any:
    """Move every lane up by a constant number of places; zeros come in."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        sources = [
            i - by.literal_value if i >= by.literal_value else x.count for i in range(x.count)
        ]
        mask = ir.VectorType(INDEX, x.count)(sources)
        return builder.shuffle_vector(values[0], values[0].type(None), mask)

    return x(x, by), emit


def _comparison(relation: str) -> Any:
    """A function that gives a word with a bit for each lane in which x has this relation to y."""

    def compare(typing: Any, x: Any, y: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            bits = builder.bitcast(builder.icmp_signed(relation, *values), ir.IntType(x.count))
            return builder.zext(bits, ir.IntType(64))

        return types.uint64(x, x), emit

    return primitive(compare)


equal_lanes, at_least = _comparison("=="), _comparison(">=")


@primitive
def count_bits(typing: Any, word: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.ctpop(values[0])

    return types.int64(types.uint64), emit


@primitive
def lowest_bit(typing: Any, word: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], ir.IntType(1)(0))

    return types.int64(types.uint64), emit


@primitive
def highest_bit(typing: Any, word: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.xor(builder.ctlz(values[0], ir.IntType(1)(0)), ir.IntType(64)(63))

    return types.int64(types.uint64), emit


@subroutine
def low_bits(count: int) -> np.uint64:
    """A word with the bits of the first so many lanes."""
    return ~np.uint64(0) >> np.uint64(64 - min(count, 64)) if count > 0 else np.uint64(0)


def vector_memory(size: int, dtype: Any) -> Any:
    """An empty array that begins on a cache line, where vectors load fastest."""
    array = np.empty(size + VECTOR_BYTES, dtype)
    return array[-array.ctypes.data % VECTOR_BYTES // array.itemsize :]
