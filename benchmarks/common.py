"""Helpers for all benchmarks: arguments, test sets, the reference network and timing."""

import argparse
import sys
import time
from pathlib import Path

import numpy as np
from scipy.io import loadmat

import subnyq as sq
from subnyq.io.images import read_image


def make_parser(description):
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--data", type=Path, required=True, help="see docs/benchmarks.md")
    parser.add_argument("--peers", type=Path, help="the directory with ista_net_pp.py")
    return parser


def load_set(data, name, *, colour=False):
    """Return the images in `data/name` on 0..255. `colour` expands grey ones to 3 channels."""
    images = [read_image(path).astype(np.float32) for path in sorted((data / name).iterdir())]
    return [np.dstack([image] * 3) if colour and image.ndim == 2 else image for image in images]


def load_fixed_matrix(data, percent):
    return loadmat(data / f"matrices/phi_33x33/phi_0_{percent}_1089.mat")["phi"]


def load_peer(peers, matrix):
    """Return a function that measures an image and reconstructs it with ISTA-Net++."""
    sys.path.insert(0, str(peers))
    import ista_net_pp

    ista_net_pp.keep_freed_memory()
    return ista_net_pp.IstaNetPlusPlus(matrix).measure_and_reconstruct


def compute_psnr(estimate, truth):
    return sq.psnr(np.clip(estimate, 0, 255), truth)


def time_interleaved(methods, images, clock=time.perf_counter):
    """Return each method's mean PSNR and total seconds, warm, alternating on every image."""
    for method in methods.values():
        method(images[0])
    scores, seconds = ({name: [] for name in methods} for _ in range(2))
    for image in images:
        for name, method in methods.items():
            start = clock()
            estimate = method(image)
            seconds[name].append(clock() - start)
            scores[name].append(compute_psnr(estimate, image))
    return {name: (np.mean(scores[name]), sum(seconds[name])) for name in methods}


def print_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*cells):
    print_row(*cells)
    print("|" + "---|" * len(cells))
