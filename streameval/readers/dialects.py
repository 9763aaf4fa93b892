"""What each kind of database needs, so that it is only read and its values mean what they do."""

import re
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from datetime import datetime, timedelta
from decimal import Decimal
from functools import partial
from math import ceil
from typing import Any

from streameval.events.times import EPOCH

Reader = Callable[[list[Any]], list[Any]]  # from a column as its driver gives it, to its values
Connect = Callable[[], AbstractContextManager[Any]]

_MYSQL = ("mysql", "mariadb")
_MYSQL_TIMESTAMP, _MYSQL_BIT = 7, 16
_POSTGRES_MONEY, _POSTGRES_BITS = 790, (1560, 1562)
_POSTGRES_TIMES = (1082, 1083, 1114, 1184, 1186, 1266)  # date, times, timestamps and interval
_TIMES_PER_QUERY = 1000


def prepare(connection: Any) -> None:
    """Make a new connection read-only, and keep one odd value from failing a whole query."""
    dialect, driver = connection.dialect, connection.connection.driver_connection
    if dialect.name == "sqlite":
        connection.exec_driver_sql("PRAGMA query_only = ON")
        driver.text_factory = partial(bytes.decode, errors="backslashreplace")
    elif dialect.name in ("postgresql", *_MYSQL):
        connection.exec_driver_sql("SET TRANSACTION READ ONLY")
    if dialect.driver == "psycopg":
        _spare_psycopg(driver)
    elif dialect.driver == "psycopg2":
        _spare_psycopg2(driver)


def readers(dialect: str, description: Sequence[Any], connect: Connect) -> dict[str, Reader]:
    """By name, for the columns of a result whose values cannot be understood without their type."""
    found: dict[str, Reader] = {}
    for name, type_code, _, size, *_ in description:
        if dialect in _MYSQL and type_code == _MYSQL_BIT:
            found[name] = partial(_mysql_bits, size)
        elif dialect in _MYSQL and type_code == _MYSQL_TIMESTAMP:
            found[name] = partial(_instants, connect)
        elif dialect == "postgresql" and type_code in _POSTGRES_BITS:
            found[name] = _postgres_bits
        elif dialect == "postgresql" and type_code == _POSTGRES_MONEY:
            found[name] = partial(_money, connect)
    return found


def _spare_psycopg(driver: Any) -> None:
    """A time that Python does not have, such as 'infinity', stays text."""
    from psycopg import DataError, adapt, adapters, pq

    class TimeOrText(adapt.Loader):
        def __init__(self, oid: int, context: Any = None) -> None:
            super().__init__(oid, context)
            usual: Any = adapters.get_loader(oid, pq.Format.TEXT)
            self._load = usual(oid, context).load

        def load(self, data: Any) -> Any:
            try:
                return self._load(data)
            except DataError:
                return bytes(data).decode()

    for oid in _POSTGRES_TIMES:
        driver.adapters.register_loader(oid, TimeOrText)


def _spare_psycopg2(driver: Any) -> None:
    """The same for the older driver."""
    from psycopg2 import extensions  # type: ignore[import-untyped]

    def time_or_text(usual: Any, text: str | None, cursor: Any) -> Any:
        try:
            return usual(text, cursor)
        except (ValueError, OverflowError):
            return text

    for oid in _POSTGRES_TIMES:
        cast = partial(time_or_text, extensions.string_types[oid])
        extensions.register_type(extensions.new_type((oid,), "TIME_OR_TEXT", cast), driver)


def _mysql_bits(width: int, values: list[Any]) -> list[Any]:
    """A column sends its bits, but an expression such as `if()` sends decimal digits."""
    raw = {value for value in values if isinstance(value, bytes)}
    are_bits = all(
        len(value) == ceil(width / 8) and int.from_bytes(value) < 2**width for value in raw
    )
    are_digits = not are_bits and all(value.isdigit() for value in raw)
    numbers = {value: int(value) if are_digits else int.from_bytes(value) for value in raw}
    return [numbers.get(value, value) for value in values]


def _postgres_bits(values: list[Any]) -> list[Any]:
    return [int(value, 2) if value else None for value in values]


def _money(connect: Connect, values: list[Any]) -> list[Any]:
    """It is written in the server's locale, which also says how many decimals it has."""

    def in_cents(text: str) -> Decimal:
        cents = Decimal(re.sub("[^0-9]", "", text))
        return -cents if re.search("[-(]", text) else cents

    with connect() as connection:
        unit = in_cents(connection.exec_driver_sql("select 1::money").scalar())
    return [None if value is None else in_cents(value) / unit for value in values]


def _instants(connect: Connect, values: list[Any]) -> list[Any]:
    """MySQL writes a TIMESTAMP by the clock of the session, whose zone only the server knows.

    To set that zone to UTC would change what `now()` and the dates in the query mean.
    """
    minutes = [*{_minute(value) for value in values if isinstance(value, datetime)}]
    starts: dict[datetime, datetime] = {}
    with connect() as connection:
        for first in range(0, len(minutes), _TIMES_PER_QUERY):
            asked = minutes[first : first + _TIMES_PER_QUERY]
            calls = ", ".join(f"unix_timestamp('{minute}')" for minute in asked)
            epochs = connection.exec_driver_sql(f"select {calls}").one()
            for minute, epoch in zip(asked, epochs, strict=True):
                starts[minute] = EPOCH + timedelta(seconds=int(epoch or 0))
    return [
        starts[_minute(value)] + (value - _minute(value)) if isinstance(value, datetime) else value
        for value in values
    ]


def _minute(moment: datetime) -> datetime:
    return moment.replace(second=0, microsecond=0)
