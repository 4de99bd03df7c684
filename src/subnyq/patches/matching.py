"""Block matching: finding the patches nearest to each exemplar, in a window of frames."""

import numpy as np

from subnyq._validation import Array
from subnyq.patches.jit import jit_inline, jit_kernel
from subnyq.patches.simd import (
    SIMD_WIDTH,
    Vector,
    append_below,
    count_below,
    load,
    make_keys,
    splat,
    store,
)

ROWS_PER_PASS = 4
_MAX_KEY = 2**31 - 1
_MIN_TAG_BITS = 12


@jit_kernel
def match_patches(
    padded: Array,
    exemplars: Array,
    patch_shape: tuple[int, int, int],
    penalty: Array,
    window_frame_count: int,
    area_shape: tuple[int, int, int],
    max_drift: int,
    corners: Array,
) -> None:
    """Write the flat index of each group's nearest patches to `corners[batch, 1:, lane]`.

    The search window in each other frame is centred on the best match in the frame before it,
    counted from the exemplar's, so it follows motion.

    Parameters
    ----------
    padded : ndarray of shape (frames, height + rows, width + columns)
        The matching image, padded by half a window on each side.
    exemplars : ndarray of shape (groups, 3)
        Frame, row and column of each exemplar's corner, without the padding.
    penalty : ndarray of shape (rows, columns)
        Added to the squared distances in a window. Its dimensions are multiples of ROWS_PER_PASS
        and SIMD_WIDTH.
    window_frame_count : int
        Number of frames in which a candidate may start.
    area_shape : (frames, height, width)
        The shape to which `corners` refers.
    max_drift : int
        Maximum distance of a window's centre from the exemplar, in pixels.
    """
    frame_count, height, width = area_shape
    group_size, (rows, columns) = corners.shape[1], penalty.shape
    key_count = window_frame_count * penalty.size
    tag_mask = 2**_MIN_TAG_BITS - 1
    while tag_mask < key_count - 1:
        tag_mask = 2 * tag_mask + 1
    keys = np.empty(key_count + SIMD_WIDTH, np.float32)
    integer_keys = keys.view(np.int32)
    # A candidate's flat index is its window's origin plus its offset within the window.
    origins = np.empty(window_frame_count, np.intp)
    windows, offsets = np.empty(key_count, np.int32), np.empty(key_count, np.int32)
    for tag in range(key_count):
        windows[tag] = tag // penalty.size
        offsets[tag] = (tag // columns % rows - rows // 2) * width + tag % columns - columns // 2
    last_first_frame = frame_count - patch_shape[0] + 1 - window_frame_count
    for group in range(len(exemplars)):
        frame, row, column = exemplars[group, 0], exemplars[group, 1], exemplars[group, 2]
        exemplar = frame, row + rows // 2, column + columns // 2
        first_frame = max(0, min(frame - window_frame_count // 2, last_first_frame))
        later_count = first_frame + window_frame_count - frame
        top, left = row, column
        for window in range(window_frame_count):  # forwards from `frame`, then backwards
            other = frame + window if window < later_count else frame + later_count - 1 - window
            if window == later_count:
                top, left = row, column
            first_key = window * penalty.size
            origin = other, top, left
            _compute_keys(padded, exemplar, origin, patch_shape, penalty, first_key, tag_mask, keys)
            origins[window] = (other * height + top) * width + left
            if window and max_drift:
                tag = _find_minimum(integer_keys[first_key : first_key + penalty.size]) & tag_mask
                top += tag // columns % rows - rows // 2
                left += tag % columns - columns // 2
                top = max(0, row - max_drift, min(top, row + max_drift, height - 1))
                left = max(0, column - max_drift, min(left, column + max_drift, width - 1))
        integer_keys[rows // 2 * columns + columns // 2] = _MAX_KEY  # the exemplar itself
        # Selecting in two stages avoids most of the passes over all keys.
        count, low, high = _select_keys(
            keys, key_count, group_size - 1, 3 * group_size, 0, _MAX_KEY
        )
        _select_keys(keys, count, group_size - 1, group_size - 1, low, high)
        for patch in range(1, group_size):
            tag = integer_keys[patch - 1] & tag_mask
            corners[group // SIMD_WIDTH, patch, group % SIMD_WIDTH] = (
                origins[windows[tag]] + offsets[tag]
            )


@jit_inline
def _find_minimum(keys: Array) -> int:
    minimum = np.int32(_MAX_KEY)
    for index in range(len(keys)):
        minimum = min(minimum, keys[index])
    return int(minimum)


@jit_inline
def _add_square(total: Vector, difference: Vector) -> Vector:
    return total + difference * difference


@jit_inline
def _compute_keys(
    padded: Array,
    exemplar: tuple[int, int, int],
    origin: tuple[int, int, int],
    patch_shape: tuple[int, int, int],
    penalty: Array,
    first_key: int,
    tag_mask: int,
    keys: Array,
) -> None:
    """Compute one window's keys, four rows per pass, so that each loaded vector is used 4 times."""
    rows, columns = penalty.shape
    exemplar_top, exemplar_left = np.uintp(exemplar[1]), np.uintp(exemplar[2])
    for top in range(0, rows, ROWS_PER_PASS):
        for left in range(0, columns, SIMD_WIDTH):
            sum0 = sum1 = sum2 = sum3 = splat(0)
            for t in range(patch_shape[0]):
                frame, exemplar_frame = origin[0] + t, np.uintp(exemplar[0] + t)
                for j in range(patch_shape[2]):
                    row, column = origin[1] + top, origin[2] + left + j
                    row0 = load(padded, frame, row, column)
                    row1 = load(padded, frame, row + 1, column)
                    row2 = load(padded, frame, row + 2, column)
                    for i in range(patch_shape[1]):
                        row3 = load(padded, frame, row + i + 3, column)
                        index = exemplar_top + np.uintp(i), exemplar_left + np.uintp(j)
                        value = splat(padded[exemplar_frame, index[0], index[1]])
                        sum0, sum1 = (
                            _add_square(sum0, row0 - value),
                            _add_square(sum1, row1 - value),
                        )
                        sum2, sum3 = (
                            _add_square(sum2, row2 - value),
                            _add_square(sum3, row3 - value),
                        )
                        row0, row1, row2 = row1, row2, row3
            for k, distance in enumerate((sum0, sum1, sum2, sum3)):
                tag = first_key + (top + k) * columns + left
                store(make_keys(distance + load(penalty, top + k, left), tag, tag_mask), keys, tag)


@jit_inline
def _select_keys(
    keys: Array, count: int, min_count: int, max_count: int, low: int, high: int
) -> tuple[int, int, int]:
    """Move the smallest `min_count` to `max_count` keys to the front, by bisection.

    Fewer than `min_count` keys are below `low`, and `count` are below `high`. Returns the same
    three values for the selected keys. Keys are distinct integers, NaN included, so it terminates.
    """
    keys.view(np.int32)[count : count + SIMD_WIDTH] = _MAX_KEY
    selected_count = count
    while selected_count > max_count:
        limit, below_count = (low + high) >> 1, 0
        for first in range(0, count, SIMD_WIDTH):
            below_count += count_below(load(keys, first), limit)
        is_sufficient = below_count >= min_count
        low = low if is_sufficient else limit
        high = limit if is_sufficient else high
        selected_count = below_count if is_sufficient else selected_count
    end = 0
    for first in range(0, count, SIMD_WIDTH):
        end += append_below(load(keys, first), high, keys, end)
    return selected_count, low, high
