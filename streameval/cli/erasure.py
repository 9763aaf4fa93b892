"""The command erase, and its file of ids."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from streameval.cli.options import DEFAULT_URL, Url
from streameval.errors import StreamevalError, printable, shown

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
        return "no events, since none was found, and only what rejections and alerts quote"
    models = ", ".join(map(shown, found.models))
    return f"{_counted(found.events, 'kept event')} and {_counted(found.ids, 'id')} of {models}"


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _tell_what_remains(found: "Erased") -> None:
    from streameval.cli.output import say, warn

    if found.unknown:
        warn(f"the monitor does not know {found.unknown:,} of the ids")
    for sentence in found.remains:
        say(sentence)


def read_ids(path: Path, config: "Config", encoding: str = "utf-8") -> list[str]:
    """From the monitor's own columns of ids, or else from a file's only column.

    That may have no header, so its first cell is taken for an id too.
    """
    from streameval.readers import ReadOptions, open_file

    with open_file(path, ReadOptions(config.fields, encoding=encoding)) as file:
        has_ids, columns = config.fields.has_ids(file.used), [*filter(None, file.columns)]
    if has_ids:
        ids = _ids_in(path, config, encoding)
    elif len(columns) == 1:
        ids = [*columns, *_ids_in(path, config.with_fields(id=(*columns,)), encoding)]
    else:
        raise StreamevalError(
            f"{path}: give one id on each line, or a table with the column "
            f"{shown(config.fields.id_title)}"
        )
    if not ids:
        raise StreamevalError(f"{path} holds no id")
    return ids


def _ids_in(path: Path, config: "Config", encoding: str) -> list[str]:
    """A row that cannot be read is refused, since its id would stay."""
    from streameval.cli.output import warn
    from streameval.events.row_counts import RowCounts
    from streameval.events.rows import Rows
    from streameval.readers import ReadOptions, open_file

    ids, row_counts = list[str](), RowCounts()
    with open_file(path, ReadOptions(config.fields, encoding=encoding)) as file:
        for table in file:
            row_counts.open(table, None)
            ids += filter(None, Rows(table, config, config.fields, row_counts).ids() or ())
    for rejection in row_counts.examples:
        raise StreamevalError(f"{path}, line {rejection.line}: {rejection.message}")
    for note in row_counts.notes:
        warn(f"{path}: {note}")
    return ids
