"""What the evaluators of a binary model and of a model with classes do alike."""

import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import ClassVar, Self, TypeVar

import msgspec

from streameval.errors import StreamevalError
from streameval.results import Result
from streameval.stats.either import AnySummary, measured
from streameval.stats.reference import Reference, fitting, reference_json
from streameval.stats.scoring import Scoring

T = TypeVar("T")
_VERSION = 2


class BaseEvaluator(ABC):
    """As bytes, an evaluator is `_MAGIC`, a version, and compressed MessagePack with a checksum."""

    _MAGIC: ClassVar[bytes]
    _NAME: ClassVar[str]
    _scoring: Scoring

    def result(self, *, curves: bool = False, reference: bytes | None = None) -> Result:
        """Every metric with its bounds and interval; on request, the curves and gains table.

        With classes, these are the averages, the matrix, and each class against the rest. The
        content of a `reference` file adds `psi` and, for a binary model, the estimates.
        """
        baseline = None if reference is None else fitting(reference, self._scoring)
        return measured(self._flush(), self._scoring, baseline, curves=bool(curves))

    def reference(self) -> bytes:
        """These events as the content of a reference file."""
        return reference_json(Reference.of({None: self._flush()}, self._scoring))

    @abstractmethod
    def to_bytes(self) -> bytes: ...

    @classmethod
    @abstractmethod
    def from_bytes(cls, data: bytes) -> Self: ...

    def __reduce__(self) -> tuple[object, tuple[bytes]]:
        return type(self).from_bytes, (self.to_bytes(),)

    @abstractmethod
    def _flush(self) -> AnySummary:
        """The summary of all events, once those in the buffer are added."""

    def _encoded(self, stored: msgspec.Struct) -> bytes:
        return self._MAGIC + bytes([_VERSION]) + zlib.compress(msgspec.msgpack.encode(stored), 1)

    @classmethod
    @contextmanager
    def _decoding(cls, given: object, kind: type[T]) -> Iterator[T]:
        """Read the bytes as a `kind`. A ValueError inside the block is damage too."""
        head = len(cls._MAGIC)
        data = bytes(given) if isinstance(given, bytes | bytearray | memoryview) else b""
        if not data.startswith(cls._MAGIC) or len(data) == head:
            raise StreamevalError(
                f"this is not a serialised {cls._NAME}: give what its to_bytes returned"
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
