"""The library's check that measurements are laid out as their operator expects."""

from typing import Any

import numpy as np

from subnyq._validation import Array
from subnyq.calibration.block_order import describe_order, find_block_order, list_orders
from subnyq.calibration.layout_score import (
    SAMPLE_COUNT,
    LayoutModel,
    get_model,
    is_clearly_higher,
    is_much_rougher,
)
from subnyq.operators.base import Operator
from subnyq.operators.pattern_sample import PatternSample

# A small sample confirms most correct layouts cheaply; only a large one can lead to a warning.
_QUICK_SAMPLE_COUNT, _LARGE_SAMPLE_COUNT = 64, 640


def check_layout(y: Array, op: Operator) -> str | None:
    """Return a warning if another layout fits `y` clearly better, or if `y` shows no image."""
    if op.trained_model:  # the user has not laid out a learned matrix
        return None
    warning = _check_patterns(y, op)
    if warning is None and hasattr(op, "grid_shape"):
        blocks: Any = op
        orders = list_orders(blocks)
        if (order := find_block_order(y[None], blocks, orders)) != orders[0]:
            return _describe_mismatch(op, describe_order(order, blocks, "order={!r}"))
    return warning


def _describe_mismatch(op: Operator, layout: str | None) -> str:
    return f"y does not fit {op!r}: the measurements show an image with {layout}"


def _check_patterns(y: Array, op: Operator) -> str | None:
    for count in (_QUICK_SAMPLE_COUNT, SAMPLE_COUNT, _LARGE_SAMPLE_COUNT):
        if (sample := op.sample_patterns(count)) is None:
            return None
        model, values = get_model(sample), y.flat[sample.indices][None]
        evidence = model.measure_evidence(values)
        best_name, best_evidence, best_fit = None, evidence, (model, values)
        for name, other in op.get_layout_alternatives(count).items():
            fit = _get_shared_model(other, sample, model), y.flat[other.indices][None]
            other_evidence = fit[0].measure_evidence(fit[1])
            if other_evidence <= best_evidence or _beats_control(evidence, other, y[None]):
                continue
            if not is_much_rougher(
                fit[0].measure_fine_energy(fit[1]), model.measure_fine_energy(values)
            ):
                best_name, best_evidence, best_fit = name, other_evidence, fit
        is_beaten = is_clearly_higher(best_evidence, evidence)
        is_undecided = count == _QUICK_SAMPLE_COUNT and best_name is not None
        if not is_beaten and not is_undecided and model.has_image(values):
            return None
    if is_beaten and best_fit[0].has_image(best_fit[1], is_clear=True):
        return _describe_mismatch(op, best_name)
    if model.lacks_image(values):
        return (
            f"y shows no image under {op!r} or any other common layout; check that the patterns "
            "and the measurements belong together and are in the same order"
        )
    return None


def can_exclude_layout(frames: Array, op: Operator, name: str) -> bool:
    """Return whether `frames`, a stack of `y`, rule out the layout alternative `name` of `op`."""
    for count in (SAMPLE_COUNT, _LARGE_SAMPLE_COUNT):
        sample, other = op.sample_patterns(count), op.get_layout_alternatives(count).get(name)
        if sample is None or other is None:
            return True
        evidence = _measure_evidence(sample, frames)
        if is_clearly_higher(evidence, _measure_evidence(other, frames)):
            return True
        if _beats_control(evidence, other, frames):
            return True
    return False


def _beats_control(evidence: float, other: PatternSample, frames: Array) -> bool:
    control = other.control
    return control is not None and is_clearly_higher(evidence, _measure_evidence(control, frames))


def _measure_evidence(sample: PatternSample, frames: Array) -> float:
    return get_model(sample).measure_evidence(frames.reshape(len(frames), -1)[:, sample.indices])


def _get_shared_model(
    other: PatternSample, sample: PatternSample, model: LayoutModel
) -> LayoutModel:
    """Return the model of `other`, which is that of `sample` if only their indices differ."""
    is_same = all(map(np.array_equal, other.factors, sample.factors, strict=False))
    return model if is_same else get_model(other)
