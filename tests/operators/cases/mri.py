"""MRI operators for test_contract.py."""

import numpy as np

import subnyq as sq


def _make_normal(shape, is_complex=False, seed=0):
    rng = np.random.default_rng(seed)
    values = rng.standard_normal(shape)
    return values + 1j * rng.standard_normal(shape) if is_complex else values


def _make_maps(count, shape, seed=0):
    return _make_normal((count, *shape), True, seed) / (2 * count) ** 0.5


MASK = _make_normal((9, 8)) > 0
COLUMNS = np.tile(_make_normal(9) > 0, (8, 1))
TRAJECTORY = np.random.default_rng(0).uniform(-0.5, 0.5, (3, 4, 2))
CASES = {
    "fourier": lambda: sq.Fourier(MASK),
    "fourier, real": lambda: sq.Fourier(MASK, real=True),
    "fourier, real, odd width": lambda: sq.Fourier(MASK.T, real=True),
    "fourier, coils": lambda: sq.Fourier(MASK, coils=_make_maps(3, MASK.shape)),
    "fourier, coils, real": lambda: sq.Fourier(COLUMNS, coils=_make_maps(2, (8, 9)), real=True),
    "fourier, coils, full": lambda: sq.Fourier(np.ones((5, 6)), coils=_make_maps(3, (5, 6))),
    "fourier, components": lambda: (
        sq.Fourier(
            COLUMNS, coils=_make_maps(2, (8, 9)), folded=_make_maps(2, (8, 9), 1)
        ).latent_model.operator
    ),
    "non-Cartesian": lambda: sq.NonCartesian(TRAJECTORY, (7, 6)),
    "non-Cartesian, coils, real": lambda: sq.NonCartesian(
        TRAJECTORY, (9, 8), coils=_make_maps(2, (9, 8)), real=True
    ),
}
ITERATIVE = [name for name in CASES if name.startswith(("fourier, coils", "fourier, comp", "non"))]
