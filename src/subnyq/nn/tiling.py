"""Overlapping tiles, which bound a network's memory on a large image."""

from collections.abc import Iterator, Sequence
from itertools import pairwise, product
from typing import NamedTuple

type Region = tuple[slice, slice]


class Tile(NamedTuple):
    """Slices of rows and columns."""

    core: Region  # the cores partition the grid
    padded: Region  # the core with its margin
    crop: Region  # the core, relative to `padded`

    def scale(self, factor: int) -> Tile:
        """Return the same tile on a grid that is `factor` times finer."""
        return Tile(*((_scale(rows, factor), _scale(columns, factor)) for rows, columns in self))


def split_into_tiles(shape: Sequence[int], max_size: int, margin: int) -> list[Tile]:
    """Split a grid of `shape` into nearly equal tiles of at most `max_size` a side."""
    axes = (_split_axis(size, max_size, margin) for size in shape)
    return [Tile(*zip(rows, columns, strict=True)) for rows, columns in product(*axes)]


def _split_axis(size: int, max_size: int, margin: int) -> Iterator[tuple[slice, slice, slice]]:
    count = -(-size // max_size)
    for start, stop in pairwise(size * index // count for index in range(count + 1)):
        origin = max(0, start - margin)
        yield slice(start, stop), slice(origin, stop + margin), slice(start - origin, stop - origin)


def _scale(span: slice, factor: int) -> slice:
    return slice(factor * span.start, factor * span.stop)
