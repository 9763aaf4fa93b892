"""The hot loops are plain functions, which numba compiles when they are first called.

A loop may call only loops of its own file, since numba looks at no other file to see whether the
machine code that it has cached is still good.
"""

from collections.abc import Callable
from inspect import signature
from typing import Annotated, Any, TypeVar, cast, get_origin

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])
Written = Annotated[T, "written"]  # an array that a loop changes


def compiled(function: F) -> F:
    """Make a loop run as machine code, without the interpreter's lock.

    It is compiled once, for the types of its first arguments. Its arrays may be read-only and have
    any strides, unless they are `Written` or lie in a tuple.
    """
    return cast(F, _Loop(function, is_inlined=False))


def inlined(function: F) -> F:
    """Make a step of a compiled loop cost nothing to call. It may not make or give an array."""
    return cast(F, _Loop(function, is_inlined=True))


class _Loop:
    def __init__(self, function: Callable[..., Any], *, is_inlined: bool) -> None:
        self.__wrapped__, self.__doc__ = function, function.__doc__
        self._is_inlined = is_inlined
        self._machine_code: Callable[..., Any] | None = None

    def __call__(self, *arguments: Any) -> Any:
        if self._machine_code is None:
            from streameval.sketch import machine_code  # brings in numba

            parameters = signature(self.__wrapped__).parameters.values()
            written = [get_origin(parameter.annotation) is Annotated for parameter in parameters]
            self._machine_code = machine_code.load(self.__wrapped__, arguments, written)
        return self._machine_code(*arguments)

    @property
    def _numba_type_(self) -> object:
        """What numba asks for when another loop calls this one."""
        from streameval.sketch import machine_code

        return machine_code.callee_type(self.__wrapped__, is_inlined=self._is_inlined)
