"""An evaluator as bytes: a name, a version and compressed MessagePack, which has a checksum."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple, TypeVar

import msgspec

from streameval.errors import StreamevalError

T = TypeVar("T")
_VERSION = 2


class Format(NamedTuple):
    magic: bytes
    name: str

    def encode(self, stored: msgspec.Struct) -> bytes:
        return self.magic + bytes([_VERSION]) + zlib.compress(msgspec.msgpack.encode(stored), 1)

    @contextmanager
    def decoding(self, given: object, kind: type[T]) -> Iterator[T]:
        """A ValueError inside is damage too."""
        head = len(self.magic)
        data = bytes(given) if isinstance(given, bytes | bytearray | memoryview) else b""
        if not data.startswith(self.magic) or len(data) == head:
            raise StreamevalError(
                f"this is not a serialised {self.name}: give what its to_bytes returned"
            )
        if data[head] > _VERSION:
            raise StreamevalError(
                f"the evaluator has the newer format {data[head]}: upgrade streameval to read it"
            )
        try:
            yield msgspec.msgpack.decode(zlib.decompress(data[head + 1 :]), type=kind)
        except (zlib.error, msgspec.DecodeError, ValueError) as error:
            raise StreamevalError(
                f"the serialised evaluator is damaged ({error}): use another copy"
            ) from None
