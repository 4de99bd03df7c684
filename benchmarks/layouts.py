"""The layout check, and Hadamard patterns at sizes that are no power of two.

    python benchmarks/layouts.py --data DATA [sizes] [correct] [wrong] [time]

DATA holds test/set11, test/bsd68, matrices/ and real/, as docs/benchmarks.md describes.
"""

import time

import numpy as np
from common import compute_psnr, load_fixed_matrix, load_set, make_parser, print_header, print_row
from scipy.io import loadmat
from skimage.transform import resize

import subnyq as sq
from subnyq.calibration.layout_check import check_layout


def crop_center(image, shape):
    top, left = np.subtract(image.shape, shape) // 2
    return image[top : top + shape[0], left : left + shape[1]]


def make_binary_matrix(shape, rate, order="C"):
    size = np.prod(shape)
    patterns = np.random.default_rng(0).random((round(rate * size), size)) < 0.5
    return sq.Matrix(shape, patterns, order=order)


def compare_sizes(data):
    """Mean PSNR on the top left corner of Set11 at 80×80, with the noise level of 0 given."""
    images = [resize(image, (80, 80)) for image in load_set(data, "test/set11")]
    print_header("Rate", "64×64", "65×65", '65×65, `fit="crop"`')
    for rate in (0.1, 0.5):
        row = []
        for size, fit in ((64, "stretch"), (65, "stretch"), (65, "crop")):
            op, scores = sq.Hadamard((size, size), rate, fit=fit), []
            for image in images:
                result = sq.reconstruct(op(image[:size, :size]), op, noise=0, calibrate=False)
                scores.append(compute_psnr(result.image, image[:size, :size]))
            row.append(f"{np.mean(scores):.2f}")
        print_row(rate, *row)


def iterate_real_captures(data):
    directory = data / "real/rice_single_pixel"
    patterns = loadmat(directory / "Phi_64.mat")["Phi"][:1600]
    y = loadmat(directory / "Mug_64.mat")["y"][:1600, 0]
    yield "Rice", [(y, sq.Matrix((64, 64), patterns, order="F"))]
    rows = np.flatnonzero(np.add(*np.divmod(np.arange(1024), 32)) <= 30)
    for number, indices in ((2020, None), (1912, rows)):
        file = data / f"real/mit_hadamard_video/touch-hand32x32_22cm_20fps_{number}.mat"
        op = sq.Hadamard((32, 32), ordering="walsh-2d", rows=indices)
        yield f"MIT {number}, each frame", [(y[0], op) for y in loadmat(file)["measall"][0]]


def count_false_warnings(data):
    images = load_set(data, "test/set11") + load_set(data, "test/bsd68")
    cases = dict(iterate_real_captures(data))
    for percent in (1, 4, 10, 25):
        matrix = load_fixed_matrix(data, percent)
        operators = {shape: sq.BlockMatrix(shape, matrix) for shape in {x.shape for x in images}}
        cases[f"Fixed matrix, {percent}%"] = [
            (operators[x.shape](x), operators[x.shape]) for x in images
        ]
    operators = [sq.Hadamard(shape, 0.25) for shape in ((32, 32), (65, 65), (128, 128))]
    operators += [sq.Sinusoid((64, 64), 0.25), make_binary_matrix((48, 64), 0.25)]
    for op in operators:
        cases[repr(op)] = [(op(crop_center(image, op.shape)), op) for image in images]
    print_header("Correct layout", "Warnings", "Cases")
    for name, pairs in cases.items():
        print_row(name, sum(check_layout(y, op) is not None for y, op in pairs), len(pairs))


def count_detections(data):
    images = load_set(data, "test/bsd68")[::4]
    zigzag, blocks = (
        sq.Hadamard((64, 64), 0.25),
        sq.BlockMatrix((264, 264), load_fixed_matrix(data, 10)),
    )
    wide = sq.BlockMatrix((198, 297), blocks.matrix)
    cases = {
        "ordering='cake-cutting'": (sq.Hadamard((64, 64), 0.25, ordering="cake-cutting"), zigzag),
        "ordering='natural'": (sq.Hadamard((64, 64), 0.25, ordering="natural"), zigzag),
        "fit='crop'": (sq.Hadamard((48, 48), 0.25, fit="crop"), sq.Hadamard((48, 48), 0.25)),
        "order='F'": (make_binary_matrix((48, 64), 0.25, "F"), make_binary_matrix((48, 64), 0.25)),
        "order='C'": (wide, sq.BlockMatrix(wide.shape, wide.matrix, order="F")),
        "(rows, blocks)": (lambda image: blocks(image).T.reshape(blocks.out_shape), blocks),
    }
    print_header("The measurements need", "Named by the warning", "Cases")
    for expected, (measure, op) in cases.items():
        warnings = [check_layout(measure(resize(image, op.shape)), op) for image in images]
        print_row(expected, sum(expected in (text or "") for text in warnings), len(images))


def time_check(data):
    image, matrix = load_set(data, "test/set11")[0], load_fixed_matrix(data, 10)
    operators = [sq.Hadamard((32, 32), 0.25), make_binary_matrix((32, 32), 0.25)]
    operators += [sq.Sinusoid((32, 32), 0.25), sq.BlockMatrix((256, 256), matrix)]
    operators += [sq.Hadamard((3000, 4000), 0.1), sq.BlockMatrix((3000, 4000), matrix)]
    print_header("Operator", "First check, CPU ms", "Later checks, CPU ms")
    for op in operators:
        y, durations = op(resize(image, op.shape, order=1)), []
        for _ in range(2):
            start = time.process_time()
            check_layout(y, op)
            durations.append(f"{1e3 * (time.process_time() - start):.1f}")
        print_row(op, *durations)


if __name__ == "__main__":
    parts = {"sizes": compare_sizes, "correct": count_false_warnings}
    parts |= {"wrong": count_detections, "time": time_check}
    parser = make_parser(__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), metavar="|".join(parts))
    arguments = parser.parse_args()
    for name in arguments.parts:
        parts[name](arguments.data)
