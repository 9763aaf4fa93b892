"""The CloudEvents of KServe's inference logger, with a V1 or Open Inference Protocol body."""

import base64
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

from streameval.config import Config
from streameval.errors import StreamevalError, shown
from streameval.events.served.outputs import (
    Events,
    Unusable,
    as_object,
    as_vectors,
    at,
    parsed,
    rows_of,
    score_of,
)
from streameval.events.table import Table


@dataclass(frozen=True)
class CloudEvent:
    attributes: Mapping[str, Any]
    data: bytes | Any  # as it came, or already parsed

    @classmethod
    def of(cls, headers: Mapping[bytes, bytes], body: bytes) -> "CloudEvent":
        """The logger puts the attributes in headers. A broker may move them into the body."""
        if b"ce-type" in headers:
            own = {k[3:]: v for k, v in headers.items() if k.startswith(b"ce-")}
            return cls({k.decode("latin-1"): unquote(v) for k, v in own.items()}, body)
        try:
            whole = parsed(body)
            encoded = whole.get("data_base64")
            event = cls(whole, base64.b64decode(encoded) if encoded else whole.get("data"))
            if isinstance(whole["type"], str):
                return event
        except (Unusable, AttributeError, KeyError, TypeError, ValueError):
            pass
        raise StreamevalError(
            "this is no CloudEvent, as it has no Ce-Type: post plain events to /api/v1/events"
        )

    @property
    def service(self) -> str | None:
        name = self.attributes.get("inferenceservicename")
        return name if isinstance(name, str) else None

    def table(self, config: Config, model: str, score: str | None, id_path: str | None) -> Table:
        kind = self.attributes["type"]
        if kind.endswith(".request") or self.attributes.get("component") == "explainer":
            return Table(skipped=1)
        events = Events()
        try:
            if not kind.endswith(".response"):
                raise Unusable(f"its type is {shown(kind)}, and not that of an inference response")
            answer = parsed(self.data) if isinstance(self.data, bytes | str) else self.data
            rows = as_vectors(rows_of(answer), classes := config.model(model).classes)
            scores = [score_of(row, score, "the query parameter score", classes) for row in rows]
            request = at(answer, id_path) if id_path else self.attributes.get("id")
            if id_path and request is None:
                raise Unusable(f"it has no {shown(id_path)}, which the query parameter id names")
            others, time = [*map(as_object, rows)], self.attributes.get("time")
            events.add(1, request, "score", scores, others, time)
        except Unusable as error:
            events.malformed.append((1, f"the response cannot be read: {error}"))
        return events.table(config.fields, config.further_fields)
