"""Can I mix my code with subnyq's? Your denoiser in its loop, and its denoiser in yours."""

import numpy as np
from skimage import data
from skimage.restoration import denoise_tv_chambolle

import subnyq as sq

image = data.camera()[60:252, 150:342].reshape(96, 2, 96, 2).mean(axis=(1, 3))
op = sq.BlockGaussian(image.shape, rate=0.2)
y = op(image)


def denoise_tv(noisy, sigma):
    """Both arguments are in the image's own units."""
    return denoise_tv_chambolle(noisy, weight=sigma)


admm_estimate = sq.reconstruct(y, op, method=denoise_tv).image

# Projected gradient steps. The rows are orthonormal, so the step's length is 1.
gradient_estimate = np.full(image.shape, 128.0)
for sigma in np.geomspace(120, 5, 20):
    gradient_estimate = sq.denoise(gradient_estimate, sigma, method="cs-nlr", reach=7)
    gradient_estimate += op.adjoint(y - op(gradient_estimate))

baseline = sq.reconstruct(y, op, method=lambda noisy, sigma: noisy).image
print(f"no denoiser                 {sq.psnr(baseline, image):.2f} dB")
print(f"your denoiser in our loop   {sq.psnr(admm_estimate, image):.2f} dB")
print(f"cs-nlr in your loop         {sq.psnr(gradient_estimate, image):.2f} dB")
assert sq.psnr(admm_estimate, image) > sq.psnr(baseline, image) + 1
assert sq.psnr(gradient_estimate, image) > sq.psnr(baseline, image) + 1
