"""Calling a kernel, and compiling no more of it than the call needs."""

import gc
import logging
import multiprocessing
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, cached_property, wraps
from types import FunctionType
from typing import Any

import numpy as np
from llvmlite.binding import Linkage
from numba.core import types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher

from daskmm.compiled import ahead
from daskmm.compiled.caching import Cache, fingerprint_of, source_of

_LOGGER = logging.getLogger(__package__)
_ONCE = "Compiling daskmm's kernels for this machine. Later runs read them from a cache."
_EVERY_TIME = (
    "Compiling daskmm's kernels. No folder could hold them, so every run will do this. "
    "Set NUMBA_CACHE_DIR to a writable folder."
)
_OPTIONS = {"nopython": True, "nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


class Kernel(CPUDispatcher):
    """A cached function for Python to call. Other kernels call an `_Inner` of the same code."""

    def __init__(self, function: Callable[..., Any], fastmath: bool | set[str]) -> None:
        options = _OPTIONS | {"fastmath": fastmath}
        super().__init__(function, targetoptions=options, pipeline_class=_Compiler)
        self._source = source_of(function.__module__)  # Now, since an upgrade may replace it.

    def __reduce__(self) -> str:
        return str(self.py_func.__qualname__)

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        """Let Ctrl-C come out as itself.

        A signal's handler runs while Numba builds the result, and Numba goes on building, so that
        Python wraps what the handler raised in a SystemError for each further array.
        """
        try:
            return super().__call__(*arguments, **options)
        except SystemError as error:
            cause: BaseException = error
            while isinstance(cause, SystemError) and cause.__cause__:
                cause = cause.__cause__
            raise cause from None

    def _compilation_chain_init_hook(self) -> None:
        """Other packages' extensions are slow to load. Numba's compiler loads them in any case."""

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint_of(self.py_func, self._source)

    @cached_property
    def disk(self) -> Cache | None:
        """Looked for at the first call, since that tries to write in each folder."""
        try:
            self._cache = Cache(self.py_func, self.fingerprint)
        except RuntimeError:  # A read-only install and home.
            return None
        return self._cache

    @global_compiler_lock
    def compile(self, signature: Any) -> Any:
        ahead.note(self.py_func, signature)
        with _without_collecting():
            if self.disk and self.disk.holds(signature, self.targetctx):
                return super().compile(signature)
            _say_once(_ONCE if self.disk else _EVERY_TIME)
            if not self.disk:
                return super().compile(signature)
            with self.disk.turn(wait=not ahead.is_helper):
                ahead.start()
                return super().compile(signature)

    @cached_property
    def _inner(self) -> "_Inner":
        options = self.targetoptions | {"no_cpython_wrapper": True}
        return _Inner(self.py_func, targetoptions=options, pipeline_class=_Compiler)

    @property
    def _numba_type_(self) -> Any:
        return types.Dispatcher(self._inner)


class _Inner(CPUDispatcher):
    """It has no code to unpack Python's objects, and no further version for a constant argument."""

    def get_call_template(self, arguments: Any, options: Any) -> Any:
        return super().get_call_template(tuple(map(types.unliteral, arguments)), options)


class _Library(JITCodeLibrary):
    def add_ir_module(self, module: Any) -> None:
        """Unpacking the arguments is half of a kernel's code, and not worth optimising."""
        if module.name == "wrapper":
            for function in module.functions:
                if function.blocks and "cpython" in function.name:
                    function.attributes.add("noinline")
                    function.attributes.add("optnone")
        super().add_ir_module(module)

    def _finalize_final_module(self) -> None:
        """Keep to its own copies of the kernels that it calls.

        Or the linker would take any earlier copy, whose sums may be in another order, and results
        would depend on what a process had compiled before.
        """
        for function in self._final_module.functions:
            if function.linkage == Linkage.linkonce_odr:
                function.linkage = Linkage.internal
        super()._finalize_final_module()


class _Compiler(Compiler):
    def __init__(self, *arguments: Any) -> None:
        from daskmm.compiled import allocating  # Slow, so not for cached kernels.

        self._numpy = allocating.numpy
        super().__init__(*arguments)

    def compile_extra(self, function: Any) -> Any:
        numpy = self._numpy
        names = {name: numpy if own is np else own for name, own in function.__globals__.items()}
        rest = function.__name__, function.__defaults__, function.__closure__
        function = wraps(function)(FunctionType(function.__code__, names, *rest))
        self.state.library = _Library(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)


@contextmanager
def _without_collecting() -> Iterator[None]:
    """Numba makes so many objects that looking for cycles would take a tenth of its time."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


@cache
def _say_once(notice: str) -> None:
    if multiprocessing.parent_process() is None:  # Local workers share their parent's terminal.
        _LOGGER.warning(notice, extra={"event": "compiling"})
