"""The pages on which people act: the timeline with its mutes and notes, and the batches."""

from collections.abc import Awaitable, Callable
from datetime import datetime

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from streameval.config.durations import microseconds
from streameval.errors import NotFound, StreamevalError
from streameval.events.days import time_range
from streameval.events.times import EPOCH, as_datetime
from streameval.monitor.engine import Engine
from streameval.render import formats
from streameval.results import Change, Incident
from streameval.rules.alert_log import LISTED
from streameval.server.acting import Acting, given
from streameval.server.answers import page
from streameval.server.kept import PATIENCE
from streameval.server.scheduler import Scheduler

_CHANGES = 1000  # of the record, on one page


def entries(
    engine: Engine, model: str | None, times: tuple[int, int], most: int
) -> tuple[list[Incident | Change], datetime | None]:
    """The incidents of a span of time, with its notes, versions and the like; latest first.

    If the span has over so many changes, they go back only to the time that is given with them.
    """
    changes, since = engine.alert_log.listed(model, times, most), None
    if len(changes) == most:
        since = min(change.time for change in changes)
        times = microseconds(since - EPOCH), times[1]
        changes = engine.alert_log.listed(model, times, LISTED)
    others = [change for change in changes if not (change.severity or change.previous)]
    found: list[Incident | Change] = [*engine.incidents(model, times), *others]
    return sorted(found, key=_start)[::-1], since


def _start(entry: Incident | Change) -> datetime:
    return entry.start if isinstance(entry, Incident) else entry.time


class Timeline:
    """A form answers with a redirection, so that a reload does not send it again."""

    def __init__(self, engine: Engine, scheduler: Scheduler, acting: Acting) -> None:
        self._engine, self._scheduler, self._acting = engine, scheduler, acting
        self.routes = [
            Route("/alerts", self._show),
            Route("/batches", self._batches),
            *(
                Route(f"/{name}", self._form(act), methods=["POST"])
                for name, act in [
                    ("mute", self._mute),
                    ("unmute", self._unmute),
                    ("note", self._note),
                    ("undo", self._undo),
                ]
            ),
        ]

    def _show(self, request: Request) -> Response:
        engine, query = self._engine, request.query_params
        model, start, end, check = (
            query.get(key) or None for key in ("model", "from", "to", "check")
        )
        zone, now = engine.config.timezone, as_datetime(engine.now())
        try:
            times, number = time_range(start, end, zone), query.get("incident")
            listed, earlier = entries(engine, model, times, LISTED if number else _CHANGES)
        except StreamevalError as error:
            return _problem(error)
        if number:
            listed = [it for it in listed if isinstance(it, Incident) and str(it.id) == number]
        mutes = engine.mutes.active(now)
        values = {
            "model": model,
            "asked": {"from": start, "to": end, "check": check, "incident": number},
            "entries": listed,
            "earlier": earlier
            and formats.link(model=model, **{"from": start, "to": earlier.isoformat()}),
            "mutes": [it for it in mutes if not model or engine.mutes.covers(it, model, it.check)],
            "models": self._acting.models,
            "tags": sorted(
                {
                    f"{name}={value}"
                    for feed in self._scheduler.status.feeds
                    for name, value in feed.tags.items()
                }
            ),
            "zone": zone,
            "now": now,
        }
        return page("alerts.html", values)

    def _batches(self, request: Request) -> Response:
        model, batch = (request.query_params.get(key) or None for key in ("model", "undo"))
        uploads = [it for it in self._engine.batches() if model in (None, *it.models)]
        try:
            preview = self._engine.undo(batch, dry_run=True) if batch else None
        except StreamevalError as error:
            return _problem(error)
        values = {"model": model, "uploads": uploads, "batch": batch, "preview": preview}
        return page("batches.html", values | {"zone": self._engine.config.timezone})

    def _form(
        self, act: Callable[[Request], Awaitable[str]]
    ) -> Callable[[Request], Awaitable[Response]]:
        async def submit(request: Request) -> Response:
            # A browser says where a form came from, and Access has turned other sites away.
            if "origin" not in request.headers and "sec-fetch-site" not in request.headers:
                return page(
                    "refused.html", {"problem": "this form did not come from the page"}, 403
                )
            try:
                return RedirectResponse(await act(request), 303)
            except StreamevalError as error:
                return _problem(error)

        return submit

    async def _mute(self, request: Request) -> str:
        model = (await self._acting.mute(request)).model
        return f"alerts{formats.link(model=model if model in self._acting.models else None)}"

    async def _unmute(self, request: Request) -> str:
        await self._acting.unmute(request)
        return "alerts"

    async def _note(self, request: Request) -> str:
        return f"alerts{formats.link(model=(await self._acting.note(request)).model)}"

    async def _undo(self, request: Request) -> str:
        values = await given(request, "batch", "events")
        if "batch" not in values or not values.get("events", "").isdecimal():
            raise StreamevalError("choose the batch on the page of batches")

        def undo() -> None:
            self._engine.undo(values["batch"], events=int(values["events"]), wait_seconds=PATIENCE)
            self._scheduler.evaluate()

        await run_in_threadpool(undo)
        return "batches"


def _problem(error: StreamevalError) -> Response:
    return page(
        "refused.html", {"problem": str(error)}, 404 if isinstance(error, NotFound) else 400
    )
