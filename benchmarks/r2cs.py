"""The experiments of R2CS-Net's paper, as Markdown tables and plots.

table     Table I, and so Table II: every shipped rate on five test sets
grey      the grey models on Set11
controls  the shipped controls relative to the shipped r2cs
ablation  trains each model from scratch for --minutes, then scores it
steps     quality against recurrent step
noise     quality against measurement noise
speed     time relative to ISTA-Net++ (needs --peers) and rcs-gd
memory    the command's peak memory at 12 megapixels
"""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from common import (
    compute_psnr,
    load_fixed_matrix,
    load_peer,
    load_set,
    make_parser,
    print_header,
    print_row,
    time_interleaved,
)
from matplotlib.figure import Figure
from PIL import Image

import subnyq as sq
from subnyq.training.loop import train
from subnyq.training.models import recipe_for

SETS = ("live1", "set5", "set14", "bsd100", "bsds500")
PAPER = {  # its Set14 entry at 0.3 repeats LIVE1's
    0.02: (24.54, 26.99, 24.78, 25.25, 25.13),
    0.05: (27.50, 30.33, 27.59, 27.97, 28.03),
    0.1: (30.31, 32.79, 30.09, 30.72, 30.89),
    0.2: (34.79, 35.97, 33.56, 35.54, 35.59),
    0.3: (38.90, 39.07, None, 39.87, 39.73),
}
MODELS = ("random-rcs", "rcs", "r2cs-lstm", "r2cs")
NOISES = (0, 2, 5, 10, 20)


def reconstruct(image, model, *, method=None, rate=0.1, sigma=0, weights=None, **settings):
    op = sq.LearnedBlock(image.shape, rate, model=model, weights=weights)
    y = op(image)
    y += sigma * np.random.default_rng(0).standard_normal(y.shape, np.float32)
    return sq.reconstruct(y, op, method=method or model, **settings).image


def compute_mean_scores(images, run):
    pairs = ((np.clip(run(image), 0, 255), image) for image in images)
    return np.mean([(sq.psnr(*pair), sq.ssim(*pair)) for pair in pairs], axis=0)


def compute_psnr_by_step(images, model, **settings):
    """Return the mean PSNR at each step."""

    def score_steps(image):
        values = []
        reconstruct(
            image, model, on_step=lambda s: values.append(compute_psnr(s.image, image)), **settings
        )
        return values

    return np.mean([score_steps(image) for image in images], axis=0)


def load_center_crops(data, size=96):
    """Return central crops of Set14, small enough for a hundred steps of gradient descent."""
    images = load_set(data, "test/set14", colour=True)
    corners = [np.subtract(image.shape[:2], size) // 2 for image in images]
    return [x[i : i + size, j : j + size] for x, (i, j) in zip(images, corners, strict=True)]


def show_curves(path, label, positions, curves, shown):
    """Print a table of the `shown` positions, and plot all of them."""
    print_header(label, *shown)
    figure = Figure((6, 3.6), layout="constrained")
    axes = figure.subplots()
    for (name, curve), marker in zip(curves.items(), "osv^Dx", strict=False):
        print_row(f"`{name}`", *(f"{curve[positions.index(position)]:.2f}" for position in shown))
        axes.plot(positions, curve, marker=marker, markersize=4, fillstyle="none", label=name)
    axes.set(xlabel=label, ylabel="PSNR (dB)", xticks=shown)
    axes.grid(color="0.9")
    axes.legend()
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=110)


def run_table(options):
    print_header("Rate", *options.sets)
    for rate in options.rates:
        cells = []
        for name in options.sets:
            paper = PAPER[rate][SETS.index(name)]
            images = load_set(options.data, f"test/{name}", colour=True)
            psnr, ssim = compute_mean_scores(images, partial(reconstruct, model="r2cs", rate=rate))
            cells.append(f"{psnr:.2f} ({f'{paper:.2f}' if paper else 'none'}), {ssim:.3f}")
        print_row(rate, *cells)


def run_grey(options):
    images = load_set(options.data, "test/set11")
    print_header("Matrix", "Method", "PSNR", "SSIM")
    for model in ("r2cs", "csnet"):
        for method in (model, "adaptive"):
            psnr, ssim = compute_mean_scores(
                images, partial(reconstruct, model=model, method=method)
            )
            print_row(f"`{model}`", f"`{method}`", f"{psnr:.2f}", f"{ssim:.3f}")


def run_controls(options):
    set5, crops = load_set(options.data, "test/set5"), load_center_crops(options.data)
    print_header("Method", "Set5", "Set14 crops")
    for model in MODELS:
        run = partial(reconstruct, model=model, refit=False)
        print_row(f"`{model}`", *(f"{compute_mean_scores(x, run)[0]:.2f}" for x in (set5, crops)))
    refitted = (
        compute_mean_scores(x, partial(reconstruct, model="rcs", refit=True)) for x in (set5, crops)
    )
    print_row("`rcs`, refitted", *(f"{psnr:.2f}" for psnr, _ in refitted))
    descent = compute_psnr_by_step(crops, "rcs", method="rcs-gd", steps=100)
    for count in (20, 100):
        print_row(f"`rcs-gd`, {count} steps", "", f"{descent[count - 1]:.2f}")


def run_ablation(options):
    set5, crops = load_set(options.data, "test/set5"), load_center_crops(options.data)
    runs = {f"`{model}`": recipe_for(model, minutes=options.minutes) for model in MODELS}
    runs["`r2cs`, recurrent throughout"] = recipe_for(
        "r2cs", minutes=options.minutes, recurrent_share=1
    )
    print_header("Model", "Steps", "Validation", "Set5", "Set14 crops")
    for name, config in runs.items():
        with TemporaryDirectory() as directory:
            weights = train(config, options.data / "train/bsds500", Path(directory, "weights"))
        run = partial(reconstruct, model=config.model, weights=weights, refit=False)
        count, validation = weights.training["scores"][-1]
        scores = [validation, *(compute_mean_scores(x, run)[0] for x in (set5, crops))]
        print_row(name, count, *(f"{value:.2f}" for value in scores))


def run_steps(options):
    crops = load_center_crops(options.data)
    curves = {
        model: compute_psnr_by_step(crops, model, refit=False) for model in ("r2cs", "r2cs-lstm")
    }
    path = options.plots / "r2cs-steps.png"
    show_curves(path, "Recurrent step", list(range(1, 21)), curves, (1, 2, 3, 5, 10, 15, 20))


def run_noise(options):
    crops = load_center_crops(options.data)
    models = {**{model: model for model in MODELS[:0:-1]}, "rcs-gd": "rcs", "adaptive": "r2cs"}
    curves = {
        method: [
            compute_mean_scores(
                crops, partial(reconstruct, model=model, method=method, sigma=s, noise=s)
            )[0]
            for s in NOISES
        ]
        for method, model in models.items()
    }
    show_curves(options.plots / "r2cs-noise.png", "Noise σ on 0..255", NOISES, curves, NOISES)


def run_speed(options):
    if options.peers is None:
        sys.exit("speed needs --peers")
    crops = load_center_crops(options.data, 256)
    peer = load_peer(options.peers, load_fixed_matrix(options.data, 10))
    run_r2cs = partial(reconstruct, model="r2cs")
    baselines = {
        "ISTA-Net++ on one channel": (lambda image: peer(image[..., 1])[..., None] + 0 * image, 14),
        "`rcs-gd`, 100 steps": (partial(reconstruct, model="rcs", method="rcs-gd", steps=100), 1),
    }
    print_header("Baseline, at 256×256", "Its seconds", "`r2cs` in colour", "Ratio")
    for name, (baseline, count) in baselines.items():
        timed = time_interleaved({"baseline": baseline, "r2cs": run_r2cs}, crops[:count])
        baseline_seconds, r2cs_seconds = (seconds / count for _, seconds in timed.values())
        print_row(
            name,
            f"{baseline_seconds:.3f}",
            f"{r2cs_seconds:.3f}",
            f"{r2cs_seconds / baseline_seconds:.3f}",
        )


def run_memory(options):
    tile = load_set(options.data, "test/live1")[0].astype(np.uint8)
    print_header("Command, at 4000×3000 in colour", "Peak memory (MB)", "CPU seconds")
    with TemporaryDirectory() as directory:
        Image.fromarray(np.tile(tile, (8, 8, 1))[:3000, :4000]).save(Path(directory, "large.bmp"))
        for line in (
            "sense large.bmp --operator r2cs --rate 0.1 -o large.npz",
            "reconstruct large.npz -o large.png",
        ):
            command = [sys.executable, "-m", "subnyq", *line.split()]
            child = subprocess.Popen(command, cwd=directory, stdout=subprocess.DEVNULL)
            _, status, usage = os.wait4(child.pid, 0)
            if status:
                sys.exit(f"subnyq {line} failed")
            seconds = usage.ru_utime + usage.ru_stime
            print_row(f"`{line.split()[0]}`", usage.ru_maxrss // 1024, f"{seconds:.0f}")


PARTS = {
    f.__name__.removeprefix("run_"): f
    for f in (
        run_table,
        run_grey,
        run_controls,
        run_ablation,
        run_steps,
        run_noise,
        run_speed,
        run_memory,
    )
}

if __name__ == "__main__":
    parser = make_parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--rates", nargs="+", type=float, choices=PAPER, default=list(PAPER))
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    parser.add_argument("--minutes", type=float, default=1.0, help="for each model of ablation")
    parser.add_argument("--plots", type=Path, default=Path("docs/images"))
    options = parser.parse_args()
    for part in options.only:
        print(f"\n## {part}\n")
        PARTS[part](options)
