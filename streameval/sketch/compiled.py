"""The hot loops are plain functions, which numba compiles when they are first called."""

from collections.abc import Callable
from inspect import signature
from typing import Annotated, Any, TypeVar, cast

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])
Written = Annotated[T, "written"]  # an array that a loop changes
Dense = Annotated[T, "dense"]  # one with no gaps, of which a loop can take several values at once


def compiled(function: F) -> F:
    """Make a loop run as machine code, without the interpreter's lock.

    It is compiled once, for the types of its first arguments. Its arrays may be read-only and have
    any strides, unless they are `Written` or `Dense`, or lie in a tuple.
    """
    return cast(F, _Loop(function, is_inlined=False))


def inlined(function: F) -> F:
    """Make a step of a compiled loop cost nothing to call. It may not make or give an array.

    Called from Python, it is the plain function.
    """
    return cast(F, _Loop(function, is_inlined=True))


class _Loop:
    def __init__(self, function: Callable[..., Any], *, is_inlined: bool) -> None:
        self.__wrapped__, self.__doc__ = function, function.__doc__
        self._is_inlined = is_inlined
        self._code: Callable[..., Any] | None = function if is_inlined else None

    def __call__(self, *arguments: Any) -> Any:
        if self._code is None:
            from streameval.sketch import machine_code  # brings in numba

            parameters = signature(self.__wrapped__).parameters.values()
            annotations = [parameter.annotation for parameter in parameters]
            self._code = machine_code.load(self.__wrapped__, arguments, annotations)
        return self._code(*arguments)

    @property
    def _numba_type_(self) -> object:
        """What numba asks for when another loop calls this one."""
        from streameval.sketch import machine_code

        return machine_code.callee_type(self.__wrapped__, is_inlined=self._is_inlined)
