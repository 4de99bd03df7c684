"""Entries of the methods for video and spectral snapshots."""

from subnyq.registry.entry import Method

SNAPSHOT: dict[str, Method] = {
    "subspace": Method(
        "The filter of adaptive on a few spectral components, for images with many bands",
        "subnyq",
        "subnyq.solvers.subspace:solve",
        default_for=("spectral",),
    ),
    "gap-tv": Method(
        "Alternating projection with total variation; the baseline for snapshot cameras",
        "Yuan, ICIP 2016",
        "subnyq.solvers.gap_tv:solve",
    ),
}
