"""The two halves of a primal-dual step for total variation, each in one pass over the image.

Images are (height, width, channels). The solver's variables are (height, channels, width), so that
every inner loop runs along a row. `dual_gradient` is two of them, for the row and column
differences. `coupling` is the fraction of the channel sum that is subtracted from each channel
before differencing.
"""

import numpy as np

from subnyq._validation import Array
from subnyq.patches.jit import jit_helper, jit_kernel


@jit_kernel
def update_primal(
    x: Array, dual_gradient: Array, dual_bounds: Array, coupling: np.float32, out: Array
) -> None:
    """Compute `out` = x + (div dual_gradient - dual_bounds) / 9; an empty `dual_bounds` is 0."""
    height, channel_count, width = x.shape
    divergence, total = np.empty((channel_count, width), np.float32), np.empty(width, np.float32)
    for i in range(height):
        total[:] = 0
        for c in range(channel_count):
            row, vertical, horizontal = (
                divergence[c],
                dual_gradient[0, i, c],
                dual_gradient[1, i, c],
            )
            for j in range(width):
                row[j] = vertical[j] + horizontal[j]
            for j in range(width - 1):
                row[j + 1] -= horizontal[j]
            if i:
                for j in range(width):
                    row[j] -= dual_gradient[0, i - 1, c, j]
            for j in range(width):
                total[j] += row[j]
        for c in range(channel_count):
            row = divergence[c]
            if dual_bounds.size:
                for j in range(width):
                    row[j] -= dual_bounds[i, c, j]
            for j in range(width):
                row[j] = x[i, c, j] + (row[j] - coupling * total[j]) * np.float32(1 / 9)
            for j in range(width):
                out[i, j, c] = row[j]


@jit_kernel
def update_dual(
    estimate: Array,
    x: Array,
    dual_gradient: Array,
    dual_bounds: Array,
    coupling: np.float32,
    relax: np.float32,
    max_norm: np.float32,
    bounds: Array,
) -> float:
    """Move x towards `estimate`, and the duals along the gradient of 2 estimate - x.

    Each pixel's dual is projected to norm `max_norm`. Returns the sum of (estimate - x)^2.
    """
    height, channel_count, width = x.shape
    rows = np.empty((2, channel_count, width), np.float32)  # of the extrapolated image
    unprojected = np.empty((2, channel_count, width), np.float32)
    total, changes = np.empty(width, np.float32), np.zeros(width, np.float32)
    low, high = bounds[0], bounds[1]
    for i in range(height + 1):
        current, below = rows[(i + 1) % 2], rows[i % 2]
        if i < height:
            total[:] = 0
            for c in range(channel_count):
                extrapolated = below[c]
                for j in range(width):
                    extrapolated[j] = estimate[i, j, c]
                for j in range(width):
                    change = extrapolated[j] - x[i, c, j]
                    changes[j] += change * change
                    x[i, c, j] += relax * change
                    extrapolated[j] += change
                    total[j] += extrapolated[j]
                if dual_bounds.size:
                    for j in range(width):
                        clipped = min(max(extrapolated[j] + dual_bounds[i, c, j], low), high)
                        dual_bounds[i, c, j] += relax * (extrapolated[j] - clipped)
            for c in range(channel_count):
                for j in range(width):
                    below[c, j] -= coupling * total[j]
        else:
            below = current
        if i:
            _update_dual_row(
                dual_gradient[0, i - 1],
                dual_gradient[1, i - 1],
                current,
                below,
                relax,
                max_norm,
                unprojected,
                total,
            )
    return changes.astype(np.float64).sum()


@jit_helper
def _update_dual_row(
    vertical: Array,
    horizontal: Array,
    current: Array,
    below: Array,
    relax: np.float32,
    max_norm: np.float32,
    unprojected: Array,
    scale: Array,
) -> None:
    """Update and project one row of the dual gradient. `unprojected` and `scale` are buffers."""
    channel_count, width = current.shape
    scale[:] = 0
    for c in range(channel_count):
        for j in range(width):
            unprojected[0, c, j] = vertical[c, j] + (below[c, j] - current[c, j])
        for j in range(width - 1):
            unprojected[1, c, j] = horizontal[c, j] + (current[c, j + 1] - current[c, j])
        unprojected[1, c, width - 1] = 0
        for j in range(width):
            scale[j] += (
                unprojected[0, c, j] * unprojected[0, c, j]
                + unprojected[1, c, j] * unprojected[1, c, j]
            )
    for j in range(width):
        scale[j] = relax * max_norm / max(np.sqrt(scale[j]), max_norm)
    retention = np.float32(1) - relax
    for c in range(channel_count):
        for j in range(width):
            vertical[c, j] = retention * vertical[c, j] + scale[j] * unprojected[0, c, j]
        for j in range(width):
            horizontal[c, j] = retention * horizontal[c, j] + scale[j] * unprojected[1, c, j]
