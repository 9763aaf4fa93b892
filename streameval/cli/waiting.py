"""Rows that waited in one request, and were joined by a later request of the same file."""

from collections.abc import Iterable

import numpy as np

from streameval.cli.translation import Event
from streameval.config import Fields
from streameval.events.values import is_missing
from streameval.sketch.arrays import Ints, Labels
from streameval.stats.whole_numbers import key

_SCORE, _LABEL, _BOTH = 1, 2, 3


class LateJoins:
    """Takes 9 bytes for each id of a request in which something joined or waits."""

    def __init__(self, fields: Fields) -> None:
        self._fields = fields
        self._hashes: list[Ints] = []
        self._parts: list[Labels] = []

    def add(self, events: Iterable[Event]) -> None:
        """Those of one request."""
        fields, parts = self._fields, dict[int, int]()
        for event in events:
            if not is_missing(name := event.get(fields.id or "")):
                code = hash((str(event.get(fields.model or "") or ""), key(str(name).strip())))
                scored, labelled = (
                    event.get(fields.score) is not None,
                    not is_missing(event.get(fields.label)),
                )
                parts[code] = (
                    parts.get(code, 0) | (_SCORE if scored else 0) | (_LABEL if labelled else 0)
                )
        self._hashes.append(np.fromiter(parts, np.int64, len(parts)))
        self._parts.append(np.fromiter(parts.values(), np.int8, len(parts)))

    def completed(self) -> int:
        if not sum(map(len, self._hashes)):
            return 0
        _, first, event = np.unique(np.concatenate(self._hashes), True, True)
        parts, whole = np.concatenate(self._parts), np.zeros(len(first), np.int8)
        np.bitwise_or.at(whole, event, parts)
        return int(np.count_nonzero((parts[first] != _BOTH) & (whole == _BOTH)))
