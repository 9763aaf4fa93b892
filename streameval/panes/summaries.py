"""A summary for each segment of a model, merged only when it is read."""

from collections.abc import Iterator, Mapping, Sequence
from copy import copy

from streameval.config import ModelConfig
from streameval.sketch.spec import SketchSpec
from streameval.stats.either import AnySummary, merged

WHOLE = 0  # the segment number of the model as a whole
_MOST_PARTS = 16


def spec(settings: ModelConfig, segment: int) -> SketchSpec:
    return settings.spec(settings.bins if segment == WHOLE else settings.segment_bins)


class Summaries(Mapping[int, AnySummary]):
    """By the number of the segment. A merge of many parts costs little more than a merge of two,
    so parts wait until they are read, or take twice the room of what they will join."""

    def __init__(self, summaries: Mapping[int, AnySummary] = {}) -> None:
        self._parts: dict[int, tuple[AnySummary, ...]] = {
            segment: (summary,) for segment, summary in summaries.items()
        }
        self._specs: tuple[SketchSpec, ...] = ()

    def __getitem__(self, segment: int) -> AnySummary:
        if len(self._parts[segment]) > 1:
            self._merge(segment)
        return self._parts[segment][0]

    def __setitem__(self, segment: int, summary: AnySummary) -> None:
        self._parts[segment] = (summary,)

    def __contains__(self, segment: object) -> bool:
        return segment in self._parts

    def __iter__(self) -> Iterator[int]:
        return iter(self._parts)

    def __len__(self) -> int:
        return len(self._parts)

    @property
    def size(self) -> int:
        """About how many bytes they take."""
        return sum(part.size for parts in self._parts.values() for part in parts)

    def add(self, others: Sequence["Summaries"], settings: ModelConfig) -> None:
        specs = spec(settings, WHOLE), spec(settings, WHOLE + 1)
        if specs != self._specs:  # a correction means nothing apart from what it corrects
            self._parts, self._specs = {segment: (self[segment],) for segment in self}, specs
        for segment in dict.fromkeys(segment for other in others for segment in other):
            new = [other[segment] for other in others if segment in other]
            self._parts[segment] = (*self._parts.get(segment, ()), *new)
            first, *waiting = self._parts[segment]
            if len(waiting) > _MOST_PARTS or sum(part.size for part in waiting) > 2 * first.size:
                self._merge(segment)

    def copy(self) -> "Summaries":
        new = copy(self)
        new._parts = dict(self._parts)
        return new

    def _merge(self, segment: int) -> None:
        self[segment] = merged(self._specs[0 if segment == WHOLE else 1], self._parts[segment])
