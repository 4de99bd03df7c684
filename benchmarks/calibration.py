"""Calibration with no settings: simulated faults and noise, real cameras, and the time it takes.

    python benchmarks/calibration.py --data DATA [PART ...] [--count N] [--images DIRECTORY]

docs/noise.md describes each part. `--set validation` selects the images that tuning may use.
"""

import time
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
from common import compute_psnr, load_set, make_parser, print_header, print_row
from PIL import Image
from scipy import fft, signal
from scipy.io import loadmat

import subnyq as sq
from subnyq.calibration.capture import calibrate
from subnyq.calibration.smooth_fit import estimate_gain
from subnyq.io.images import read_image, to_grayscale

RICE_ROW_COUNT = 1600
ARIZONA_NAMES = ("barbara", "boats", "cameraman", "foreman", "house", "lena256", "Parrots")


def make_pixel_mask(shape, rate):
    return sq.PixelMask(np.random.default_rng(0).random(shape) < rate)


OPERATORS = {
    "Spectral": sq.Spectral,
    "BlockGaussian": sq.BlockGaussian,
    "Hadamard": sq.Hadamard,
    "PixelMask": make_pixel_mask,
}


def load_crops(arguments, size, count, *, binning=1):
    """Return `count` crops of `size` pixels, each from a random image and position."""
    rng, extent = np.random.default_rng(0), size * binning
    images = [to_grayscale(image) for image in load_set(arguments.data, arguments.set)]
    crops = []
    for index in np.resize(rng.permutation(len(images)), count):
        top, left = (rng.integers(length - extent + 1) for length in images[index].shape)
        crop = images[index][top : top + extent, left : left + extent].astype(float)
        crops.append(crop.reshape(size, binning, size, binning).mean(axis=(1, 3)))
    return crops


def compute_affine_psnr(estimate, truth):
    """Return the PSNR after the best gain and offset."""
    design = np.column_stack([estimate.ravel(), np.ones(estimate.size)])
    fitted = design @ np.linalg.lstsq(design, truth.ravel())[0]
    return compute_psnr(fitted.reshape(truth.shape), truth)


def save_montage(rows, directory, name, zoom=1):
    """Save rows of images, each stretched to its own range."""

    def stretch(image):
        low, high = np.quantile(image, [0.002, 0.998])
        scaled = np.clip((image - low) / (high - low), 0, 1)
        return np.pad(scaled.repeat(zoom, 0).repeat(zoom, 1), 2)

    if directory:
        montage = np.block([[stretch(image) for image in row] for row in rows])
        Image.fromarray(np.uint8(255 * montage + 0.5)).save(directory / name)


def add_outliers(measurements, rng):
    """Replace 0.5% of the measurements by dropouts and by spikes of 10% to 100% of the mean."""
    indices = rng.choice(measurements.size, round(0.005 * measurements.size), replace=False)
    faulty = measurements.copy()
    faulty[indices] += rng.uniform(0.1, 1, len(indices)) * measurements.mean()
    faulty[indices[::2]] = 0
    return faulty


def get_time(measurements):
    return np.linspace(0, 1, measurements.size)


FAULTS = {
    "Offset 1%": lambda v, rng: v + 0.01 * v.mean(),
    "Offset 100%": lambda v, rng: v + v.mean(),
    "Linear drift 5%": lambda v, rng: v * (1 + 0.05 * get_time(v)),
    "Periodic drift 5%": lambda v, rng: v * (1 + 0.025 * np.sin(15 * get_time(v) + 1)),
    "Outliers 0.5%": add_outliers,
    "All, inverted": lambda v, rng: (
        add_outliers(v * (1 - 0.05 * get_time(v) ** 0.5), rng) * -1 + v.mean() / 2
    ),
}


def make_cameras():
    """Return the frames that each 64x64 camera shows, and the solver of its raw measurements."""

    def solve_pairs(op, measurements):
        positive, negative = measurements[0::2], measurements[1::2]
        sums = [positive + negative]
        return sq.reconstruct(calibrate([positive - negative], op, pair_sums=sums)[0], op)

    def interleave(patterns):
        return np.stack([patterns > 0, patterns < 0], axis=1).reshape(-1, 4096)

    hadamard = sq.Hadamard((64, 64), 0.25)
    walsh = np.asarray(sq.Patterns(hadamard)).reshape(-1, 4096)
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (1024, 4096))
    binary, signed = sq.Matrix((64, 64), signs > 0), sq.Matrix((64, 64), signs)
    return {
        "0/1 Hadamard": (walsh > 0, lambda v: sq.reconstruct(2 * v - v[0], hadamard)),
        "Paired Hadamard": (interleave(walsh), partial(solve_pairs, hadamard)),
        "the same, differences only": (
            interleave(walsh),
            lambda v: sq.reconstruct(v[0::2] - v[1::2], hadamard),
        ),
        "0/1 random": (signs > 0, lambda v: sq.reconstruct(v, binary)),
        "Paired random": (interleave(signs), partial(solve_pairs, signed)),
    }


def run_faults(arguments):
    """Mean (and worst) dB lost to each fault, with 1,024 patterns and noise of 64 per reading."""
    truths = load_crops(arguments, 64, arguments.count, binning=4)
    print_header("Patterns", "No fault, dB", *FAULTS)
    for name, (frames, solve) in make_cameras().items():
        rng, scores = np.random.default_rng(1), []
        for truth in truths:
            measurements = frames @ truth.ravel() + rng.normal(0, 64, len(frames))
            variants = [
                measurements,
                *(add_fault(measurements, rng) for add_fault in FAULTS.values()),
            ]
            scores.append([compute_affine_psnr(solve(v).image, truth) for v in variants])
        scores = np.array(scores)
        losses = (scores[:, :1] - scores[:, 1:]).T
        cells = (f"{loss.mean():.2f} ({loss.max():.2f})" for loss in losses)
        print_row(name, f"{scores[:, 0].mean():.2f}", *cells)


def run_noise(arguments):
    """Mean (and worst) dB lost to estimating the noise, against stating it; 128x128 crops."""
    levels, rates = (0, 5, 20), (0.1, 0.3, 0.5, 0.7, 0.9)
    crops = iter(load_crops(arguments, 128, len(OPERATORS) * len(rates) * arguments.count))
    rng, losses = np.random.default_rng(1), {name: [] for name in OPERATORS}
    for (name, make_operator), rate in product(OPERATORS.items(), rates):
        op = make_operator((128, 128), rate)
        for _, image in zip(range(arguments.count), crops, strict=False):
            losses[name].append([])
            for level in np.multiply(levels, estimate_gain(op)):
                y = op(image) + rng.normal(0, level, op.out_shape)
                calibration, loss = calibrate([y], op)[0], 0.0
                if calibration.noise != level or calibration.corrections:
                    known = sq.reconstruct(y, op, noise=level, calibrate=False)
                    estimated = sq.reconstruct(calibration, op)
                    loss = compute_psnr(known.image, image) - compute_psnr(estimated.image, image)
                losses[name][-1].append(loss)
    print_header("Operator", *(f"Noise {level}" for level in levels))
    losses["All"] = np.concatenate(list(losses.values()))
    for name, rows in losses.items():
        print_row(name, *(f"{loss.mean():.3f} ({loss.max():.2f})" for loss in np.transpose(rows)))


def run_textures(arguments):
    """Mean (and worst) dB gained over the linear estimate, on the most textured 128x128 crops."""

    def measure_texture(crop):
        roughness = np.abs(np.diff(crop))[:120, :120].reshape(15, 8, 15, 8).mean(axis=(1, 3))
        return np.quantile(roughness, 0.1) / (crop.std() + 3)

    crops = sorted(load_crops(arguments, 128, 200), key=measure_texture)[-arguments.count :]
    rates = (0.04, 0.1, 0.25)
    print_header("Operator", *(f"Rate {rate}" for rate in rates))
    for name, make_operator in OPERATORS.items():
        cells = []
        for op in (make_operator((128, 128), rate) for rate in rates):
            gains = [
                compute_psnr(sq.reconstruct(op(crop), op).image, crop)
                - compute_psnr(sq.reconstruct(op(crop), op, method="linear").image, crop)
                for crop in crops
            ]
            cells.append(f"{np.mean(gains):.2f} ({min(gains):.2f})")
        print_row(name, *cells)


def run_photons(arguments):
    """Mean dB of the default and of the linear estimate under Poisson noise."""
    truths, cameras = load_crops(arguments, 64, arguments.count, binning=4), make_cameras()
    rng, rows = np.random.default_rng(1), [truths]
    print_header("Patterns", "Photons a reading", "Default", "Linear", "Estimated over true noise")
    for name, photon_count in product(("0/1 Hadamard", "0/1 random"), (1e3, 1e5)):
        op = sq.Matrix((64, 64), cameras[name][0])
        scores, images = [], []
        for truth in truths:
            counts = rng.poisson(op(truth) * photon_count / op(truth).mean())
            results = [sq.reconstruct(counts, op, method=method) for method in (None, "linear")]
            psnrs = [compute_affine_psnr(result.image, truth) for result in results]
            scores.append([*psnrs, results[0].noise / photon_count**0.5])
            images.append(results[0].image)
        print_row(name, f"{photon_count:,.0f}", *(f"{x:.2f}" for x in np.mean(scores, axis=0)))
        rows.append(images)
    save_montage(rows, arguments.images, "photons.png", zoom=2)


def run_video(arguments):
    """The noise level and corrections in a real capture of 49 frames."""
    file = arguments.data / "real/mit_hadamard_video/touch-hand32x32_22cm_20fps_1912.mat"
    frames = [frame.ravel() for frame in loadmat(file)["measall"].ravel()]
    all_rows = sq.Hadamard((32, 32), ordering="walsh-2d").rows
    op = sq.Hadamard((32, 32), rows=all_rows[np.indices((32, 32)).sum(axis=0).ravel() <= 30])
    results = sq.reconstruct_many(frames, op)
    alone = [calibrate([frame], op)[0].noise for frame in frames]
    levels = [result.noise for result in results]
    print(f"Noise: {min(levels):.3g} to {max(levels):.3g} as one capture")
    print(f"       {min(alone):.3g} to {max(alone):.3g} frame by frame")
    print(f"       {levels.count(min(levels))} of {len(levels)} frames have the lowest level")
    print("Corrections:", [result.corrections for result in results if result.corrections])
    print("Warnings:", {text for result in results for text in result.warnings})
    images = np.reshape([result.image.T for result in results[:48]], (4, 12, 32, 32))
    save_montage(images, arguments.images, "hand.png", zoom=2)


def compute_linear_estimates(patterns, y):
    """Yield the Wiener estimates under power laws and separable exponentials, at many levels."""
    indices = np.arange(64)
    cosines = fft.idct(np.eye(64), norm="ortho").T
    squared = np.add.outer(indices**2, indices**2 + 0.1)
    priors = [(cosines, squared**-exponent) for exponent in (1, 1.25, 1.5, 1.75)]
    for correlation in (0.9, 0.95, 0.98):
        power, basis = np.linalg.eigh(correlation ** np.abs(indices - indices[:, None]))
        priors.append((basis, np.outer(power, power)))
    for basis, power in priors:
        rows = (basis.T @ patterns.reshape(-1, 64, 64) @ basis).reshape(len(y), -1)
        weighted = rows * power.ravel()
        eigenvalues, eigenvectors = np.linalg.eigh(weighted @ rows.T)
        for variance in np.median(eigenvalues) * np.geomspace(0.01, 1000, 41):
            weights = eigenvectors @ (y @ eigenvectors / (eigenvalues + variance))
            yield (basis @ (weights @ weighted).reshape(64, 64) @ basis.T).ravel()


def run_rice(arguments):
    """The error in predicting the Rice camera's other measurements from the first 1,600."""
    directory = arguments.data / "real/rice_single_pixel"
    y = loadmat(directory / "Mug_64.mat")["y"].ravel()
    patterns = loadmat(directory / "Phi_64.mat")["Phi"][: len(y)].astype(float)
    used, held_out = slice(RICE_ROW_COUNT), slice(RICE_ROW_COUNT, None)

    def compute_error(pixels):
        return np.sqrt(np.mean((patterns[held_out] @ pixels - y[held_out]) ** 2))

    result = sq.reconstruct(y[used], sq.Matrix((64, 64), patterns[used], order="F"))
    error = compute_error(result.image.ravel("F"))
    print(
        f"subnyq             {error:.4e}, noise {result.noise:.2e}",
        result.corrections,
    )
    linear = min(compute_linear_estimates(patterns[used], y[used]), key=compute_error)
    print(f"best-tuned linear  {compute_error(linear):.4e}")


def run_arizona(arguments):
    """Steps at block edges, and the correlation with the printed scene at the best shift."""
    directory = arguments.data / "real/arizona_block_camera"
    op = sq.BlockMatrix((264, 264), loadmat(directory / "phi_0_10_1089.mat")["phi"], order="F")
    columns, rows = (loadmat(directory / f"{k}_blk_ind.mat")[f"{k}_blk_ind"].ravel() for k in "xy")
    images = []
    print_header("Scene", "Noise", "Edge step over mean step", "Correlation", "Reported")
    for name in ARIZONA_NAMES:
        canvas = np.zeros((36, 24, 109))
        blocks = loadmat(directory / f"{name}_cs_meas_0_10.mat")["cs_meas_0_10"]
        canvas[columns - 1, 24 - rows] = blocks
        y = canvas[22:30, 9:17].reshape(64, 109)  # the illuminated blocks, in column-major order
        result = sq.reconstruct(y, op)
        steps = np.abs(np.diff([result.image, result.image.T], axis=1)).mean(axis=(0, 2))
        images.append(image := np.rot90(result.image))
        truth = read_image(arguments.data / f"test/set11/{name}.tif").astype(float)
        products = signal.correlate(image - image.mean(), truth - truth.mean(), "valid")
        top, left = np.unravel_index(products.argmax(), products.shape)
        aligned = image[top : top + 256, left : left + 256]
        print_row(
            name,
            f"{result.noise:.2e}",
            f"{steps[32::33].mean() / steps.mean():.2f}",
            f"{np.corrcoef(aligned.ravel(), truth.ravel())[0, 1]:.4f}",
            ", ".join(result.corrections + result.warnings),
        )
    save_montage([images], arguments.images, "arizona.png")


def run_speed(arguments):
    """Calibration's time over that of a reconstruction with the noise level given."""
    size, rng = arguments.size, np.random.default_rng(0)
    crop = load_crops(arguments, min(size, 256), 1)[0]
    image = np.pad(crop, (0, size - len(crop)), "symmetric")
    operators = {name: partial(make, image.shape, 0.1) for name, make in OPERATORS.items()}
    if size <= 64:
        patterns = rng.random((size**2 // 4, size**2)) < 0.5
        operators["0/1 Matrix"] = partial(sq.Matrix, image.shape, patterns)
    print_header("Operator", "Calibration, s", "Reconstruction, s", "Ratio")
    for name in arguments.operators or operators:
        seconds = []
        for _ in range(7 if size <= 256 else 1):
            op = operators[name]()
            y = op(image) + rng.normal(0, 5 * estimate_gain(op), op.out_shape)
            start = time.perf_counter()
            calibration = calibrate([y], op)[0]
            seconds.append([time.perf_counter() - start, sq.reconstruct(calibration, op).seconds])
        calibration_seconds, solver_seconds = np.median(seconds, axis=0)
        ratio = calibration_seconds / solver_seconds
        print_row(name, f"{calibration_seconds:.4f}", f"{solver_seconds:.4f}", f"{ratio:.2f}")


if __name__ == "__main__":
    functions = (
        run_faults,
        run_noise,
        run_textures,
        run_photons,
        run_video,
        run_rice,
        run_arizona,
        run_speed,
    )
    parts = {part.__name__.removeprefix("run_"): part for part in functions}
    parser = make_parser(__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), metavar="|".join(parts))
    parser.add_argument("--set", default="test/bsd68", help="the images, within DATA")
    parser.add_argument("--count", type=int, default=6, help="images for each condition")
    parser.add_argument("--size", type=int, default=32, help="the image size for `speed`")
    parser.add_argument("--operators", nargs="+", help="the operators for `speed`")
    parser.add_argument("--images", type=Path, help="the output directory for montages")
    options = parser.parse_args()
    for part_name in options.parts:
        print(parts[part_name].__doc__)
        parts[part_name](options)
