import numpy as np
import pytest
from numpy.testing import assert_allclose

import subnyq as sq


@pytest.mark.parametrize("shape", [(6, 8), (5, 7), (1, 4)])
@pytest.mark.parametrize("phase_count", [3, 4])
def test_patterns_follow_the_formula_and_span_the_image(rng, shape, phase_count):
    op, image = sq.Sinusoid(shape, phase_count=phase_count), rng.random(shape)
    rows, columns = np.indices(shape)
    patterns = [
        (1 + np.cos(2 * np.pi * (u * rows / shape[0] + v * columns / shape[1] + phase))) / 2
        for u, v in op.frequencies
        for phase in np.arange(phase_count) / phase_count
    ]
    assert_allclose(np.asarray(sq.Patterns(op)), patterns, atol=1e-12)
    assert_allclose(op(image), np.tensordot(patterns, image), atol=1e-12)
    assert_allclose(op.data_step(op(image))(np.zeros(shape), 0.0), image, atol=1e-12)


def test_the_rate_selects_the_lowest_frequencies():
    op = sq.Sinusoid((32, 48), 0.25)
    radii = np.hypot(*(sq.Sinusoid((32, 48)).frequencies / (32, 48)).T)
    assert np.all(np.diff(radii) > -1e-12)
    assert op.rate == pytest.approx(0.25, abs=2 / 1536)
    assert op.count == 4 * 193


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"phase_count": 2}, "from 3 to 4"),
        ({"frequencies": [1, 2]}, r"shape \(count, 2\)"),
        ({"frequencies": [[0.25, 0]]}, "cycles per image"),
        ({"frequencies": [[0, 1]], "rate": 0.5}, "not both"),
    ],
)
def test_bad_options_are_rejected(options, message):
    with pytest.raises(ValueError, match=message):
        sq.Sinusoid((4, 4), **options)
