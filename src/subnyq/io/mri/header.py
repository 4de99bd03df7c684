"""The encoding spaces of an ISMRMRD XML header, which fastMRI's files also hold."""

from dataclasses import dataclass
from xml.etree import ElementTree


@dataclass(frozen=True)
class Encoding:
    """One `<encoding>` element. Each tuple is (readout, phase encoding, partition).

    Attributes
    ----------
    encoded_size, recon_size : tuple of 3 ints
        The matrix sizes of `encodedSpace` and `reconSpace`.
    encoded_fov, recon_fov : tuple of 3 floats
        Their fields of view in mm, or 0 where the header has none.
    centers : tuple of 3 (int or None)
        The encoding counters of zero frequency. Each readout gives its own centre.
    trajectory, calibration_mode : str
    """

    encoded_size: tuple[int, ...]
    recon_size: tuple[int, ...]
    encoded_fov: tuple[float, ...]
    recon_fov: tuple[float, ...]
    centers: tuple[int | None, ...]
    trajectory: str
    calibration_mode: str

    @property
    def voxel_size(self) -> tuple[float, ...] | None:
        """In mm, or None if the header has no field of view."""
        sizes = [fov / size for fov, size in zip(self.recon_fov, self.recon_size, strict=True)]
        return (sizes[0], sizes[1], sizes[2] or 1.0) if all(sizes[:2]) else None

    @property
    def grid(self) -> tuple[int, ...]:
        """The number of voxels of the reconstruction space that span the encoded field of view."""
        sizes = zip(
            self.encoded_size, self.recon_size, self.encoded_fov, self.recon_fov, strict=True
        )
        return tuple(_compute_grid_size(*axis_sizes) for axis_sizes in sizes)


def parse_encodings(xml: str | bytes) -> list[Encoding]:
    """Return the header's encodings, in the order in which acquisitions refer to them.

    Only the elements in `Encoding` are read, so vendors' additions and older schemas do no harm.
    """
    try:
        return [
            _parse_encoding(element)
            for element in ElementTree.fromstring(xml).findall("{*}encoding")
        ]
    except (ElementTree.ParseError, ValueError) as error:
        raise ValueError(f"the ISMRMRD header is invalid: {error}") from None


def _parse_encoding(element: ElementTree.Element) -> Encoding:
    def get_text(*tags: str) -> str:
        return element.findtext("/".join(f"{{*}}{tag}" for tag in tags), "").strip()

    spaces = ("encodedSpace", "reconSpace")
    sizes = [tuple(int(get_text(s, "matrixSize", axis) or 0) for axis in "xyz") for s in spaces]
    fovs = [tuple(float(get_text(s, "fieldOfView_mm", a) or 0) for a in "xyz") for s in spaces]
    if min(*sizes[0][:2], *sizes[1][:2]) < 1:
        raise ValueError("encodedSpace and reconSpace need a matrixSize with positive x and y")
    centers = (get_text("encodingLimits", f"kspace_encoding_step_{i}", "center") for i in range(3))
    encoded_size, recon_size = ((x, y, max(z, 1)) for x, y, z in sizes)
    return Encoding(
        encoded_size,
        recon_size,
        fovs[0],
        fovs[1],
        tuple(int(center) if center else None for center in centers),
        get_text("trajectory").lower() or "cartesian",
        get_text("parallelImaging", "calibrationMode").lower(),
    )


def _compute_grid_size(encoded: int, recon: int, encoded_fov: float, recon_fov: float) -> int:
    if encoded == 1 or not (encoded_fov > 0 and recon_fov > 0):
        return encoded
    size = round(recon * encoded_fov / recon_fov)
    # Scanners round both matrix sizes, which explains a small difference.
    return encoded if abs(size - encoded) <= 0.01 * encoded + 1 and encoded >= recon else size
