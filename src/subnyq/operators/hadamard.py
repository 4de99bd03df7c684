"""A single-pixel camera with Walsh-Hadamard patterns."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from math import gcd, prod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from subnyq._runtime.threads import parallel_map
from subnyq._validation import Array, as_finite, check_choice, check_rate, check_shape
from subnyq.operators.base import DataStep, Operator
from subnyq.operators.cgls import CGLSStep
from subnyq.operators.hadamard_orderings import ORDERINGS, list_patterns
from subnyq.operators.pattern_sample import PatternSample, sample_first_rows
from subnyq.operators.patterns import PatternLevels
from subnyq.operators.pixel_grid import PixelGrid
from subnyq.operators.separable_gram import SeparableGram
from subnyq.operators.walsh import (
    evaluate_walsh,
    get_padded_length,
    get_sequency_rows,
    walsh_transform,
)

FITS = ("stretch", "crop")

# The cost of a dense Gram matrix is cubic in the number of Walsh functions along an axis. It is
# below that of iterating up to the first limit, and prohibitive beyond the second.
_MAX_CHEAP_GRAM_SIZE, _MAX_GRAM_SIZE = 256, 4096
# A side's finest patterns are ill-conditioned if it is less than this fraction of its padding.
_MIN_WELL_CONDITIONED_FRACTION = 5 / 8
# Up to this pixel count, summing over cells costs about what the smaller transform saves.
_FEW_PIXELS = 2**18


class Hadamard(Operator):
    """Two-dimensional Walsh functions: the ±1 patterns of a single-pixel camera.

    `y` has one value for each pattern, and a last axis of channels if the image has one. Applying
    the operator costs n log n for n pixels.

    Parameters
    ----------
    shape : sequence of int
        (height, width) or (height, width, channels). Any size is allowed.
    rate : float, optional
        Selects the first ``max(1, round(rate * height * width))`` patterns. Default: all.
    ordering : {"zigzag", "cake-cutting", "walsh-2d", "sequency", "natural"}, optional
        The patterns run by diagonals of the vertical and horizontal numbers of sign changes, as in
        JPEG; by their number of connected regions; as the rows of ``kron(W, W)``, where W is in
        sequency order; by sign changes along the flattened pattern; or as the rows of
        ``scipy.linalg.hadamard``. Default: "zigzag", or "natural" if `rows` is given.
    rows : array_like of int, optional
        Instead of `rate`: the patterns that were displayed, as indices from 0 into the ordering.
    order : {"C", "F"}
        Whether a flattened pattern runs along rows or, as in MATLAB, down columns.
    fit : {"stretch", "crop"}, optional
        How the Walsh functions of the next power of two fit a side of another length n. "stretch"
        samples the n coarsest at the pixel centres, which gives independent patterns. "crop" cuts
        all of them at the bottom and the right, which gives dependent ones. Default: "stretch",
        or "crop" if `rows` is given without `ordering`, when it indexes Sylvester's whole matrix.

    Examples
    --------
    >>> op = Hadamard((48, 64), rate=0.25)
    >>> op(np.ones((48, 64))).shape
    (768,)
    """

    def __init__(
        self,
        shape: Sequence[int],
        rate: float | None = None,
        *,
        ordering: str | None = None,
        rows: ArrayLike | None = None,
        order: str = "C",
        fit: str | None = None,
    ) -> None:
        self.shape = check_shape(shape)
        if rate is not None and rows is not None:
            raise ValueError("give rate or rows, not both")
        if ordering is None and rows is None:
            ordering = "zigzag"
        self.fit = fit or ("stretch" if ordering else "crop")
        check_choice("ordering", ordering or "natural", ORDERINGS)
        check_choice("order", order, ("C", "F"))
        check_choice("fit", self.fit, FITS)
        self._options: dict[str, Any] = {"ordering": ordering, "order": order, "fit": self.fit}
        self.padded_shape = tuple(map(get_padded_length, self.shape[:2]))
        extent = self.shape[:2] if ordering and self.fit == "stretch" else self.padded_shape
        self._indices = None if rows is None else _check_row_indices(rows, prod(extent))
        if self._indices is not None:
            count = int(self._indices.max()) + 1
        elif rate is not None:
            count = max(1, round(check_rate(rate) * prod(self.shape[:2])))
        else:
            count = prod(extent)
        direction = -1 if order == "F" else 1
        height, width = extent[::direction]
        if ordering is None:
            assert self._indices is not None
            factors = np.divmod(self._indices, width)
        else:
            factors = list_patterns(ordering, height, width, count)
            if self._indices is not None:
                factors = factors[0][self._indices], factors[1][self._indices]
        vertical, horizontal = factors[::direction]
        self.rows = vertical * self.padded_shape[1] + horizontal
        self.out_shape = (len(self.rows), *self.shape[2:])
        self.channelwise = len(self.shape) == 3

    def get_arguments(self) -> dict[str, Any]:
        fit = {} if self.padded_shape == self.shape[:2] else {"fit": self.fit}
        return {"shape": self.shape, "rows": self.rows, **fit}

    def take_first(self, count: int, **changes: Any) -> Hadamard:
        """Return the operator for the first `count` patterns, with `changes` to its options."""
        count = min(count, len(self.rows))
        rows = np.arange(count) if self._indices is None else self._indices[:count]
        options: dict[str, Any] = self._options | {"rows": rows} | changes
        return Hadamard(self.shape, **options)

    @property
    def pattern_levels(self) -> PatternLevels:
        return PatternLevels(1.0, is_signed=bool(self.rows.any()), is_binary=True)

    def get_patterns(self, selection: slice) -> Array:
        return np.multiply(*self._get_factors(selection), dtype=np.float64)

    def _get_sequencies(self) -> tuple[Array, Array]:
        """Return each pattern's vertical and horizontal sequency."""
        vertical, horizontal = (
            np.argsort(get_sequency_rows(length))[rows]
            for length, rows in zip(
                self.padded_shape, np.divmod(self.rows, self.padded_shape[1]), strict=True
            )
        )
        return vertical, horizontal

    def sample_patterns(self, count: int) -> PatternSample:
        return sample_first_rows(self._get_factors(slice(count)), self.out_shape)

    def get_layout_alternatives(self, count: int) -> dict[str, PatternSample]:
        choices = {
            "ordering": ORDERINGS if self._options["ordering"] else (),
            "order": ("C", "F") if self.shape[0] != self.shape[1] else (),
            "fit": FITS if self.padded_shape != self.shape[:2] else (),
        }
        samples = {}
        for name, values in choices.items():
            for value in (value for value in values if value != self._options[name]):
                with suppress(ValueError):  # stretching has fewer patterns than cropping
                    other = self.take_first(count, **{name: value})
                    sample = other.sample_patterns(count)
                    if value == "crop":  # it implies black padding, which a black border mimics
                        uncropped = Hadamard((*self.padded_shape, *self.shape[2:]), rows=other.rows)
                        sample = replace(sample, control=uncropped.sample_patterns(count))
                    samples[f"{name}={value!r}"] = sample
        return samples

    def _forward(self, image: Array) -> Array:
        y = np.empty(self.out_shape, image.dtype)

        def measure_channel(channel: int) -> None:
            cells = self._grid.sum_cells(np.atleast_3d(image)[..., channel])
            y.reshape(len(y), -1)[:, channel] = walsh_transform(cells.ravel())[self._grid_rows]

        self._map_channels(measure_channel)
        return y

    def _adjoint(self, y: Array) -> Array:
        image = np.zeros(self.shape, y.dtype)

        def add_channel(channel: int) -> None:
            cells = walsh_transform(self._scatter(y, channel)).reshape(self._grid.shape)
            self._grid.add_cells(cells, np.atleast_3d(image)[..., channel])

        self._map_channels(add_channel)
        return image

    def data_step(self, y: Array) -> DataStep:
        if self.padded_shape == self.shape[:2]:
            make_correction = self._make_orthogonal_correction
        elif self._gram is None:
            make_correction = self._make_iterative_correction
        else:
            make_correction = self._make_gram_correction
        channels = range(prod(self.shape[2:]))
        corrections = [make_correction(self._scatter(y, channel)) for channel in channels]

        def step(image: Array, damping: float) -> Array:
            def correct_channel(channel: int) -> None:
                pixels = np.atleast_3d(image)[..., channel]
                change = corrections[channel](self._grid.sum_cells(pixels).ravel(), damping)
                self._grid.add_cells(change.reshape(self._grid.shape), pixels)

            self._map_channels(correct_channel)
            return image

        return step

    # Each correction maps the sums of the cells, and the damping, to the change of their pixels.
    # `sums` is the spectrum of the measurements.

    def _make_orthogonal_correction(self, sums: Array) -> DataStep:
        def correct(cells: Array, damping: float) -> Array:
            residual = sums - self._counts * walsh_transform(cells)
            residual /= prod(self.shape[:2]) * np.maximum(self._counts, 1) + damping
            return walsh_transform(residual)

        return correct

    def _make_gram_correction(self, sums: Array) -> DataStep:
        assert self._gram is not None
        gram, indices = self._gram
        weights = np.zeros(indices.shape)

        def correct(cells: Array, damping: float) -> Array:
            residual = sums - self._counts * walsh_transform(cells)
            means = residual[indices] / np.maximum(self._counts[indices], 1)
            residual[indices] = weights[...] = gram.solve(means, damping, weights)
            return walsh_transform(residual)

        return correct

    def _make_iterative_correction(self, sums: Array) -> DataStep:
        """Iterate on orthonormal coordinates of the cells, and on complete spectra."""
        count_roots, size_roots = np.sqrt(self._counts), np.sqrt(self._grid.count_pixels().ravel())
        step = CGLSStep(
            lambda coordinates: count_roots * walsh_transform(size_roots * coordinates),
            lambda spectrum: size_roots * walsh_transform(count_roots * spectrum),
            sums / np.maximum(count_roots, 1),
        )
        scales = 1 / np.maximum(size_roots, 1)

        def correct(cells: Array, damping: float) -> Array:
            cells *= scales
            return (step(cells.copy(), damping) - cells) * scales

        return correct

    @cached_property
    def _positions(self) -> list[Array]:
        """For each axis, the column of Sylvester's matrix that each pixel takes."""
        return [
            (2 * np.arange(length) + 1) * padded // (2 * length)
            if self.fit == "stretch"
            else np.arange(length)
            for length, padded in zip(self.shape, self.padded_shape, strict=False)
        ]

    @cached_property
    def _cell_shape(self) -> Array:
        """The largest cells of the padded image within which no pattern changes."""
        if self.padded_shape == self.shape[:2] and prod(self.padded_shape) <= _FEW_PIXELS:
            return np.ones(2, int)
        used_bits = divmod(int(np.bitwise_or.reduce(self.rows)), self.padded_shape[1])
        return np.array(list(map(gcd, used_bits, self.padded_shape, strict=False)))

    @cached_property
    def _grid(self) -> PixelGrid:
        rows, columns = map(np.floor_divide, self._positions, self._cell_shape, strict=False)
        return PixelGrid(rows, columns, tuple(self.padded_shape // self._cell_shape))

    @cached_property
    def _grid_rows(self) -> Array:
        return self._to_grid_rows(*np.divmod(self.rows, self.padded_shape[1]))

    def _to_grid_rows(self, vertical: Array, horizontal: Array) -> Array:
        cell_height, cell_width = self._cell_shape
        return vertical // cell_height * self._grid.shape[1] + horizontal // cell_width

    @cached_property
    def _counts(self) -> Array:
        return np.bincount(self._grid_rows, minlength=prod(self._grid.shape)).astype(np.float32)

    @cached_property
    def _gram(self) -> tuple[SeparableGram, Array] | None:
        """The Gram matrix and its entries' indices in a spectrum; None if iterating is better."""
        sizes = [int(sequencies.max()) + 1 for sequencies in self._get_sequencies()]
        lengths, padded = np.array(self.shape[:2]), np.array(self.padded_shape)
        if self.fit == "crop" or np.any(sizes > np.minimum(lengths, _MAX_GRAM_SIZE)):
            return None
        is_ill_conditioned = (sizes > padded // 2) & (
            lengths < _MIN_WELL_CONDITIONED_FRACTION * padded
        )
        needs_exact_inverse = is_ill_conditioned.any() or len(self.rows) >= lengths.prod()
        if max(sizes) > _MAX_CHEAP_GRAM_SIZE and not needs_exact_inverse:
            return None
        rows = [
            get_sequency_rows(n)[:size] for n, size in zip(self.padded_shape, sizes, strict=True)
        ]
        indices = self._to_grid_rows(rows[0][:, None], rows[1])
        vertical, horizontal = (
            patterns.astype(np.float32)
            for patterns in map(evaluate_walsh, rows, self._positions, strict=False)
        )
        return SeparableGram(vertical, horizontal, self._counts[indices]), indices

    def _get_factors(self, selection: slice) -> tuple[Array, Array]:
        rows = np.divmod(self.rows[selection], self.padded_shape[1])
        vertical, horizontal = map(evaluate_walsh, rows, self._positions, strict=False)
        return vertical[:, :, None], horizontal[:, None]

    def _map_channels(self, function: Callable[[int], object]) -> None:
        parallel_map(function, range(prod(self.shape[2:])))

    def _scatter(self, y: Array, channel: int) -> Array:
        """Return the spectrum that holds the sum of each pattern's measurements."""
        spectrum = np.zeros(prod(self._grid.shape), y.dtype)
        np.add.at(spectrum, self._grid_rows, y.reshape(len(y), -1)[:, channel])
        return spectrum


def _check_row_indices(rows: ArrayLike, pattern_count: int) -> Array:
    """Return `rows` as a vector of integers, or raise ValueError if one is not a pattern's."""
    values = np.atleast_1d(np.squeeze(as_finite("rows", rows)))
    if values.ndim != 1 or not values.size or np.asarray(rows).dtype.kind not in "iuf":
        raise ValueError(f"rows must be a list of row indices, got shape {np.shape(rows)}")
    is_invalid = (values != np.round(values)) | (values < 0) | (values >= pattern_count)
    if is_invalid.any():
        raise ValueError(
            f"rows must be integers from 0 to {pattern_count - 1}, got {values[is_invalid][0]:g}"
        )
    return values.astype(np.intp)
