"""What must hold for every operator, against its dense matrix."""

import runpy
from math import prod
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse.linalg import lsqr

import subnyq as sq
from subnyq.operators.registry import OPERATOR_CLASSES


def _make_normal(shape, is_complex=False, seed=0):
    rng = np.random.default_rng(seed)
    values = rng.standard_normal(shape)
    return values + 1j * rng.standard_normal(shape) if is_complex else values


class Differences(sq.Operator):
    """A user's operator, with no data step of its own."""

    shape, out_shape = (6, 5), (5, 5)

    def _forward(self, image):
        return np.diff(image, axis=0)

    def _adjoint(self, y):
        return -np.diff(y, axis=0, prepend=np.zeros_like(y[:1]), append=np.zeros_like(y[:1]))


CASES = {
    "block gaussian": lambda: sq.BlockGaussian((11, 9), 0.4, block=4),
    "block gaussian, colour": lambda: sq.BlockGaussian((8, 6, 3), 0.3, block=4),
    "learned block": lambda: sq.LearnedBlock((8, 9, 3), 0.02),
    "pixel mask": lambda: sq.PixelMask(_make_normal((7, 6, 3)) > 0),
    "spectral": lambda: sq.Spectral((9, 11), 0.3),
    "spectral, colour": lambda: sq.Spectral((6, 7, 3), 0.2),
    "subclass": Differences,
    "subset": lambda: sq.BlockGaussian((6, 5), 0.5, block=4).exclude_measurements([1, 7]),
    "subset, orthonormal": lambda: sq.Spectral((6, 5), 0.5).exclude_measurements([0, 4, 4]),
}
ITERATIVE = ["subclass", "subset"]  # the data step converges over repeated calls
for path in sorted(Path(__file__).with_name("cases").glob("*.py")):
    module = runpy.run_path(str(path))
    CASES |= module["CASES"]
    ITERATIVE += module["ITERATIVE"]


@pytest.fixture(params=CASES)
def op(request):
    return CASES[request.param]()


def _to_real_vector(values):
    """Real and imaginary parts in turn, so that one real matrix serves every kind of operator."""
    flat = np.ascontiguousarray(values).ravel()
    return flat.view(flat.real.dtype)


def _to_real_matrix(op):
    dtype = complex if op.complex_image else float
    units = np.eye(prod(op.shape) * (1 + op.complex_image))
    return np.array([_to_real_vector(op(unit.view(dtype).reshape(op.shape))) for unit in units]).T


def test_every_operator_has_a_case():
    assert set(OPERATOR_CLASSES) <= {type(make()).__name__ for make in CASES.values()}


def test_adjoint_is_the_transpose(op):
    y = _make_normal(op.out_shape, op.complex_data, seed=2)
    expected = _to_real_matrix(op).T @ _to_real_vector(y)
    assert_allclose(_to_real_vector(op.adjoint(y)), expected, atol=1e-6 * np.abs(expected).max())
    sq.check_adjoint(op)


@pytest.mark.parametrize("relative_damping", [0, 0.3])
@pytest.mark.parametrize("name", CASES)
def test_data_step_solves_damped_least_squares(name, relative_damping):
    op = CASES[name]()
    matrix = _to_real_matrix(op)
    damping = relative_damping * np.mean(matrix**2) * matrix.shape[1]
    single = {False: np.float32, True: np.complex64}
    y = op.check_measurements(
        _make_normal(op.out_shape, op.complex_data, 2).astype(single[op.complex_data])
    )
    image = _make_normal(op.shape, op.complex_image, 3).astype(single[op.complex_image])
    stacked = np.vstack([matrix, max(damping, op.min_damping) ** 0.5 * np.eye(matrix.shape[1])])
    residual = np.pad(_to_real_vector(y) - matrix @ _to_real_vector(image), (0, matrix.shape[1]))
    expected = _to_real_vector(image) + np.linalg.lstsq(stacked, residual, rcond=1e-6)[0]
    step = op.data_step(y)
    for _ in range(300 if name in ITERATIVE else 1):
        actual = step(image.copy(), damping)
        error = (
            np.abs(_to_real_vector(actual) - expected).max() / np.abs(_to_real_vector(image)).max()
        )
        if error < 1e-3:
            break
    assert error < 1e-3
    assert (actual.dtype, actual.shape) == (image.dtype, image.shape)


def test_single_precision_stays_single(op):
    image = _make_normal(op.shape, op.complex_image).astype("F" if op.complex_image else "f")
    y = op(image)
    assert y.real.dtype == op.adjoint(y).real.dtype == np.float32


def test_rate_counts_the_real_numbers_read(op):
    assert len(op.get_measurement_indices()) == op.count
    is_measured = (
        np.abs(_to_real_matrix(op)).any(axis=1).reshape(prod(op.out_shape), -1).any(axis=1)
    )
    assert set(np.flatnonzero(is_measured)) <= set(op.get_measurement_indices())
    # An operator with redundant patterns, such as phase shifts, may count only its rank.
    matrix = _to_real_matrix(op)
    counts = op.count * (1 + op.complex_data), np.linalg.matrix_rank(matrix)
    assert op.rate * matrix.shape[1] in map(pytest.approx, counts)


def test_scipy_solves_with_it(op):
    linear = op.to_scipy()
    image = _make_normal(op.shape, op.complex_image)
    y = linear @ image.ravel()
    assert_allclose(_to_real_vector(y), _to_real_vector(op(image)))
    actual = lsqr(linear, y, atol=1e-8, btol=1e-8, iter_lim=2000)[0]
    assert_allclose(op(actual.reshape(op.shape)), op(image), atol=1e-3 * np.abs(y).max())
    assert (linear.H @ (linear @ np.eye(linear.shape[1], 2))).shape == (linear.shape[1], 2)


def test_excluded_measurements_are_zero_and_ignored(op):
    excluded = op.get_measurement_indices()[::3]
    subset = op.exclude_measurements(excluded)
    image = _make_normal(op.shape, op.complex_image)
    expected = op(image)
    expected.flat[excluded] = 0
    assert_allclose(subset(image), expected)
    assert_allclose(subset.adjoint(op(image)), op.adjoint(expected))
    assert subset.count == op.count - len(excluded)
