"""All the results that were asked for."""

from streameval.results.comparisons import Challenge, Comparison
from streameval.results.monitoring import Health
from streameval.results.result import Result
from streameval.results.values import Value


class Report(Value, frozen=True, omit_defaults=True):
    """`health` comes from a monitor, `join` with a file of labels, `comparison` from `compare`."""

    results: list[Result]
    rejected: dict[str, int]
    join: dict[str, int] | None = None
    comparison: Comparison | None = None
    health: list[Health] = []
    challenges: list[Challenge] = []

    def by_window(self) -> list[tuple[Result, list[Result]]]:
        """Each result of a whole model, with those of its segments, which follow it."""
        grouped: list[tuple[Result, list[Result]]] = []
        for result in self.results:
            if result.segment:
                grouped[-1][1].append(result)
            else:
                grouped.append((result, []))
        return grouped

    def by_model(self) -> dict[str, list[tuple[Result, list[Result]]]]:
        models: dict[str, list[tuple[Result, list[Result]]]] = {}
        for whole, segments in self.by_window():
            models.setdefault(whole.model, []).append((whole, segments))
        return models
