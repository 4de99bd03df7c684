"""How do I get from a mirror device's frames to an image? Writes readings.csv and an image."""

import numpy as np
from PIL import Image
from skimage import data

import subnyq as sq

truth = data.camera()[50:306, 130:386].reshape(64, 4, 64, 4).mean(axis=(1, 3)) / 255
op = sq.Hadamard(truth.shape, rate=0.25)
patterns = sq.Patterns(op)

# The instrument: show each frame, and record the photodiode's volts, with stray light and noise.
volts = np.array([1e-3 * np.sum(frame * truth) for frame in patterns.frames()])
volts += 0.2 + np.random.default_rng(0).normal(0, 1e-3, volts.shape)
np.savetxt("readings.csv", volts, header="volts", comments="")

y = patterns.measurements(volts)
baseline = op.adjoint(y) / truth.size / 1e-3
estimate = sq.reconstruct(y, op).image / 1e-3

before, after = (sq.psnr(image, truth, peak=1) for image in (baseline, estimate))
print(f"inverse transform {before:.1f} dB, subnyq {after:.1f} dB")
assert after > before + 1
montage = np.hstack([truth, baseline, estimate]).clip(0, 1).repeat(4, 0).repeat(4, 1)
Image.fromarray(np.uint8(255 * montage)).save("single-pixel.png")
