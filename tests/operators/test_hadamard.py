import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, ndimage

import subnyq as sq
from subnyq.operators import hadamard
from subnyq.operators.hadamard_orderings import ORDERINGS


def make_matrix(shape=(8, 8), **options):
    return np.asarray(sq.Patterns(sq.Hadamard(shape, **options))).reshape(-1, np.prod(shape))


def make_walsh_matrix(size):
    matrix = linalg.hadamard(size)
    return matrix[np.argsort(np.count_nonzero(np.diff(matrix), axis=1))]


@pytest.mark.parametrize(("shape", "padded"), [((16, 32), (16, 32)), ((5, 11), (8, 16))])
@pytest.mark.parametrize("ordering", ORDERINGS)
def test_cropped_patterns_are_rows_of_sylvesters_matrix(rng, ordering, shape, padded):
    op, image = sq.Hadamard(shape, 0.3, ordering=ordering, fit="crop"), rng.standard_normal(shape)
    patterns = linalg.hadamard(np.prod(padded))[op.rows].reshape(-1, *padded)
    assert len(set(op.rows)) == round(0.3 * image.size)
    expected = np.tensordot(patterns[:, : shape[0], : shape[1]], image)
    assert_allclose(op(image), expected, atol=1e-10)
    assert_allclose(sq.Hadamard(shape, rows=op.rows)(image), expected, atol=1e-10)


def test_natural_ordering_is_sylvesters():
    assert_array_equal(make_matrix(ordering="natural"), linalg.hadamard(64))


def test_sequency_counts_sign_changes():
    assert_array_equal(make_matrix((4, 16), ordering="sequency"), make_walsh_matrix(64))


@pytest.mark.parametrize("order", "CF")
def test_walsh_2d_is_a_kronecker_product(rng, order):
    image, rows = rng.standard_normal((4, 8)), [0, 9, 2, 31]
    factors = map(make_walsh_matrix, (4, 8) if order == "C" else (8, 4))
    expected = np.kron(*factors) @ image.ravel(order)
    options = {"ordering": "walsh-2d", "order": order}
    assert_allclose(sq.Hadamard((4, 8), **options)(image), expected)
    assert_allclose(sq.Hadamard((4, 8), rows=rows, **options)(image), expected[rows])


def test_zigzag_follows_jpeg():
    patterns = make_matrix(ordering="zigzag").reshape(-1, 8, 8)[:10]
    vertical = np.count_nonzero(np.diff(patterns[:, :, 0]), axis=1)
    horizontal = np.count_nonzero(np.diff(patterns[:, 0]), axis=1)
    assert_array_equal(8 * vertical + horizontal, [0, 1, 8, 16, 9, 2, 3, 10, 17, 24])


def test_cake_cutting_counts_connected_regions():
    patterns = make_matrix((8, 4), ordering="cake-cutting").reshape(-1, 8, 4)
    counts = [ndimage.label(signs > 0)[1] + ndimage.label(signs < 0)[1] for signs in patterns]
    assert counts == sorted(counts)


@pytest.mark.parametrize("ordering", ORDERINGS)
def test_a_lower_rate_gives_a_prefix(ordering):
    expected = make_matrix((12, 7), ordering=ordering)[:5]
    assert_array_equal(make_matrix((12, 7), rate=5 / 84, ordering=ordering), expected)


def test_stretched_patterns_are_independent_at_every_length():
    for length in range(1, 140):
        matrix = make_matrix((1, length))
        assert_array_equal(np.abs(matrix), np.ones((length, length)))
        assert np.linalg.cond(matrix) < 2 * length**0.5


@pytest.mark.parametrize(("shape", "rate"), [((65, 65), 1), ((48, 33, 2), 1), ((21, 50), 0.6)])
def test_one_undamped_step_fits_stretched_measurements(rng, shape, rate):
    op, image = sq.Hadamard(shape, rate), rng.random(shape, np.float32)
    actual = op.data_step(op(image))(np.zeros(shape, np.float32), 0.0)
    assert_allclose(op(actual), op(image), atol=2e-3)
    assert rate < 1 or np.abs(actual - image).max() < 1e-3


@pytest.mark.parametrize("shape", [(32, 64), (48, 50, 3)])
def test_coarse_patterns_are_applied_on_cells(monkeypatch, rng, shape):
    monkeypatch.setattr(hadamard, "_FEW_PIXELS", 0)
    op, image = sq.Hadamard(shape, 0.02), rng.standard_normal(shape)
    assert_allclose(op(image), np.tensordot(np.asarray(sq.Patterns(op)), image, ((1, 2), (0, 1))))
    assert np.prod(op._grid.shape) <= np.prod(op.padded_shape) / 16
    assert_allclose(op(op.data_step(op(image))(np.zeros(shape), 0.0)), op(image), atol=1e-6)


def test_iterating_on_cells_converges_to_the_gram_solution(monkeypatch, rng):
    image, y = rng.random((48, 50)), rng.normal(size=120)
    expected = sq.Hadamard((48, 50), 0.05).data_step(y)(image.copy(), 0.0)
    monkeypatch.setattr(hadamard, "_MAX_CHEAP_GRAM_SIZE", 0)
    step = sq.Hadamard((48, 50), 0.05).data_step(y)
    assert_allclose([step(image.copy(), 0.0) for _ in range(8)][-1], expected, atol=1e-5)


def test_quality_does_not_depend_on_the_size(grey):
    scores = []
    for image in (grey, np.pad(grey, (0, 1), "edge")):
        op = sq.Hadamard(image.shape, 0.5)
        scores.append(sq.psnr(sq.reconstruct(op(image), op, effort="fast", noise=0).image, image))
    assert scores[0] > 30
    assert scores[1] > scores[0] - 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rows": [0, 16]}, "from 0 to 15, got 16"),
        ({"rows": [0.5]}, "must be integers"),
        ({"rows": []}, "list of row indices"),
        ({"rows": [1], "rate": 0.5}, "not both"),
        ({"ordering": "walsh"}, "choose from zigzag"),
        ({"fit": "pad"}, "choose from stretch"),
    ],
)
def test_bad_options_are_rejected(options, message):
    with pytest.raises(ValueError, match=message):
        sq.Hadamard((4, 4), **options)
