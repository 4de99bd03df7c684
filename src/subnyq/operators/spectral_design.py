"""The allocation of `Spectral`'s measurements. Files store theirs, so the tuning may change."""

from dataclasses import dataclass
from math import exp, prod

from subnyq._validation import check_integer

MAX_WEIGHT = 500
_MIN_SCRAMBLED_COUNT = 8
_COLUMN_LENGTH = 256


@dataclass(frozen=True)
class Band:
    """Coefficients that are mixed in `columns` of `length`, and give `count` measurements."""

    length: int
    columns: int
    count: int

    def __post_init__(self) -> None:
        check_integer("a band's length", self.length, minimum=1, maximum=8 * _COLUMN_LENGTH)
        check_integer("a band's columns", self.columns, minimum=1)
        check_integer("a band's count", self.count, minimum=1, maximum=self.size)

    @property
    def size(self) -> int:
        return self.length * self.columns


@dataclass(frozen=True)
class Design:
    """In order of increasing frequency: `direct` unmixed coefficients, then the bands.

    A channel's weight multiplies its squared frequencies, so its count scales as 1 / weight.
    """

    direct: int
    bands: tuple[Band, ...]
    weights: tuple[int, ...]

    def __post_init__(self) -> None:
        check_integer("direct", self.direct, minimum=1)
        check_integer("the number of bands", len(self.bands), maximum=16)
        for weight in self.weights:
            check_integer("a channel's weight", weight, minimum=1, maximum=MAX_WEIGHT)

    @property
    def count(self) -> int:
        return self.direct + sum(band.count for band in self.bands)

    @property
    def span(self) -> int:
        return self.direct + sum(band.size for band in self.bands)


def choose_design(size: int, channels: int, count: int) -> Design:
    """Return the tuned design for `count` measurements of an image of `size` values.

    A densely sampled band follows the direct measurements, and a wide, sparsely sampled one
    follows that. The latter lets a prior recover sharp edges and piecewise-constant images.
    """
    weights = tuple(min(MAX_WEIGHT, 1 + 6 * channel + channel**2) for channel in range(channels))
    # At low rates a prior gains less from scrambled measurements.
    direct_fraction = 0.24 + 0.3 * exp(-count / size / 0.03) + (0.05 if channels > 1 else 0)
    direct = min(count, max(channels, round(direct_fraction * count)))
    available, target = size - direct, round((1.4 if channels == 1 else 1.2) * count)
    if count - direct < _MIN_SCRAMBLED_COUNT or count == size:
        return Design(count, (), weights)
    dense_grid = _choose_grid(min(target, round(0.45 * available)))
    dense = prod(dense_grid)
    sparse_grid = _choose_grid(min(4 * count, available - dense))
    sparse = prod(sparse_grid)
    if 4 * count >= available - dense:  # the bands reach the last frequency, and must omit none
        direct = size - dense - sparse
    scrambled = count - direct
    if scrambled < _MIN_SCRAMBLED_COUNT:
        return Design(count, (), weights)
    dense_count = min(dense, max(round(0.7 * scrambled), scrambled - sparse))
    return Design(
        direct,
        (Band(*dense_grid, dense_count), Band(*sparse_grid, scrambled - dense_count)),
        weights,
    )


def _choose_grid(size: int) -> tuple[int, int]:
    """Return the length and number of columns that hold nearly `size` coefficients."""
    columns = -(-size // _COLUMN_LENGTH)
    return size // columns, columns
