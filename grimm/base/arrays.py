"""Small steps between Arrow columns and NumPy."""

from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

Column: TypeAlias = pa.Array | pa.ChunkedArray
Ints: TypeAlias = npt.NDArray[np.integer[Any]]
Mask: TypeAlias = npt.NDArray[np.bool_]

# Sequences can pass the 2 GB that Arrow's plain string type holds.
TEXT = pa.large_string()


def whole(column: Column) -> pa.Array:
    """The column in one chunk."""
    if isinstance(column, pa.Array):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def numpy(column: Column) -> npt.NDArray[Any]:
    return whole(column).to_numpy(zero_copy_only=False)


def first_true(mask: Column) -> int | None:
    row = pc.index(mask, True).as_py()
    return None if row < 0 else row


def codes(column: Column) -> tuple[Ints, pa.Array]:
    """Number the distinct values by first appearance; return each row's number and the values."""
    encoded = whole(column).dictionary_encode()
    return numpy(encoded.indices.fill_null(-1)).astype(np.int64), encoded.dictionary


def sorted_codes(column: Column) -> tuple[Ints, pa.Array]:
    """Number the distinct values in sorted order."""
    numbers, values = codes(column)
    order = numpy(pc.sort_indices(values))
    return np.argsort(order)[numbers], values.take(order)


def ranks(column: Column) -> Ints:
    """Number the distinct values in sorted order. Unlike `codes`, this copies none of them."""
    return numpy(pc.rank(column, tiebreaker="dense")).astype(np.int64) - 1


def paired(first: Ints, second: Ints) -> Ints:
    """Number the distinct pairs by first appearance."""
    return codes(pa.array(first * (int(second.max(initial=0)) + 1) + second))[0]


def positions(values: Column, among: Column) -> Ints:
    """The first row of `among` that equals each value, or -1."""
    found = pc.index_in(values, value_set=whole(among).cast(values.type))
    return numpy(found.fill_null(-1)).astype(np.int64)


def first_rows(numbers: Ints) -> Ints:
    """Where each number first occurs, from the lowest number up. They count from 0."""
    first = np.full(int(numbers.max(initial=-1)) + 1, len(numbers))
    np.minimum.at(first, numbers, np.arange(len(numbers)))
    return first[first < len(numbers)]


def taken_or_null(values: Any, rows: Ints) -> Any:
    """These rows of a column or a table, and null for -1."""
    return values.take(pa.array(rows, mask=rows < 0))


def exploded(lists: Column) -> tuple[Ints, pa.Array]:
    """The items of a list column, each with its row."""
    lists = whole(lists)
    return numpy(pc.list_parent_indices(lists)), lists.flatten()


def distinct(numbers: Ints) -> Ints:
    """Sorted distinct values; several times faster than `np.unique` on large integers."""
    ordered = np.sort(numbers)
    return ordered[np.flatnonzero(np.diff(ordered, prepend=ordered[:1] - 1))]


def distinct_pairs(left: Ints, right: Ints) -> tuple[Ints, Ints]:
    width = int(right.max(initial=0)) + 1
    return np.divmod(distinct(left.astype(np.int64) * width + right), width)


def collected(rows: Ints, items: Column, length: int) -> pa.Array:
    """A list column of `length` rows that holds each row's distinct items, sorted."""
    numbers, values = sorted_codes(items)
    rows, numbers = distinct_pairs(rows, numbers)
    offsets = np.searchsorted(rows, np.arange(length + 1)).astype(np.int32)
    return pa.ListArray.from_arrays(offsets, values.take(numbers).cast(pa.string()))


def flags(rows: Ints, length: int) -> Mask:
    mask = np.zeros(length, bool)
    mask[rows] = True
    return mask


def components(length: int, left: Ints, right: Ints) -> Ints:
    """Each node's connected component, named by its lowest node.

    SciPy has this too, but importing it takes longer than a whole split's use of it.
    """
    root = np.arange(length)
    while len(left):
        a, b = root[left], root[right]
        apart = a != b
        left, right, a, b = left[apart], right[apart], a[apart], b[apart]
        np.minimum.at(root, np.maximum(a, b), np.minimum(a, b))
        while not np.array_equal(above := root[root], root):
            root = above
    return root


def lines(*columns: Column | str, separator: str = "\t", end: str = "\n") -> pa.Array:
    """One line of text per row."""
    cells = [
        pa.scalar(column, TEXT) if isinstance(column, str) else whole(column).cast(TEXT)
        for column in columns
    ]
    spaced = [part for cell in cells for part in (cell, pa.scalar(separator, TEXT))]
    return pc.binary_join_element_wise(*spaced[:-1], pa.scalar(end, TEXT), pa.scalar("", TEXT))


def concatenated(texts: Column) -> pa.Buffer:
    """The bytes of all rows, end to end, without a copy."""
    texts = whole(texts).cast(TEXT)
    if not len(texts):
        return pa.py_buffer(b"")
    _, offsets, data = texts.buffers()
    start, stop = np.frombuffer(offsets, np.int64)[[texts.offset, texts.offset + len(texts)]]
    return data[start:stop]


def sorted_by(table: pa.Table, *names: str) -> pa.Table:
    return table.sort_by([(name, "ascending") for name in names])


def distinct_rows(table: pa.Table) -> pa.Table:
    """Each row once, in an order that is the same on every run."""
    return table.group_by(table.column_names, use_threads=False).aggregate([])


def random_keys(count: int, seed: int, draw: int) -> npt.NDArray[np.uint64]:
    """Seeded random numbers (SplitMix64). NumPy does not promise the same stream for ever."""

    def mixed(x: npt.NDArray[np.uint64]) -> npt.NDArray[np.uint64]:
        x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        return x ^ (x >> np.uint64(31))

    start = mixed(mixed(np.array([seed], np.uint64)) + np.uint64(draw))
    return mixed(start + np.arange(1, count + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15))
