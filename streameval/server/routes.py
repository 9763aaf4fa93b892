"""Every route, with the right that it needs, its parameters and the type of its answer."""

from functools import cache

from streameval.config.settings import Right
from streameval.explanations.explanation import Answer
from streameval.results import Change, Erased, Receipt, Report, Undone, Vintages
from streameval.server import acting, kept, page, reading, timeline
from streameval.server.acting import MUTE_TARGET
from streameval.server.call import Call
from streameval.server.endpoint import FORM, HTML, Endpoint, Media
from streameval.server.ingest import Ingest
from streameval.server.openapi import document
from streameval.server.reading import EXPLAIN_KEYS
from streameval.server.tokens import RIGHTS
from streameval.stats.reference import Reference

SCRAPE: tuple[Right, ...] = ("scrape",)
SEND: tuple[Right, ...] = ("send",)
READ: tuple[Right, ...] = ("read",)
EXPORT: tuple[Right, ...] = ("export",)
OPERATE: tuple[Right, ...] = ("operate",)
ADMIN: tuple[Right, ...] = ("admin",)
ANY_COMMAND = (*SEND, *READ, *EXPORT, *OPERATE)
NO_TOKEN = ()

_DAYS, _UNDO = ("model", "from", "to"), ("dry_run", "events")
_MUTE, _NOTE = (*MUTE_TARGET, "for", "reason"), ("model", "text", "at")
_POSTING = ("model", "backfill", "batch", "delimiter", "decimal", "file", "lines")
_KSERVE = ("model", "score", "id")
_REPORT = (
    *(*_DAYS, "window", "every", "segment", "group", "protected", "as_of", "versions"),
    *("curves", "exact", "cutoffs", "threshold", "beta", "max_fpr", "points", "grades"),
    *reading.GOALS,
)
_VINTAGES, _EXPORT = (*_DAYS, "every", "age", "segment", "as_of"), (*_DAYS, "format", "as_of")
_JSON, _TEXT = Media("application/json"), Media("text/plain")
_ROWS = Media("application/json", "application/x-ndjson", "text/csv")
_FILE, _ASSET = Media(*kept.EXPORT_TYPES.values()), Media("text/css", "text/javascript")


def endpoints(ingest: Ingest) -> list[Endpoint]:
    @cache
    def description() -> dict[str, object]:
        return document(every)

    def openapi(_: Call) -> dict[str, object]:
        """Describe the routes."""
        return description()

    every = [
        Endpoint("POST /api/v1/events", SEND, ingest.events, Receipt, _POSTING, _ROWS, waits=False),
        Endpoint("POST /api/v1/kserve", SEND, ingest.kserve, Receipt, _KSERVE, _JSON, waits=False),
        Endpoint("GET /api/v1/schema", ANY_COMMAND, reading.schema, dict, waits=False),
        Endpoint("GET /api/v1/openapi.json", RIGHTS, openapi, dict, waits=False),
        Endpoint("GET /metrics", SCRAPE, reading.metrics, _TEXT, None),
        Endpoint("GET /-/healthy", NO_TOKEN, reading.probe, _TEXT, None, waits=False),
        Endpoint("GET /-/ready", NO_TOKEN, reading.probe, _TEXT, None, waits=False),
        Endpoint("GET /api/v1/report", READ, reading.report, Report, _REPORT),
        Endpoint(
            "GET /api/v1/reference", READ, reading.reference, Reference, _DAYS, required=_DAYS[1:]
        ),
        Endpoint("GET /api/v1/explanation", READ, reading.explanation, Answer, EXPLAIN_KEYS),
        Endpoint("GET /api/v1/vintages", READ, reading.vintages, Vintages, _VINTAGES),
        Endpoint("GET /api/v1/alerts", READ, acting.alerts, acting.Alerts, _DAYS),
        Endpoint("GET /api/v1/incidents", READ, acting.incidents, acting.Incidents, _DAYS),
        Endpoint("GET /api/v1/mutes", READ, acting.mutes, acting.Mutes),
        Endpoint("GET /api/v1/batches", READ, kept.batches, kept.Batches),
        Endpoint("GET /api/v1/export", EXPORT, kept.export, _FILE, _EXPORT, required=("model",)),
        Endpoint("GET /api/v1/rejections", EXPORT, reading.rejections, reading.Rejections, None),
        Endpoint("POST /api/v1/mutes", OPERATE, acting.mute, acting.Mutes, _MUTE, FORM),
        Endpoint("DELETE /api/v1/mutes", OPERATE, acting.unmute, acting.Mutes, MUTE_TARGET, FORM),
        Endpoint("POST /api/v1/notes", OPERATE, acting.note, Change, _NOTE, FORM),
        Endpoint("DELETE /api/v1/batches/{batch}", OPERATE, kept.undo_batch, Undone, _UNDO),
        Endpoint(
            "DELETE /api/v1/events",
            OPERATE,
            kept.undo_time,
            Undone,
            (*_DAYS, *_UNDO),
            required=_DAYS,
        ),
        Endpoint("POST /api/v1/erasures", ADMIN, kept.erase, Erased, body=kept.Erasure),
        Endpoint("DELETE /api/v1/models/{model}", ADMIN, kept.reset, kept.Reset),
        Endpoint("DELETE /api/v1/gap", ADMIN, kept.close_gap, kept.ClosedGap),
        Endpoint("POST /-/reload", ADMIN, kept.reload, kept.Reloaded),
        Endpoint("GET /", READ, page.models, HTML, None),
        Endpoint("GET /explain", READ, page.explain, HTML, None),
        Endpoint("GET /rejections", READ, page.rejections, HTML, None),
        Endpoint("GET /alerts", READ, timeline.alerts, HTML, None),
        Endpoint("GET /batches", READ, timeline.batches, HTML, None),
        Endpoint("GET /runbook", READ, page.runbook, HTML, None),
        Endpoint("GET /assets/{name}", READ, page.asset, _ASSET, None),
        Endpoint("POST /mute", OPERATE, timeline.mute, HTML, _MUTE, FORM),
        Endpoint("POST /unmute", OPERATE, timeline.unmute, HTML, MUTE_TARGET, FORM),
        Endpoint("POST /note", OPERATE, timeline.note, HTML, _NOTE, FORM),
        Endpoint("POST /undo", OPERATE, timeline.undo, HTML, ("batch", "events"), FORM),
    ]
    return every
