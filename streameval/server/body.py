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

Marks = tuple[str | None, str | None]  # the delimiter and the decimal mark of CSV, if given

# Without these, a body of the shortest possible parts would cost far more than its size.
_MAX_LINES = 1_000_000
_MAX_JSON_MARKS = 4_000_000
_MAX_MALFORMED = 100_000

_JSON = re.compile(rb'(?m)\A\s*+[{\[]|^[ \t]*+\{[ \t]*+"')  # the first line may be a broken one
_NO_EVENT = 'the body holds no event: send JSON like {"score": 0.8, "label": 1}, or CSV rows'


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


def read_body(body: bytes, config: Config, marks: Marks = (None, None)) -> Iterator[Table]:
    body = body.removeprefix(b"\xef\xbb\xbf")
    if not body or body.isspace():
        raise StreamevalError(_NO_EVENT)
    if len(body) > _MAX_LINES and max(body.count(b"\n"), body.count(b"\r")) > _MAX_LINES:
        raise TooLarge(f"the body has over {_MAX_LINES:,} lines: send it in parts")
    malformed = 0
    for table in _json(body, config) if _JSON.search(body, 0, 65536) else _csv(body, config, marks):
        malformed += len(table.malformed)
        if malformed > _MAX_MALFORMED:
            line, problem = table.malformed[0]
            raise TooLarge(
                f"the body has over {_MAX_MALFORMED:,} malformed lines, so nothing was counted; "
                f"line {line}: {problem}"
            )
        yield table


def require_few_values(body: bytes) -> None:
    if len(body) > _MAX_JSON_MARKS and sum(map(body.count, b",{[")) > _MAX_JSON_MARKS:
        raise TooLarge(f"the body has over {_MAX_JSON_MARKS:,} JSON values: send it in parts")


def _json(body: bytes, config: Config) -> Iterator[Table]:
    require_few_values(body)
    return read_json(body, wanted(config))


def _csv(body: bytes, config: Config, marks: Marks) -> Iterator[Table]:
    from streameval.readers import ReadOptions, read_csv_body  # brings in polars

    delimiter, decimal = marks
    reading = ReadOptions.of(config, way="request", delimiter=delimiter, decimal=decimal)
    empty = True
    for table in read_csv_body(body, reading):
        empty &= table.rows == table.skipped
        yield table
    if empty:  # any one line of text would pass for a header
        raise StreamevalError(_NO_EVENT)
