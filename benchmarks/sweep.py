"""Every method, operator and subcommand at three sizes, relative to a baseline cost.

    python benchmarks/sweep.py [methods] [operators] [subcommands] [--only NAME...]

Each cell has the seconds, and in brackets their ratio to the baseline that the table names. The
images are crops of a retina that scikit-image ships, on which nothing was tuned.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from common import load_peer, print_header, print_row
from PIL import Image
from scipy import fft
from skimage import data

import subnyq as sq
from subnyq.io.writers import write_image
from subnyq.operators.config import OperatorConfig
from subnyq.priors.scheduled import ScheduledPrior
from subnyq.registry import load_method
from subnyq.training.loop import train
from subnyq.training.mixture import learn_mixture
from subnyq.training.models import recipe_for
from subnyq.weights.shipped import BLOCKS

SIZES = ((32, 32), (256, 256), (1500, 2000))
REFERENCE_PIXELS = 256 * 256
RATE = 0.1
PATTERN_COUNT = 8
TIME_BUDGET = 4
MAX_RUNS = 1000
clock = time.perf_counter


class EarlyStopError(Exception):
    """Stops a reconstruction once its time can be extrapolated."""


class Extrapolated(float):
    """Seconds that were extrapolated from the first rounds, and are shown after a ~."""


def filter_names(options, names):
    return [name for name in names if name in (options.only or names) and name not in options.skip]


def make_images():
    padded = np.pad(data.retina()[205:1205, 205:1205], ((0, 500), (0, 1000), (0, 0)), "symmetric")
    for (height, width), colour in product(SIZES, (False, True)):
        crop = padded[:height, :width]
        yield np.ascontiguousarray(crop if colour else crop[..., 1])


def time_call(function):
    """Return the minimum of three or more runs, or of fewer if they exceed the budget."""
    times = []
    while len(times) < MAX_RUNS and sum(times) < (TIME_BUDGET if len(times) < 3 else 0.2):
        start = clock()
        function()
        times.append(clock() - start)
    return min(times)


def time_method(name, image, is_complete=True):
    """Return the time and the round count. Unless `is_complete`, extrapolate from round 3."""
    model = "rcs" if name == "rcs-gd" else name
    if model in BLOCKS and image.ndim == 2 and model not in ("r2cs", "csnet"):
        return np.nan, 0  # these ship in colour only
    op = OperatorConfig(model if model in BLOCKS else "gaussian").build_operator(image.shape, RATE)
    y, timestamps = op(image.astype(np.float32)), {}

    def record_time(step):
        timestamps[step.done] = clock()
        if step.done == 3 and not is_complete:
            raise EarlyStopError(step.total)

    function, start = partial(sq.reconstruct, y, op, method=name, on_step=record_time), clock()
    try:
        return time_call(function), len(timestamps)
    except EarlyStopError as stop:
        [rounds] = stop.args
        return Extrapolated(
            timestamps[1] - start + (rounds - 1) * (timestamps[3] - timestamps[1]) / 2
        ), rounds


def time_peer(peers, cpu):
    """Runs in a process of its own, because the peer changes how memory is freed."""
    choose_clock(cpu)
    peer = load_peer(peers, sq.BlockGaussian((33, 33), RATE, block=33).matrix)
    return time_call(partial(peer, list(make_images())[2]))


def sweep_methods(options, directory):
    """For each value, the method's own time at 256×256 (in grey where it can) or with --peers
    ISTA-Net++'s, whichever is less; plus a millisecond a round for Python's own work."""
    peer = np.inf
    if options.peers:
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            peer = pool.submit(time_peer, options.peers, options.cpu).result()
        print(f"ISTA-Net++ takes {peer:.3g} s at 256×256.", file=sys.stderr)
    for name in filter_names(options, sq.methods()):
        method = load_method(name)
        is_slow = isinstance(method, type) and issubclass(method, ScheduledPrior)
        is_slow |= name == "rcs-gd"
        for image in list(make_images())[:2]:
            time_method(name, image)  # loads kernels and weights
        cells = [
            (*time_method(name, x, options.whole or not is_slow or len(x) <= 256), x.size)
            for x in make_images()
        ]
        method_cost = next(elapsed / size for elapsed, rounds, size in cells[2:] if rounds)
        unit_cost = min(method_cost, peer / REFERENCE_PIXELS)
        yield name, [(elapsed, unit_cost * size + 1e-3 * rounds) for elapsed, rounds, size in cells]


def sweep_operators(options, directory):
    """For the operator, its adjoint and a data step: two forward and two inverse 2-D FFTs of the
    image (real ones, if it is real), plus 50 microseconds."""
    rng = np.random.default_rng(0)
    configs = {
        name: OperatorConfig(name) for name in ("spectral", "gaussian", "hadamard", "fourier")
    }
    configs |= {name: OperatorConfig(name) for name in ("pixels", "r2cs")}
    configs["matrix"] = OperatorConfig("matrix", matrix=rng.random((102, 1024)).round())

    def measure_cell(config, image):
        if config.prepare_image(image).shape != image.shape:
            return np.nan, np.nan
        op = config.build_operator(image.shape, RATE)
        x = image.astype(np.complex64 if op.complex_image else np.float32)
        step = op.data_step(op(x))
        forward, inverse = (fft.fft2, fft.ifft2) if op.complex_image else (fft.rfft2, fft.irfft2)
        pair = time_call(lambda: inverse(forward(x, axes=(0, 1)), axes=(0, 1)))
        return time_call(lambda: step(op.adjoint(op(x)), 0.0)), 2 * pair + 50e-6

    for name in filter_names(options, configs):
        yield name, [measure_cell(configs[name], image) for image in make_images()]


def sweep_subcommands(options, directory):
    """A new Python that loads only the libraries which the job needs, plus the job done by plain
    calls in a warm process."""

    def time_python(*arguments):
        run = partial(subprocess.run, check=True, capture_output=True, cwd=directory)
        return time_call(partial(run, [sys.executable, *arguments]))

    def measure(image):
        op = sq.Spectral(image.shape, RATE)
        return op(image.astype(np.float32)), op

    def solve(image, effort="fast"):
        estimate = sq.reconstruct(*measure(image), effort=effort).image
        write_image(directory / "plain.png", estimate, depth="uint8", overwrite=True)
        return estimate

    def run_sense(image):
        np.savez(
            directory / "plain.npz", measure(np.asarray(Image.open(directory / "in/0.png")))[0]
        )

    def run_patterns(image):
        np.save(directory / "plain.npy", np.ones((PATTERN_COUNT, *image.shape[:2])))

    def run_mixture(image):
        learn_mixture([image, image], components=2, groups=40)

    def run_training(image):
        config = recipe_for("r2cs", steps=4)
        train(config, directory / "in", directory / "plain.safetensors", overwrite=True)

    arrays = "import typer, numpy, scipy.fft, PIL.Image"
    kernels = f"{arrays}, scipy.linalg, numba; numba.njit(lambda: 0)()"
    report = f"{kernels}; import jinja2, matplotlib.figure; from skimage.metrics import *"
    jobs = {
        "sense": (f"in/0.png --rate {RATE} -o y.npz --force", arrays, run_sense),
        "info": ("y.npz", arrays, measure),
        "reconstruct": ("y.npz --effort fast -o out.png --force", kernels, solve),
        "patterns": (
            "--shape {shape} --operator hadamard --rate {rate} -o p.npy --force",
            arrays,
            run_patterns,
        ),
        "compare": (
            f"in/0.png --methods adaptive@fast --rates {RATE} -o report --force",
            report,
            lambda image: sq.ssim(solve(image), image),
        ),
        "mixture": ("in --components 2 --groups 40 -o m.safetensors --force", kernels, run_mixture),
        "train": ("in --steps 4 -o w.safetensors --force", f"{arrays}, torch", run_training),
        "demo": ("--force", kernels, lambda _: solve(data.astronaut(), "balanced")),
        "methods": ("", "import typer", lambda _: None),
    }

    def measure_cell(name, image):
        is_fixed = name in ("demo", "methods")  # these take no image, so fill one cell
        if (is_fixed and image.size > 32 * 32) or (name == "train" and len(image) < 256):
            return np.nan, np.nan
        for stem in "01":
            write_image(directory / f"in/{stem}.png", image, depth="uint8", overwrite=True)
        sq.save(directory / "y.npz", *measure(image), overwrite=True)
        line, imports, function = jobs[name]
        shape, rate = "x".join(map(str, image.shape)), PATTERN_COUNT / np.prod(image.shape[:2])
        baseline = time_python("-c", imports) + time_call(partial(function, image))
        return time_python(
            "-m", "subnyq", name, *line.format(shape=shape, rate=rate).split()
        ), baseline

    for name in filter_names(options, jobs):
        measure_cell(name, next(make_images()))  # compiles the kernels, if need be
        yield name, [measure_cell(name, image) for image in make_images()]


def get_cpu_seconds():
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def choose_clock(cpu):
    global clock
    clock = get_cpu_seconds if cpu else time.perf_counter


def format_cell(elapsed, baseline):
    return (
        f"{'~' * isinstance(elapsed, Extrapolated)}{elapsed:.3g} ({elapsed / baseline:.1f})"
        if elapsed > 0
        else ""
    )


def main():
    tables = {
        "methods": sweep_methods,
        "operators": sweep_operators,
        "subcommands": sweep_subcommands,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=list(tables))
    parser.add_argument("--only", nargs="+", help="the names of the rows to run")
    parser.add_argument("--skip", nargs="+", default=[], help="all but these")
    parser.add_argument("--peers", type=Path, help="the directory with ista_net_pp.py")
    parser.add_argument("--whole", action="store_true", help="run all rounds on large images")
    parser.add_argument("--cpu", action="store_true", help="processor time, not wall time")
    options = parser.parse_args()
    choose_clock(options.cpu)
    columns = ["×".join(map(str, image.shape)) for image in make_images()]
    for name in options.tables:
        print(f"\nBaseline: {' '.join(tables[name].__doc__.split())}\n")
        print_header(name, *columns)
        with tempfile.TemporaryDirectory() as directory:
            for label, cells in tables[name](options, Path(directory)):
                print_row(f"`{label}`", *(format_cell(*measure_cell) for measure_cell in cells))


if __name__ == "__main__":
    main()
