"""Values as MessagePack with a checksum. SQLite checks its structure, but not what a blob holds."""

import zlib
from typing import Any

import msgspec

from streameval.errors import Damaged


def encoded(value: object) -> bytes:
    data = msgspec.msgpack.encode(value)
    return data + zlib.crc32(data).to_bytes(4)


def checked(blob: bytes) -> memoryview:
    data = memoryview(blob)[:-4]
    if zlib.crc32(data).to_bytes(4) != blob[-4:]:
        raise Damaged("a checksum does not match")
    return data


def decoded(blob: bytes, kind: Any) -> Any:
    return msgspec.msgpack.decode(checked(blob), type=kind)
