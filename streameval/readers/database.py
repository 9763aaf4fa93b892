"""The rows of a query, a page at a time. This module loads without SQLAlchemy."""

from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager
from decimal import Decimal
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from streameval.config.environment import Secrets
from streameval.errors import StreamevalError, shown
from streameval.events.mappings import plain_values
from streameval.events.paths import leads_to
from streameval.events.table import Table, columns_at
from streameval.readers import dialects

PAGE = 10_000

# Without these, a server that has vanished would be waited for without end.
_LIBPQ = {"connect_timeout": "10", "keepalives_idle": "30", "keepalives_interval": "10"}


class Page(NamedTuple):
    names: Sequence[str]
    rows: Sequence[Sequence[Any]]
    readers: Mapping[str, dialects.Reader]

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
        if not find_spec("sqlalchemy"):
            raise StreamevalError("reading a database needs SQLAlchemy: pip install sqlalchemy")
        import sqlalchemy as sa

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

    def pages(self, query: str, cursor: str | None = None, start: object = None) -> Pages:
        """With a `cursor`, in its order and from `start` on. Even with no row there is one page."""
        import sqlalchemy as sa

        statement: Any = _text(query)
        if cursor:
            source, column = _subquery(query, cursor)
            bound = sa.bindparam("start", start, type_=sa.types.NullType())
            chosen = column.is_not(None) if start is None else column >= bound
            statement = sa.select(sa.text("*")).select_from(source).where(chosen).order_by(column)
        return self._fetch(statement)

    def pages_with_no(self, query: str, cursor: str) -> Pages:
        """The rows whose cursor is null. To MySQL a zero date can be both null and not."""
        import sqlalchemy as sa

        source, column = _subquery(query, cursor)
        is_null = sa.and_(column.is_(None), sa.cast(column, sa.String).is_(None))
        return self._fetch(sa.select(sa.text("*")).select_from(source).where(is_null))

    def pages_among(self, query: str, cursor: str, name: str, values: Sequence[object]) -> Pages:
        """In the cursor's order, the rows that have one, and one of these values under `name`."""
        import sqlalchemy as sa

        source, column = _subquery(query, cursor)
        listed = sa.bindparam("listed", values, type_=sa.types.NullType(), expanding=True)
        chosen = column.is_not(None), sa.column(name).in_(listed)
        return self._fetch(
            sa.select(sa.text("*")).select_from(source).where(*chosen).order_by(column)
        )

    def _fetch(self, statement: Any) -> Pages:
        with self._connected() as connection:
            result = connection.execution_options(yield_per=PAGE).execute(statement)
            names, description = [*result.keys()], result.cursor.description
            readers = dialects.readers(connection.dialect.name, description, self._connected)
            yield Page(names, result.fetchmany(PAGE), readers)
            while rows := result.fetchmany(PAGE):
                yield Page(names, rows, readers)

    @contextmanager
    def _connected(self) -> Iterator[Any]:
        import sqlalchemy as sa

        kind, file = self._engine.dialect.name, self._url.database or ""
        if kind == "sqlite" and not (Path(file).exists() or "uri" in self._url.query):
            raise StreamevalError(f"there is no database {shown(file, 200)}")  # it would make one
        try:
            with self._engine.connect() as connection:
                dialects.prepare(connection)
                yield connection
        except (sa.exc.SQLAlchemyError, self._engine.dialect.loaded_dbapi.Error) as error:
            cause = self.secrets.redacted(str(getattr(error, "orig", None) or error))
            raise StreamevalError(f"the query failed: {' '.join(cause.split())[:400]}") from None


def _text(query: str) -> Any:
    """A colon would mark a parameter, and a comment at the end would swallow what follows."""
    import sqlalchemy as sa

    return sa.text(query.strip().rstrip(";").replace(":", r"\:") + "\n")


def _subquery(query: str, cursor: str) -> tuple[Any, Any]:
    import sqlalchemy as sa

    source = _text(query).columns(sa.column(cursor)).subquery("source")
    return source, source.c[cursor]


def _plain(value: Any) -> Any:
    if type(value) is Decimal:
        return int(value) if value.is_finite() and value == value.to_integral() else float(value)
    return value
