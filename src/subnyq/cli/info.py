"""subnyq info"""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from typer import Argument

from subnyq._errors import USER_ERRORS, format_error
from subnyq.cli.options import format_shape
from subnyq.cli.terminal import print_error, print_result
from subnyq.registry import choose_default_method

if TYPE_CHECKING:
    from subnyq.io.arrays import ArraySource

type _Properties = Iterator[tuple[str, Any]]


def info(
    files: Annotated[
        list[str],
        Argument(metavar="FILE...", help="Measurement files, images, arrays, tables or weights."),
    ],
) -> int:
    """Describe what files hold, as subnyq reads them."""
    from subnyq.io.arrays import ArraySource

    status = 0
    for source in map(ArraySource.parse, files):
        try:
            properties = list(_list_properties(source))
        except USER_ERRORS as error:
            print_error(format_error(error))
            status = 1
            continue
        print_result(str(source))
        width = max(len(name) for name, _ in properties)
        for name, value in properties:
            print_result(f"  {name.ljust(width)}  {value}")
    return status


def _list_properties(source: ArraySource) -> _Properties:
    from subnyq.io.arrays import list_variables, read_content
    from subnyq.io.images import IMAGE_SUFFIXES, read_image_file
    from subnyq.io.measurements import is_measurement_file
    from subnyq.io.text_tables import Table

    if source.suffix == ".safetensors":
        yield from _describe_weights(source)
    elif source.variable is None and source.suffix != ".cfl" and is_measurement_file(source.file):
        yield from _describe_measurements(source)
    elif source.variable is None and len(variables := list_variables(source) or {}) > 1:
        for name, variable in variables.items():
            kind = "complex" if variable.is_complex else "real"
            yield name, f"{format_shape(variable.shape) or 1}, {kind}"
    elif source.variable is None and source.suffix in IMAGE_SUFFIXES:
        image = read_image_file(source.file)
        if image.has_frames:
            yield "frames", len(image.pixels)
        yield from _describe_array(image.pixels)
        if image.peak is not None:
            yield "white", f"{image.peak:g}"
    elif isinstance(content := read_content(source), Table):
        yield "columns", content.format_names()
        yield from _describe_array(content.values)
    else:
        yield from _describe_array(content)


def _describe_measurements(source: ArraySource) -> _Properties:
    from subnyq.io.filesystem import wrap_read_errors
    from subnyq.io.measurements import VERSION, check_probe, read_measurements

    stored = read_measurements(source.file)
    op = stored.op
    with wrap_read_errors(source.file, "a measurement file"):
        check_probe(op, stored.probe)
    yield "format", f"subnyq measurements, version {VERSION}"
    yield "operator", type(op).__name__
    yield "shape", format_shape(op.shape) + (", complex" if op.complex_image else "")
    yield "readings", f"{op.count} ({stored.y.dtype})"
    yield "rate", f"{op.rate:.4g}"
    for name, value in op.get_arguments().items():
        if name not in ("shape", "rate") and value is not None:
            yield name, f"array of {format_shape(value.shape)}" if hasattr(value, "ndim") else value
    yield "source", stored.depth or "not an image"
    yield "noise", "not known" if stored.noise is None else f"{stored.noise:g}"
    yield "method", choose_default_method(op)


def _describe_array(array: Any) -> _Properties:
    yield "shape", format_shape(array.shape) + ("" if isinstance(array, np.ndarray) else ", sparse")
    yield "type", array.dtype.name
    name, values = ("magnitudes", abs(array)) if np.iscomplexobj(array) else ("values", array)
    low, high, mean = (float(value) for value in (values.min(), values.max(), values.mean()))
    yield name, f"{low:.9g} to {high:.9g}, mean {mean:.9g}"


def _describe_weights(source: ArraySource) -> _Properties:
    from subnyq.weights import load_weights

    weights = load_weights(source.file)
    yield "model", weights.model
    yield "parameters", sum(tensor.size for tensor in weights.tensors.values())
    yield from weights.settings.items()
    yield from weights.training.items()
