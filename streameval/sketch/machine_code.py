"""All that touches numba, which only `compiled.py` imports, and only once a loop is called."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from inspect import getfile
from pathlib import Path
from typing import Any
from zlib import crc32

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

# Dividing by zero gives what it does in numpy, so that no division needs a check.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}


def load(function: Callable[..., Any], arguments: Sequence[Any], annotations: Sequence[Any]) -> Any:
    """The function's machine code for arguments like these: from the cache, or else compiled."""
    types = [*map(_type, arguments, annotations)]
    dispatcher = numba.njit(**_OPTIONS, nogil=True)(function)
    with suppress(RuntimeError):  # no folder can be written to, so each process compiles
        dispatcher._cache = _Cache(function)
    dispatcher.compile(tuple(types))
    dispatcher.disable_compile()
    return dispatcher


def _type(argument: object, annotation: object) -> object:
    kind = numba.typeof(0.0 if annotation is float else argument)
    marks = getattr(annotation, "__metadata__", ())
    if isinstance(kind, numba.types.Array) and "written" not in marks:
        return kind.copy(layout="C" if "dense" in marks else "A", readonly=True)
    return kind


def callee_type(function: Callable[..., Any], *, is_inlined: bool) -> object:
    return numba.typeof(_callee(function, is_inlined))


@cache  # numba holds it only weakly
def _callee(function: Callable[..., Any], is_inlined: bool) -> object:
    """Without its runtime, numba does not count the references to each array at each call."""
    options = {"forceinline": True, "_nrt": False} if is_inlined else {}
    return numba.njit(**_OPTIONS, **options, no_cpython_wrapper=True)(function)


class _Cache(FunctionCache):  # type: ignore[misc]
    """A full disk or a damaged file costs only a compilation."""

    def load_overload(self, types: Any, context: Any) -> Any:
        """numba's own would first import all of its compiler, which takes half a second."""
        rtsys.initialize(context)
        try:
            return self._load_overload(types, context)
        except Exception:  # unpickling can raise nearly anything
            self._forget()
            return None

    def save_overload(self, types: Any, machine_code: Any) -> None:
        try:
            super().save_overload(types, machine_code)
        except Exception:
            self._forget()  # or the index might name the file of an earlier release

    def _index_key(self, types: Any, processor: Any) -> object:
        """numba watches only a loop's own file, but the numbers and the loops that it imports are
        part of its machine code too."""
        names = self._py_func.__globals__
        numbers = [repr(value) for value in names.values() if isinstance(value, int | float)]
        loops = (value for value in names.values() if hasattr(type(value), "_numba_type_"))
        files = sorted({getfile(loop.__wrapped__) for loop in loops})
        checksums = [crc32(Path(file).read_bytes()) for file in files]
        return *super()._index_key(types, processor), *numbers, *checksums

    def _forget(self) -> None:
        with suppress(OSError):
            self.flush()
