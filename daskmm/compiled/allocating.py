"""NumPy as kernels see it: the same, but with new arrays written straight into the caller's code.

Numba compiles one to three functions for each kind of `numpy.zeros` and its like, and those took
an eighth of a first fit's wait.
"""

from types import ModuleType
from typing import Any

import numpy as np
from numba.core import cgutils, types
from numba.core.typing.npydecl import parse_dtype, parse_shape
from numba.extending import lower_builtin, type_callable
from numba.np.arrayobj import _empty_nd_impl, _parse_shape

numpy = ModuleType("numpy")
vars(numpy).update(__getattr__=lambda name: getattr(np, name))


def _array(shape: Any, dtype: Any, default: Any) -> Any:
    kind, ndim = default if dtype is None else parse_dtype(dtype), parse_shape(shape)
    return None if kind is None or ndim is None else types.Array(kind, ndim, "C")


def _plain(shape: Any, dtype: Any = None) -> Any:
    return _array(shape, dtype, types.float64)


def _full(shape: Any, fill_value: Any, dtype: Any = None) -> Any:
    return _array(shape, dtype, types.unliteral(fill_value))


def _define(name: str, constant: int | None = None) -> None:
    def stand_in() -> None:
        raise NotImplementedError

    def lowered(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind, shape = signature.return_type, (signature.args[0], arguments[0])
        array = _empty_nd_impl(context, builder, kind, _parse_shape(context, builder, *shape))
        if name == "full":
            value = context.cast(builder, arguments[1], signature.args[1], kind.dtype)
        elif constant is not None:
            value = context.get_constant_generic(builder, types.int8, constant)
            value = context.cast(builder, value, types.int8, kind.dtype)
        if name != "empty":
            with cgutils.for_range(builder, array.nitems) as loop:
                place = builder.gep(array.data, [loop.index])
                context.pack_value(builder, kind.dtype, value, place)
        return array._getvalue()

    type_callable(stand_in)(lambda _: _full if name == "full" else _plain)
    lower_builtin(stand_in, types.VarArg(types.Any))(lowered)
    setattr(numpy, name, stand_in)


_define("empty")
_define("zeros", 0)
_define("ones", 1)
_define("full")
