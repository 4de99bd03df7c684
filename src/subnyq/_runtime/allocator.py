"""Reuse of freed memory for the temporary arrays of a solver."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

_BLOCK_BYTES = 120_000  # below glibc's smallest mmap threshold, so blocks come from the heap
_BYTES_PER_VALUE = 128
_MIN_BLOCK_COUNT, _MAX_BLOCK_COUNT = 64, 512


@contextmanager
def reserve_heap(image_size: int) -> Iterator[None]:
    """Keep free heap space for the temporaries of an image of `image_size` values.

    glibc returns freed memory to the system, and faulting it in again can double a solver's time.
    It cannot return a gap below a live block. So allocate untouched blocks, and free all but the
    highest until the context exits. Unlike `mallopt`, this changes no setting of the allocator.
    """
    if sys.platform != "linux":
        yield
        return
    count = min(_MIN_BLOCK_COUNT + image_size * _BYTES_PER_VALUE // _BLOCK_BYTES, _MAX_BLOCK_COUNT)
    blocks = [np.empty(_BLOCK_BYTES, np.uint8) for _ in range(count)]
    blocks = [max(blocks, key=lambda block: block.ctypes.data)]
    yield
