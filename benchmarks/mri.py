"""MRI reconstruction beside BART: quality, time, and the exchange of .cfl files.

    python benchmarks/mri.py --data DATA [--peers PEERS] [PART ...] [--tune] [--cpu]

DATA holds mri/ and real/, as docs/mri.md describes. BART runs with the settings that scored best
against the references; --tune searches for them again. subnyq runs with no settings.
Times are wall times, or with --cpu the processor time of all threads.
"""

import os
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from common import load_fixed_matrix, load_peer, load_set, make_parser
from mri_simulation import add_noise, make_cine, make_cine_masks, make_coil_maps, make_phase
from scipy.io import loadmat

import subnyq as sq
from subnyq.io.arrays import read_dense
from subnyq.io.bart import TIME_AXIS, read_cfl, write_cfl
from subnyq.operators.mri.fft import to_image, to_kspace
from subnyq.operators.mri.nufft import estimate_sample_areas
from subnyq.operators.mri.slices import Slice

EFFORTS = ("fast", "balanced")
# Wavelets by FISTA, and total variation by ADMM.
CARTESIAN_SETTINGS = [
    *(f"-R W:3:0:{weight} -i 100" for weight in (0.0005, 0.001, 0.002, 0.004, 0.008)),
    *(f"-R T:3:0:{weight} -i 300 -u 0.1" for weight in (0.001, 0.003, 0.01)),
]
NON_CARTESIAN_SETTINGS = [
    *(f"-e -R W:3:0:{weight} -i 60" for weight in (0.0005, 0.0015, 0.005, 0.015, 0.04)),
    *(f"-R T:3:0:{weight} -i 100 -u 0.2" for weight in (0.001, 0.003, 0.01, 0.02, 0.04)),
]
CINE_SETTINGS = [f"-R T:1024:0:{weight} -i 200 -u 0.1" for weight in (0.001, 0.003, 0.01)]
BEST_SETTINGS = {
    "single": [CARTESIAN_SETTINGS[1], CARTESIAN_SETTINGS[6]],
    "cartesian": [CARTESIAN_SETTINGS[3]],
    "variable-density": [CARTESIAN_SETTINGS[2]],
    "spiral": [NON_CARTESIAN_SETTINGS[3], NON_CARTESIAN_SETTINGS[8]],
    "radial": [NON_CARTESIAN_SETTINGS[1], NON_CARTESIAN_SETTINGS[5]],
    "cine": [CINE_SETTINGS[1]],
}

clock = time.perf_counter


def run_bart(command, *inputs, **options):
    """Return a command's output and its seconds. Each keyword is an option that takes an array."""
    with tempfile.TemporaryDirectory() as directory:
        arguments = command.split()
        for index, (option, array) in enumerate([*options.items(), *((None, a) for a in inputs)]):
            write_cfl(Path(directory, f"input{index}.cfl"), array)
            arguments += [f"-{option}"] * bool(option) + [Path(directory, f"input{index}")]
        output, start = Path(directory, "output"), clock()
        subprocess.run(["bart", *arguments, output], check=True, capture_output=True)
        seconds = clock() - start
        return read_cfl(output.with_suffix(".cfl")), seconds


def to_bart_coils(coils):
    return coils.transpose(1, 2, 0)[:, :, None]


def to_bart_trajectory(trajectory, shape):
    return np.pad(np.moveaxis(trajectory * shape, -1, 0), ((0, 1), (0, 0), (0, 0)))


def run_subnyq(y, make_operator, effort):
    """Return the image, the operator, and the seconds for both."""
    start = clock()
    op = make_operator(y)
    return sq.reconstruct(y, op, effort=effort).image, op, clock() - start


def compute_psnr(image, truth, peak=255):
    return sq.psnr(np.clip(np.abs(image), 0, peak), truth, peak=peak)


def print_result(name, score, seconds=0.0, unit="dB"):
    print(f"{name:48} {score:7.{2 if unit else 3}f} {unit:2} {seconds:6.2f} s", flush=True)


def print_mean(name, runs, truths):
    scores = [compute_psnr(run[0], truth) for run, truth in zip(runs, truths, strict=True)]
    print_result(name, np.mean(scores), np.mean([run[-1] for run in runs]))


def list_settings(arguments, name, candidates):
    return candidates if arguments.tune else BEST_SETTINGS[name]


def check_files(arguments):
    """BART transforms what subnyq wrote, on and off the grid, with odd and unequal sizes."""
    rng = np.random.default_rng(0)
    images = rng.standard_normal((3, 24, 15)) + 1j * rng.standard_normal((3, 24, 15))
    actual = run_bart("fft -u 3", to_bart_coils(images))[0]
    error = np.abs(actual.squeeze() - to_bart_coils(to_kspace(images)).squeeze()).max()
    assert error < 1e-5, error
    print(f"`bart fft`: largest difference {error:.1e}")
    op = sq.NonCartesian(rng.uniform(-0.4, 0.4, (5, 9, 2)), (24, 14))
    image = images[0, :, :14]
    actual = run_bart("nufft -s", to_bart_trajectory(op.trajectory, op.shape), image)[0].squeeze()
    agreement = np.vdot(actual, op(image)).real / np.linalg.norm(actual) / np.linalg.norm(op(image))
    assert agreement > 0.9999, agreement
    print(f"`bart nufft`: correlation {agreement:.6f}")


def load_masked_brains(data, count):
    op = sq.Fourier(np.fft.fftshift(loadmat(data / "mri/radial_masks/mask_20.mat")["mask_matrix"]))
    truths = load_set(data, "mri/brain50")[:count]
    return op, [op(truth) for truth in truths], truths


def run_brain50(arguments):
    """50 brains, one coil, 20% radial mask"""
    op, scans, truths = load_masked_brains(arguments.data, 50)
    print_mean("zero filling", [(op.adjoint(y), 0) for y in scans], truths)
    print_mean("subnyq balanced", [run_subnyq(y, lambda _: op, "balanced") for y in scans], truths)


def run_single(arguments):
    """The first ten brains, one coil, 20% radial mask"""
    op, scans, truths = load_masked_brains(arguments.data, 10)
    for settings in list_settings(arguments, "single", CARTESIAN_SETTINGS):
        runs = [run_bart(f"pics -S {settings}", y, np.ones(y.shape)) for y in scans]
        print_mean(f"pics {settings}", [(x.squeeze(), seconds) for x, seconds in runs], truths)
    for effort in EFFORTS:
        print_mean(f"subnyq {effort}", [run_subnyq(y, lambda _: op, effort) for y in scans], truths)


def run_coils(arguments):
    """The 8-coil brain at 4 times, against the root sum of squares of the full scan"""
    path = arguments.data / "real/mri_brain_8coil/brain_alias_8ch.mat"
    full = loadmat(path)["DATA"].transpose(2, 0, 1)
    truth = np.linalg.norm(to_image(full), axis=0)
    scanned = np.flatnonzero(full.any(axis=(0, 1)))

    def report(name, image, seconds=0.0):
        print_result(f"{kind}: {name}", compute_psnr(image, truth, truth.max()), seconds)

    for kind in ("cartesian", "variable-density"):
        mask = np.zeros(truth.shape, bool)
        mask[:, scanned] = sq.make_mask(kind, (len(mask), len(scanned)), 4)
        y = full * mask
        report("zero filling", np.linalg.norm(to_image(y), axis=0))
        maps, calibration_seconds = run_bart("ecalib -m 2", to_bart_coils(y))
        for settings in list_settings(arguments, kind, CARTESIAN_SETTINGS):
            components, seconds = run_bart(f"pics -S {settings}", to_bart_coils(y), maps)
            image = np.linalg.norm(components.reshape(*truth.shape, -1), axis=2)
            report(f"pics {settings}", image, calibration_seconds + seconds)
        for effort in EFFORTS:
            image, _, seconds = run_subnyq(y, sq.Fourier.from_kspace, effort)
            report(f"subnyq {effort}", image, seconds)


def run_pics(settings, y, op):
    """BART gets subnyq's maps and density weights, which help it, and its time excludes both."""
    areas = estimate_sample_areas(op.trajectory.reshape(-1, 2), op.shape)
    weights = np.sqrt(areas / areas.max()).reshape(1, *y.shape[1:])
    image, seconds = run_bart(
        f"pics -S {settings}",
        y.transpose(1, 2, 0)[None],
        to_bart_coils(op.coils),
        t=to_bart_trajectory(op.trajectory, op.shape),
        p=weights,
    )
    return image.squeeze(), seconds


def run_spiral(arguments):
    """The spiral phantom from every third interleaf: weighted relative error on the others"""
    scan = loadmat(arguments.data / "real/mri_scans/spiral.mat")
    kspace, shape, is_used = scan["data"].transpose(2, 0, 1), (360, 360), np.arange(60) % 3 == 0
    y, held_out, weights = kspace[..., is_used], kspace[..., ~is_used], scan["w"][:, ~is_used]

    def make_operator(y):
        return sq.NonCartesian.from_kspace(y, scan["k"][:, is_used], shape)

    def report(name, image, seconds):
        predicted = sq.NonCartesian(scan["k"][:, ~is_used], shape, coils=op.coils)(image)
        error, total = (np.sum(weights * np.abs(a) ** 2) for a in (predicted - held_out, held_out))
        print_result(name, (error / total) ** 0.5, seconds, "")

    for effort in EFFORTS:
        image, op, seconds = run_subnyq(y, make_operator, effort)
        report(f"subnyq {effort}", image, seconds)
    if arguments.peers:
        peer = load_peer(arguments.peers, load_fixed_matrix(arguments.data, 10))
        ratios = []
        for _ in range(3):
            peer(np.abs(image))
            start = clock()
            peer(np.abs(image))
            peer_seconds = clock() - start
            ratios.append(run_subnyq(y, make_operator, "balanced")[-1] / peer_seconds)
        print(
            f"subnyq balanced takes {np.median(ratios):.2f} T, the median of {np.round(ratios, 2)}"
        )
    for settings in list_settings(arguments, "spiral", NON_CARTESIAN_SETTINGS):
        report(f"pics {settings}", *run_pics(settings, y, op))


def run_radial(arguments):
    """Three brains, 8 simulated coils, 48 spokes, noise of 2 grey levels"""
    truths = load_set(arguments.data, "mri/brain50")[:50:17][: 1 if arguments.tune else 3]
    shape = truths[0].shape
    trajectory = sq.make_trajectory("radial", shape, np.pi * 128 / 48)
    scanner = sq.NonCartesian(trajectory, shape, coils=make_coil_maps(8, shape) * make_phase(shape))
    scans = [add_noise(scanner(truth), 2) for truth in truths]
    for effort in EFFORTS:
        runs = [
            run_subnyq(y, lambda y: sq.NonCartesian.from_kspace(y, trajectory, shape), effort)
            for y in scans
        ]
        print_mean(f"subnyq {effort}", runs, truths)
    for settings in list_settings(arguments, "radial", NON_CARTESIAN_SETTINGS):
        results = [run_pics(settings, y, run[1]) for y, run in zip(scans, runs, strict=True)]
        print_mean(f"pics {settings}", results, truths)


def run_whitening(arguments):
    """brain_full at 4 times, with added noise of the covariance Rn_broken_8"""
    directory = arguments.data / "real/mri_scans"
    full = read_cfl(directory / "brain_full.cfl").squeeze().transpose(2, 0, 1)
    covariance = read_dense(f"{directory / 'noise_covariances.mat'}:Rn_broken_8")
    truth = np.linalg.norm(to_image(full), axis=0)
    noise = np.tensordot(np.linalg.cholesky(covariance), add_noise(np.zeros(full.shape), 1), 1)
    for level in (0.01, 0.02):
        y = (full + level * truth.max() * noise) * sq.make_mask("cartesian", truth.shape, 4)
        for name, provided in {"none": np.eye(8), "default": None, "true": covariance}.items():
            op = sq.Fourier.from_kspace(y, noise_covariance=provided)
            score = compute_psnr(sq.reconstruct(y, op).image, truth, truth.max())
            print_result(f"noise {level:.0%} of the peak, whitening: {name}", score)


def run_compression(arguments):
    """A brain through 8 and 32 simulated coils, at 4 times, with noise of 1 grey level"""
    truth = load_set(arguments.data, "mri/brain50")[0]
    mask = sq.make_mask("cartesian", truth.shape, 4)
    for radius in (1.5, 1.0):  # closer coils are less redundant
        for count in (8, 32):
            maps = make_coil_maps(count, mask.shape, radius=radius) * make_phase(mask.shape)
            y = add_noise(sq.Fourier(mask, coils=maps)(truth), 1) * mask
            runs = [run_subnyq(y, sq.Fourier.from_kspace, "balanced") for _ in range(2)]
            print_mean(f"subnyq balanced, {count} coils at radius {radius}", runs, [truth] * 2)


def run_cine(arguments):
    """A pulsating brain: 16 frames of 128×128, 8 simulated coils, 8 times, noise of 1 grey level"""
    image = load_set(arguments.data, "mri/brain50")[0].reshape(128, 2, 128, 2).mean(axis=(1, 3))
    truth = make_cine(image, 16)
    masks = make_cine_masks(truth.shape, 8)
    maps = make_coil_maps(8, image.shape) * make_phase(image.shape)
    kspace = add_noise(to_kspace(truth[:, None] * maps), 1) * masks[:, None]

    def make_operator(y):
        shapes = {"grid": image.shape, "image_shape": image.shape}
        return Slice(kspace=y, **shapes).build_problem(None, real=False)[1]

    def report(name, frames, seconds):
        print_result(name, np.mean([*map(compute_psnr, frames, truth, strict=True)]), seconds)

    for effort in EFFORTS:
        frames, op, seconds = run_subnyq(kspace, make_operator, effort)
        report(f"subnyq {effort}", frames, seconds)
    start = clock()
    frames = [sq.reconstruct(*pair).image for pair in zip(kspace, op.operators, strict=True)]
    report("subnyq balanced, separate frames", frames, clock() - start)
    bart_kspace = np.expand_dims(kspace.transpose(2, 3, 1, 0), (2, *range(4, TIME_AXIS)))
    for settings in list_settings(arguments, "cine", CINE_SETTINGS):
        bart_maps = to_bart_coils(op.operators[0].coils)
        frames, seconds = run_bart(f"pics -S {settings}", bart_kspace, bart_maps)
        report(f"pics {settings}", frames.squeeze().transpose(2, 0, 1), seconds)


PARTS = {
    "files": check_files,
    "brain50": run_brain50,
    "single": run_single,
    "coils": run_coils,
    "spiral": run_spiral,
    "radial": run_radial,
    "whitening": run_whitening,
    "compression": run_compression,
    "cine": run_cine,
}


def warm_up():
    """Load the libraries and kernels, so that no part's time includes that."""
    shape = (64, 64)
    trajectory = sq.make_trajectory("radial", shape, 4)
    y = sq.NonCartesian(trajectory, shape, coils=make_coil_maps(4, shape))(make_phase(shape))
    for effort in EFFORTS:
        run_subnyq(y, lambda y: sq.NonCartesian.from_kspace(y, trajectory, shape), effort)


if __name__ == "__main__":
    parser = make_parser(__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS), metavar="|".join(PARTS))
    parser.add_argument("--tune", action="store_true")
    parser.add_argument("--cpu", action="store_true")
    parsed = parser.parse_args()
    clock = (lambda: sum(os.times()[:4])) if parsed.cpu else clock
    warm_up()
    for name in parsed.parts:
        print(PARTS[name].__doc__)
        PARTS[name](parsed)
