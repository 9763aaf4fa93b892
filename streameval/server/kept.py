"""The routes that look after the state: batches, undo, export, erasure, reset and reload."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, TypedDict

import msgspec
from starlette.responses import Response, StreamingResponse

from streameval.errors import StreamevalError, number_of, shown
from streameval.events.days import arrival_range, day_range, past_moment
from streameval.events.validate import batch_name, model_name
from streameval.monitor.erasure.search import ErasureRequest
from streameval.query import format_of
from streameval.results import Erased, Undone, Upload
from streameval.server.call import Call

EXPORT_TYPES = {"parquet": "application/vnd.apache.parquet", "csv": "text/csv"}
_PATIENCE = 4  # seconds that the answer to an undo waits for its rebuild


class Batches(TypedDict):
    batches: list[Upload]


class Erasure(msgspec.Struct, forbid_unknown_fields=True):
    """Give `model` or `all_models`, and `ids` or `where`, which is like customer=C-1042."""

    model: str | None = None
    all_models: bool = False
    ids: list[str | int] = []
    where: str | None = None
    dry_run: bool = False


class Reset(TypedDict):
    reset: str


class ClosedGap(TypedDict):
    models: list[str]


class Reloaded(TypedDict):
    needs_restart: list[str]


def batches(call: Call) -> Batches:
    """List the latest batches, newest first."""
    return {"batches": call.engine.batches(call.scope)}


def undo_batch(call: Call) -> Undone:
    """Take a batch back."""
    if not (name := batch_name(call.query.text("batch"), call.engine.config)):
        raise StreamevalError("name the batch to undo")
    return _undo(call, name, None, None)


def undo_time(call: Call) -> Undone:
    """Take back a model's events that arrived within a time."""
    query = call.query
    arrived = arrival_range(query.text("from"), query.text("to"), call.engine.config.timezone)
    return _undo(call, None, query.required("model"), arrived)


def _undo(
    call: Call, batch: str | None, model: str | None, arrived: tuple[int, int] | None
) -> Undone:
    undone = call.engine.undo(
        batch,
        model,
        arrived,
        dry_run=(dry_run := call.query.flag("dry_run")),
        events=call.query.number("events"),
        wait_seconds=_PATIENCE,
        scope=call.scope,
        by=call.caller.name,
    )
    if not dry_run:
        call.scheduler.evaluate()
    return undone


def export(call: Call) -> Response:
    """Give the kept predictions as a file."""
    from streameval.query.export import export  # brings in polars

    engine, query = call.engine, call.query
    as_of = past_moment(query.text("as_of"), engine.config.timezone, engine.now())
    ends, kind = (query.text("from"), query.text("to")), query.text("format") or "parquet"
    if kind not in EXPORT_TYPES:
        raise StreamevalError(f"format is {shown(kind)}: give parquet or csv")
    days = day_range(*ends) if any(ends) else None
    model = engine.one_model(query.required("model"), "an export", call.scope)
    with TemporaryDirectory(prefix="streameval-") as folder:
        path = Path(folder, f"export.{kind}")
        done = export(engine, model, days, path, format_of(path), as_of)
        call.record(model, "export", f"An export took {number_of(done.rows, 'prediction')}.")
        headers = {
            "Content-Length": str(path.stat().st_size),
            "Streameval-Rows": str(done.rows),
            "Streameval-Complete": str(done.complete).lower(),
        }
        return StreamingResponse(_pieces(path.open("rb")), 200, headers, EXPORT_TYPES[kind])


def _pieces(file: IO[bytes]) -> Iterator[bytes]:
    with file:
        while piece := file.read(1 << 20):
            yield piece


def erase(call: Call) -> Erased:
    """Erase events, and answer once no trace of them is left.

    The ids come in the body, since proxies write addresses to their logs.
    """
    try:
        asked = msgspec.json.decode(call.body, type=Erasure)
    except (msgspec.DecodeError, UnicodeError) as error:
        example = '{"model": "credit", "ids": ["a-17"]}'
        raise StreamevalError(f"give a body like {example}: {error}") from None
    config = call.engine.config
    if model := model_name(asked.model, config):
        call.caller.require_model(model)
    request = ErasureRequest.of(model, asked.all_models, asked.ids, asked.where, config, call.scope)
    erased = call.engine.erase(request, call.caller.name, dry_run=asked.dry_run)
    if not asked.dry_run:
        call.scheduler.evaluate()
    return erased


def reset(call: Call) -> Reset:
    """Forget a model."""
    call.engine.reset(model := call.query.required("model"), call.scope)
    call.record(model, "reset", "The model was reset.")
    call.scheduler.evaluate()
    return {"reset": model}


def close_gap(call: Call) -> ClosedGap:
    """Say that what a restored state lacked has been sent again."""
    call.caller.require_model(None)
    models = call.engine.close_gap()
    call.scheduler.evaluate()
    return {"models": models}


def reload(call: Call) -> Reloaded:
    """Read the configuration and the secrets again."""
    call.caller.require_model(None)
    try:
        return {"needs_restart": call.scheduler.reload(call.caller.name)}
    finally:
        call.scheduler.evaluate()
