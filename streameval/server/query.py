"""A request's query. A misspelt parameter is an error, since ignoring it changes the answer."""

from starlette.datastructures import QueryParams
from starlette.types import Scope

from streameval.errors import StreamevalError, shown, suggestion

_FLAGS = {"": False, "0": False, "false": False, "no": False, "1": True, "true": True, "yes": True}


class Query:
    def __init__(self, scope: Scope, *names: str) -> None:
        self._values = dict(QueryParams(scope["query_string"])) if scope["query_string"] else {}
        for name in self._values.keys() - set(names):
            raise StreamevalError(f"there is no parameter {shown(name)}; {suggestion(name, names)}")

    def text(self, name: str) -> str | None:
        return self._values.get(name) or None

    def flag(self, name: str) -> bool:
        value = self._values.get(name, "")
        if value.lower() not in _FLAGS:
            raise StreamevalError(f"{name} is {shown(value)}: give true or false")
        return _FLAGS[value.lower()]
