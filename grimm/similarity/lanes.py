"""Vectors of 64 bytes for Numba's kernels. LLVM maps them to the SIMD that the machine has."""

import operator
import pickle
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core.caching import FunctionCache
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

VECTOR_BYTES = 64
INDEX = ir.IntType(32)
F = TypeVar("F", bound=Callable[..., Any])


class KernelCache(FunctionCache):
    """Numba's store of machine code, which by itself raises an error at a truncated file."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except (EOFError, pickle.UnpicklingError):
            self.flush()
            return None


def kernel(function: F) -> F:
    """Compile on first use, keep the machine code on disk, and let threads run it side by side."""
    dispatcher: Any = njit(nogil=True, error_model="numpy")(function)
    dispatcher._cache = KernelCache(function)  # what cache=True does
    return cast(F, dispatcher)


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
def store(typing: Any, array: Any, index: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, array, *values[:2]), align=1)

    return types.void(array, types.intp, Lanes(array.dtype)), emit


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


@primitive
def matches(typing: Any, x: Any, y: Any) -> Any:
    """In how many lanes x is not negative and equals y."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        counts = builder.icmp_signed(">=", values[0], values[0].type(None))
        equal = builder.and_(counts, builder.icmp_signed("==", *values))
        return builder.ctpop(builder.bitcast(equal, ir.IntType(x.count)))

    return types.Integer.from_bitwidth(x.count)(x, x), emit


@primitive
def count_bits(typing: Any, word: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.ctpop(values[0])

    return types.int64(types.uint64), emit


@kernel
def aligned(size: int, like: Any) -> Any:
    """An empty array that begins on a cache line, where vectors load fastest."""
    array = np.empty(size + VECTOR_BYTES, like.dtype)
    return array[-np.int64(array.ctypes.data) % VECTOR_BYTES // like.itemsize :]
