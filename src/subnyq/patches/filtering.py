"""The kernel of `adaptive`: filter each group by a rational function of its covariance."""

import threading
from typing import Literal, NamedTuple

from subnyq._validation import Array
from subnyq.patches.algebra import BLOCK, compute_gram, multiply_matrices, pad_size, subtract_mean
from subnyq.patches.gather_scatter import Footprint, gather_patches, scatter_patches
from subnyq.patches.inverse import get_packed_index, negate_inverse
from subnyq.patches.jit import jit_helper, jit_kernel
from subnyq.patches.quantization import count_words, dequantize_filters, quantize_filters
from subnyq.patches.simd import SIMD_WIDTH, allocate_batches, load, splat, store

# A group's error variance is variance * (1 + _ENERGY_WEIGHT * energy) ** pooling.
_ENERGY_WEIGHT = 0.5
# The texture's weight saturates at this energy: strong structure is not random texture.
_TEXTURE_LIMIT = 10.0
# Rounding error of a Gram matrix, relative to its trace. It must stay below the threshold.
_ROUNDING_ERROR = 1e-6

type FilterStorage = Literal["exact", "quantized", "none"]


class FilterParameters(NamedTuple):
    """The component with eigenvalue e has the fraction (1 + tail e) / (1 + e^2) removed.

    The covariance is in units of the group's error variance, and has `texture` added to it, in
    proportion to the group's energy: its mean square over `variance`.
    """

    variance: float
    pooling: float
    tail: float
    texture: Array


class Workspace(NamedTuple):
    """Buffers for one batch. The filter multiplies `stack` from the right.

    `patches` and `patch_residuals` are views of `stack` and `residuals` with the axes
    (group_size, value_count, SIMD_WIDTH).
    """

    stack: Array
    residuals: Array
    patches: Array
    patch_residuals: Array
    square: Array
    filter: Array
    complex_matrix: Array
    pivot_columns: Array
    swept_columns: Array


_thread_state = threading.local()


def get_workspace(group_size: int, value_count: int, mixes_patches: bool) -> Workspace:
    """Return this thread's workspace, for a filter that mixes the patches or else their values."""
    if getattr(_thread_state, "key", None) != (group_size, value_count, mixes_patches):
        shape = (value_count, group_size) if mixes_patches else (group_size, value_count)
        rows, size = map(pad_size, shape)
        # An odd row length distributes a column over all cache sets.
        stack, residuals = allocate_batches(rows, size + 1), allocate_batches(rows, size + 1)
        stack[...] = 0
        views = [array.swapaxes(0, 1) if mixes_patches else array for array in (stack, residuals)]
        entry_count = count_triangle_entries(size)
        square, packed = allocate_batches(size, size + 1), allocate_batches(entry_count)
        sweep = [allocate_batches(n, 2) for n in (entry_count, BLOCK * size, BLOCK * size)]
        _thread_state.workspace = Workspace._make(
            [stack, residuals, *views, square, packed, *sweep]
        )
        _thread_state.key = group_size, value_count, mixes_patches
    return _thread_state.workspace


def count_triangle_entries(size: int) -> int:
    """Return the number of entries in the lower triangle of a `size` × `size` matrix."""
    return size * (size + 1) // 2


def allocate_filters(batch_count: int, size: int, storage: FilterStorage) -> Array:
    """Allocate the `filters` of `filter_groups`, which infers `storage` from their shape."""
    entry_count = count_triangle_entries(size)
    length = count_words(entry_count) if storage == "quantized" else entry_count
    return allocate_batches(0 if storage == "none" else batch_count, length)


@jit_kernel
def filter_groups(
    flat: Array,
    starts: Array,
    footprint: Footprint,
    parameters: FilterParameters,
    sample_count: int,
    filters: Array,
    needs_fit: bool,
    workspace: Workspace,
    total: Array,
) -> None:
    """Add each patch's residual (noisy minus filtered) to `total`.

    `filters` comes from `allocate_filters`, and is fitted first if `needs_fit`; quantized filters
    are used only in later calls. `sample_count` is the number of rows in use in the stack.
    """
    square, is_quantized = workspace.square, filters.shape[1] < len(workspace.filter)
    group_size, value_count = starts.shape[1], len(footprint.row_offsets) * footprint.row_length
    for batch in range(len(starts)):
        gather_patches(flat, starts[batch], footprint, workspace.patches)
        subtract_mean(workspace.patches, group_size, value_count)
        packed = workspace.filter if is_quantized or not len(filters) else filters[batch]
        if needs_fit:
            compute_gram(workspace.stack, square)
            _fit_filter(parameters, sample_count, group_size * value_count, workspace, packed)
        elif is_quantized:
            dequantize_filters(filters[batch], len(square), packed)
        for i in range(len(square)):
            for j in range(i + 1):
                entry = load(packed, get_packed_index(i, j))
                store(entry, square, i, j)
                store(entry, square, j, i)
        if needs_fit and is_quantized:
            quantize_filters(packed, len(square), filters[batch])
        multiply_matrices(workspace.stack, square, workspace.residuals)
        scatter_patches(workspace.patch_residuals, starts[batch], footprint, total)


@jit_helper
def _fit_filter(
    parameters: FilterParameters, sample_count: int, size: int, workspace: Workspace, out: Array
) -> None:
    """Compute the residual filter as tail Re(R) - Im(R), where R = (C + i I)^-1.

    Inverting C^2 + I instead would lose the identity to rounding once sigma is small.
    """
    gram, matrix, buffer = workspace.square, workspace.complex_matrix, workspace.pivot_columns
    variance, pooling, tail, texture = parameters
    trace = splat(0)
    for i in range(len(gram)):
        trace += load(gram, i, i)
    energy = trace * splat(1 / (size * variance))
    store(splat(1) + splat(_ENERGY_WEIGHT) * energy, buffer, 0, 0)
    for lane in range(SIMD_WIDTH):
        buffer[0, 0, lane] **= pooling
    threshold = splat(sample_count * variance) * load(buffer, 0) + splat(_ROUNDING_ERROR) * trace
    scale = splat(1) / threshold
    weight = energy / (splat(1) + energy * splat(1 / _TEXTURE_LIMIT))
    for i in range(len(gram)):
        for j in range(i + 1):
            entry = load(gram, i, j) * scale + weight * splat(texture[i, j])
            store(entry, matrix, get_packed_index(i, j), 0)
            store(splat(0), matrix, get_packed_index(i, j), 1)
        store(splat(1), matrix, get_packed_index(i, i), 1)
    negate_inverse(matrix, workspace.pivot_columns, workspace.swept_columns)
    for k in range(len(out)):
        store(load(matrix, k, 1) - splat(tail) * load(matrix, k, 0), out, k)
