"""Filtering a complex image with its smooth phase removed."""

import numpy as np

from subnyq._validation import Array
from subnyq.priors.base import Denoiser, IterationContext

_FILTER_SIZE = 7


def wrap_phase_correction(denoise: Denoiser, context: IterationContext) -> Denoiser:
    """Return `denoise` applied to the image rotated to be nearly real, if it is complex.

    Patches of similar magnitude then also have similar phase, which lowers a group's rank.
    """
    if not context.is_complex:
        return denoise
    phase = estimate_smooth_phase(context.estimate, context.frame_count)

    def denoise_corrected(image: Array) -> Array:
        denoised = denoise((image.view(np.complex64) * phase.conj()).view(np.float32))
        denoised.view(np.complex64)[...] *= phase
        return denoised

    return denoise_corrected


def estimate_smooth_phase(image: Array, frame_count: int = 1) -> Array:
    """Return a complex value of magnitude 1 for each pixel and complex channel."""
    from scipy import ndimage  # slow to import, and real images never need it

    blurred = image.reshape(frame_count, -1, *image.shape[1:])
    for _ in range(2):
        blurred = ndimage.uniform_filter(blurred, _FILTER_SIZE, axes=(1, 2))
    phase = np.sign(blurred.reshape(image.shape).view(np.complex64))
    phase[phase == 0] = 1
    return phase
