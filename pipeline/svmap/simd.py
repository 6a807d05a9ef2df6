"""A 128-byte vector value for numba functions: 32 lanes of float32, or 16 of float64.

Loops written with it keep their accumulators in registers, which numba's own vectoriser does not
manage for nested loops. It is a generic LLVM vector, which the compiler splits into the registers
that the CPU has (four on AVX2, two on AVX-512, eight on Arm), so the code is the same for all.
Nothing is reassociated: rounding errors can be bounded, and a lane never affects its neighbours.

Scalars mix freely with vectors. Loads and stores take a flat index into a C-contiguous array and
check no bounds.

numba's cache does not see edits to this file; delete the `*.nbi` files after changing it.
"""

import math
import operator
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, models, overload, register_model

VECTOR_BYTES = 128
SINGLE_LANES = VECTOR_BYTES // 4
DOUBLE_LANES = VECTOR_BYTES // 8
# Whether there are 32 registers of 64 bytes. numba's cache keeps each CPU's code apart.
MANY_REGISTERS = "+avx512f" in (
    get_host_cpu_features() if numba.config.CPU_FEATURES is None else numba.config.CPU_FEATURES
)

# By item size. `exp2` is within EXP2_ERROR, relatively, of 2**max(x, EXP2_FLOOR). The floor keeps
# later products clear of subnormal numbers, which are very slow on some CPUs.
EXP2_DEGREE = {4: 5, 8: 8}
EXP2_ERROR = {4: 3e-7, 8: 2e-12}
EXP2_FLOOR = {4: -60.0, 8: -500.0}


def jit(function: Callable[..., Any]) -> Any:
    """Compile `function` on first use, without the GIL, and keep the machine code on disk.

    These functions allocate nothing, so they go without numba's atomic reference counts.
    """
    compiled = numba.njit(nogil=True, error_model="numpy", _nrt=False)(function)
    with suppress(RuntimeError):  # No cache folder is writable: each process compiles for itself.
        compiled.enable_caching()
    return compiled


def round_up(count: int, lanes: int) -> int:
    return -(-count // lanes) * lanes


def aligned(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """Return zeros that start on a cache line, so that no vector load straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + 64, np.uint8)
    skip = -raw.ctypes.data % 64
    return raw[skip : skip + size].view(dtype).reshape(shape)


class Vector(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        self.itemsize = dtype.bitwidth // 8
        self.count = VECTOR_BYTES // self.itemsize
        super().__init__(name=f"Vector({dtype})")

    @property
    def llvm(self) -> Any:
        return ir.VectorType(ir.FloatType() if self.itemsize == 4 else ir.DoubleType(), self.count)


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, vector.llvm)


def _constant(like: Any, values: Any) -> Any:
    return ir.Constant(like, np.broadcast_to(values, like.count).tolist())


def _shuffle(builder: Any, value: Any, lanes: Any) -> Any:
    order = ir.Constant(ir.VectorType(ir.IntType(32), len(lanes)), list(lanes))
    return builder.shuffle_vector(value, value, order)


def _as_vector(context: Any, builder: Any, value: Any, given: Any, vector: Vector) -> Any:
    if given == vector:
        return value
    scalar = context.cast(builder, value, given, vector.dtype)
    first = builder.insert_element(vector.llvm(ir.Undefined), scalar, ir.IntType(32)(0))
    return _shuffle(builder, first, [0] * vector.count)


def _lanewise(emit: Callable[..., Any], *operands: Any) -> Any:
    """Return the signature and code of `emit(builder, *values)`. A scalar fills every lane."""
    vectors = {operand for operand in operands if isinstance(operand, Vector)}
    if len(vectors) != 1:
        return None
    (vector,) = vectors

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, *(_as_vector(context, builder, *pair, vector) for pair in pairs))

    return vector(*operands), generate


def _call(name: str) -> Callable[..., Any]:
    def emit(builder: Any, *values: Any) -> Any:
        kind = values[0].type
        suffix = f"v{kind.count}f{8 * VECTOR_BYTES // kind.count}"
        declared = ir.FunctionType(kind, [kind] * len(values))
        function = cgutils.get_or_insert_function(builder.module, declared, f"llvm.{name}.{suffix}")
        return builder.call(function, values)

    return emit


def _if_greater(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), then, otherwise)


def _maximum(builder: Any, a: Any, b: Any) -> Any:
    return _if_greater(builder, a, b, a, b)


def _minimum(builder: Any, a: Any, b: Any) -> Any:
    return _if_greater(builder, b, a, a, b)


def _address(context: Any, builder: Any, signature: Any, values: Any, lanes: int) -> Any:
    """Point at that many items of the array `values[0]`, from the index `values[1]` on."""
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    items = ir.VectorType(context.get_data_type(signature.args[0].dtype), lanes)
    return builder.bitcast(builder.gep(data, [values[1]]), items.as_pointer())


def _load(array: Any, vector: Vector) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        items = builder.load(_address(context, builder, signature, values, vector.count), align=4)
        return builder.fpext(items, vector.llvm)

    return vector(array, types.intp), generate


@intrinsic
def lanes_of(_: Any, array: Any) -> Any:
    """Return the lane count for an array's precision, as a compile-time constant."""
    count = Vector(array.dtype).count
    return types.intp(array), lambda context, *_: context.get_constant(types.intp, count)


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    return _load(array, Vector(array.dtype))


@intrinsic
def load_widened(_: Any, array: Any, index: Any) -> Any:
    """Load a float64 vector from a float32 array."""
    return _load(array, Vector(types.float64))


@intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    """Store a vector, rounded to the array's precision, or a scalar in every lane."""
    vector = value if isinstance(value, Vector) else Vector(array.dtype)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        stored = _as_vector(context, builder, values[2], value, vector)
        address = _address(context, builder, signature, values, vector.count)
        builder.store(builder.fptrunc(stored, address.type.pointee), address, align=4)

    return types.none(array, types.intp, value), generate


@intrinsic
def splat(_: Any, like: Any, value: Any) -> Any:
    """Put `value` in every lane, in the precision of the array `like`."""
    vector = Vector(like.dtype)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _as_vector(context, builder, values[1], value, vector)

    return vector(like, value), generate


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """Compute a * b + c, fused where the CPU can."""
    return _lanewise(_call("fmuladd"), a, b, c)


@intrinsic
def sqrt(_: Any, a: Any) -> Any:
    return _lanewise(_call("sqrt"), a)


@intrinsic
def magnitude(_: Any, a: Any) -> Any:
    return _lanewise(_call("fabs"), a)


@intrinsic
def maximum(_: Any, a: Any, b: Any) -> Any:
    """Return the larger in each lane, and b where either is NaN, as `minimum` does."""
    return _lanewise(_maximum, a, b)


@intrinsic
def minimum(_: Any, a: Any, b: Any) -> Any:
    return _lanewise(_minimum, a, b)


@intrinsic
def if_greater(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """Choose `then` where a > b, and `otherwise` elsewhere, also where either is NaN."""
    return _lanewise(_if_greater, a, b, then, otherwise)


@intrinsic
def plus_lane(_: Any, a: Any) -> Any:
    """Add (0, 1, 2, ...) to a."""
    return _lanewise(lambda builder, v: builder.fadd(v, _constant(v.type, range(a.count))), a)


def _across_lanes(combine: Callable[..., Any], vector: Vector) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        (value,) = values
        while (half := value.type.count // 2) > 0:
            low, high = (_shuffle(builder, value, range(k, k + half)) for k in (0, half))
            value = combine(builder, low, high)
        return builder.extract_element(value, ir.IntType(32)(0))

    return vector.dtype(vector), generate


@intrinsic
def largest(_: Any, a: Any) -> Any:
    """Return the largest lane, as a scalar."""
    return _across_lanes(_maximum, a)


@intrinsic
def smallest(_: Any, a: Any) -> Any:
    return _across_lanes(_minimum, a)


@intrinsic
def total(_: Any, a: Any) -> Any:
    """Add up the lanes, to a scalar."""
    return _across_lanes(lambda builder, x, y: builder.fadd(x, y), a)


@intrinsic
def exp2(_: Any, a: Any) -> Any:
    """Compute 2**a for a below 127, as 2**round(a) times a polynomial in the remainder."""
    fraction_bits = np.finfo(f"f{a.itemsize}").nmant
    series = np.polynomial.Chebyshev.interpolate(np.exp2, EXP2_DEGREE[a.itemsize], (-0.5, 0.5))
    powers = series.convert(kind=np.polynomial.Polynomial).coef[::-1]

    def emit(builder: Any, x: Any) -> Any:
        floats, integers = x.type, ir.VectorType(ir.IntType(8 * a.itemsize), a.count)
        x = _maximum(builder, x, _constant(floats, EXP2_FLOOR[a.itemsize]))
        # Adding this constant pushes the fraction out, and leaves round(x) in the lowest bits.
        rounder = _constant(floats, 1.5 * 2.0**fraction_bits)
        rounded = builder.fadd(x, rounder)
        remainder = builder.fsub(x, builder.fsub(rounded, rounder))
        value = _constant(floats, powers[0])
        for coefficient in powers[1:]:
            value = _call("fmuladd")(builder, value, remainder, _constant(floats, coefficient))
        shift = _constant(integers, fraction_bits)
        exponent = builder.shl(builder.bitcast(rounded, integers), shift)
        return builder.bitcast(builder.add(builder.bitcast(value, integers), exponent), floats)

    return _lanewise(emit, a)


@jit
def power(base: Any, degree: int) -> Any:
    value = base
    for _ in range(degree - 1):
        value = value * base
    return value


def _define_operator(symbol: Any, instruction: str, on_bits: bool = False) -> None:
    def emit(builder: Any, x: Any, y: Any) -> Any:
        kind = ir.VectorType(ir.IntType(64), VECTOR_BYTES // 8) if on_bits else x.type
        found = getattr(builder, instruction)(builder.bitcast(x, kind), builder.bitcast(y, kind))
        return builder.bitcast(found, x.type)

    @intrinsic
    def apply(_: Any, a: Any, b: Any) -> Any:
        return _lanewise(emit, a, b)

    @overload(symbol)
    def _(a, b):  # type: ignore[no-untyped-def]  # numba wants the lambda's exact signature
        if isinstance(a, Vector) or isinstance(b, Vector):
            return lambda a, b: apply(a, b)


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")
_define_operator(operator.and_, "and_", on_bits=True)
_define_operator(operator.or_, "or_", on_bits=True)
_define_operator(operator.xor, "xor", on_bits=True)
