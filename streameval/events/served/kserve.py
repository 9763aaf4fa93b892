"""The CloudEvents of KServe's inference logger, with a V1 or Open Inference Protocol body.

The logger does not retry, and takes one address, so a pair needs Kafka in between.
"""

import base64
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from streameval.config import Config
from streameval.errors import StreamevalError, shown
from streameval.events.served.answers import (
    Events,
    Unusable,
    as_object,
    at,
    is_nested,
    parsed,
    scored_rows,
)
from streameval.events.table import Table

# The logger takes every answer of the model server. These keys are of those that predict nothing:
# on health, metadata, the model repository, statistics and explanations.
_OTHER_KEYS = {
    *("live", "ready", "status", "name", "version", "versions", "extensions", "models"),
    *("load", "unload", "state", "reason", "model_stats", "explanations"),
    *("model_version_status", "model_spec", "metadata"),
}
_BATCHER_KEYS = ("batchId", "message")
_NUMPY_TYPES = {"BOOL": "?", "FP16": "<f2", "FP32": "<f4", "FP64": "<f8"} | {
    f"{name}{8 * size}": f"<{code}{size}"
    for name, code in (("INT", "i"), ("UINT", "u"))
    for size in (1, 2, 4, 8)
}


@dataclass(frozen=True)
class CloudEvent:
    attributes: Mapping[str, Any]
    data: bytes | Any  # as it came, or already parsed

    @classmethod
    def of(cls, headers: Mapping[bytes, bytes], body: bytes) -> "CloudEvent":
        """The logger puts the attributes in headers. A broker may move them into the body."""
        if b"ce-type" in headers:
            # The logger passes on the caller's id as it is, with no percent-encoding.
            attributes = {
                name[3:].decode("latin-1"): value.decode(errors="replace")
                for name, value in headers.items()
                if name.startswith(b"ce-")
            }
            return cls(attributes, body)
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
            answer, classes = _decoded(self.data), config.model(model).classes
            if _predicts_nothing(answer):
                return Table(skipped=1)
            size = None
            if isinstance(answer, dict) and isinstance(answer.get("predictions"), list):
                answer = {key: part for key, part in answer.items() if key not in _BATCHER_KEYS}
                size = None if classes else len(answer["predictions"])  # V1 has one for each row
            rows, scores = scored_rows(answer, size, score, "the query parameter score", classes)
            request = at(answer, id_path) if id_path else self.attributes.get("id")
            if id_path and request is None:
                raise Unusable(f"it has no {shown(id_path)}, which the query parameter id names")
            others, time = [*map(as_object, rows)], self.attributes.get("time")
            events.add(1, request, "score", scores, others, time)
        except RecursionError:
            events.malformed.append((1, "the response cannot be read: it is nested too deeply"))
        except Unusable as error:
            events.malformed.append((1, f"the response cannot be read: {error}"))
        return events.table(config.fields, config.further_fields)


def _decoded(data: Any) -> Any:
    """The answer as JSON's values. It is None if it is empty, or the server's own metrics."""
    if not isinstance(data, bytes | str):
        return data
    if not data.strip() or data[:6] in (b"# HELP", "# HELP"):
        return None
    if isinstance(data, bytes) and b'"binary_data_size"' in data:
        return _with_binary_tensors(data)
    return parsed(data)


def _with_binary_tensors(body: bytes) -> Any:
    """Reads an answer whose JSON is followed by the bytes of its tensors.

    The logger drops the header that gives the length of the JSON, so that is found by reading it.
    """
    try:
        _, start = json.JSONDecoder().raw_decode(body.decode("latin-1"))
        answer = json.loads(body[:start])
        outputs = [output for output in answer["outputs"] if "data" not in output]
        sizes = [output["parameters"]["binary_data_size"] for output in outputs]
        if body[start : len(body) - sum(sizes)].strip() or start + sum(sizes) > len(body):
            raise ValueError
        start = len(body) - sum(sizes)
        for output, size in zip(outputs, sizes, strict=True):
            if output["datatype"] == "BYTES":  # text is no score
                answer["outputs"].remove(output)
            else:
                numbers = np.frombuffer(
                    body[start : start + size], _NUMPY_TYPES[output["datatype"]]
                )
                output["data"] = numbers.tolist()
            start += size
    except (KeyError, TypeError, ValueError, RecursionError):
        raise Unusable("its binary tensors do not fit their types and sizes") from None
    return answer


def _predicts_nothing(answer: Any) -> bool:
    if is_nested(answer):  # it may be the index of a model repository
        return all(isinstance(entry, dict) and entry.keys() <= _OTHER_KEYS for entry in answer)
    if not isinstance(answer, dict):
        return answer is None
    if "batchId" in answer:  # the batcher answers 200 even if the model has failed
        return answer.get("predictions") is None
    is_model_metadata = {"name", "platform"} <= answer.keys() and bool(
        answer.keys() & {"inputs", "input"}
    )
    return is_model_metadata or (bool(answer) and answer.keys() <= _OTHER_KEYS)
