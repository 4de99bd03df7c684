"""An sRGB rendering of a spectral cube."""

import numpy as np

from subnyq._validation import Array
from subnyq.io.arrays import ArraySource, read_dense

# The CIE 1931 colour-matching functions X, Y and Z as sums of piecewise Gaussians: amplitude, mean,
# and standard deviation below and above it, in nm (Wyman, Sloan and Shirley, JCGT 2(2), 2013).
_LOBES = (
    ((1.056, 599.8, 37.9, 31.0), (0.362, 442.0, 16.0, 26.7), (-0.065, 501.1, 20.4, 26.2)),
    ((0.821, 568.8, 46.9, 40.5), (0.286, 530.9, 16.3, 31.1)),
    ((1.217, 437.0, 11.8, 36.0), (0.681, 459.0, 26.0, 13.8)),
)
_D65_WHITE = (0.95047, 1.0, 1.08883)
# The bands must have at least this sensitivity to each of X, Y and Z.
_MIN_SENSITIVITY = 0.1
_WHITE_QUANTILE = 0.999


def read_wavelengths(text: str, band_count: int) -> Array:
    """Parse `FIRST,LAST` for evenly spaced bands, one value for each band, or a file of them."""
    try:
        wavelengths = np.array(text.split(","), float)
    except ValueError:
        if not ArraySource.parse(text).file.is_file():
            raise ValueError(
                f"wavelengths must be FIRST,LAST in nm, one value for each band, or a file; "
                f"got {text!r}"
            ) from None
        wavelengths = np.ravel(read_dense(text)).astype(float)
    if wavelengths.size == 2:
        wavelengths = np.linspace(wavelengths[0], wavelengths[1], band_count)
    if wavelengths.size != band_count:
        raise ValueError(f"got {wavelengths.size} wavelengths for {band_count} bands")
    _compute_xyz_weights(wavelengths)  # fails now, not after the reconstruction
    return wavelengths


def render_srgb(cube: Array, wavelengths: Array) -> Array:
    """Render a cube in sRGB, with a flat spectrum as grey and its brightest pixels as white.

    Parameters
    ----------
    cube : ndarray of shape (..., bands)
        Radiance or reflectance, in any linear units.
    wavelengths : array_like of shape (bands,)
        In nm. They must include blue, green and red.

    Returns
    -------
    ndarray of shape (..., 3), uint8

    Examples
    --------
    >>> render_srgb(np.ones((1, 1, 28)), np.linspace(450, 650, 28)).tolist()
    [[[255, 255, 255]]]
    """
    from skimage.color import xyz2rgb  # slow to import

    xyz = cube @ _compute_xyz_weights(np.asarray(wavelengths, float)).astype(np.float32)
    white = float(np.quantile(xyz.max(axis=-1, initial=0), _WHITE_QUANTILE)) or 1.0
    return np.rint(255 * xyz2rgb(xyz / white * np.array(_D65_WHITE, np.float32))).astype(np.uint8)


def _compute_xyz_weights(wavelengths: Array) -> Array:
    """Return (bands, 3) weights for X, Y and Z; each column sums to 1."""
    steps = np.diff(wavelengths)
    if not ((steps > 0).all() or (steps < 0).all()) or not np.isfinite(wavelengths).all():
        raise ValueError("wavelengths must be finite, and strictly increasing or decreasing")
    weights = np.zeros((len(wavelengths), 3))
    for column, lobes in zip(weights.T, _LOBES, strict=True):
        for amplitude, mean, lower_width, upper_width in lobes:
            width = np.where(wavelengths < mean, lower_width, upper_width)
            column += amplitude * np.exp(-0.5 * ((wavelengths - mean) / width) ** 2)
    if weights.max(axis=0).min() < _MIN_SENSITIVITY:
        raise ValueError(
            "an sRGB preview needs blue, green and red bands, but the wavelengths are "
            f"{wavelengths.min():g} to {wavelengths.max():g} nm"
        )
    weights *= np.abs(np.gradient(wavelengths))[:, None]
    return weights / weights.sum(axis=0)
