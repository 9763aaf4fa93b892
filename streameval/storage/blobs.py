"""Values with a checksum. SQLite checks its structure, but not what a blob holds."""

import zlib
from typing import Any, TypeVar

import msgspec

from streameval.errors import Damaged

T = TypeVar("T")


def encoded(value: object) -> bytes:
    return with_checksum(msgspec.msgpack.encode(value))


def decoded(blob: bytes, kind: Any) -> Any:
    return msgspec.msgpack.decode(_checked(blob), type=kind)


def encoded_note(value: object) -> bytes:
    return with_checksum(msgspec.json.encode(value))


def decoded_note(note: bytes, kind: type[T]) -> T:
    return msgspec.json.decode(bytes(_checked(note)), type=kind)


def with_checksum(data: bytes) -> bytes:
    return data + zlib.crc32(data).to_bytes(4)


def is_intact(blob: bytes) -> bool:
    return zlib.crc32(memoryview(blob)[:-4]).to_bytes(4) == blob[-4:]


def _checked(blob: bytes) -> memoryview:
    if not is_intact(blob):
        raise Damaged("a checksum does not match")
    return memoryview(blob)[:-4]
