"""The orders in which single-pixel cameras display two-dimensional Walsh functions."""

from math import gcd

import numpy as np

from subnyq._validation import Array
from subnyq.operators.walsh import get_padded_length, get_sequency_rows

ORDERINGS = ("zigzag", "cake-cutting", "walsh-2d", "sequency", "natural")


def list_patterns(ordering: str, height: int, width: int, count: int) -> tuple[Array, Array]:
    """Return the first `count` patterns of an ordering, as rows of two Sylvester matrices.

    The patterns are the outer products of the `height` coarsest vertical and the `width` coarsest
    horizontal Walsh functions. A short list costs little, whatever the size of the image.
    """
    vertical, horizontal = (
        get_sequency_rows(get_padded_length(length))[:length] for length in (height, width)
    )
    if ordering == "natural":
        vertical, horizontal = np.sort(vertical), np.sort(horizontal)
    if ordering in ("natural", "walsh-2d"):
        u, v = np.divmod(np.arange(count), width)
    elif ordering == "sequency":
        v, u = np.divmod(np.arange(count), height)
        # After a row with an odd number of sign changes, an equal row starts with another change.
        u = np.where(v % 2, height - 1 - u, u)
    else:
        u, v = np.ogrid[: min(height, count), : min(width, count)]
        if ordering == "zigzag":
            diagonal = (u * width + v * height) // gcd(height, width)
            keys = diagonal * 2 * height + np.where(diagonal % 2, u, -u)
        else:
            keys = (u + 1) * (v + 1)
        u, v = np.divmod(np.argsort(keys, axis=None, kind="stable")[:count], keys.shape[1])
    return vertical[u], horizontal[v]
