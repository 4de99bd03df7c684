"""What the user states about a scan."""

from dataclasses import dataclass

from subnyq.io.mri import axes


@dataclass(frozen=True, kw_only=True)
class ScanOptions:
    """The options of `subnyq reconstruct --kspace`, under the same names."""

    coil_axis: int | None = None
    slice_axis: int | None = None
    time_axis: int | None = None
    mask: str | None = None
    maps: str | None = None
    trajectory: str | None = None
    trajectory_unit: str | None = None
    shape: tuple[int, ...] | None = None
    noise_scan: str | None = None
    voxel_size: tuple[float, ...] | None = None
    recenter: bool = True

    @property
    def axes(self) -> dict[int, int | None]:
        """For BART's coil, slice and time axes, the axis of the file's array that was named."""
        named = (self.coil_axis, self.slice_axis, self.time_axis)
        return dict(zip(axes.AXIS_OPTIONS, named, strict=True))
