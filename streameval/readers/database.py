"""The rows of a query, a page at a time. Import this only where a database is named.

Each kind of database needs some care, so that it is only read and its values mean what they do.
"""

import re
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from datetime import datetime, timedelta
from decimal import Decimal
from functools import partial
from math import ceil
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from streameval.config.environment import Secrets
from streameval.errors import StreamevalError, shown
from streameval.events.mappings import plain_values
from streameval.events.paths import leads_to
from streameval.events.table import Table, columns_at
from streameval.events.times import EPOCH

try:
    import sqlalchemy as sa
except ImportError:
    raise StreamevalError("reading a database needs SQLAlchemy: pip install sqlalchemy") from None

PAGE = 10_000

# Without these, a server that has vanished would be waited for without end.
_LIBPQ = {"connect_timeout": "10", "keepalives_idle": "30", "keepalives_interval": "10"}

Reader = Callable[[list[Any]], list[Any]]  # from a column as its driver gives it, to its values
Connect = Callable[[], AbstractContextManager[Any]]

_MYSQL = ("mysql", "mariadb")
_MYSQL_TIMESTAMP, _MYSQL_BIT = 7, 16
_POSTGRES_MONEY, _POSTGRES_BITS = 790, (1560, 1562)
_POSTGRES_TIMES = (1082, 1083, 1114, 1184, 1186, 1266)  # date, times, timestamps and interval
_TIMES_PER_QUERY = 1000


class Page(NamedTuple):
    names: Sequence[str]
    rows: Sequence[Sequence[Any]]
    readers: Mapping[str, Reader]

    def table(self, paths: Sequence[str], first_line: int) -> Table:
        for name in (name for name in self.names if self.names.count(name) > 1):
            if any(leads_to(name, path) for path in paths):
                raise StreamevalError(f"two columns are named {shown(name)}: rename one with `as`")

        def column(name: str, _: object) -> list[Any]:
            place = self.names.index(name)
            read = self.readers.get(name, list)
            return [*map(_plain, read([row[place] for row in self.rows]))]

        found = columns_at(paths, [*dict.fromkeys(self.names)], column)
        columns = {path: plain_values(values) for path, values in found.items()}
        return Table(np.arange(len(self.rows)) + first_line, columns, keys=self.names)


Pages = Generator[Page, None, None]


class Database:
    """Connects anew for each query, and commits nothing. No error holds the password."""

    def __init__(self, url: str, key: str) -> None:
        self.secrets = Secrets()
        written = self.secrets.expanded(url, key).replace("postgres://", "postgresql://", 1)
        try:
            self._url = address = sa.make_url(written)
            if "@" in (address.host or ""):
                raise ValueError
            if address.get_driver_name().startswith("psycopg"):
                address = address.update_query_dict({**_LIBPQ, **address.query})
            self._engine = sa.create_engine(address, poolclass=sa.NullPool)
            if self._engine.dialect.is_async:
                raise ImportError(name="one that is not for asyncio")
        except (ImportError, sa.exc.NoSuchModuleError) as error:
            missing = getattr(error, "name", None) or shown(self._url.drivername)
            raise StreamevalError(f"{key}: install its driver, {missing}") from None
        except (ValueError, sa.exc.ArgumentError):
            raise StreamevalError(
                f"{key}: give a SQLAlchemy URL like postgresql://user:password@host/name, and "
                "percent-encode the password"
            ) from None

    @property
    def name(self) -> str:
        return "/".join(filter(None, [self._url.host, self._url.database])) or self._url.drivername

    def pages(self, query: str) -> Pages:
        """Even with no row there is one page."""
        return self._fetch(_text(query))

    def pages_from(self, query: str, cursor: str, start: object) -> Pages:
        """In the cursor's order, the rows that have one, from `start` on if that is given."""
        rows, column = _select(query, cursor)
        bound = sa.bindparam("start", start, type_=sa.types.NullType())
        chosen = column.is_not(None) if start is None else column >= bound
        return self._fetch(rows.where(chosen).order_by(column))

    def pages_with_no(self, query: str, cursor: str) -> Pages:
        """The rows whose cursor is null. To MySQL a zero date can be both null and not."""
        rows, column = _select(query, cursor)
        return self._fetch(rows.where(column.is_(None), sa.cast(column, sa.String).is_(None)))

    def pages_among(self, query: str, cursor: str, name: str, values: Sequence[object]) -> Pages:
        """In the cursor's order, the rows that have one, and one of these values under `name`."""
        rows, column = _select(query, cursor)
        listed = sa.bindparam("listed", values, type_=sa.types.NullType(), expanding=True)
        chosen = column.is_not(None), sa.column(name).in_(listed)
        return self._fetch(rows.where(*chosen).order_by(column))

    def _fetch(self, statement: Any) -> Pages:
        with self._connected() as connection:
            result = connection.execution_options(yield_per=PAGE).execute(statement)
            names, description = [*result.keys()], result.cursor.description
            readers = _column_readers(connection.dialect.name, description, self._connected)
            yield Page(names, result.fetchmany(PAGE), readers)
            while rows := result.fetchmany(PAGE):
                yield Page(names, rows, readers)

    @contextmanager
    def _connected(self) -> Iterator[Any]:
        kind, file = self._engine.dialect.name, self._url.database or ""
        if kind == "sqlite" and not (Path(file).exists() or "uri" in self._url.query):
            raise StreamevalError(f"there is no database {shown(file, 200)}")  # it would make one
        try:
            with self._engine.connect() as connection:
                _prepare(connection)
                yield connection
        except (sa.exc.SQLAlchemyError, self._engine.dialect.loaded_dbapi.Error) as error:
            cause = self.secrets.redacted(str(getattr(error, "orig", None) or error))
            raise StreamevalError(f"the query failed: {' '.join(cause.split())[:400]}") from None


def _text(query: str) -> Any:
    """A colon would mark a parameter, and a comment at the end would swallow what follows."""
    return sa.text(query.strip().rstrip(";").replace(":", r"\:") + "\n")


def _select(query: str, cursor: str) -> tuple[Any, Any]:
    """A statement that gives all the rows of a query, and the column of their cursor."""
    source = _text(query).columns(sa.column(cursor)).subquery("source")
    return sa.select(sa.text("*")).select_from(source), source.c[cursor]


def _plain(value: Any) -> Any:
    if type(value) is Decimal:
        return int(value) if value.is_finite() and value == value.to_integral() else float(value)
    return value


def _prepare(connection: Any) -> None:
    """Make a new connection read-only, and keep one odd value from failing a whole query."""
    dialect, driver = connection.dialect, connection.connection.driver_connection
    if dialect.name == "sqlite":
        connection.exec_driver_sql("PRAGMA query_only = ON")
        driver.text_factory = partial(bytes.decode, errors="backslashreplace")
    elif dialect.name in ("postgresql", *_MYSQL):
        connection.exec_driver_sql("SET TRANSACTION READ ONLY")
    if dialect.driver == "psycopg":
        _keep_odd_times_psycopg(driver)
    elif dialect.driver == "psycopg2":
        _keep_odd_times_psycopg2(driver)


def _column_readers(
    dialect: str, description: Sequence[Any], connect: Connect
) -> dict[str, Reader]:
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


def _keep_odd_times_psycopg(driver: Any) -> None:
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


def _keep_odd_times_psycopg2(driver: Any) -> None:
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

    An hour that the clocks repeat counts as its first pass.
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
