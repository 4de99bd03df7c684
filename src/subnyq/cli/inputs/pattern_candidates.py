"""The patterns that the options of `reconstruct` describe, followed by the common alternatives."""

from functools import cache, partial
from itertools import product
from math import prod
from typing import Any

from subnyq._options import format_flag
from subnyq._validation import Array
from subnyq.calibration.layouts import PatternCandidate
from subnyq.io.matrices import build_matrix_operator, has_full_rows, list_interpretations, take_rows
from subnyq.operators import Operator
from subnyq.operators.config import OperatorConfig
from subnyq.operators.hadamard import FITS
from subnyq.operators.hadamard_orderings import ORDERINGS
from subnyq.operators.patterns import Patterns

_ONE_BASED = "--row-indices counted from 1"


def describe_operator(op: Any, **attributes: Any) -> PatternCandidate:
    """Return the candidate for exactly the patterns of `op`."""
    if not hasattr(op, "take_first"):
        return PatternCandidate(lambda _: op, len(Patterns(op)), can_truncate=False, **attributes)
    block_count, count = op.out_shape[:2] if op.regions else (1, op.out_shape[0])
    return PatternCandidate(
        cache(lambda first_count: op if first_count == count else op.take_first(first_count)),
        count,
        block_count=block_count,
        phase_count=getattr(op, "phase_count", 1),
        **attributes,
    )


def list_candidates(
    config: OperatorConfig, shape: Any, rate: float | None
) -> list[PatternCandidate]:
    """Return the candidates for `config`, the stated or default one first."""
    config.check_rate(rate)
    if config.name == "matrix":
        return _list_matrices(config.settings, shape, rate)
    if config.name == "hadamard":
        return _list_hadamards(config, shape, rate)
    if config.name == "sinusoid":
        return _list_sinusoids(config, shape, rate)
    return [describe_operator(config.build_operator(shape, rate))]


def infer_candidates(
    config: OperatorConfig, shape: tuple[int, ...], value_count: int
) -> list[PatternCandidate]:
    """Return the candidates whose rate gives one frame of `value_count` readings, or pairs."""
    rates = [value_count // size / prod(shape) for size in (1, 2) if value_count % size == 0]
    operators = (config.build_operator(shape, rate) for rate in rates if rate <= 1)
    return [describe_operator(op) for op in operators if value_count in (op.count, 2 * op.count)]


def _describe_changes(stated: dict[str, Any], *parts: str, **changes: Any) -> dict[str, Any]:
    """Return the attributes of a candidate with `changes` to the options and other `parts`."""
    options = [f"{format_flag(name)} {value}" for name, value in changes.items()]
    return {
        "description": ", ".join(filter(None, [" ".join(options), *parts])),
        "is_contradiction": bool(changes.keys() & stated.keys()),
    }


def _list_index_bases(indices: Array | None) -> dict[str, Array | None]:
    return (
        {"": indices}
        if indices is None or indices.min() < 1
        else {"": indices, _ONE_BASED: indices - 1}
    )


def _list_hadamards(
    config: OperatorConfig, shape: tuple[int, ...], rate: float | None
) -> list[PatternCandidate]:
    """Where --fit is open, the candidates of both fits are described alike: see `RawInput`."""
    stated, candidates, errors = config.settings, [], []
    has_indices = "row_indices" in stated
    defaults = {"ordering": "natural" if has_indices else "zigzag", "order": "C", "fit": "stretch"}
    defaults |= {name: stated[name] for name in defaults if name in stated}
    has_two_fits = (
        any(length & (length - 1) for length in shape[:2]) and stated.get("fit") != "stretch"
    )
    fits = dict.fromkeys([defaults["fit"], *(FITS if has_two_fits else ())])
    orders = dict.fromkeys([defaults["order"], *("CF" if shape[0] != shape[1] else ())])
    orderings = dict.fromkeys([defaults["ordering"], *ORDERINGS])
    for (base, indices), fit in product(_list_index_bases(stated.get("row_indices")).items(), fits):
        settings: dict[str, Any] = defaults | {"row_indices": indices, "fit": fit}
        try:
            op: Any = OperatorConfig("hadamard", **settings).build_operator(shape, rate)
        except ValueError as error:  # the indices may be valid if they are counted from 1
            errors.append(error)
            continue
        for ordering, order in product(orderings, orders):
            options = {"ordering": ordering, "order": order, "fit": stated.get("fit") and fit}
            changes = {
                name: value
                for name, value in options.items()
                if value not in (None, defaults[name])
            }
            candidate = describe_operator(
                op,
                is_count_fixed=rate is not None or has_indices,
                can_repeat=ordering == "natural",
                **_describe_changes(stated, base, **changes),
            )
            if changes:
                candidate.build = cache(partial(op.take_first, **changes))
            candidates.append(candidate)
    if not candidates:
        raise errors[0]
    return candidates


def _list_sinusoids(
    config: OperatorConfig, shape: tuple[int, ...], rate: float | None
) -> list[PatternCandidate]:
    stated = config.settings
    is_count_fixed = rate is not None or "frequencies" in stated
    op: Any = config.build_operator(shape, rate)
    changes = {"phase_count": 3 if op.phase_count == 4 else 4}
    other = OperatorConfig("sinusoid", **stated | changes).build_operator(shape, rate)
    return [
        describe_operator(op, is_count_fixed=is_count_fixed),
        describe_operator(
            other, is_count_fixed=is_count_fixed, **_describe_changes(stated, **changes)
        ),
    ]


def _list_matrices(
    stated: dict[str, Any], shape: Any, rate: float | None
) -> list[PatternCandidate]:
    if "matrix" not in stated:
        raise ValueError("the operator 'matrix' needs --matrix")
    default_order, candidates, errors = stated.get("order", "C"), [], []
    for order in dict.fromkeys([default_order, "C", "F"]):
        changes = {} if order == default_order else {"order": order}
        for (index, (rows, image_shape)), (base, indices) in product(
            enumerate(list_interpretations(stated["matrix"], shape, order)),
            _list_index_bases(stated.get("row_indices")).items(),
        ):
            is_blockwise = not has_full_rows(rows, image_shape)  # `RawInput` checks their order
            if changes and (is_blockwise or image_shape[0] == image_shape[1]):
                continue
            first_rows = None if rate is None else range(max(1, round(rate * rows.shape[1])))
            try:
                selected = take_rows(rows, first_rows if indices is None else indices)
            except ValueError as error:  # another interpretation may have enough rows
                errors.append(error)
                continue
            transposed = "the matrix transposed" * (index > 0 and rows.shape[0] == rows.shape[1])
            candidate = PatternCandidate(
                cache(partial(_build_first_rows, selected, image_shape, order)),
                selected.shape[0],
                **_describe_changes(stated, base, transposed, **changes),
            )
            candidate.block_count = candidate.sample_operator.out_shape[0] if is_blockwise else 1
            candidates.append(candidate)
    if not candidates:
        raise errors[0]
    return candidates


def _build_first_rows(rows: Any, shape: tuple[int, ...], order: str, count: int) -> Operator:
    first_rows = take_rows(rows, range(count) if count < rows.shape[0] else None)
    return build_matrix_operator(first_rows, shape, order)
