"""SIMD vectors of float32 for numba, so that kernels do not depend on the auto-vectoriser.

Small matrices are processed SIMD_WIDTH at a time, one in each lane of a vector. Such a *batch* is
an array (rows, columns, SIMD_WIDTH), and a kernel on it reads like scalar code for one matrix.

Each intrinsic's Python body is its specification, and executes under NUMBA_DISABLE_JIT=1; the
function below it emits the same in LLVM's portable vector instructions. Vectors support + - * /.
Indices are not checked, and must not be negative.
"""

import operator
from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, codegen, config
from numba.core.typing.templates import AbstractTemplate, ConcreteTemplate, infer_global
from numba.extending import lower_builtin, models, register_model

from subnyq._validation import Array

type Vector = Any

_requested_features = config.CPU_FEATURES  # type: ignore[attr-defined]
_features = codegen.get_host_cpu_features() if _requested_features is None else _requested_features
SIMD_WIDTH = 16 if "+avx512f" in _features else 8
GATHER_WIDTH = 8  # adjacent values that `load_columns` and `add_columns` move at once
FIELD_BITS = 6

_FLOAT, _INT = ir.FloatType(), ir.IntType(32)
_FLOATS, _INTS = ir.VectorType(_FLOAT, SIMD_WIDTH), ir.VectorType(_INT, SIMD_WIDTH)
_GATHERED = ir.VectorType(_FLOAT, GATHER_WIDTH)


class _VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__(f"float32x{SIMD_WIDTH}")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _FLOATS)


_VECTOR = _VectorType()


class _Emitter:
    """One call being compiled: its arguments, and shorthands for LLVM's builder."""

    def __init__(self, context: Any, builder: Any, signature: Any, values: Any) -> None:
        self.context, self.builder = context, builder
        self.types, self.values = signature.args, values

    def cast(self, position: int, target_type: Any) -> Any:
        return self.context.cast(
            self.builder, self.values[position], self.types[position], target_type
        )

    def get_address(self, position: int, *indices: int) -> Any:
        """Return the address of an array argument's element; missing indices are 0."""
        value_type = self.types[position]
        array = self.context.make_array(value_type)(
            self.context, self.builder, self.values[position]
        )
        index = [self.cast(argument, types.intp) for argument in indices]
        index += [cgutils.intp_t(0)] * (value_type.ndim - len(index))
        return cgutils.get_item_pointer(self.context, self.builder, value_type, array, index)

    def load(self, address: Any, value_type: Any) -> Any:
        return self.builder.load(self.builder.bitcast(address, value_type.as_pointer()), align=4)

    def store(self, address: Any, value: Any) -> None:
        self.builder.store(value, self.builder.bitcast(address, value.type.as_pointer()), align=4)

    def shuffle(self, first: Any, second: Any, indices: Any) -> Any:
        mask = ir.Constant(ir.VectorType(_INT, len(indices)), list(indices))
        return self.builder.shuffle_vector(first, second, mask)

    def splat(self, scalar: Any) -> Any:
        empty = ir.Constant(ir.VectorType(scalar.type, SIMD_WIDTH), None)
        return self.shuffle(
            self.builder.insert_element(empty, scalar, _INT(0)), empty, [0] * SIMD_WIDTH
        )

    def call(self, name: str, return_type: Any, *arguments: Any) -> Any:
        value_type = ir.FunctionType(return_type, [argument.type for argument in arguments])
        function = cgutils.get_or_insert_function(self.builder.module, value_type, name)
        return self.builder.call(function, arguments)


def _implements(function: Any, return_type: Any) -> Callable[[Callable[[_Emitter], Any]], None]:
    """Register the decorated code as what `function` compiles to."""

    def register(emit: Callable[[_Emitter], Any]) -> None:
        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            value = emit(_Emitter(context, builder, signature, values))
            return context.get_dummy_value() if value is None else value

        class Template(AbstractTemplate):
            def generic(self, arguments: Any, keywords: Any) -> Any:
                return return_type(*arguments)

        infer_global(function)(Template)
        lower_builtin(function, types.VarArg(types.Any))(lower)

    return register


def _define_operator(instruction: str, *operations: Any) -> None:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return getattr(builder, instruction)(*values, flags=["contract"])

    for operation in operations:

        class Template(ConcreteTemplate):
            cases = (_VECTOR(*[_VECTOR] * (1 if instruction == "fneg" else 2)),)

        infer_global(operation)(Template)
        lower_builtin(operation, *Template.cases[0].args)(lower)


_define_operator("fadd", operator.add, operator.iadd)
_define_operator("fsub", operator.sub, operator.isub)
_define_operator("fmul", operator.mul, operator.imul)
_define_operator("fdiv", operator.truediv, operator.itruediv)
_define_operator("fneg", operator.neg)


def _view_lanes(array: Array, index: tuple[int, ...]) -> Array:
    *leading, first = index + (0,) * (array.ndim - len(index))
    assert min(index) >= 0
    return array[tuple(leading)][first : first + SIMD_WIDTH].reshape(SIMD_WIDTH)


def load(array: Array, *index: int) -> Vector:
    """Load SIMD_WIDTH values along the last axis, from `index`. A missing last index is 0."""
    return _view_lanes(array, index).copy()


@_implements(load, _VECTOR)
def _(call: _Emitter) -> Any:
    return call.load(call.get_address(0, *range(1, len(call.values))), _FLOATS)


def store(vector: Vector, array: Array, *index: int) -> None:
    _view_lanes(array, index)[:] = vector


@_implements(store, types.none)
def _(call: _Emitter) -> None:
    call.store(call.get_address(1, *range(2, len(call.values))), call.values[0])


def splat(value: float) -> Vector:
    return np.full(SIMD_WIDTH, value, np.float32)


@_implements(splat, _VECTOR)
def _(call: _Emitter) -> Any:
    return call.splat(call.cast(0, types.float32))


def sqrt(vector: Vector) -> Vector:
    return np.sqrt(vector)


@_implements(sqrt, _VECTOR)
def _(call: _Emitter) -> Any:
    return call.call(f"llvm.sqrt.v{SIMD_WIDTH}f32", _FLOATS, *call.values)


def where_less(a: Vector, b: Vector, if_true: Vector, if_false: Vector) -> Vector:
    return np.where(a < b, if_true, if_false)


@_implements(where_less, _VECTOR)
def _(call: _Emitter) -> Any:
    a, b, if_true, if_false = call.values
    return call.builder.select(call.builder.fcmp_ordered("<", a, b), if_true, if_false)


def make_keys(vector: Vector, first: int, tag_mask: int) -> Vector:
    """Return distinct sort keys: each magnitude with `first + lane` in the bits of `tag_mask`.

    Read as int32, which is how the functions below compare them, keys rank as their floats do.
    """
    bits = vector.view(np.int32) & (2**31 - 1 - int(tag_mask))
    return (bits | np.arange(first, first + SIMD_WIDTH, dtype=np.int32)).view(np.float32)


@_implements(make_keys, _VECTOR)
def _(call: _Emitter) -> Any:
    builder = call.builder
    mask = call.splat(builder.sub(_INT(2**31 - 1), call.cast(2, types.int32)))
    bits = builder.and_(builder.bitcast(call.values[0], _INTS), mask)
    tags = builder.add(call.splat(call.cast(1, types.int32)), _INTS(list(range(SIMD_WIDTH))))
    return builder.bitcast(builder.or_(bits, tags), _FLOATS)


def insert_field(word: Vector, index: int, vector: Vector) -> Vector:
    """Round `vector` into the empty signed FIELD_BITS field `index`, counted from the top bit."""
    bits = np.rint(vector).astype(np.int32).view(np.uint32) << 32 - FIELD_BITS
    return (word.view(np.uint32) | bits >> FIELD_BITS * index).view(np.float32)


def _emit_field_shift(call: _Emitter) -> Any:
    return call.splat(call.builder.mul(call.cast(1, types.int32), _INT(FIELD_BITS)))


@_implements(insert_field, _VECTOR)
def _(call: _Emitter) -> Any:
    builder = call.builder
    integers = builder.fptosi(
        call.call(f"llvm.rint.v{SIMD_WIDTH}f32", _FLOATS, call.values[2]), _INTS
    )
    bits = builder.lshr(builder.shl(integers, _INTS(32 - FIELD_BITS)), _emit_field_shift(call))
    return builder.bitcast(builder.or_(builder.bitcast(call.values[0], _INTS), bits), _FLOATS)


def extract_field(word: Vector, index: int) -> Vector:
    return (word.view(np.int32) << FIELD_BITS * index >> 32 - FIELD_BITS).astype(np.float32)


@_implements(extract_field, _VECTOR)
def _(call: _Emitter) -> Any:
    builder = call.builder
    bits = builder.shl(builder.bitcast(call.values[0], _INTS), _emit_field_shift(call))
    return builder.sitofp(builder.ashr(bits, _INTS(32 - FIELD_BITS)), _FLOATS)


def count_below(keys: Vector, limit: int) -> int:
    return int(np.count_nonzero(keys.view(np.int32) < limit))


def _emit_below(call: _Emitter) -> tuple[Any, Any]:
    """Return the mask of keys below the limit, and its count."""
    builder, bits = call.builder, ir.IntType(SIMD_WIDTH)
    keys, limit = builder.bitcast(call.values[0], _INTS), call.splat(call.cast(1, types.int32))
    mask = builder.icmp_signed("<", keys, limit)
    return mask, builder.ctpop(builder.zext(builder.bitcast(mask, bits), cgutils.intp_t))


@_implements(count_below, types.intp)
def _(call: _Emitter) -> Any:
    return _emit_below(call)[1]


def append_below(keys: Vector, limit: int, array: Array, end: int) -> int:
    """Write the keys below `limit` to `array[end:]`, and return their count."""
    selected = keys[keys.view(np.int32) < limit]
    array[end : end + selected.size] = selected
    return selected.size


@_implements(append_below, types.intp)
def _(call: _Emitter) -> Any:
    mask, count = _emit_below(call)
    name = f"llvm.masked.compressstore.v{SIMD_WIDTH}f32"
    call.call(name, ir.VoidType(), call.values[0], call.get_address(2, 3), mask)
    return count


def load_columns(flat: Array, starts: Array, row: int, offset: int) -> tuple[Vector, ...]:
    """Load GATHER_WIDTH vectors; lane l of the k-th is `flat[starts[row, l] + offset + k]`."""
    return tuple(flat[starts[row] + offset + k] for k in range(GATHER_WIDTH))


def _emit_row_addresses(call: _Emitter) -> list[Any]:
    builder, base, starts = call.builder, call.get_address(0, 3), call.get_address(1, 2)
    offsets = [builder.load(builder.gep(starts, [_INT(lane)])) for lane in range(SIMD_WIDTH)]
    return [builder.gep(base, [offset]) for offset in offsets]


def _emit_transpose(call: _Emitter, vectors: list[Any]) -> list[Any]:
    """Transpose each square of GATHER_WIDTH lanes, by swapping blocks of growing size."""
    for span in (1, 2, 4):
        for k in (k for k in range(GATHER_WIDTH) if not k & span):
            pair = vectors[k], vectors[k + span]
            low = [SIMD_WIDTH + lane - span if lane & span else lane for lane in range(SIMD_WIDTH)]
            high = [SIMD_WIDTH + lane if lane & span else lane + span for lane in range(SIMD_WIDTH)]
            vectors[k], vectors[k + span] = call.shuffle(*pair, low), call.shuffle(*pair, high)
    return vectors


@_implements(load_columns, types.UniTuple(_VECTOR, GATHER_WIDTH))
def _(call: _Emitter) -> Any:
    rows = [call.load(address, _GATHERED) for address in _emit_row_addresses(call)]
    if SIMD_WIDTH > GATHER_WIDTH:
        rows = [
            call.shuffle(rows[k], rows[k + GATHER_WIDTH], range(SIMD_WIDTH))
            for k in range(GATHER_WIDTH)
        ]
    return cgutils.pack_array(call.builder, _emit_transpose(call, rows))


def add_columns(flat: Array, starts: Array, row: int, offset: int, columns: Any) -> None:
    """The adjoint of `load_columns`; the ranges may overlap."""
    for k, column in enumerate(columns):
        np.add.at(flat, starts[row] + offset + k, column)


@_implements(add_columns, types.none)
def _(call: _Emitter) -> None:
    vectors = _emit_transpose(call, cgutils.unpack_tuple(call.builder, call.values[4]))
    for lane, address in enumerate(_emit_row_addresses(call)):
        vector, first = vectors[lane % GATHER_WIDTH], lane - lane % GATHER_WIDTH
        values = call.shuffle(vector, vector, range(first, first + GATHER_WIDTH))
        call.store(address, call.builder.fadd(call.load(address, _GATHERED), values))


def allocate_batches(*shape: int) -> Array:
    """Return an empty float32 array of (*shape, SIMD_WIDTH), aligned to a cache line."""
    size = prod(shape) * SIMD_WIDTH
    buffer = np.empty(size + 16, np.float32)
    first = -buffer.ctypes.data % 64 // 4
    return buffer[first : first + size].reshape(*shape, SIMD_WIDTH)
