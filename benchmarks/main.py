"""PSNR and time of `adaptive` and `hybrid` beside ISTA-Net++, with no settings.

    python benchmarks/main.py --data DATA --peers PEERS [TABLE ...] [--rows 1 2]

T is the peer's time on the same images, in grayscale, interleaved with ours. Our time covers
measuring, calibration and the reconstruction. Operators are built beforehand, as is the peer's
network.
"""

from functools import cache, partial
from typing import NamedTuple

import numpy as np
from common import (
    load_fixed_matrix,
    load_peer,
    load_set,
    make_parser,
    print_header,
    print_row,
    time_interleaved,
)
from scipy.io import loadmat

import subnyq as sq
from subnyq.io.images import read_image, to_grayscale

# The images of `validation` that show mostly repeating architecture (model-labelled).
BUILDINGS = ("1044329", "1475938", "1531677", "1544947", "2079234", "3156482", "382297", "7062219")


class Row(NamedTuple):
    images: str
    operator: str
    percent: int = 10
    is_color: bool = False
    methods: tuple[str, ...] = ("adaptive", "hybrid")  # each is METHOD or METHOD EFFORT


TABLES = {
    "test": [
        Row("test/set11", "fixed matrix"),
        Row("test/set11", "fixed matrix", methods=("adaptive fast", "hybrid fast")),
        Row("test/set11", "fixed matrix", methods=("adaptive best", "hybrid best")),
        Row("test/set11", "fixed matrix", 30),
        Row("test/bsd68", "fixed matrix"),
        Row("test/set11", "Spectral"),
        Row("test/live1", "Spectral", is_color=True),
        Row("mri/brain50", "radial mask, real", 20),
    ],
    "buildings": [
        Row("buildings", "fixed matrix"),
        Row("buildings", "Spectral"),
        Row("buildings", "Hadamard"),
        Row("buildings", "PixelMask", 30),
        Row("buildings", "radial mask, real", 20),
    ],
    "default": [
        Row("validation", operator, methods=("adaptive", "hybrid fast"))
        for operator in ("fixed matrix", "Spectral")
    ],
}


def load_images(data, row):
    """Validation images are reduced to the central 256×256 pixels, in grayscale."""
    if row.images == "buildings":
        images = [read_image(data / f"validation/{name}.jpg") for name in BUILDINGS]
    elif row.images == "validation":
        images = load_set(data, row.images)
    else:
        return load_set(data, row.images, colour=row.is_color)
    return [to_grayscale(image.astype(np.float32))[128:384, 128:384] for image in images]


@cache
def build_operator(data, name, percent, shape):
    if name == "fixed matrix":
        return sq.BlockMatrix(shape, load_fixed_matrix(data, percent))
    if name == "PixelMask":
        return sq.PixelMask(np.random.default_rng(0).random(shape) < percent / 100)
    if name == "radial mask, real":
        mask = loadmat(data / f"mri/radial_masks/mask_{percent}.mat")["mask_matrix"]
        return sq.Fourier(np.fft.fftshift(mask), real=True)
    return getattr(sq, name)(shape, percent / 100)


def reconstruct_image(data, row, name, image):
    op = build_operator(data, row.operator, row.percent, image.shape)
    method, _, effort = name.partition(" ")
    return sq.reconstruct(op(image), op, method=method, effort=effort or "balanced").image


def measure_row(options, row):
    data = options.data
    images = load_images(data, row)[: options.count]
    names = [name for name in row.methods if options.method in (None, name.split()[0])]
    methods = {name: partial(reconstruct_image, data, row, name) for name in names}
    is_fixed = row.operator == "fixed matrix"
    if options.peers:
        peer = load_peer(options.peers, load_fixed_matrix(data, row.percent if is_fixed else 10))
        methods["ISTA-Net++"] = (
            (lambda image: np.dstack(3 * [peer(image.mean(2))])) if row.is_color else peer
        )
    for shape in {image.shape for image in images}:
        op = build_operator(data, row.operator, row.percent, shape)
        op.data_step(op(np.zeros(shape, np.float32)))
    results = time_interleaved(methods, images)
    for name, (psnr, seconds) in results.items():
        if name in names or is_fixed:
            ratio = f"{seconds / results['ISTA-Net++'][1]:.2f}" if options.peers else ""
            print_row(f"{row.images}, {row.operator}, {row.percent}%", name, f"{psnr:.2f}", ratio)


def main():
    parser = make_parser(__doc__)
    parser.add_argument("tables", nargs="*", choices=TABLES)
    parser.add_argument("--rows", type=int, nargs="+", help="only these, counted from 1")
    parser.add_argument("--method", help="only this method")
    parser.add_argument("--count", type=int, help="only the first COUNT images of each set")
    options = parser.parse_args()
    print_header("Work", "Method", "dB", "T")
    for table in options.tables or TABLES:
        for number, row in enumerate(TABLES[table], 1):
            if not options.rows or number in options.rows:
                measure_row(options, row)


if __name__ == "__main__":
    main()
