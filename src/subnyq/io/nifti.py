"""NIfTI-1 output, through nibabel."""

import gzip
import os
from importlib import import_module

import numpy as np

from subnyq._validation import Array
from subnyq.io.filesystem import PathLike, write_atomic
from subnyq.io.scan_layout import ScanLayout

NIFTI_SUFFIXES = (".nii", ".nii.gz")


def check_nifti_support() -> None:
    """Raise ModuleNotFoundError now, before any solving, if nibabel is not installed."""
    import_module("nibabel")


def write_nifti(
    path: PathLike, image: Array, layout: ScanLayout, *, overwrite: bool = False
) -> None:
    """Write `image` as float32, or its magnitude if it is complex.

    The header declares a unit only if `layout` has a voxel size, and an orientation only if it has
    an affine. A name that ends in .gz is compressed.
    """
    import nibabel

    values = np.abs(image) if np.iscomplexobj(image) else image
    volume = nibabel.Nifti1Image(layout.to_nifti_axes(values.astype(np.float32)), None)
    if layout.voxel_size is not None:
        volume.header.set_zooms((*layout.voxel_size, 1.0)[: volume.ndim])
        volume.header.set_xyzt_units("mm")
    if layout.affine is not None:
        volume.set_qform(layout.affine, code="scanner")
        volume.set_sform(layout.affine, code="scanner")
    content = volume.to_bytes()
    if os.fspath(path).lower().endswith(".gz"):
        content = gzip.compress(content, compresslevel=1, mtime=0)
    write_atomic(path, content, overwrite=overwrite)
