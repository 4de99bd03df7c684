"""Can PyProximal's solver use subnyq's denoiser and operator? Needs pylops and pyproximal."""

import numpy as np
import pylops
import pyproximal
from pyproximal.optimization.pnp import PlugAndPlay
from skimage import data

import subnyq as sq

image = data.camera()[60:252, 150:342].reshape(96, 2, 96, 2).mean(axis=(1, 3))
op = sq.Spectral(image.shape, rate=0.25)
y = op(image)

data_term = pyproximal.L2(Op=pylops.LinearOperator(op.to_scipy()), b=y, sigma=100.0, niter=2)
baseline = op.adjoint(y)
sigmas = iter(np.geomspace(40, 8, 20))
estimate, _ = PlugAndPlay(
    data_term,
    lambda noisy, tau: sq.denoise(noisy, next(sigmas)),
    image.shape,
    x0=baseline.ravel(),
    tau=1.0,
    niter=20,
)

before, after = sq.psnr(baseline, image), sq.psnr(estimate.reshape(image.shape), image)
print(f"adjoint {before:.2f} dB, plug-and-play ADMM with sq.denoise {after:.2f} dB")
assert after > before + 1
