"""How much code is a new method? One rule for the singular values of a group of patches."""

from dataclasses import dataclass

import numpy as np
from skimage import data

import subnyq as sq
from subnyq.priors.group_models import LowRankPrior


@dataclass(frozen=True, kw_only=True)
class Firm(LowRankPrior):
    """Drop the singular values below the level, keep those above `knee` times it, ramp between."""

    weight: float = 0.6
    knee: float = 3.0

    def shrink(self, singular, level):
        ramp = (singular - level) * self.knee / (self.knee - 1)
        return np.clip(ramp, 0, singular)


image = data.camera()[60:252, 150:342].reshape(96, 2, 96, 2).mean(axis=(1, 3))
op = sq.BlockGaussian(image.shape, rate=0.2)
y = op(image)
scores = {
    "firm": sq.psnr(sq.reconstruct(y, op, method=Firm).image, image),
    "firm, knee=2": sq.psnr(sq.reconstruct(y, op, method=Firm, knee=2).image, image),
    "nnm": sq.psnr(sq.reconstruct(y, op, method="nnm").image, image),
}
for name, score in scores.items():
    print(f"{name:14}{score:.2f} dB")
assert scores["firm"] > scores["nnm"]
