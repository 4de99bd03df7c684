"""How do I reconstruct a many-coil scan without coil maps? Writes kspace.npy and an image."""

import numpy as np
from PIL import Image
from skimage import data, transform

import subnyq as sq

rng = np.random.default_rng(0)
body = transform.resize(data.shepp_logan_phantom(), (160, 160)) ** 0.7
row, column = np.mgrid[-1:1:160j, -1:1:160j]

# The scanner: eight coils on a ring, a smooth phase, one column in four, and noise.
ring = 1.5 * np.exp(2j * np.pi * np.arange(8) / 8)
coils = np.exp(2j * row**2) / (column + 1j * row - ring[:, None, None])
coils /= np.linalg.norm(coils, axis=0)
mask = sq.make_mask("cartesian", body.shape, acceleration=4)
scanner = sq.Fourier(mask, coils=coils)
kspace = scanner(body) + mask * (rng.normal(0, 0.01, (*coils.shape, 2)) @ [1, 1j])
np.save("kspace.npy", kspace)

op = sq.Fourier.from_kspace(kspace)
estimate = np.abs(sq.reconstruct(kspace, op).image)
baseline = np.abs(op.adjoint(kspace))

before, after = (sq.psnr(image, body, peak=1) for image in (baseline, estimate))
print(f"zero filling {before:.1f} dB, subnyq {after:.1f} dB")
assert after > before + 8
Image.fromarray(np.uint8(255 * np.hstack([body, mask, baseline, estimate]).clip(0, 1))).save(
    "mri.png"
)
