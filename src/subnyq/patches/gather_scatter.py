"""Copying patches between an image and batches of groups.

The image is flat, with GATHER_WIDTH values of padding at its end. `starts[patch, lane]` is the
index of a patch's first value. A batch of groups is (group_size, value_count, SIMD_WIDTH); entries
beyond that shape are not accessed.
"""

from typing import NamedTuple

from subnyq._validation import Array
from subnyq.patches.jit import jit_helper, jit_inline
from subnyq.patches.simd import GATHER_WIDTH, Vector, add_columns, load, load_columns, splat, store


class Footprint(NamedTuple):
    """A patch in a flat image: `row_length` values at each of `row_offsets` from its start."""

    row_offsets: Array
    row_length: int


@jit_helper
def gather_patches(flat: Array, starts: Array, footprint: Footprint, groups: Array) -> None:
    """Copy the patches at `starts` from `flat` to `groups`."""
    row_offsets, length = footprint
    for patch in range(len(starts)):
        for row, offset in enumerate(row_offsets):
            for first in range(0, length, GATHER_WIDTH):
                columns = load_columns(flat, starts, patch, offset + first)
                for k in range(GATHER_WIDTH):
                    if first + k < length:
                        store(columns[k], groups, patch, row * length + first + k)


@jit_inline
def _load_or_zero(groups: Array, patch: int, index: int, end: int) -> Vector:
    return load(groups, patch, index) if index < end else splat(0)


@jit_helper
def scatter_patches(groups: Array, starts: Array, footprint: Footprint, flat: Array) -> None:
    """Add the patches in `groups` to `flat` at `starts`; the adjoint of `gather_patches`."""
    row_offsets, length = footprint
    for patch in range(len(starts)):
        for row, offset in enumerate(row_offsets):
            end = (row + 1) * length
            for first in range(0, length, GATHER_WIDTH):
                index = row * length + first
                columns = (
                    _load_or_zero(groups, patch, index, end),
                    _load_or_zero(groups, patch, index + 1, end),
                    _load_or_zero(groups, patch, index + 2, end),
                    _load_or_zero(groups, patch, index + 3, end),
                    _load_or_zero(groups, patch, index + 4, end),
                    _load_or_zero(groups, patch, index + 5, end),
                    _load_or_zero(groups, patch, index + 6, end),
                    _load_or_zero(groups, patch, index + 7, end),
                )
                add_columns(flat, starts, patch, offset + first, columns)
