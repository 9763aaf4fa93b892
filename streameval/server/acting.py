"""The routes by which people follow incidents, mute them and leave notes."""

from collections.abc import Mapping
from urllib.parse import parse_qsl

import msgspec
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from streameval.config.durations import parse_duration
from streameval.errors import NotFound, StreamevalError, TooLarge, shown, suggestion
from streameval.events.days import past_moment, time_range
from streameval.events.times import as_datetime
from streameval.monitor.engine import Engine
from streameval.results import Change, Mute
from streameval.rules import readings
from streameval.server.answers import json
from streameval.server.requests import Query
from streameval.server.scheduler import Scheduler

_MOST_BYTES, _LONGEST_TEXT = 1 << 16, 1000
_TARGET = ("model", "tag", "check")


async def given(request: Request, *names: str) -> dict[str, str]:
    """The texts in a request's query, and in a body of JSON or a form, unless they are empty."""
    body = b""
    async for piece in request.stream():
        if len(body := body + piece) > _MOST_BYTES:
            raise TooLarge(f"the body is over {_MOST_BYTES:,} bytes")
    try:
        if body.lstrip().startswith(b"{"):
            values = msgspec.json.decode(body, type=dict[str, str | None])
        else:
            values = dict(parse_qsl(body.decode(), errors="strict"))
    except (msgspec.DecodeError, UnicodeError) as error:
        raise StreamevalError(f"the body must be a JSON object of texts: {error}") from None
    texts = {key: (text or "").strip() for key, text in {**request.query_params, **values}.items()}
    for key, text in texts.items():
        if key not in names:
            raise StreamevalError(f"there is no parameter {shown(key)}; {suggestion(key, names)}")
        if len(text) > _LONGEST_TEXT:
            raise TooLarge(f"{key} is over {_LONGEST_TEXT:,} characters")
    return {key: text for key, text in texts.items() if text}


class Acting:
    """What the API and the page's forms both do."""

    def __init__(self, engine: Engine, scheduler: Scheduler) -> None:
        self._engine, self._scheduler = engine, scheduler
        self.routes = [
            Route("/api/v1/alerts", self._alerts),
            Route("/api/v1/incidents", self._incidents),
            Route("/api/v1/mutes", self._mutes, methods=["GET", "POST", "DELETE"]),
            Route("/api/v1/notes", self._note, methods=["POST"]),
        ]

    @property
    def models(self) -> list[str]:
        engine = self._engine
        return sorted({*engine.models, *engine.config.models, *self._scheduler.status.rejected})

    async def mute(self, request: Request) -> Mute:
        values = await given(request, *_TARGET, "for", "reason")
        return await run_in_threadpool(self._add_mute, values)

    async def unmute(self, request: Request) -> list[Mute]:
        return await run_in_threadpool(self._end_mutes, await given(request, *_TARGET))

    async def note(self, request: Request) -> Change:
        return await run_in_threadpool(self._add_note, await given(request, "model", "text", "at"))

    def _add_mute(self, values: Mapping[str, str]) -> Mute:
        if "for" not in values:
            raise StreamevalError("a mute always expires: say for how long, such as 2h")
        now, (model, tag, check) = as_datetime(self._engine.now()), map(values.get, _TARGET)
        end = now + parse_duration(values["for"])
        mute = Mute(model, tag, check, values.get("reason", ""), now, end)
        self._engine.mutes.add(mute, self.models)
        self._scheduler.evaluate()
        return mute

    def _end_mutes(self, values: Mapping[str, str]) -> list[Mute]:
        model, tag, check = map(values.get, _TARGET)
        ended = self._engine.mutes.end(model, tag, check, as_datetime(self._engine.now()))
        self._scheduler.evaluate()
        return ended

    def _add_note(self, values: Mapping[str, str]) -> Change:
        engine, now = self._engine, self._engine.now()
        if not {"model", "text"} <= values.keys():
            raise StreamevalError("a note needs a model and a text")
        self._require(values["model"])
        time = past_moment(values.get("at"), engine.config.timezone, now) or now
        note = readings.of_note(values["model"], values["text"], as_datetime(time))
        with engine.alert_log.together():
            engine.alert_log.announce(note)
        return note

    def _require(self, model: str) -> None:
        if model not in self.models:
            raise NotFound(f"there is no model {shown(model)}; {suggestion(model, self.models)}")

    def _asked(self, request: Request) -> tuple[str | None, tuple[int, int]]:
        query = Query(request.scope, "model", "from", "to")
        if (model := query.text("model")) and not self._engine.alert_log.listed(model, last=1):
            self._require(model)
        return model, time_range(query.text("from"), query.text("to"), self._engine.config.timezone)

    def _alerts(self, request: Request) -> Response:
        return json({"alerts": self._engine.alert_log.listed(*self._asked(request))})

    def _incidents(self, request: Request) -> Response:
        return json({"incidents": self._engine.incidents(*self._asked(request))})

    async def _mutes(self, request: Request) -> Response:
        if request.method == "POST":
            return json({"mutes": [await self.mute(request)]})
        if request.method == "DELETE":
            return json({"mutes": await self.unmute(request)})
        Query(request.scope)
        return json({"mutes": self._engine.mutes.active(as_datetime(self._engine.now()))})

    async def _note(self, request: Request) -> Response:
        return json(await self.note(request))
