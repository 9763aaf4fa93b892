"""What all the others build on."""

from typing import Any, Literal

import msgspec

Side = Literal["low", "high"]
Severity = Literal["warning", "critical"]
Verdict = Literal["better", "no_worse", "worse", "undecided"]
Range = tuple[float, float]
LEVELS: tuple[Severity | None, ...] = (None, "warning", "critical")
OK, WARNING, CRITICAL = range(len(LEVELS))


class Value(msgspec.Struct, frozen=True):
    """What every result type can do."""

    def to_json(self) -> str:
        return msgspec.json.encode(self).decode()

    def to_dict(self) -> dict[str, Any]:
        return msgspec.json.decode(self.to_json(), type=dict[str, Any])


class Segment(Value, frozen=True, order=True):
    field: str
    value: str

    def __str__(self) -> str:
        return f"{self.field} = {self.value}"


class Hint(Value, frozen=True):
    code: str
    message: str
