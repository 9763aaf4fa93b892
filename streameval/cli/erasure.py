"""The command erase, and its file of ids."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from streameval.cli.options import DEFAULT_URL, Url
from streameval.errors import StreamevalError, number_of, printable, shown

if TYPE_CHECKING:
    from streameval.config import Config
    from streameval.results import Erased


def erase(
    model: Annotated[str | None, Option(metavar="NAME", help="The model.")] = None,
    all_models: Annotated[bool, Option("--all-models", help="Or every model.")] = False,
    ids: Annotated[
        list[str] | None, Option("--id", metavar="ID", help="An event's id; repeat for more.")
    ] = None,
    file: Annotated[
        Path | None, Option("--ids", metavar="FILE", help="A list of ids, or a table with them.")
    ] = None,
    encoding: Annotated[str, Option(metavar="NAME", help="The file's encoding.")] = "utf-8",
    where: Annotated[
        str | None, Option(metavar="FIELD=VALUE", help="Or the events with this in a kept field.")
    ] = None,
    yes: Annotated[bool, Option("--yes", help="Do not ask.")] = False,
    url: Url = DEFAULT_URL,
) -> None:
    """Erase events from a running monitor, so that no file of its state holds them."""
    from streameval.cli.output import confirm, say
    from streameval.config import parse
    from streameval.connection import Connection
    from streameval.results import Erased

    if bool(model) == all_models:
        raise StreamevalError("give --model, or else --all-models")
    if bool(ids or file) == (where is not None):
        raise StreamevalError("give --id or --ids, or else --where")
    connection, ids = Connection(url, timeout=86400), ids or []
    if file:
        ids += read_ids(file, parse(connection.call("GET", "/api/v1/schema", dict)), encoding)
    asked = {"model": model, "all_models": all_models, "ids": ids, "where": where}
    if not yes:
        found = connection.post("/api/v1/erasures", Erased, asked | {"dry_run": True})
        say(f"This erases {_extent(found)}. That cannot be reversed.")
        _tell_what_remains(found)
        confirm("nothing was erased")
    done = connection.post("/api/v1/erasures", Erased, asked)
    print(printable(f"Erased {_extent(done)}."))
    if yes:
        _tell_what_remains(done)


def _extent(found: "Erased") -> str:
    if not found.models:
        return "only what rejections, alerts and notes quote"
    models = ", ".join(map(shown, found.models))
    return f"{number_of(found.events, 'kept event')} and {number_of(found.ids, 'id')} of {models}"


def _tell_what_remains(found: "Erased") -> None:
    from streameval.cli.output import say, warn

    if found.unknown:
        count, first = len(found.unknown), shown(found.unknown[0])
        warn(f"the monitor does not know {count:,} of the ids, such as {first}")
    elif not found.models:
        warn("no kept event has that value: check its spelling and its letter case")
    for sentence in found.remains:
        say(sentence)


def read_ids(path: Path, config: "Config", encoding: str = "utf-8") -> list[str]:
    """From the monitor's own columns of ids, or else from a file's only column.

    That may have no header, so its first cell is an id too, unless it looks like a header.
    """
    from streameval.readers import ReadOptions, open_file

    reading, has_id_columns = ReadOptions(config.fields, encoding=encoding), False
    with suppress(StreamevalError), open_file(path, reading.requiring(config.fields.id_names)):
        has_id_columns = bool(config.fields.id)
    with open_file(path, reading) as file:
        first, *others = file.columns or [""]
    if has_id_columns:
        if ids := _ids_in(path, config, encoding):
            return ids
    elif first and not any(others):
        below = _ids_in(path, config.with_fields(id=(first,)), encoding)
        if not _is_a_header(first, below):
            return [first, *below]
        raise StreamevalError(
            f"{path}: its first line {shown(first)} may be an id or a header, so put the ids under "
            f"the header {shown(config.fields.id_title)}"
        )
    raise StreamevalError(
        f"{path}: give one id on each line, or a table with ids under the header "
        f"{shown(config.fields.id_title)}"
    )


def _is_a_header(first: str, below: list[str]) -> bool:
    """A word above ids with digits is one, and so is the 0 that pandas writes."""

    def has_a_digit(text: str) -> bool:
        return any(map(str.isdigit, text))

    return first == "0" or (not has_a_digit(first) and any(map(has_a_digit, below[:100])))


def _ids_in(path: Path, config: "Config", encoding: str) -> list[str]:
    """A row that gives no id is refused, since its events would stay."""
    import numpy as np

    from streameval.events.row_counts import RowCounts
    from streameval.events.rows import Rows
    from streameval.readers import ReadOptions, open_file

    ids, row_counts = list[str](), RowCounts()
    reading = ReadOptions(config.fields, encoding=encoding).requiring(config.fields.id_names)
    with open_file(path, reading) as file:
        for table in file:
            row_counts.open(table, None)
            rows = Rows(table, config, config.fields, row_counts)
            found = rows.ids() or [None] * rows.size
            lacks_id = np.array([not event_id for event_id in found], np.bool_)
            rows.reject(lacks_id, "malformed", lambda _: "this row has no whole id")
            ids += filter(None, found)
    for rejection in row_counts.examples:
        raise StreamevalError(f"{path}, line {rejection.line}: {rejection.message}")
    for note in row_counts.notes if len(file.columns) == 1 else ():
        if note.code != "repeated_header":  # in a list, a title cannot be told from an id
            raise StreamevalError(f"{path} is no plain list of ids: {note}")
    return ids
