"""The OpenAPI document, from the routes and the types of their bodies and answers."""

from collections.abc import Mapping, Sequence
from inspect import getdoc
from typing import Any, TypedDict

import msgspec

import streameval
from streameval.results import Receipt
from streameval.server.endpoint import FORM, HTML, Endpoint, Media
from streameval.server.reading import GOALS

_JSON, _TEXT = "application/json", {"type": "string"}
_AS_NAME = str.maketrans("/.", "__", "{}-")
_FLAGS = ("backfill", "curves", "exact", "cutoffs", "dry_run")
_NUMBERS = (*GOALS, "beta", "max_fpr", "events")
_REPEATED = ("segment", "protected", "age")


class Error(TypedDict):
    error: str


def document(every: Sequence[Endpoint]) -> dict[str, object]:
    """Pages are for people, and are left out."""
    endpoints = [
        endpoint
        for endpoint in every
        if endpoint.answer is not HTML and not endpoint.path.startswith("/assets")
    ]
    kinds = [kind for endpoint in endpoints for kind in (endpoint.answer, endpoint.body) if kind]
    types = [Error, *(kind for kind in kinds if not isinstance(kind, Media))]
    schemas, components = msgspec.json.schema_components(
        types, ref_template="#/components/schemas/{name}"
    )
    by_type: dict[object, Any] = dict(zip(types, schemas, strict=True))
    paths: dict[str, dict[str, object]] = {}
    for endpoint in endpoints:
        paths.setdefault(endpoint.path, {})[endpoint.method.lower()] = _operation(endpoint, by_type)
    return {
        "openapi": "3.1.0",
        "info": {"title": "streameval", "version": streameval.__version__},
        "paths": paths,
        "components": {
            "schemas": components,
            "securitySchemes": {
                name: {"type": "http", "scheme": name} for name in ("bearer", "basic")
            },
        },
    }


def _operation(endpoint: Endpoint, schemas: Mapping[object, Any]) -> dict[str, object]:
    def content(kind: object) -> dict[str, object]:
        if kind is FORM:
            texts = {"type": "object", "properties": dict.fromkeys(endpoint.names or (), _TEXT)}
            return {name: {"schema": texts} for name in FORM.types}
        if isinstance(kind, Media):
            return {name: {} for name in kind.types}
        return {_JSON: {"schema": schemas[kind]}}

    refusal = content(Error) if endpoint.rights else content(endpoint.answer)
    if endpoint.answer is Receipt:  # which is also the answer if every event is rejected
        refusal = {_JSON: {"schema": {"anyOf": [schemas[Error], schemas[Receipt]]}}}
    operation: dict[str, object] = {
        "operationId": endpoint.method.lower()
        + endpoint.path.removeprefix("/api/v1").translate(_AS_NAME),
        "summary": (getdoc(endpoint.handler) or "").partition("\n")[0],
        "security": [
            {scheme: [right]} for scheme in ("bearer", "basic") for right in endpoint.rights
        ],
        "parameters": [
            {
                "name": name,
                "in": "path" if name == endpoint.path_parameter else "query",
                "required": name in (endpoint.path_parameter, *endpoint.required),
                "schema": _of_parameter(name),
            }
            for name in endpoint.names or ()
        ],
        "responses": {
            "200": {"description": "It is done.", "content": content(endpoint.answer)},
            "default": {"description": "It was refused, or has failed.", "content": refusal},
        },
    }
    if endpoint.body:
        operation["requestBody"] = {"content": content(endpoint.body)}
    return operation


def _of_parameter(name: str) -> Mapping[str, object]:
    if name in _FLAGS:
        return {"type": "boolean"}
    if name in _NUMBERS:
        return {"type": "number"}
    return {"type": "array", "items": _TEXT} if name in _REPEATED else _TEXT
