"""From panes to results, doing no merge or measurement twice."""

from collections.abc import Sequence
from dataclasses import dataclass

from streameval.config import ModelConfig
from streameval.monitor.panes import WHOLE, Pane, grid
from streameval.report import Result, Segment
from streameval.stats.result import measure
from streameval.stats.summary import Summary


def numbered(known: Sequence[Segment], settings: ModelConfig) -> list[tuple[int, Segment | None]]:
    """The whole model, then the segments of its configured fields in alphabetical order."""
    shown = sorted((s, number) for number, s in enumerate(known, 1) if s.field in settings.segments)
    return [(WHOLE, None), *((number, segment) for segment, number in shown)]


@dataclass(slots=True)
class _Memo:
    """Summaries are immutable, so the same objects always merge to the same thing."""

    parts: list[Summary]
    result: Result
    closed: Summary | None = None  # the merge of all parts but the newest


class WindowCache:
    def __init__(self, settings: ModelConfig) -> None:
        self._settings = settings
        self._memos: dict[int, _Memo] = {}

    def result(
        self, panes: list[Pane], number: int, segment: Segment | None, *, curves: bool
    ) -> Result:
        parts = [pane.summaries[number] for pane in panes if number in pane.summaries]
        memo = self._memos.get(number)
        if memo and memo.parts == parts and not curves:
            return memo.result
        own_grid = grid(self._settings, number)
        closed = None
        if len(parts) > 2:
            closed = memo.closed if memo and memo.parts[:-1] == parts[:-1] else None
            closed = closed or Summary.merged(own_grid, parts[:-1])
        summary = Summary.merged(own_grid, [closed, parts[-1]] if closed else parts)
        result = measure(self._settings.metric_inputs(summary, segment), with_curves=curves)
        if not curves:
            self._memos[number] = _Memo(parts, result, closed)
        return result
