"""The routes that work on kept events: batches, undo, explanations, vintages and exports."""

from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

from streameval.errors import StreamevalError, shown
from streameval.events.days import arrival_range, day_range, past_moment, time_range
from streameval.events.validate import batch_name
from streameval.explanations.explanation import Answer
from streameval.monitor.engine import Engine
from streameval.query import format_of
from streameval.query.explain import ExplainRequest
from streameval.query.vintages import VintageRequest, kept_vintages
from streameval.server.answers import json
from streameval.server.requests import Query
from streameval.server.scheduler import Scheduler

PATIENCE = 4  # seconds that the answer to an undo waits for its rebuild
EXPLAIN_KEYS = (
    *("model", "window", "from", "to", "before_from", "before_to"),
    *("metric", "class", "against", "versions"),
)
_TYPES = {"parquet": "application/vnd.apache.parquet", "csv": "text/csv"}


def explain_request(given: Callable[[str], str | None], engine: Engine) -> ExplainRequest:
    model, window, start, end, first, last, *choices = map(given, EXPLAIN_KEYS)
    periods = (start, end), (first, last)
    return ExplainRequest.of(engine.config.timezone, model, window, *periods, *choices)


def routes(engine: Engine, scheduler: Scheduler) -> list[Route]:
    def batches(request: Request) -> Response:
        Query(request.scope)
        return json({"batches": engine.batches()})

    def undo_batch(request: Request) -> Response:
        if not (name := batch_name(request.path_params["batch"], engine.config)):
            raise StreamevalError("name the batch to undo")
        return undo(Query(request.scope, "dry_run", "events"), name, None, None)

    def undo_time(request: Request) -> Response:
        query = Query(request.scope, "model", "from", "to", "dry_run", "events")
        arrived = arrival_range(query.text("from"), query.text("to"), engine.config.timezone)
        return undo(query, None, query.required("model"), arrived)

    def undo(
        query: Query, batch: str | None, model: str | None, arrived: tuple[int, int] | None
    ) -> Response:
        dry_run, events = query.flag("dry_run"), query.number("events")
        undone = engine.undo(
            batch, model, arrived, dry_run=dry_run, events=events, wait_seconds=PATIENCE
        )
        if not dry_run:
            scheduler.evaluate()
        return json(undone)

    def explanation(request: Request) -> Response:
        query = Query(request.scope, *EXPLAIN_KEYS)
        return json(Answer(scheduler.explainer.answer(explain_request(query.text, engine))))

    def vintages(request: Request) -> Response:
        query = Query(request.scope, "model", "every", "age", "segment", "from", "to", "as_of")
        zone = engine.config.timezone
        asked = VintageRequest.of(
            zone,
            query.text("every"),
            query.texts("age"),
            query.texts("segment"),
            time_range(query.text("from"), query.text("to"), zone),
            past_moment(query.text("as_of"), zone, engine.now()),
        )
        with scheduler.early_warnings.giving_way():
            return json(kept_vintages(engine, query.text("model"), asked))

    def export(request: Request) -> Response:
        from streameval.query.export import export  # brings in polars

        query = Query(request.scope, "model", "from", "to", "format", "as_of")
        as_of = past_moment(query.text("as_of"), engine.config.timezone, engine.now())
        ends, kind = (query.text("from"), query.text("to")), query.text("format") or "parquet"
        if kind not in _TYPES:
            raise StreamevalError(f"format is {shown(kind)}: give parquet or csv")
        with TemporaryDirectory(prefix="streameval-") as folder:
            path, days = Path(folder, f"export.{kind}"), day_range(*ends) if any(ends) else None
            done = export(engine, query.required("model"), days, path, format_of(path), as_of)
            headers = {
                "Content-Length": str(path.stat().st_size),
                "Streameval-Rows": str(done.rows),
                "Streameval-Complete": str(done.complete).lower(),
            }
            return StreamingResponse(_pieces(path.open("rb")), 200, headers, _TYPES[kind])

    return [
        Route("/api/v1/batches", batches),
        Route("/api/v1/batches/{batch:any_text}", undo_batch, methods=["DELETE"]),
        Route("/api/v1/events", undo_time, methods=["DELETE"]),
        Route("/api/v1/explanation", explanation),
        Route("/api/v1/vintages", vintages),
        Route("/api/v1/export", export),
    ]


def _pieces(file: IO[bytes]) -> Iterator[bytes]:
    with file:
        while piece := file.read(1 << 20):
            yield piece
