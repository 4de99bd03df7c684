"""Elementwise arithmetic on large arrays, in chunks of rows.

A chunk stays in the cache through a sequence of NumPy operations, and chunks run in parallel. The
partition depends only on the array's size, so results are independent of the number of cores.
"""

from collections.abc import Callable

from subnyq._runtime.threads import parallel_map
from subnyq._validation import Array

_MAX_UNSPLIT_SIZE = 2**20
_CHUNK_SIZE = 2**17


def split_into_chunks(length: int, size: int, min_length: int = 1) -> list[slice]:
    """Partition an axis of `length`, in an array of `size` values, into slices."""
    if size <= _MAX_UNSPLIT_SIZE:
        return [slice(0, length)]
    step = max(min_length, _CHUNK_SIZE * length // size)
    return [slice(start, min(length, start + step)) for start in range(0, length, step)]


def map_row_chunks[Output](function: Callable[..., Output], *arrays: Array) -> list[Output]:
    """Call `function` on the same chunk of rows of all `arrays`, for each chunk."""
    chunks = split_into_chunks(len(arrays[0]), max(array.size for array in arrays))
    if len(chunks) == 1:
        return [function(*arrays)]
    return parallel_map(lambda rows: function(*(array[rows] for array in arrays)), chunks)
