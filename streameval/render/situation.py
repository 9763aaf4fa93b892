"""How a model stands as a whole. Every page takes its badge from here, so that all agree."""

from collections.abc import Sequence
from dataclasses import dataclass

from streameval.render import words
from streameval.render.periods import Series
from streameval.results import Health, Report, Result, Segment

_BADGES = ("critical", "warning", "pending", "stale", "no verdict", "ok", "")


@dataclass(frozen=True)
class Situation:
    model: str
    windows: Series  # none if all its events were rejected
    health: Sequence[Health]  # the checks that fail

    @property
    def alerting(self) -> list[Result]:
        return words.worst_first(with_alerts(self.windows))

    @property
    def verdicts(self) -> dict[str, str]:
        """Of each window, with the alerts of its segments."""
        return {
            whole.window: _badge([whole, *(segment for segment in segments if segment.alerts)])
            for whole, segments in self.windows
        }

    @property
    def leading(self) -> Result | None:
        """The window with the worst alert; else one that is watched and has a KS."""
        verdicts = self.verdicts

        def order(result: Result) -> tuple[object, ...]:
            return (
                words.urgency(verdicts[result.window]),
                result.metrics["ks"] is None,
                not result.checks,
            )

        return min((whole for whole, _ in self.windows), key=order, default=None)

    @property
    def verdict(self) -> str:
        verdicts = [*self.verdicts.values(), *(check.severity or "" for check in self.health)]
        return min(verdicts, key=_BADGES.index, default="")

    @property
    def dormancy(self) -> str | None:
        """`planned` or `retired`, if it raises nothing for that."""
        codes = (hint.code for whole, _ in self.windows[:1] for hint in whole.hints)
        return next((code for code in codes if code in ("planned", "retired")), None)

    def of_part(self, segment: Segment | None, class_name: str | None) -> "Situation":
        """How a segment or a class stands by itself, in each window that has it."""
        windows: list[tuple[Result, Sequence[Result]]] = []
        for whole, segments in self.windows:
            parts = [whole, *segments]
            if segment:
                parts = [result for result in segments if result.segment == segment]
            if class_name:
                parts = [result.of_class(class_name) for result in parts]
            if parts:
                windows.append((parts[0], parts[1:]))
        return Situation(self.model, windows, [])

    @property
    def labelled(self) -> float | None:
        """A count window holds no unlabelled events, so the share is that of the largest."""
        return max(
            (whole for whole, _ in self.windows), key=lambda whole: whole.events
        ).labelled_share


def situations(report: Report) -> dict[str, Situation]:
    """Worst first."""
    models, failing = report.by_model(), dict[str, list[Health]]()
    for check in sorted(report.health, key=lambda check: -check.level):
        if check.level and check.model:
            failing.setdefault(check.model, []).append(check)
    found = {
        model: Situation(model, models.get(model, []), failing.get(model, []))
        for model in models | failing
    }
    by_ks = words.worst_first(filter(None, (situation.leading for situation in found.values())))
    names = [*dict.fromkeys([*(result.model for result in by_ks), *found])]
    names.sort(key=lambda name: words.urgency(found[name].verdict))
    return {name: found[name] for name in names}


def with_alerts(series: Series) -> list[Result]:
    return [result for whole, segments in series for result in (whole, *segments) if result.alerts]


def _badge(results: Sequence[Result]) -> str:
    return min(map(words.verdict, results), key=_BADGES.index)
