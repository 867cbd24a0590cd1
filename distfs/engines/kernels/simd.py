"""A 64-byte vector type for numba kernels.

LLVM does not vectorise a loop that keeps its state in registers or exits early, as the kernels do. It
lowers these vectors to the processor's instruction set: AVX-512, AVX2 or NEON.

Operators are lanewise, as are `abs`, `minimum`, `maximum` and `where`. A scalar operand is broadcast to
every lane. A comparison returns a vector of booleans.
"""

import math
import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable
from numpy.typing import DTypeLike

from distfs.engines.kernels.alignment import CACHE_LINE_BYTES, align_to_cache_line

VECTOR_BITS = 512
LANES = VECTOR_BITS // 64  # in a vector of float64 or int64
INT32 = ir.IntType(32)
type Vec = Any  # the annotation of a vector in kernels
type Emitter = Callable[..., ir.Value]
intrinsic: Callable[[Any], Any] = extending.intrinsic  # callers pass no typing context


class Vector(types.Type):
    """The numba type of a vector with `lane_count` lanes of `dtype`."""

    def __init__(self, dtype: Any, lane_count: int | None = None) -> None:
        self.dtype = dtype
        self.lane_count = lane_count or VECTOR_BITS // dtype.bitwidth
        super().__init__(f"Vector({dtype}, {self.lane_count})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector_type: Vector) -> None:
        lane_type = manager.lookup(vector_type.dtype).get_value_type()
        super().__init__(manager, vector_type, ir.VectorType(lane_type, vector_type.lane_count))


def _broadcast_operand(
    context: Any, builder: Any, value: ir.Value, value_type: types.Type, vector_type: Vector
) -> ir.Value:
    """Return `value` if it is a vector, otherwise a `vector_type` with `value` in every lane."""
    if isinstance(value_type, Vector):
        return value
    zeros = ir.Constant(context.get_value_type(vector_type), None)
    scalar = context.cast(builder, value, value_type, vector_type.dtype)
    vector = builder.insert_element(zeros, scalar, INT32(0))
    shuffle_mask = ir.Constant(ir.VectorType(INT32, vector_type.lane_count), None)
    return builder.shuffle_vector(vector, zeros, shuffle_mask)


def _make_llvm_emitter(name: str, is_reduction: bool = False) -> Emitter:
    """Return an emitter of calls to the LLVM vector intrinsic `name`."""

    def emit_call(builder: Any, *args: ir.Value) -> ir.Value:
        vector_type = args[0].type
        return_type = vector_type.element if is_reduction else vector_type
        signature = ir.FunctionType(return_type, [arg.type for arg in args])
        full_name = f"llvm.{name}.v{vector_type.count}{vector_type.element.intrinsic_name}"
        function = cgutils.get_or_insert_function(builder.module, signature, full_name)
        return builder.call(function, args, fastmath=("nnan", "nsz") if name.endswith("fmax") else ())

    return emit_call


def _find_vector_type(operand_types: tuple[types.Type, ...]) -> Any:
    """Return the first `Vector` in `operand_types`, or None."""
    return next((operand_type for operand_type in operand_types if isinstance(operand_type, Vector)), None)


def _register_lanewise_function(
    function: Any,
    arity: int,
    float_emitter: Emitter | None,
    int_emitter: Emitter | None,
    is_comparison: bool = False,
) -> Any:
    """Register the typing and lowering of `function` on vectors, and return `function`."""

    def infer_type(*operand_types: types.Type) -> Vector | None:
        vector_type = _find_vector_type(operand_types)
        return Vector(types.boolean, vector_type.lane_count) if vector_type and is_comparison else vector_type

    def generate_code(context: Any, builder: Any, signature: Any, args: list[ir.Value]) -> ir.Value:
        vector_type = _find_vector_type(signature.args)
        emitter = float_emitter if isinstance(vector_type.dtype, types.Float) else int_emitter
        assert emitter, f"{function.__name__} is not defined on {vector_type}"
        operands = [
            _broadcast_operand(context, builder, value, value_type, vector_type)
            for value, value_type in zip(args, signature.args, strict=True)
        ]
        return emitter(builder, *operands)

    # numba inspects the typer's signature, so each arity needs a separate one.
    typers = {
        1: lambda a: infer_type(a),
        2: lambda a, b: infer_type(a, b),
        3: lambda a, b, c: infer_type(a, b, c),
    }
    register_typer: Any = type_callable(function)
    register_typer(lambda context: typers[arity])
    for scalar_count in range(arity):
        leading_types = [types.Number] * scalar_count
        trailing_types = [types.Any] * (arity - scalar_count - 1)
        lower_builtin(function, *leading_types, Vector, *trailing_types)(generate_code)
    return function


def _define_lanewise_function(
    name: str, arity: int, float_emitter: Emitter | None, int_emitter: Emitter | None = None
) -> Any:
    """Return a new lanewise function called `name`, which only compiled code can call."""

    def reject_call(*operands: Vec) -> Vec:
        raise TypeError(f"{name} can be called only from compiled code")

    reject_call.__name__ = name
    reject_call.__qualname__ = name
    return _register_lanewise_function(reject_call, arity, float_emitter, int_emitter)


def _make_comparison_emitters(symbol: str) -> tuple[Emitter, Emitter]:
    """Return the float and the integer emitter of `x symbol y`."""
    return (
        lambda builder, x, y: builder.fcmp_ordered(symbol, x, y),
        lambda builder, x, y: builder.icmp_signed(symbol, x, y),
    )


def _make_select_emitters(symbol: str) -> list[Emitter]:
    """Return the float and the integer emitter of `x if x symbol y else y`."""
    return [
        lambda builder, x, y, compare=compare: builder.select(compare(builder, x, y), x, y)
        for compare in _make_comparison_emitters(symbol)
    ]


def _register_operators() -> None:
    """Register Python's arithmetic, bitwise and comparison operators on vectors."""
    builder = ir.IRBuilder
    for functions, float_emitter, int_emitter in [
        ((operator.add, operator.iadd), builder.fadd, builder.add),
        ((operator.sub, operator.isub), builder.fsub, builder.sub),
        ((operator.mul, operator.imul), builder.fmul, builder.mul),
        ((operator.truediv,), builder.fdiv, None),
        ((operator.and_,), None, builder.and_),
        ((operator.or_,), None, builder.or_),
        ((operator.lshift,), None, builder.shl),
        ((operator.rshift,), None, builder.ashr),
    ]:
        for function in functions:
            _register_lanewise_function(function, 2, float_emitter, int_emitter)
    comparisons = {"<": operator.lt, ">": operator.gt, "==": operator.eq, "!=": operator.ne}
    for symbol, comparison in comparisons.items():
        _register_lanewise_function(comparison, 2, *_make_comparison_emitters(symbol), is_comparison=True)
    _register_lanewise_function(abs, 1, _make_llvm_emitter("fabs"), None)


_register_operators()

minimum = _define_lanewise_function("minimum", 2, *_make_select_emitters("<"))
maximum = _define_lanewise_function("maximum", 2, *_make_select_emitters(">"))
sqrt = _define_lanewise_function("sqrt", 1, _make_llvm_emitter("sqrt"))
fma = _define_lanewise_function("fma", 3, _make_llvm_emitter("fmuladd"))  # a * b + c


@intrinsic
def splat(typing_context: Any, value: Any) -> Any:
    """Return a vector with `value` in every lane."""
    vector_type = Vector(types.unliteral(value))

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> ir.Value:
        return _broadcast_operand(context, builder, args[0], value, vector_type)

    return vector_type(value), generate_code


@intrinsic
def where(typing_context: Any, mask: Any, if_true: Any, if_false: Any) -> Any:
    """Return `if_true` in the lanes where `mask` is true, and `if_false` in the others."""
    vector_type = if_true if isinstance(if_true, Vector) else if_false

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> ir.Value:
        true_vector = _broadcast_operand(context, builder, args[1], if_true, vector_type)
        false_vector = _broadcast_operand(context, builder, args[2], if_false, vector_type)
        return builder.select(args[0], true_vector, false_vector)

    return vector_type(mask, if_true, if_false), generate_code


def _emit_vector_pointer(context: Any, builder: Any, signature: Any, args: Any) -> ir.Value:
    """Return a vector pointer to `array[index]`, where `args` starts with the array and the index."""
    array_type, index_type = signature.args[:2]
    if isinstance(index_type, types.Tuple | types.UniTuple):
        typed_indices = list(zip(cgutils.unpack_tuple(builder, args[1]), index_type.types, strict=True))
    else:
        typed_indices = [(args[1], index_type)]
    indices = [context.cast(builder, value, value_type, types.intp) for value, value_type in typed_indices]
    array = context.make_array(array_type)(context, builder, args[0])
    pointer = cgutils.get_item_pointer(context, builder, array_type, array, indices)
    return builder.bitcast(pointer, context.get_value_type(Vector(array_type.dtype)).as_pointer())


@intrinsic
def load(typing_context: Any, array: Any, index: Any) -> Any:
    """Return the vector that starts at `array[index]`.

    The last axis must be contiguous. There is no bounds check.
    """
    vector_type = Vector(array.dtype)

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> ir.Value:
        pointer = _emit_vector_pointer(context, builder, signature, args)
        return builder.load(pointer, align=1, typ=context.get_value_type(vector_type))

    return vector_type(array, index), generate_code


@intrinsic
def store(typing_context: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write `vector` to the elements that start at `array[index]`. The dtypes must be equal."""

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _emit_vector_pointer(context, builder, signature, args), align=1)

    return (types.void(array, index, vector), generate_code) if vector == Vector(array.dtype) else None


@intrinsic
def bitcast(typing_context: Any, vector: Any) -> Any:
    """Reinterpret a float `vector` as integers of the same width, or the reverse."""
    result_dtypes: dict[Any, Any] = {
        types.float64: types.int64,
        types.float32: types.int32,
        types.int64: types.float64,
        types.int32: types.float32,
    }
    result_type = Vector(result_dtypes[vector.dtype])

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> ir.Value:
        return builder.bitcast(args[0], context.get_value_type(result_type))

    return result_type(vector), generate_code


@intrinsic
def pack_mask(typing_context: Any, mask: Any) -> Any:
    """Return an integer whose bit i is set if lane i of `mask` is true."""

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> ir.Value:
        return builder.zext(builder.bitcast(args[0], ir.IntType(mask.lane_count)), ir.IntType(64))

    return types.int64(mask), generate_code


@intrinsic
def count_trailing_zeros(typing_context: Any, bits: Any) -> Any:
    """Return the index of the lowest set bit of `bits`, which must be nonzero."""
    return bits(bits), lambda context, builder, _, args: builder.cttz(args[0], cgutils.true_bit)


@intrinsic
def count_bits(typing_context: Any, bits: Any) -> Any:
    """Return the number of set bits in `bits`."""
    return bits(bits), lambda context, builder, _, args: builder.ctpop(args[0])


@intrinsic
def reduce_max(typing_context: Any, vector: Any) -> Any:
    """Return the maximum of the lanes of `vector`, which must not contain NaN."""
    operation = "fmax" if isinstance(vector.dtype, types.Float) else "smax"
    emitter = _make_llvm_emitter(f"vector.reduce.{operation}", is_reduction=True)
    return vector.dtype(vector), lambda context, builder, _, args: emitter(builder, args[0])


@intrinsic
def reduce_min(typing_context: Any, vector: Any) -> Any:
    """Return the minimum of the lanes of an integer `vector`."""
    emitter = _make_llvm_emitter("vector.reduce.smin", is_reduction=True)
    return vector.dtype(vector), lambda context, builder, _, args: emitter(builder, args[0])


@intrinsic
def permute(typing_context: Any, vector: Any, indices: Any) -> Any:
    """Return `vector[indices]`."""

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> ir.Value:
        permuted_vector = args[0]
        for lane in map(INT32, range(vector.lane_count)):
            element = builder.extract_element(args[0], builder.extract_element(args[1], lane))
            permuted_vector = builder.insert_element(permuted_vector, element, lane)
        return permuted_vector

    return vector(vector, indices), generate_code


@intrinsic
def reduce_sum(typing_context: Any, vector: Any) -> Any:
    """Return the sum of the lanes of a float `vector`, added in lane order."""

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> ir.Value:
        elements = [builder.extract_element(args[0], INT32(lane)) for lane in range(vector.lane_count)]
        return reduce(builder.fadd, elements)

    return vector.dtype(vector), generate_code


def make_aligned_array(shape: tuple[int, ...], dtype: DTypeLike = np.float64) -> np.ndarray:
    """Return zeros of `shape` and `dtype` that start on a cache line.

    A vector load that spans two cache lines has twice the latency.
    """
    byte_count = math.prod(shape) * np.dtype(dtype).itemsize
    buffer = np.zeros(byte_count + CACHE_LINE_BYTES, np.uint8)
    aligned_buffer = align_to_cache_line.py_func(buffer)  # type: ignore[attr-defined]  # avoids compilation
    return aligned_buffer.view(dtype).reshape(shape)
