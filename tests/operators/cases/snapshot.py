"""Video and spectral operators for test_contract.py."""

import numpy as np

import subnyq as sq


def _make_mask(*shape):
    """Grey, with closed entries and a dead first row."""
    mask = np.random.default_rng(0).uniform(-50, 100, shape).clip(0).round()
    mask[(slice(None),) * (shape[0] == 3) + (0,)] = 0
    return mask


CASES = {
    "cacti": lambda: sq.CACTI(_make_mask(3, 5, 6) > 0),
    "cacti, grey": lambda: sq.CACTI(_make_mask(3, 5, 6)),
    "cacti, subset": lambda: sq.CACTI(_make_mask(3, 5, 6)).exclude_measurements([7, 20]),
    "cassi": lambda: sq.CASSI(_make_mask(5, 6), 4),
    "cassi, a mask for each band": lambda: sq.CASSI(_make_mask(4, 6, 3), 3, dispersion=1),
    "frame sequence": lambda: sq.FrameSequence(
        sq.BlockGaussian((4, 6, 3), 0.3, block=4, seed=seed) for seed in range(2)
    ),
    "frame sequence, snapshots": lambda: sq.FrameSequence([sq.CACTI(_make_mask(3, 4, 5))] * 2),
    "frame sequence, complex": lambda: sq.FrameSequence(map(sq.Fourier, _make_mask(3, 5, 6) > 0)),
}
ITERATIVE = []
