"""A 4 x 4 matrix that numba keeps in SIMD registers, with `+`, `*`, `@`, `load`, `store`, `total`.

numba vectorises long loops only, and a 4 x 4 product has none. Here a matrix is one LLVM vector of
16 numbers in row-major order, which LLVM maps to whatever registers the processor has. Nothing in
this file is about autograd: `cpu.py` can be read without it.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

intrinsic: Any = extending.intrinsic  # Its own annotations miscount the caller's arguments.

_CELLS = [(row, column) for row in range(4) for column in range(4)]
_FUSE = ["contract"]


class Matrix(types.Type):
    def __init__(self, dtype: types.Float) -> None:
        self.dtype = dtype
        super().__init__(f"Matrix({dtype})")


@register_model(Matrix)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, matrix: Matrix) -> None:
        number = manager.lookup(matrix.dtype).get_value_type()
        super().__init__(manager, matrix, ir.VectorType(number, 16))


def _pick(builder: Any, vector: Any, positions: list[int]) -> Any:
    mask = ir.Constant(ir.VectorType(ir.IntType(32), len(positions)), positions)
    return builder.shuffle_vector(vector, vector, mask)


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    array_type, index_type = signature.args[:2]
    array = context.make_array(array_type)(context, builder, args[0])
    index = context.cast(builder, args[1], index_type, types.intp)
    first = builder.gep(array.data, [builder.mul(index, cgutils.intp_t(16))])
    return builder.bitcast(first, context.get_value_type(Matrix(array_type.dtype)).as_pointer())


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """Matrix number `index` of a contiguous `(..., 4, 4)` array, counting through all of `...`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args), align=1)

    return (Matrix(array.dtype)(array, index), generate) if array.layout == "C" else None


@intrinsic
def store(_: Any, array: Any, index: Any, matrix: Any) -> Any:
    """Write what `load` reads."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[2], _address(context, builder, signature, args), align=1)

    signature = types.none(array, index, Matrix(array.dtype))
    return (signature, generate) if array.layout == "C" else None


@intrinsic
def total(_: Any, matrix: Any) -> Any:
    """The sum of all 16 elements."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = args[0]
        for half in (8, 4, 2, 1):
            low, high = list(range(half)), list(range(half, 2 * half))
            vector = builder.fadd(_pick(builder, vector, low), _pick(builder, vector, high))
        return builder.extract_element(vector, cgutils.int32_t(0))

    return matrix.dtype(matrix), generate


@type_callable(operator.add)
@type_callable(operator.mul)
@type_callable(operator.matmul)
def _result_type(_: Any) -> Any:
    return lambda a, b: b if isinstance(b, Matrix) and a in (b, b.dtype) else None


@lower_builtin(operator.add, Matrix, Matrix)
def _add(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.fadd(*args, flags=_FUSE)


@lower_builtin(operator.mul, Matrix, Matrix)
def _multiply(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.fmul(*args, flags=_FUSE)


@lower_builtin(operator.mul, types.Float, Matrix)
def _scale(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    number, matrix = args
    first = builder.insert_element(matrix, number, cgutils.int32_t(0))
    return builder.fmul(_pick(builder, first, [0] * 16), matrix, flags=_FUSE)


@lower_builtin(operator.matmul, Matrix, Matrix)
def _product(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """The sum over k of `a[row, k] * b[k, column]`, for all 16 cells at once."""
    result = None
    for k in range(4):
        a = _pick(builder, args[0], [4 * row + k for row, _ in _CELLS])
        b = _pick(builder, args[1], [4 * k + column for _, column in _CELLS])
        term = builder.fmul(a, b, flags=_FUSE)
        result = term if result is None else builder.fadd(result, term, flags=_FUSE)
    return result
