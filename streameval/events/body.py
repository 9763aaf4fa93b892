"""The body of a request: JSON or CSV, told apart by what it holds."""

import gzip
import re
import zlib
from collections.abc import Iterator
from io import BytesIO

from streameval.config import Config
from streameval.errors import StreamevalError, TooLarge
from streameval.events.jsons import read_json
from streameval.events.table import Table
from streameval.events.validate import wanted

GZIP = b"\x1f\x8b"
MAX_LINES = (
    2_000_000  # else a body of the shortest possible lines would cost far more than its size
)

_JSON_LINE = re.compile(rb"(?m)^[ \t\r]*[{\[]")


def too_large(limit: int) -> TooLarge:
    return TooLarge(
        f"the body is over {limit} bytes: send it in parts, or raise limits.request_bytes"
    )


def inflate(body: bytes, limit: int) -> bytes:
    try:
        body = gzip.GzipFile(fileobj=BytesIO(body)).read(limit + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise StreamevalError(f"the body is not whole gzip data: {error}") from None
    if len(body) > limit:
        raise too_large(limit)
    return body


def read_body(body: bytes, config: Config) -> Iterator[Table]:
    body = body.removeprefix(b"\xef\xbb\xbf")
    if not body or body.isspace():
        raise StreamevalError('the body is empty: send events like {"score": 0.8, "label": 1}')
    array_items = body.count(b",") // 2 if body[:4096].lstrip().startswith(b"[") else 0
    if max(body.count(b"\n"), body.count(b"\r"), array_items) > MAX_LINES:
        raise TooLarge(f"the body has over {MAX_LINES:,} lines or items: send it in parts")
    if _JSON_LINE.search(body, 0, 65536):
        return read_json(body, wanted(config))
    from streameval.events.files import Reading, read_csv_body  # brings in polars

    return read_csv_body(
        body, Reading(config.fields, extra=config.segment_fields, timezone=config.timezone)
    )
