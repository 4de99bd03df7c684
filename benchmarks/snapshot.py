"""Video and spectral snapshots, and joint reconstruction of a single-pixel video.

Prints the tables of docs/video-camera.md and docs/spectral-camera.md.
"""

import time
from functools import cache, partial

import numpy as np
from common import load_fixed_matrix, load_peer, make_parser, print_header, print_row
from scipy.io import loadmat

import subnyq as sq
from subnyq.io.arrays import read_dense

EFFORTS = ("fast", "balanced", "best")
# The published tables score all of Traffic and the first snapshot of Runner.
SNAPSHOT_COUNTS = {"traffic": 6, "runner": 1}


def compute_mean_psnr(estimate, truth, axis):
    """Return the mean PSNR of the frames or bands along `axis`."""
    pairs = zip(*(np.moveaxis(array, axis, 0) for array in (estimate, truth)), strict=True)
    return np.mean([sq.psnr(np.clip(image, 0, 255), reference) for image, reference in pairs])


def load_snapshots(data, name):
    """Return the operator, and the ground truth as (snapshots, frames, height, width)."""
    stored = loadmat(data / f"video/{name}.mat")
    op = sq.CACTI(np.moveaxis(stored["mask"], -1, 0))
    video = np.moveaxis(stored["orig"], -1, 0).astype(np.float32)
    return op, video.reshape(-1, *op.shape)[: SNAPSHOT_COUNTS[name]]


def load_cube(data, name):
    """Return the operator and a cube of 256×256×28."""
    cube = loadmat(data / f"spectral/cave_{name}.mat")["orig"][..., 3:]
    op = sq.CASSI(loadmat(data / "spectral/mask_sim.mat")["mask"], 28)
    return op, cube.reshape(256, 2, 256, 2, 28).mean((1, 3), dtype=np.float32)


def get_options(name):
    return {"effort": name} if name in EFFORTS else {"method": name}


def score_videos(arguments):
    print_header("Method", "File", "dB", "Each snapshot")
    for name in arguments.methods:
        for file_stem in arguments.files or SNAPSHOT_COUNTS:
            op, videos = load_snapshots(arguments.data, file_stem)
            videos = videos[: arguments.max_snapshots]
            results = (sq.reconstruct(op(video), op, **get_options(name)) for video in videos)
            scores = [
                compute_mean_psnr(r.image, v, 0) for r, v in zip(results, videos, strict=True)
            ]
            print_row(name, file_stem, f"{np.mean(scores):.2f}", np.round(scores, 2))


def score_cubes(arguments):
    print_header("Method", "File", "dB")
    for name in arguments.methods:
        for file_stem in arguments.files or ("toys", "feathers"):
            op, cube = load_cube(arguments.data, file_stem)
            image = sq.reconstruct(op(cube), op, **get_options(name)).image
            print_row(name, file_stem, f"{compute_mean_psnr(image, cube, 2):.2f}")


def measure_time(function):
    """Return wall and CPU seconds."""
    start = time.perf_counter(), time.process_time()
    function()
    return time.perf_counter() - start[0], time.process_time() - start[1]


def time_methods(arguments):
    cacti, [video] = load_snapshots(arguments.data, "runner")
    peer = load_peer(arguments.peers, load_fixed_matrix(arguments.data, 10))
    peer(video[0])
    peer_seconds, _ = measure_time(lambda: list(map(peer, video)))
    print_header("Camera", "Method", "Seconds", "CPU seconds", "T")
    for op, truth in ((cacti, video), load_cube(arguments.data, "toys")):
        y = op(truth)
        for name in arguments.methods:
            solve = partial(sq.reconstruct, y, op, **get_options(name))
            solve(rounds=2)
            seconds, cpu_seconds = measure_time(solve)
            ratio = seconds / peer_seconds * video.size / truth.size
            print_row(
                type(op).__name__, name, f"{seconds:.1f}", f"{cpu_seconds:.1f}", f"{ratio:.2f}"
            )


def compute_holdout_errors(y, rows, is_included):
    """Return the squared errors on the excluded readings, of separate frames and of joint ones."""
    make_operator = cache(lambda rows: sq.Hadamard((32, 32), ordering="walsh-2d", rows=rows))
    operators = [make_operator(tuple(rows[mask])) for mask in is_included]
    included = y[is_included].reshape(len(y), -1)
    if len(set(operators)) == 1:
        separate = sq.reconstruct_many(included, operators[0])
    else:
        separate = list(map(sq.reconstruct, included, operators, strict=True))
    noise = np.median([result.noise for result in separate])
    joint = sq.reconstruct(included, sq.FrameSequence(operators), noise=noise).image
    full = make_operator(tuple(rows))
    return [
        np.mean((np.stack(list(map(full, video))) - y)[~is_included] ** 2)
        for video in ([result.image for result in separate], joint)
    ]


def score_joint(arguments):
    """Predict 15% of each frame's readings from the others, for 3 random choices of them."""
    print_header("Capture", "Rows left out", "Separate", "Joint", "Change")
    for file in sorted((arguments.data / "real/mit_hadamard_video").glob("touch-hand*.mat")):
        y = read_dense(file).astype(np.float32)
        rows = np.arange(1024)
        rows = rows if y.shape[1] == 1024 else rows[rows // 32 + rows % 32 <= 30]
        for label, mask_count in (("The same in each frame", 1), ("Others in each frame", len(y))):
            errors = []
            for rng in map(np.random.default_rng, range(3)):
                masks = np.ones((mask_count, len(rows)), bool)
                masks[:, 1 : 1 + round(0.15 * len(rows))] = False
                masks[:, 1:] = rng.permuted(masks[:, 1:], axis=1)  # row 0, the mean, is retained
                errors.append(compute_holdout_errors(y, rows, np.broadcast_to(masks, y.shape)))
            separate, joint = np.sqrt(errors).mean(axis=0)
            change = f"{joint / separate - 1:+.1%}"
            print_row(file.stem[-4:], label, f"{separate:.3f}", f"{joint:.3f}", change)


if __name__ == "__main__":
    parts = {
        "video": score_videos,
        "spectral": score_cubes,
        "time": time_methods,
        "joint": score_joint,
    }
    parser = make_parser(__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--methods", nargs="+", default=["gap-tv", *EFFORTS], help="or efforts")
    parser.add_argument("--files", nargs="+")
    parser.add_argument("--max-snapshots", type=int)
    arguments = parser.parse_args()
    parts[arguments.part](arguments)
