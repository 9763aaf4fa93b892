"""The text of a value that a database, Parquet or Avro holds as bytes."""

from contextlib import suppress
from uuid import UUID


def as_text(raw: bytes) -> str:
    """UTF-8 is read without its padding. Any other byte is a number, as MySQL's BIT(1) is, any
    other 16 bytes are a UUID, and the rest are hexadecimal, as a digest is written."""
    if len(raw) == 1 and not b" " <= raw <= b"~":
        return str(raw[0])
    with suppress(UnicodeDecodeError):
        text = raw.rstrip(b"\0").decode()
        if text and "".join(text.split()).isprintable():
            return text
    return str(UUID(bytes=raw)) if len(raw) == 16 else raw.hex()
