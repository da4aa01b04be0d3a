"""A register of numbers at a time, for Numba: eight float64 with AVX-512, and otherwise four.

Left to itself LLVM unrolls a row's loop so far that rows of a few dozen entries run mostly in the scalar
remainder. Here the end of a row is masked off instead.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic, models, overload, register_model

# Numba keys its cache on the same features.
_FEATURES = cpu_target.target_context.codegen().magic_tuple()[2].split(",")
LANES = 8 if "+avx512f" in _FEATURES else 4
LINE = 8  # Of float64 in a line of the cache.
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_INDEX = ir.IntType(64)
_FAST = ("reassoc", "contract", "nsz")


class _Lanes(types.Type):
    def __init__(self, element: Any, count: int) -> None:
        super().__init__(f"Lanes{count}")
        self.vector = ir.VectorType(element, count)


_lanes = _Lanes(ir.DoubleType(), LANES)
_LANES_OF = {types.float64: _lanes, types.float32: _Lanes(ir.FloatType(), 2 * LANES)}
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.vector))


def _call(builder: Any, name: str, returns: Any, arguments: list[Any], **options: Any) -> Any:
    shape = ir.FunctionType(returns, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, shape, name), arguments, **options)


def _repeat(builder: Any, value: Any, count: int = LANES) -> Any:
    empty = ir.Constant(ir.VectorType(value.type, count), ir.Undefined)
    first = builder.insert_element(empty, value, cgutils.int32_t(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(cgutils.int32_t, count), None))


def _locate(context: Any, builder: Any, signature: Any, arguments: Any) -> tuple[Any, Any, Any]:
    """The array, the position of each lane in it, and which of those are within it."""
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    steps = ir.Constant(ir.VectorType(_INDEX, LANES), list(range(LANES)))
    positions = builder.add(_repeat(builder, arguments[1]), steps)
    length = builder.extract_value(array.shape, 0)
    return array, positions, builder.icmp_signed("<", positions, _repeat(builder, length))


@intrinsic
def load(_context: Any, array: Any, start: Any) -> Any:
    """array[start : start + LANES] as float64, with zeros past the end."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data, positions, inside = _locate(context, builder, signature, arguments)
        stored = ir.VectorType(context.get_data_type(array.dtype), LANES)
        is_float = isinstance(array.dtype, types.Float)
        suffix = f"v{LANES}{'f' if is_float else 'i'}{8 * context.get_abi_sizeof(stored.element)}"
        if array.layout == "A":
            offsets = builder.mul(positions, _repeat(builder, builder.extract_value(data.strides, 0)))
            addresses = builder.add(_repeat(builder, builder.ptrtoint(data.data, _INDEX)), offsets)
            source = builder.inttoptr(addresses, ir.VectorType(data.data.type, LANES))
            name = f"llvm.masked.gather.{suffix}.v{LANES}p0"
        else:
            source, name = builder.gep(data.data, [arguments[1]]), f"llvm.masked.load.{suffix}.p0"
        values = _call(builder, name, stored, [source, cgutils.int32_t(1), inside, ir.Constant(stored, None)])
        if is_float:
            return values if stored == _VECTOR else builder.fpext(values, _VECTOR)
        return (builder.sitofp if getattr(array.dtype, "signed", False) else builder.uitofp)(values, _VECTOR)

    return _lanes(array, types.int64), generate


@intrinsic
def store(_context: Any, array: Any, start: Any, values: Any) -> Any:
    """Write to as much of array[start : start + LANES] as there is. The array is contiguous and of floats."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data, _, inside = _locate(context, builder, signature, arguments)
        stored = ir.VectorType(context.get_data_type(array.dtype), LANES)
        rounded = arguments[2] if stored == _VECTOR else builder.fptrunc(arguments[2], stored)
        operands = [rounded, builder.gep(data.data, [arguments[1]]), cgutils.int32_t(1), inside]
        # Before AVX-512, a masked store takes AMD's processors dozens of cycles.
        whole = builder.extract_element(inside, cgutils.int32_t(LANES - 1))
        with builder.if_else(whole if LANES < 8 else cgutils.false_bit) as (plain, masked):
            with plain:
                builder.store(rounded, builder.bitcast(operands[1], stored.as_pointer()), align=4)
            with masked:
                name = f"llvm.masked.store.v{LANES}f{array.dtype.bitwidth}.p0"
                _call(builder, name, ir.VoidType(), operands)
        return context.get_dummy_value()

    return types.void(array, types.int64, values), generate


@intrinsic
def repeat(_context: Any, value: Any) -> Any:
    return _lanes(types.float64), lambda context, builder, signature, arguments: _repeat(
        builder, arguments[0]
    )


@intrinsic
def load_own(_context: Any, array: Any, start: Any) -> Any:
    """A whole register of a contiguous array, in its own precision. The array must be long enough."""
    kind = _LANES_OF[array.dtype]

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.gep(context.make_array(array)(context, builder, arguments[0]).data, [arguments[1]])
        return builder.load(builder.bitcast(first, kind.vector.as_pointer()), align=4)

    return kind(array, types.int64), generate


@intrinsic
def repeat_own(_context: Any, value: Any) -> Any:
    """`repeat`, in the value's own precision."""
    kind = _LANES_OF[value]
    return kind(value), lambda context, builder, _, arguments: _repeat(
        builder, arguments[0], kind.vector.count
    )


@intrinsic
def add_to(_context: Any, array: Any, start: Any, values: Any) -> Any:
    """Add a whole register of either precision to a contiguous float64 array that is long enough."""
    wide = ir.VectorType(ir.DoubleType(), values.vector.count)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.gep(context.make_array(array)(context, builder, arguments[0]).data, [arguments[1]])
        target = builder.bitcast(first, wide.as_pointer())
        added = arguments[2] if values == _lanes else builder.fpext(arguments[2], wide)
        builder.store(builder.fadd(builder.load(target, align=8), added), target, align=8)
        return context.get_dummy_value()

    return types.void(array, types.int64, values), generate


@intrinsic
def total(_context: Any, values: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        operands = [_VECTOR.element(0.0), arguments[0]]
        return _call(
            builder, f"llvm.vector.reduce.fadd.v{LANES}f64", _VECTOR.element, operands, fastmath=_FAST
        )

    return types.float64(values), generate


@intrinsic
def larger(_context: Any, left: Any, right: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *arguments), *arguments)

    return _lanes(left, right), generate


@intrinsic
def largest(_context: Any, values: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        name = f"llvm.vector.reduce.fmax.v{LANES}f64"
        return _call(builder, name, _VECTOR.element, list(arguments), fastmath=("nnan",))

    return types.float64(values), generate


@intrinsic
def prefetch(_context: Any, array: Any, index: Any) -> Any:
    """Start loading array[index] into the cache. An index out of bounds is harmless."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        flags = [cgutils.int32_t(flag) for flag in (0, 3, 1)]  # Read, keep close, data cache.
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), [address, *flags])
        return context.get_dummy_value()

    return types.void(array, index), generate


@intrinsic
def polynomial(_context: Any, terms: Any, x: Any) -> Any:
    """Horner's rule written out, since a loop inside a loop keeps the outer one from being vectorised.

    The terms are a tuple of even length, highest power first. Taking them in pairs halves the wait.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def times_plus(left: Any, right: Any, added: Any) -> Any:
            return builder.fadd(builder.fmul(left, right, flags=("contract",)), added, flags=("contract",))

        odd, even, *rest = cgutils.unpack_tuple(builder, arguments[0])
        square = builder.fmul(arguments[1], arguments[1])
        for next_odd, next_even in zip(rest[::2], rest[1::2], strict=True):
            odd, even = times_plus(odd, square, next_odd), times_plus(even, square, next_even)
        return times_plus(odd, arguments[1], even)

    return types.float64(terms, types.float64), generate


def _define(instruction: str, *operators: Any) -> None:
    @intrinsic
    def apply(_context: Any, left: Any, right: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return getattr(builder, instruction)(*arguments, flags=("contract",))

        return left(left, right), generate

    def choose(left: Any, right: Any) -> Any:
        return (
            (lambda left, right: apply(left, right)) if left == right and isinstance(left, _Lanes) else None
        )

    for function in operators:
        overload(function, jit_options={"forceinline": True}, strict=False)(choose)


_define("fadd", operator.add, operator.iadd)
_define("fsub", operator.sub)
_define("fmul", operator.mul)
