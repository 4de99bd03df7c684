import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from skimage import data

import subnyq as sq
from subnyq.calibration.capture import calibrate, summarize_calibration
from subnyq.calibration.projection import Projection

SHAPE, COUNT = (32, 32), 400
TIME = np.linspace(0, 1, COUNT)
OUTLIER_INDICES = [57, 311]


@pytest.fixture(scope="module")
def truth():
    return data.camera().reshape(32, 16, 32, 16).mean(axis=(1, 3))


@pytest.fixture(scope="module", params=["hadamard", "random"])
def binary_op(request):
    if request.param == "random":
        return sq.Matrix(SHAPE, np.random.default_rng(0).random((COUNT, 1024)) < 0.5)
    patterns = np.asarray(sq.Patterns(sq.Hadamard(SHAPE, COUNT / 1024)))
    return sq.Matrix(SHAPE, patterns.reshape(COUNT, -1) > 0)


def add_outliers(y):
    faulty = y.copy()
    faulty[OUTLIER_INDICES] = 0, 1.3 * y[OUTLIER_INDICES[1]]
    return faulty


def compute_score(y, op, truth):
    """Return the PSNR without the error of the mean, which an offset makes uncertain."""
    image = sq.reconstruct(y, op, effort="fast", noise=0).image
    return sq.psnr(image - image.mean() + truth.mean(), truth)


FAULTS = {
    "offset": lambda y: y + y.mean(),
    "inverted sign": lambda y: -y,
    "drift": lambda y: y * (1 + 0.025 * np.sin(7 * TIME)),
    "2 outliers": add_outliers,
    "1 outlier": lambda y: np.where(np.arange(COUNT) == 90, 9.9e37, y),
    "inverted sign, with offset": lambda y: 3 * y.mean() - add_outliers(y),
}


@pytest.mark.parametrize("name", FAULTS)
def test_fault_is_reported_and_costs_under_half_a_decibel(name, binary_op, truth):
    y = binary_op(truth)
    faulty = FAULTS[name](y)
    assert name.split(",")[0] in summarize_calibration(calibrate([faulty], binary_op))
    assert compute_score(faulty, binary_op, truth) > compute_score(y, binary_op, truth) - 0.5


@pytest.mark.parametrize("unit", [1e-12, 1.0, 1e12])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_outlier_indices_are_exact_in_any_unit(binary_op, truth, unit, dtype):
    y = (unit * add_outliers(binary_op(truth))).astype(dtype)
    result = sq.reconstruct(y, binary_op, method="linear")
    assert_array_equal(result.outlier_indices, OUTLIER_INDICES)
    assert result.image.dtype == dtype
    assert sq.psnr(result.image / unit, truth) > 20


def test_saturated_values_are_excluded(truth):
    op = sq.Matrix(SHAPE, np.random.default_rng(0).random((COUNT, 1024)) < 0.5)
    y = op(truth)
    limit = np.quantile(y, 0.96)
    (calibration,) = calibrate([np.minimum(y, limit)], op)
    assert_array_equal(calibration.outlier_indices, np.flatnonzero(y >= limit))


def test_each_channel_has_its_own_offset():
    image = data.astronaut().reshape(32, 16, 32, 16, 3).mean(axis=(1, 3))
    op = sq.Hadamard(image.shape, 0.4)
    (calibration,) = calibrate([op(image) + np.array([9e3, -2e4, 4e4])], op)
    assert np.abs(calibration.y - op(image)).max() < 150


def test_offset_that_equals_a_brighter_image_is_left(truth):
    balanced = np.random.default_rng(0).permuted(np.tile([0.0, 1.0], (COUNT, 512)), axis=1)
    op = sq.Matrix(SHAPE, balanced)
    (calibration,) = calibrate([op(truth) + 512 * 40 + 2e3 * (TIME - 0.5)], op)
    assert [phrase.split()[0] for phrase in calibration.corrections] == ["drift"]
    assert np.abs(calibration.y - op(truth + 40)).max() < 150


def make_test_charts():
    row, column = np.indices((64, 64))
    rng = np.random.default_rng(0)
    square = 150.0 * ((abs(row - 31.5) < 16) & (abs(column - 31.5) < 16))
    return {
        "photograph": data.camera()[::8, ::8].astype(float),
        "brick": data.brick()[:64, :64].astype(float),
        "square on a ramp": square + column,
        "noisy checkerboard": 200.0 * ((row // 8 + column // 8) % 2) + rng.normal(0, 3, (64, 64)),
        "bars": 200.0 * (column // 4 % 2),
        "stars": 255.0 * (rng.random((64, 64)) < 0.01),
        "ramp": 3.0 * column,
        "spot in the corner": 255 * np.exp(-((row - 3) ** 2 + (column - 2) ** 2) / 30),
        "constant": np.full((64, 64), 7.0),
    }


@pytest.mark.parametrize("rate", [0.25, 1.0])
@pytest.mark.parametrize("operator_class", [sq.Hadamard, sq.Spectral, sq.BlockGaussian])
def test_clean_measurements_are_unchanged(operator_class, rate):
    op = operator_class((64, 64), rate)
    for name, image in make_test_charts().items():
        (calibration,) = calibrate([op(image)], op, noise=0, verify_layout=False)
        assert (calibration.corrections, calibration.projection) == ((), None), name
        assert_array_equal(calibration.y, op(image))


def test_negative_image_is_kept_for_signed_patterns_or_negative_bounds(binary_op, truth):
    signed = sq.Hadamard(SHAPE, 0.4)
    assert sq.reconstruct(signed(-truth), signed, method="linear").image.mean() < -100
    bounded = sq.reconstruct(binary_op(-truth), binary_op, method="linear", bounds=(-255, 0))
    assert bounded.image.mean() < -100


def test_calibrate_false_corrects_nothing(binary_op, truth):
    result = sq.reconstruct(
        add_outliers(binary_op(truth)), binary_op, method="linear", calibrate=False
    )
    assert (result.corrections, len(result.outlier_indices)) == ((), 0)


@pytest.mark.parametrize("fraction", [0.01, 0.5])
def test_masked_entries_equal_removed_rows(truth, rng, fraction):
    matrix = rng.standard_normal((COUNT, 1024))
    op, mask = sq.Matrix(SHAPE, matrix), rng.random(COUNT) < fraction
    y = np.ma.array(np.where(mask, np.nan, op(truth)), mask=mask)
    options = {"method": "linear", "noise": 0}
    result = sq.reconstruct(y, op, **options)
    expected = sq.reconstruct(y.compressed(), sq.Matrix(SHAPE, matrix[~mask]), **options)
    assert_array_equal(result.outlier_indices, np.flatnonzero(mask))
    assert sq.psnr(result.image, expected.image) > 38


def test_masked_kspace_entries_are_ignored(truth):
    op = sq.Fourier(sq.make_mask("radial", SHAPE, 2))
    y, mask = op(truth), np.zeros(SHAPE, bool)
    mask[16, 20] = True
    images = [
        sq.reconstruct(np.ma.array(y + spike * mask, mask=mask), op, method="linear").image
        for spike in (0, 1e6)
    ]
    assert_array_equal(*images)
    assert sq.psnr(np.abs(images[0]), truth) > 22


def test_fully_masked_array_is_refused():
    op = sq.Hadamard(SHAPE, 0.1)
    with pytest.raises(ValueError, match="every entry of y is masked"):
        sq.reconstruct(np.ma.masked_all(op.out_shape), op)


def test_loss_of_the_mean_is_a_warning(truth):
    op = sq.Hadamard(SHAPE, 0.4)
    y = op(truth)
    y[0] = 9.9e37
    with pytest.warns(sq.MeasurementWarning, match="image's mean was excluded"):
        result = sq.reconstruct(y, op, method="linear")
    assert len(result.warnings) == 1
    assert abs(result.image.mean() - truth.mean()) < 25


def test_wrong_pixel_order_is_a_warning(truth):
    patterns = np.random.default_rng(0).random((COUNT, 1024)) < 0.5
    y = sq.Matrix((16, 64), patterns, order="F")(data.camera()[:128:8, ::8].astype(float))
    with pytest.warns(sq.MeasurementWarning, match="order"):
        sq.reconstruct(y, sq.Matrix((16, 64), patterns), method="linear")


def test_pair_sums_give_drift_outliers_and_noise(truth, rng):
    op = sq.Matrix(SHAPE, rng.choice([-1.0, 1.0], (COUNT, 1024)))
    gain = 1 + 0.1 * np.sin(5 * TIME)
    positive, negative = (
        gain * (truth.sum() + sign * op(truth)) / 2 + 4e4 + rng.normal(0, 10, COUNT)
        for sign in (1, -1)
    )
    positive[40], negative[200] = 0, 9.9e37
    (calibration,) = calibrate([positive - negative], op, pair_sums=[positive + negative])
    assert_array_equal(calibration.outlier_indices, [40, 200])
    assert calibration.noise == pytest.approx(10 * 2**0.5, rel=0.15)
    errors = np.delete(calibration.y / np.median(gain) - op(truth), [40, 200])
    assert errors.std() < 25  # about 110 without the correction


def test_projected_data_step_matches_dense_solution(rng):
    matrix, components = rng.standard_normal((20, 36)), rng.standard_normal((2, 20))
    y, image = rng.standard_normal(20), rng.standard_normal((6, 6))
    nuisance = np.column_stack([components.T, np.eye(20)[:, [3, 11]]])
    system = np.block([[matrix, nuisance], [0.5**0.5 * np.eye(36), np.zeros((36, 4))]])
    expected = np.linalg.lstsq(system, np.r_[y, 0.5**0.5 * image.ravel()])[0][:36]
    step = Projection(np.array([3, 11]), components).make_data_step(sq.Matrix((6, 6), matrix), y)
    for _ in range(8):
        actual = step(image.copy(), 0.5)
    assert_allclose(actual.ravel(), expected, atol=1e-4)


@pytest.mark.parametrize("phase_count", [3, 4])
@pytest.mark.parametrize("index", [30, 301])
def test_single_spike_in_sinusoid_steps_is_excluded(truth, phase_count, index, rng):
    op = sq.Sinusoid(SHAPE, 0.5, phase_count=phase_count)
    y = op(truth) + rng.normal(0, 10, op.out_shape)
    faulty = y + 0.3 * y.mean() * (np.arange(len(y)) == index)
    assert not len(calibrate([y], op)[0].outlier_indices)
    assert index in calibrate([faulty], op)[0].outlier_indices
    assert compute_score(faulty, op, truth) > compute_score(y, op, truth) - 0.5


@pytest.mark.parametrize("phase_count", [3, 4])
def test_quantized_sinusoid_steps_of_a_checkerboard_have_no_outliers(phase_count):
    op = sq.Sinusoid((48, 48), 0.4, phase_count=phase_count)
    y = op((np.indices(op.shape) // 6).sum(axis=0) % 2)
    calibration = calibrate([np.round(4095 * y / y.max())], op, verify_layout=False)[0]
    assert not len(calibration.outlier_indices)
