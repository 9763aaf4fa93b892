"""A request's query. A misspelt parameter is an error, since ignoring it changes the answer."""

from starlette.datastructures import QueryParams
from starlette.types import Scope

from streameval.errors import StreamevalError, shown, suggestion

_FLAGS = {"": False, "0": False, "false": False, "no": False, "1": True, "true": True, "yes": True}


class Query:
    def __init__(self, scope: Scope, *names: str) -> None:
        self._all = QueryParams(scope["query_string"]) if scope["query_string"] else None
        self._values = dict(self._all or {})
        for name in self._values.keys() - set(names):
            raise StreamevalError(f"there is no parameter {shown(name)}; {suggestion(name, names)}")

    def text(self, name: str) -> str | None:
        return self._values.get(name) or None

    def required(self, name: str) -> str:
        if not (text := self.text(name)):
            raise StreamevalError(f"give the parameter {name}")
        return text

    def texts(self, name: str) -> tuple[str, ...]:
        """Of a parameter that may be repeated."""
        return tuple(dict.fromkeys(filter(None, self._all.getlist(name) if self._all else ())))

    def number(self, name: str) -> float | None:
        try:
            return float(text) if (text := self.text(name)) else None
        except ValueError:
            raise StreamevalError(f"{name} is {shown(self.text(name))}: give a number") from None

    def flag(self, name: str) -> bool:
        value = self._values.get(name, "")
        if value.lower() not in _FLAGS:
            raise StreamevalError(f"{name} is {shown(value)}: give true or false")
        return _FLAGS[value.lower()]
