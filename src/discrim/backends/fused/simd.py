"""Explicit vectors for Numba, as LLVM vector types that LLVM lowers for any processor.

A vector may span several registers. Most functions take `like`, a vector whose length they copy.
Arrays are flat, and nothing here checks an index.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils, codegen, config
from numba.extending import intrinsic, models, overload, register_model

CPU_FEATURES = (
    codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
)
_AVX512 = "+avx512f" in CPU_FEATURES
REGISTER_BYTES = 64 if _AVX512 else 32 if "+avx" in CPU_FEATURES else 16
#: How many registers hold accumulators. AVX has 16 in all, and AVX-512 and NEON have 32. SSE has
#: only 16 and spills some, since fewer would make a tile narrower than a transposed square.
SUM_REGISTERS = 8 if REGISTER_BYTES == 32 else 16
_VNNI = "+avx512vnni" in CPU_FEATURES or "+avxvnni" in CPU_FEATURES
#: About how many times faster products are summed in int16 than in float32. VNNI multiplies and
#: adds in one step. AVX2 takes two, but has a spare unit to add on, which AVX-512 lacks.
INT16_SPEEDUP = 2.0 if _VNNI else 1.5 if "+avx2" in CPU_FEATURES and not _AVX512 else 1.0

_INT32 = ir.IntType(32)


class Vector(types.Type):  # type: ignore[misc]
    """The Numba type of `lanes` numbers of one dtype."""

    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype}, {lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def instruction(define: Callable[..., Any]) -> Any:
    """Make an intrinsic from a function of types that gives its signature and its emitter."""
    return intrinsic(prefer_literal=True)(define)


def _shuffle(builder: Any, first: Any, second: Any, picks: list[int]) -> Any:
    return builder.shuffle_vector(
        first, second, ir.Constant(ir.VectorType(_INT32, len(picks)), picks)
    )


def _broadcast(builder: Any, scalar: Any, count: int) -> Any:
    single = builder.insert_element(ir.VectorType(scalar.type, 1)(None), scalar, _INT32(0))
    return _shuffle(builder, single, single, [0] * count)


def _as_vector(context: Any, builder: Any, value: Any, kind: Any, like: Vector) -> Any:
    if isinstance(kind, Vector):
        return value
    return _broadcast(builder, context.cast(builder, value, kind, like.dtype), like.lanes)


def _address(context: Any, builder: Any, kind: Any, array: Any, at: Any) -> Any:
    return builder.gep(context.make_array(kind)(context, builder, array).data, [at])


def _suffix(vector: Any) -> str:
    return f"v{vector.count}{vector.element.intrinsic_name}"


def _call(builder: Any, name: str, result: Any, arguments: list[Any], **flags: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}")
    return builder.call(function, arguments, **flags)


def _math(name: str) -> Callable[..., Any]:
    return lambda builder, *v: _call(builder, f"{name}.{_suffix(v[0].type)}", v[0].type, list(v))


def _read(builder: Any, address: Any, vector: Any) -> Any:
    return builder.load(builder.bitcast(address, vector.as_pointer()), typ=vector, align=1)


def _write(builder: Any, address: Any, value: Any) -> None:
    builder.store(value, builder.bitcast(address, value.type.as_pointer()), align=1)


@instruction
def zeros(_: Any, array: Any, n_bytes: Any) -> Any:
    """A vector of `n_bytes`, a constant, in the array's dtype."""
    vector = Vector(array.dtype, n_bytes.literal_value * 8 // array.dtype.bitwidth)
    return vector(array, n_bytes), lambda context, *_: context.get_value_type(vector)(None)


@instruction
def lanes(_: Any, vector: Any) -> Any:
    """The length of a vector."""
    return types.intp(vector), lambda context, *_: context.get_constant(types.intp, vector.lanes)


@instruction
def splat(_: Any, value: Any, like: Any) -> Any:
    """A scalar, broadcast to every lane."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return _as_vector(context, builder, arguments[0], value, like)

    return like(value, like), emit


@instruction
def load(_: Any, array: Any, at: Any, like: Any) -> Any:
    """The values from `at` on."""
    vector = Vector(array.dtype, like.lanes)

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        address = _address(context, builder, array, *arguments[:2])
        return _read(builder, address, context.get_value_type(vector))

    return vector(array, types.intp, like), emit


def _masked(builder: Any, address: Any, count: Any, kind: Any) -> list[Any]:
    """The address, alignment and mask with which to reach the first `count` lanes."""
    numbers = ir.VectorType(_INT32, kind.count)(list(range(kind.count)))
    limit = _broadcast(builder, builder.trunc(count, _INT32), kind.count)
    mask = builder.icmp_signed("<", numbers, limit)
    return [builder.bitcast(address, kind.as_pointer()), _INT32(1), mask]


@instruction
def load_first(_: Any, array: Any, at: Any, count: Any, like: Any) -> Any:
    """The `count` values from `at` on, then zeros. No memory beyond them is touched."""
    vector = Vector(array.dtype, like.lanes)

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        kind = context.get_value_type(vector)
        address = _address(context, builder, array, *arguments[:2])
        operands = [*_masked(builder, address, arguments[2], kind), kind(None)]
        return _call(builder, f"masked.load.{_suffix(kind)}.p0", kind, operands)

    return vector(array, types.intp, types.intp, like), emit


@instruction
def store(_: Any, array: Any, at: Any, vector: Any) -> Any:
    """Write a vector of the array's dtype from `at` on."""
    assert array.dtype == vector.dtype

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        _write(builder, _address(context, builder, array, *arguments[:2]), arguments[2])

    return types.void(array, types.intp, vector), emit


@instruction
def store_first(_: Any, array: Any, at: Any, count: Any, vector: Any) -> Any:
    """Write the first `count` lanes of a vector from `at` on."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        address, value = _address(context, builder, array, *arguments[:2]), arguments[3]
        operands = [value, *_masked(builder, address, arguments[2], value.type)]
        _call(builder, f"masked.store.{_suffix(value.type)}.p0", ir.VoidType(), operands)

    return types.void(array, types.intp, types.intp, vector), emit


@instruction
def prefetch(_: Any, array: Any, at: Any) -> Any:
    """Prefetch a cache line. Any index is harmless."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        address = builder.bitcast(_address(context, builder, array, *arguments), cgutils.voidptr_t)
        _call(builder, "prefetch.p0", ir.VoidType(), [address, _INT32(0), _INT32(2), _INT32(1)])

    return types.void(array, types.intp), emit


@instruction
def convert(_: Any, vector: Any, array: Any) -> Any:
    """The vector in the array's dtype. One of the two is floating."""
    source, target = vector.dtype, array.dtype
    if isinstance(source, types.Integer):
        name = "sitofp" if source.signed else "uitofp"
    elif isinstance(target, types.Integer):
        name = "fptosi"
    else:
        name = "fpext" if source.bitwidth < target.bitwidth else "fptrunc"

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return getattr(builder, name)(arguments[0], context.get_value_type(signature.return_type))

    return Vector(target, vector.lanes)(vector, array), emit


@instruction
def total(_: Any, vector: Any) -> Any:
    """The sum of the lanes."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        value = arguments[0]
        while (half := value.type.count // 2) > 0:
            low, high = (list(range(start, start + half)) for start in (0, half))
            value = builder.fadd(*(_shuffle(builder, value, value, p) for p in (low, high)))
        return builder.extract_element(value, _INT32(0))

    return vector.dtype(vector), emit


def _lanewise(operation: Callable[..., Any], *kinds: Any) -> Any:
    """The signature and emitter of an operation on vectors, where scalars are broadcast."""
    like = next(kind for kind in kinds if isinstance(kind, Vector))

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        pairs = zip(arguments, kinds, strict=True)
        return operation(builder, *(_as_vector(context, builder, *pair, like) for pair in pairs))

    return like(*kinds), emit


@instruction
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a·b + c."""
    return _lanewise(_math("fmuladd"), a, b, c)


@instruction
def if_greater(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """`then` in the lanes where a > b, and `otherwise` in the rest, NaN among them."""

    def select(builder: Any, a: Any, b: Any, *choices: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", a, b), *choices)

    return _lanewise(select, a, b, then, otherwise)


@instruction
def as_exponent(_: Any, a: Any) -> Any:
    """The lanes whose exponent fields are the low bits of a's."""

    def shift(builder: Any, a: Any) -> Any:
        bits, mantissa = (64, 52) if isinstance(a.type.element, ir.DoubleType) else (32, 23)
        words = ir.VectorType(ir.IntType(bits), a.type.count)
        return builder.bitcast(builder.shl(builder.bitcast(a, words), words(mantissa)), a.type)

    return _lanewise(shift, a)


@instruction
def logarithm(_: Any, a: Any) -> Any:
    """ln a. It is computed lane by lane."""
    return _lanewise(_math("log"), a)


@instruction
def _absolute(_: Any, a: Any) -> Any:
    return _lanewise(_math("fabs"), a)


@overload(abs)  # type: ignore[untyped-decorator]
def _abs(a: Any) -> Any:
    def implementation(a: Any) -> Any:
        return _absolute(a)

    return implementation if isinstance(a, Vector) else None


def _define_operator(symbol: Any, operation: Callable[..., Any]) -> None:
    apply = instruction(lambda _, a, b: _lanewise(operation, a, b))

    def choose(a: Any, b: Any) -> Any:
        def implementation(a: Any, b: Any) -> Any:
            return apply(a, b)

        return implementation if isinstance(a, Vector) else None

    overload(symbol, jit_options={"forceinline": True})(choose)


_define_operator(operator.add, ir.IRBuilder.fadd)
_define_operator(operator.sub, ir.IRBuilder.fsub)
_define_operator(operator.mul, ir.IRBuilder.fmul)
_define_operator(operator.pow, _math("pow"))


@instruction
def panel(_: Any, array: Any, at: Any, count: Any, like: Any) -> Any:
    """`count` vectors, each a broadcast of one value from `at` on. `count` is a constant."""
    kind = types.UniTuple(like, count.literal_value)

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        values = _scalars(context, builder, array, arguments[0], arguments[1], kind.count)
        return context.make_tuple(
            builder, kind, [_broadcast(builder, v, like.lanes) for v in values]
        )

    return kind(array, types.intp, count, like), emit


def _scalars(context: Any, builder: Any, kind: Any, array: Any, at: Any, count: int) -> list[Any]:
    start = _address(context, builder, kind, array, at)
    return [builder.load(builder.gep(start, [_INT32(i)])) for i in range(count)]


@instruction
def round_pair(_: Any, a: Any, b: Any) -> Any:
    """Two vectors of float32, rounded to int16 and packed into the halves of int32 lanes."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        # Adding 1.5 · 2²³ leaves the nearest integer in the low bits.
        words, rounder = ir.VectorType(_INT32, a.lanes), arguments[0].type(1.5 * 2.0**23)
        low, high = (builder.bitcast(builder.fadd(v, rounder), words) for v in arguments)
        return builder.or_(builder.and_(low, words(0xFFFF)), builder.shl(high, words(16)))

    return Vector(types.int32, a.lanes)(a, b), emit


def _add_pair_products(builder: Any, a: Any, b: Any, sums: Any) -> Any:
    count = 2 * a.type.count
    halves, wide = ir.VectorType(ir.IntType(16), count), ir.VectorType(_INT32, count)
    products = builder.mul(*(builder.sext(builder.bitcast(v, halves), wide) for v in (a, b)))
    even, odd = (_shuffle(builder, products, products, list(range(i, count, 2))) for i in (0, 1))
    return builder.add(sums, builder.add(even, odd))


@instruction
def add_outer(_: Any, sums: Any, vector: Any, array: Any, at: Any) -> Any:
    """A panel plus an outer product: sums[i] + vector · array[at + i].

    An int32 stands for a pair of int16, and the product of two is that of the pairs, summed.
    """
    add_product = _add_pair_products if vector.dtype == types.int32 else _math("fmuladd")

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        factors = _scalars(context, builder, array, arguments[2], arguments[3], sums.count)
        updated = [
            add_product(builder, arguments[1], _broadcast(builder, factor, vector.lanes), old)
            for factor, old in zip(
                factors, cgutils.unpack_tuple(builder, arguments[0]), strict=True
            )
        ]
        return context.make_tuple(builder, sums, updated)

    return sums(sums, vector, array, types.intp), emit


SQUARE = 8


@instruction
def transpose_square(
    _: Any, source: Any, at: Any, step: Any, lines: Any, target: Any, to: Any, pitch: Any
) -> Any:
    """Transpose SQUARE × SQUARE values. Source rows from `lines` on repeat the last one."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        origin, at, step, lines, destination, to, pitch = arguments
        line = ir.VectorType(context.get_value_type(source.dtype), SQUARE)
        last = builder.sub(lines, at.type(1))
        rows = []
        for i in map(at.type, range(SQUARE)):
            index = builder.select(builder.icmp_signed("<", i, last), i, last)
            start = builder.add(at, builder.mul(index, step))
            rows.append(_read(builder, _address(context, builder, source, origin, start), line))
        # Swap the off-diagonal blocks of size 1, then 2, then 4.
        for size in (1, 2, 4):
            low = [j - size + SQUARE if j & size else j for j in range(SQUARE)]
            for i in (i for i in range(SQUARE) if not i & size):
                pair = rows[i], rows[i + size]
                rows[i] = _shuffle(builder, *pair, low)
                rows[i + size] = _shuffle(builder, *pair, [j + size for j in low])
        for i, row in enumerate(rows):
            start = builder.add(to, builder.mul(at.type(i), pitch))
            _write(builder, _address(context, builder, target, destination, start), row)

    index = types.intp
    return types.void(source, index, index, index, target, index, index), emit
