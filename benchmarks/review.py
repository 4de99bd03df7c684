"""The figures in docs/review.md.

monarch    every method on the review's own measurement, with its time over the peer's
set11      every method on Set11 with the fixed matrix
image      docs/images/review.png
"""

import time
from functools import partial
from pathlib import Path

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
from PIL import Image, ImageDraw
from scipy.io import loadmat
from skimage import data

import subnyq as sq
from subnyq.registry.review import REVIEW

PEER = "ISTA-Net++"


def reconstruct(image, op, method, **settings):
    return sq.reconstruct(op(image), op, method=method, **settings).image


def make_methods(choices, images, make_operator):
    operators = {image.shape: make_operator(image.shape) for image in images}

    def run(image, options):
        return reconstruct(image, operators[image.shape], **options)

    return {name: partial(run, options=options) for name, options in choices.items()}


def select_methods(*methods):
    return {method: {"method": method} for method in methods}


def compare_with_peer(options, choices, images, matrix, percent, order="C"):
    methods = make_methods(choices, images, partial(sq.BlockMatrix, matrix=matrix, order=order))
    methods[PEER] = load_peer(options.peers, load_fixed_matrix(options.data, percent))
    results = time_interleaved(methods, images, options.clock)
    print_header("Method", f"dB at {percent}%", "Time over the peer's")
    for name in choices:
        print_row(name, f"{results[name][0]:.2f}", f"{results[name][1] / results[PEER][1]:.1f}")
    print(f"{PEER} took {results[PEER][1]:.2f} s\n", flush=True)


def run_monarch(options):
    file = loadmat(options.data / "matrices/monarch_32x32_rate10.mat")
    compare_with_peer(
        options, select_methods(*REVIEW), [file["x_org"].astype(float)], file["Phi"], 10, "F"
    )


def print_scores(options, choices, images, percent):
    op = partial(sq.BlockMatrix, matrix=load_fixed_matrix(options.data, percent))
    print_header("Method", f"dB at {percent}%")
    for name, method in make_methods(choices, images, op).items():
        print_row(name, f"{np.mean([compute_psnr(method(image), image) for image in images]):.2f}")


def run_set11(options):
    choices = select_methods("linear", *REVIEW) | {
        "hsse, coupling=0": {"method": "hsse", "coupling": 0}
    }
    images = load_set(options.data, "test/set11")
    compare_with_peer(options, choices, images, load_fixed_matrix(options.data, 10), 10)
    print_scores(options, choices, images, 30)


def downsample(image):
    return image.reshape(len(image) // 2, 2, -1, 2, *image.shape[2:]).mean(axis=(1, 3))


def draw_image(options):
    image = downsample(data.camera())
    op = sq.BlockGaussian(image.shape, 0.1)
    shown = ["original", "linear", "mh", "alsb", "cs-gsr", "rrc", "lr-gsc", "hsse"]
    montage = Image.new("L", (4 * 228 - 4, 2 * 248), 255)
    for index, method in enumerate(shown):
        estimate = image if method == "original" else reconstruct(image, op, method)
        left, top = 228 * (index % 4), 248 * (index // 4)
        detail = np.uint8(np.rint(estimate[24:136, 66:178].clip(0, 255)))
        montage.paste(Image.fromarray(detail.repeat(2, axis=0).repeat(2, axis=1)), (left, top))
        label = method if estimate is image else f"{method}, {compute_psnr(estimate, image):.2f} dB"
        ImageDraw.Draw(montage).text((left + 2, top + 226), label, 0, font_size=15)
    montage.save(Path(__file__).parents[1] / "docs/images/review.png", optimize=True)


if __name__ == "__main__":
    parts = {"monarch": run_monarch, "set11": run_set11, "image": draw_image}
    parser = make_parser(__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument(
        "--cpu",
        dest="clock",
        action="store_const",
        const=time.process_time,
        default=time.perf_counter,
        help="count CPU time in place of wall time",
    )
    options = parser.parse_args()
    if options.part in ("monarch", "set11") and options.peers is None:
        parser.error(f"{options.part} needs --peers")
    parts[options.part](options)
