"""Can subnyq solve with a PyLops operator? Here, a third of a blurred image. Needs pylops."""

import numpy as np
import pylops
from scipy.sparse.linalg import lsqr
from skimage import data

import subnyq as sq

image = data.camera()[60:252, 150:342].reshape(96, 2, 96, 2).mean(axis=(1, 3))
indices = np.sort(np.random.default_rng(0).choice(image.size, image.size // 3, replace=False))
blur = pylops.Smoothing2D((3, 3), image.shape)
matrix = pylops.Restriction(image.size, indices) @ blur
y = matrix @ image.ravel()

op = sq.Matrix(image.shape, matrix)
sq.check_adjoint(op)
estimate = sq.reconstruct(y, op).image

# Least squares about the mean, so that it is not zero at unmeasured pixels.
baseline = y.mean() + lsqr(op.to_scipy(), y - y.mean(), iter_lim=30)[0].reshape(image.shape)

before, after = sq.psnr(baseline, image), sq.psnr(estimate, image)
print(f"least squares {before:.2f} dB, subnyq {after:.2f} dB")
assert after > before + 3
