"""How do I use my block camera's own matrix? Writes phi.npy, blocks.npy and an image."""

import numpy as np
from PIL import Image
from skimage import data

import subnyq as sq

rng = np.random.default_rng(0)
truth = data.camera()[30:414, 80:464].reshape(192, 2, 192, 2).mean(axis=(1, 3))

# The camera: 51 masks of 0 and 1 on each 16×16 block, and a noisy detector behind each block.
phi = rng.random((51, 16 * 16)) < 0.5
op = sq.BlockMatrix(truth.shape, phi)
y = op(truth) + rng.normal(0, 60, op.out_shape)
np.save("phi.npy", phi)
np.save("blocks.npy", y)

result = sq.reconstruct(y, op)
blocks = y @ np.linalg.pinv(phi.astype(float)).T
baseline = blocks.reshape(12, 12, 16, 16).swapaxes(1, 2).reshape(truth.shape)

before, after = (sq.psnr(image, truth) for image in (baseline, result.image))
print(f"least squares {before:.1f} dB, subnyq {after:.1f} dB, estimated noise {result.noise:.0f}")
assert after > before + 5
montage = np.hstack([truth, baseline, result.image]).clip(0, 255)
Image.fromarray(np.uint8(montage)).save("block-camera.png")
