"""The default settings of `adaptive`, by effort, sampling rate and kind of image."""

from math import exp, hypot
from typing import Any

import numpy as np

from subnyq.priors.base import Conditions, Schedule
from subnyq.priors.nonlocal_base import VIDEO_SEARCH

type _GroupSize = tuple[int, int, int]  # patch, members and stride

# The groups of the even and of the odd iterations, and the search radius. The keys are 1 channel,
# 2 as in a complex image, and 3 or more.
_IMAGE_GROUPS: dict[int, dict[str, tuple[_GroupSize, _GroupSize | None, int]]] = {
    1: {
        "fast": ((6, 24, 7), None, 15),
        "balanced": ((8, 40, 8), (4, 20, 5), 23),
        "best": ((8, 56, 5), (4, 24, 3), 23),
    },
    2: {
        "fast": ((4, 32, 5), None, 15),
        "balanced": ((5, 40, 6), None, 23),
        "best": ((5, 48, 4), None, 23),
    },
    3: {
        "fast": ((4, 32, 6), None, 15),
        "balanced": ((4, 40, 5), None, 15),
        "best": ((4, 48, 3), None, 23),
    },
}
_VIDEO_GROUPS: dict[int, dict[str, tuple[_GroupSize, _GroupSize]]] = {
    1: {
        "fast": ((6, 48, 9), (5, 56, 9)),
        "balanced": ((7, 56, 8), (5, 56, 7)),
        "best": ((7, 56, 5), (5, 56, 5)),
    },
    2: {
        "fast": ((4, 48, 7), (4, 64, 8)),
        "balanced": ((5, 64, 7), (4, 72, 7)),
        "best": ((5, 64, 5), (4, 72, 5)),
    },
    3: {
        "fast": ((4, 48, 7), (3, 56, 6)),
        "balanced": ((4, 64, 6), (3, 64, 5)),
        "best": ((4, 64, 4), (3, 64, 4)),
    },
}
# Iterations, momentum, and the fraction of the iterations that is averaged.
_IMAGE_SCHEDULES = {"fast": (10, 0.5, 0.1), "balanced": (22, 0.4, 0.5), "best": (32, 0.3, 0.7)}
_VIDEO_SCHEDULES = {"fast": (20, 0.7, 0.1), "balanced": (48, 0.7, 0.3), "best": (64, 0.65, 0.3)}
_COMPLEX_VIDEO_ROUNDS = {"fast": 24, "balanced": 80, "best": 120}


def choose_settings(conditions: Conditions) -> dict[str, Any]:
    """Return the keyword arguments of `Adaptive`."""
    effort, key = conditions.effort, min(conditions.channels, 3)
    fine: _GroupSize | None
    if conditions.frame_count > 1:
        (patch, members, stride), fine = _VIDEO_GROUPS[key][effort]
        search = VIDEO_SEARCH
        pooling, tail, texture = 0.2, 0.05 + min(3 * conditions.noise, 0.1), 0.05
    else:
        (patch, members, stride), fine, reach = _IMAGE_GROUPS[key][effort]
        search = {"reach": reach}
        if fine is not None:  # more measurements resolve more components of large patches
            members += round(160 * np.clip(conditions.rate - 0.1, 0, 0.1))
        # At a higher rate, less of the error is texture that the estimate has missed.
        missed = exp(-_compute_equivalent_rate(conditions))
        pooling, tail, texture = 0.46 * missed**2.5, 0.2 * missed**3.5, 0.17 * missed**4
    if conditions.is_complex:
        pooling, tail, texture = 0.22, 0.08, 0.0
    return {
        "patch": patch,
        "members": members,
        "stride": stride,
        **search,
        "fine": fine,
        "pooling": round(pooling, 3),
        "tail": round(tail, 3),
        "texture": round(texture, 3),
    }


def choose_schedule(conditions: Conditions) -> Schedule:
    """Return the solver's settings."""
    rate = _compute_equivalent_rate(conditions)
    first, last = 0.27 * exp(-1.2 * rate), 0.07 * exp(-3.3 * rate)
    if conditions.frame_count > 1:
        rounds, momentum, average = _VIDEO_SCHEDULES[conditions.effort]
        if conditions.is_complex:
            rounds = _COMPLEX_VIDEO_ROUNDS[conditions.effort]
        # ADMM converges faster at a higher rate.
        rounds = round(rounds * np.interp(rate, (0.125, 0.25, 0.5), (1, 0.5, 0.35)))
        if conditions.noise and not conditions.is_complex:  # unmeasured low frequencies drift
            momentum = round(momentum * float(np.interp(rate, (0.125, 0.45), (1, 0))), 3)
        steps, memory = 3, 0.9
        if not conditions.is_complex:
            # At a sigma below the noise, the filter would retain isolated peaks of the noise.
            first = hypot(0.55 * first, 2 * conditions.noise)
            last = hypot(0.35 * last, 0.9 * conditions.noise)
    else:
        rounds, momentum, average = _IMAGE_SCHEDULES[conditions.effort]
        # Below 8% the groups are unreliable, and more iterations only add false detail.
        rounds = min(rounds, max(8, round(rounds * (0.4 + 7.5 * rate))))
        steps, memory = 2, 0.85
    if conditions.is_complex:  # the aliasing of a Cartesian scan persists from a low initial sigma
        first, last = 1.3 * first, 0.6 * last
        momentum = min(momentum, 0.4)
    return Schedule(
        rounds=rounds,
        steps=steps,
        first=round(first, 4),
        last=round(last, 4),
        memory=memory,
        momentum=momentum,
        average=average,
    )


def _compute_equivalent_rate(conditions: Conditions) -> float:
    """Return the rate of an equally difficult grayscale image; channels are correlated."""
    rate = min(conditions.rate, 1.0)
    return 1 - (1 - rate) ** (1 if conditions.channels == 1 else 2)
