"""The default method on 12 megapixels, compared with the same content at 512×512.

    python benchmarks/large.py OPERATOR [--colour] [--copies ROWS COLUMNS]

The large image is 6×8 copies of one photograph, each randomly rotated and flipped, and tapered at
its border to avoid edges that the small image lacks. Each run is one process, so its peak memory
covers both measuring and reconstructing.
"""

import argparse
import resource
import time

import numpy as np
from common import compute_psnr, print_header, print_row
from skimage import data

import subnyq as sq


def time_reconstruction(operator_class, image):
    """Return the reconstruction and the seconds per pixel."""
    op = operator_class(image.shape, 0.1)
    y = op(image)
    start = time.perf_counter()
    estimate = sq.reconstruct(y, op).image
    return estimate, (time.perf_counter() - start) / np.prod(image.shape[:2])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("operator", choices=["Spectral", "BlockGaussian", "Hadamard"])
    parser.add_argument("--colour", action="store_true")
    parser.add_argument("--copies", type=int, nargs=2, default=(6, 8))
    options = parser.parse_args()
    operator_class, rng = getattr(sq, options.operator), np.random.default_rng(0)
    photograph = data.astronaut() if options.colour else data.astronaut()[..., 1]
    fade = np.minimum(1, np.minimum(np.arange(512), np.arange(512)[::-1]) / 24)
    photograph = (photograph.T * np.outer(fade, fade)).T.round().astype(np.uint8)

    def augment():
        return np.rot90(photograph[:: rng.choice([1, -1])], rng.integers(4))

    time_reconstruction(operator_class, photograph[:64, :64])
    small = [
        (image, *time_reconstruction(operator_class, image))
        for image in (augment() for _ in range(3))
    ]
    small_psnr = np.mean([compute_psnr(estimate, image) for image, estimate, _ in small])
    row_count, column_count = options.copies
    mosaic = np.vstack(
        [np.hstack([augment() for _ in range(column_count)]) for _ in range(row_count)]
    )
    estimate, seconds_per_pixel = time_reconstruction(operator_class, mosaic)
    gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    print_header("Image", "s", "Time a pixel, over 512×512", "GB", "dB", "dB at 512×512")
    print_row(
        f"{options.operator}, {'colour' if options.colour else 'grey'}",
        f"{seconds_per_pixel * np.prod(mosaic.shape[:2]):.0f}",
        f"{seconds_per_pixel / np.median([seconds for *_, seconds in small]):.2f}",
        f"{gigabytes:.2f}",
        f"{compute_psnr(estimate, mosaic):.2f}",
        f"{small_psnr:.2f}",
    )


if __name__ == "__main__":
    main()
