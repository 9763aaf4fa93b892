"""What is declared of a route. The server and its OpenAPI document both go by this."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from inspect import iscoroutinefunction
from typing import Any

from streameval.config.settings import Right
from streameval.server.call import Call


class Media:
    """Content of one of these types, which its handler reads or writes itself."""

    def __init__(self, *types: str) -> None:
        self.types = types


HTML = Media("text/html")
FORM = Media("application/json", "application/x-www-form-urlencoded")  # more of its parameters


@dataclass(frozen=True)
class Endpoint:
    """A caller needs one of its `rights`, if it has any. Its `route` may end in a {parameter}.

    `answer` and `body` are each a Media, or a type that goes as JSON. If `parameters` is None, it
    takes any, as a page does. Unless it `waits`, it is served before the first evaluation is done.
    """

    route: str
    rights: tuple[Right, ...]
    handler: Callable[[Call], Any]
    answer: object
    parameters: tuple[str, ...] | None = ()
    body: object = None
    waits: bool = True
    required: tuple[str, ...] = ()  # of its parameters

    @cached_property
    def method(self) -> str:
        return self.route.split()[0]

    @cached_property
    def path(self) -> str:
        return self.route.split()[1]

    @cached_property
    def needs_a_thread(self) -> bool:
        return not iscoroutinefunction(self.handler)

    @cached_property
    def path_parameter(self) -> str:
        return self.path.partition("{")[2].removesuffix("}")

    @cached_property
    def names(self) -> tuple[str, ...] | None:
        """Of all the parameters that it takes."""
        if self.parameters is None or not self.path_parameter:
            return self.parameters
        return *self.parameters, self.path_parameter

    def fits(self, path: str) -> bool:
        if self.path_parameter:
            return path.startswith(self.path.partition("{")[0])
        return path == self.path
