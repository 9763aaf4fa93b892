"""The addresses by which a message leads back to the monitor."""

import socket
from urllib.parse import urlencode

from streameval.config import Config
from streameval.results import Change

_ENTRIES = {
    "feed_stale": "StreamevalFeedDead",
    "labels_stale": "StreamevalLabelsDead",
    "join_failing": "StreamevalJoinFailing",
    "rejections": "StreamevalEventsRejected",
    "state_not_writable": "StreamevalStateNotWritable",
    "source_down": "StreamevalSourceDown",
    **dict.fromkeys(("events_lost", "disk_space", "journal_limit"), "StreamevalStorage"),
    "psi": "StreamevalScoreDrift",
    "feature_psi": "StreamevalFeatureOutOfRange",
    "feature_missing": "StreamevalFeatureOutOfRange",
}


def query(**values: str | None) -> str:
    return "?" + urlencode({key: value for key, value in values.items() if value})


def base(config: Config) -> str:
    if config.external_url:
        return config.external_url.rstrip("/")
    host, _, port = config.listen.rpartition(":")
    host = socket.gethostname() if host in ("0.0.0.0", "[::]") else host
    return f"{'https' if config.tls else 'http'}://{host}:{port}"


def page(base: str, change: Change) -> str:
    if not change.model:
        return f"{base}/"
    if change.check == "rejections":
        return f"{base}/rejections{query(model=change.model)}"
    field, value = (change.segment.field, change.segment.value) if change.segment else (None, None)
    place = {"model": change.model, "window": change.window, "class": change.class_name}
    return f"{base}/{query(**place, segment=field, value=value)}"


def runbook(base: str, change: Change) -> str:
    if change.check == "ks":
        entry = "StreamevalKSHigh" if change.side == "high" else "StreamevalKSLow"
    elif change.check.startswith("estimated_"):
        entry = "StreamevalEstimateOutOfRange"
    else:
        entry = _ENTRIES.get(change.check, "StreamevalMetricOutOfRange")
    entry = "StreamevalSegmentOutOfRange" if change.segment else entry
    entry = "StreamevalClassOutOfRange" if change.class_name else entry
    return f"{base}/runbook#{entry.lower()}"
