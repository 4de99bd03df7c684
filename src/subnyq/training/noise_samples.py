"""Simulated measurements through random operators, as training data for the noise network."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import prod

import numpy as np
from PIL import Image
from scipy import fft, ndimage, sparse

import subnyq as sq
from subnyq._validation import Array
from subnyq.calibration.noise_features import NoiseFeatures
from subnyq.calibration.smooth_fit import SmoothModel, sample_noise
from subnyq.operators.base import Operator
from subnyq.operators.mri.trajectories import make_trajectory

_IMAGES_PER_OPERATOR = 16
_LEVELS_PER_IMAGE = 4
_MAX_SHIFT = 8  # pixels, over the frames of a video


def generate_samples(images: Sequence[Array], rng: np.random.Generator) -> Iterator[Array]:
    """Yield rows for one operator: features, their unit, the noise level and the noiseless error.

    `images` are on 0..255, and the last three values are in their units. The first row for each
    image has no noise. The fit is linear in `y`, so a fit of the image and a fit of unit noise give
    the fits at every level.
    """
    op = _sample_operator(rng)
    model = SmoothModel(op)
    features = NoiseFeatures(model)
    depends_on_brightness = isinstance(op, sq.BlockMatrix) and rng.random() < 0.4
    for index in range(_IMAGES_PER_OPERATOR):
        image, is_synthetic = _sample_image(images, op, rng)
        y = op(image)
        signal = model.fit(y)
        estimate = signal.image + op.adjoint(signal.residual) / model.gain
        errors = estimate * signal.scale / model.gain - (image - image.mean())
        # A robust mean, because a nonlinear solver removes errors that are confined to edges.
        error = np.mean(np.sqrt(np.abs(errors))) ** 2 * (0.2 if is_synthetic else 1)
        if depends_on_brightness or index % 4 == 0:
            seed = int(rng.integers(2, 2**31))
            unit_noise = op.check_measurements(sample_noise(op.out_shape, op.complex_data, seed))
            if depends_on_brightness:
                brightness = np.abs((y * model.constant_response).sum(axis=1))[:, None] + 1e-6
                variance = 0.05 + (brightness / brightness.mean()) ** rng.uniform(1, 2)
                unit_noise *= np.sqrt(variance / variance.mean())
            noise = model.fit(unit_noise)
        levels = np.exp(rng.uniform(np.log(2.5), np.log(35), _LEVELS_PER_IMAGE))
        levels[0], levels[-1] = 0, levels[-1] * rng.choice([1, 4, 15])
        for level in levels * model.gain:
            weight = level * noise.scale / signal.scale
            fit = replace(
                signal,
                image=signal.image + np.float32(weight) * noise.image,
                residual=signal.residual + np.float32(weight) * noise.residual,
                mean=signal.mean + weight * noise.mean,
            )
            row, unit = features.compute_features(fit)
            yield np.r_[row, np.divide([unit, level], model.gain), error].astype(np.float32)


def _sample_operator(rng: np.random.Generator) -> Operator:
    size = int(rng.choice([16, 32, 48, 64, 128, 256], p=[0.03, 0.18, 0.05, 0.24, 0.45, 0.05]))
    shape, seed = (size, size), int(rng.integers(2**31))
    any_shape = (size, size, 3) if size <= 128 and rng.random() < 0.17 else shape
    rate = rng.uniform(0.08, 1) if rng.random() < 0.55 else np.exp(rng.uniform(-3.9, -0.7))
    rate = max(rate, 48 / size**2)

    def sample_matrix(column_count: int) -> Array:
        matrix = rng.standard_normal((max(round(rate * column_count), 4), column_count), np.float32)
        return matrix > 0 if rng.random() < 0.6 else matrix

    match rng.integers(20):
        case 0 | 1 | 2 | 3:
            return sq.Spectral(any_shape, rate, seed=seed)
        case 4 | 5 | 6:
            return sq.BlockGaussian(any_shape, rate, block=int(rng.choice([16, 32, 32])), seed=seed)
        case 7 | 8 | 9 | 10:
            orderings = ["zigzag"] * 6 + ["cake-cutting"] * 2 + ["sequency", "natural"]
            full_rate = 1.0 if rng.random() < 0.15 else rate
            return sq.Hadamard(any_shape, full_rate, ordering=str(rng.choice(orderings)))
        case 11 | 12 | 13:
            return sq.PixelMask(rng.random(any_shape) < rate)
        case 14 | 15 if size <= 48 or (size == 64 and rate < 0.5):
            return sq.Matrix(shape, sample_matrix(size**2))
        case 14 | 15:
            return sq.BlockMatrix(shape, sample_matrix(int(rng.choice([16, 32])) ** 2))
        case 16:
            kind = str(rng.choice(["radial", "cartesian"]))
            mask = sq.make_mask(kind, shape, np.clip(1 / rate, 1.2, 8), seed=seed)
            return sq.Fourier(mask, real=rng.random() < 0.3)
        case 17 if rng.random() < 0.4 and 32 <= size <= 128:
            kind = str(rng.choice(["radial", "spiral"]))
            return sq.NonCartesian(make_trajectory(kind, shape, rng.uniform(1, 8)), shape)
        case 17:
            return sq.Fourier(sq.make_mask("cartesian", shape, rng.uniform(1, 5), seed=seed))
        case 18 if rng.random() < 0.6:
            return sq.LearnedBlock((size, size, 3) if size <= 128 else shape, 0.1)
        case 18:  # blur, then subsampling
            blur = ndimage.gaussian_filter1d(np.eye(size), rng.uniform(0.4, 1.5))
            rows = sparse.csr_array(blur[:: rng.integers(1, 4)])
            return sq.Matrix(shape, sparse.kron(rows, rows))
        case _ if rng.random() < 0.6:
            size = min(size, 64 if rng.random() < 0.8 else 128)
            return sq.CACTI(rng.random((rng.choice([4, 8, 14]), size, size)) < 0.5)
        case _:
            return sq.CASSI(rng.random((min(size, 64),) * 2) < 0.5, int(rng.choice([8, 28])))


def _sample_image(
    images: Sequence[Array], op: Operator, rng: np.random.Generator
) -> tuple[Array, bool]:
    """Return an image for `op`, and whether it is a synthetic one with an almost exact solution."""
    size = op.shape[1]
    channel_count = prod(op.shape) // size**2
    source = images[int(rng.integers(len(images)))]
    max_zoom = min(source.shape[:2]) / (size + _MAX_SHIFT)
    is_zoomed = rng.random() < (0.6 if size <= 64 else 0.25)
    zoom = max_zoom ** rng.uniform(0.3, 1) if is_zoomed and max_zoom > 1 else min(max_zoom, 1)
    extent = int(zoom * (size + _MAX_SHIFT))
    top, left = (rng.integers(length - extent + 1) for length in source.shape[:2])
    crop = Image.fromarray(source[top : top + extent, left : left + extent])
    crop = crop.convert("RGB" if channel_count == 3 else "L")
    crop = crop.resize((size + _MAX_SHIFT,) * 2, int(rng.integers(1, 5)))
    pixels = np.rot90(np.asarray(crop, float), rng.integers(4))
    image = pixels[:size, :size]
    if op.is_spectral:  # smooth spectra, interpolated between three versions of the crop
        curves = rng.uniform(0.3, 1.2, 3)[:, None] * np.sin(
            np.linspace((0, 1, 2), (1, 2, 3), channel_count).T
        )
        image = np.dstack([image, image**2 / 255, (255 * image) ** 0.5]) @ curves / 2
    elif op.has_frame_axis:  # part of the crop moves
        shifts = (np.arange(channel_count) * rng.uniform(0, _MAX_SHIFT) / channel_count).astype(int)
        image = np.dstack([pixels[:size, k : k + size] for k in shifts])
        static_rows = rng.integers(size // 2) * rng.integers(3)
        image[:static_rows] = image[:static_rows, :, :1]
    field = fft.idctn(rng.standard_normal((4, 4)), s=(size, size))
    field = ((field - field.mean()) / field.std()).reshape(size, size, *[1] * (image.ndim - 2))
    kind = rng.random()
    if kind < 0.07:  # point sources
        is_source = rng.random(field.shape) < np.exp(rng.uniform(-5.5, -2.5))
        image = is_source * rng.uniform(rng.choice([20, 255]), 255, image.shape)
    elif kind < 0.11:  # piecewise constant, as a phantom or text is
        step = np.ptp(image) / rng.uniform(1, 4) + 1e-9
        image = np.round((image - image.min()) / step) * rng.uniform(60, 255)
    elif kind < (0.7 if op.complex_data else 0.18):  # an object on a black background
        image = image * np.clip(5 * (field - rng.uniform(-0.8, 0.5)), 0, 1)
    if op.has_frame_axis:
        image = np.moveaxis(image, 2, 0)
    if op.complex_image:
        return image * np.exp(1j * rng.uniform(0, 1.5) * field), kind < 0.11
    return image - image.mean() * (rng.random() < 0.05), kind < 0.11
