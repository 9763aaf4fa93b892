"""Reports and the record as one caller may see them: without other models, or single events."""

from collections.abc import Iterable
from typing import TypeVar

from msgspec.structs import replace

from streameval.config.patterns import EVERYTHING, Scope
from streameval.results import Challenge, Change, Health, RejectionGroup, Report, Status
from streameval.rules.health import unquoted

Worded = TypeVar("Worded", Change, Health)


def changes(recorded: Iterable[Change], scope: Scope) -> list[Change]:
    """A verdict tells of its champion too."""
    return [
        _worded(change, scope)
        for change in recorded
        if change.model in scope and (change.champion or change.model) in scope
    ]


def report(whole: Report, scope: Scope) -> Report:
    """Its count of rejections is left as it is."""
    if scope == EVERYTHING:
        return whole
    return replace(
        whole,
        results=[result for result in whole.results if result.model in scope],
        health=[_worded(check, scope) for check in whole.health if check.model in scope],
        challenges=challenges(whole.challenges, scope),
    )


def challenges(every: Iterable[Challenge], scope: Scope) -> list[Challenge]:
    return [
        challenge for challenge in every if challenge.model in scope and challenge.champion in scope
    ]


def status(whole: Status, scope: Scope) -> Status:
    """An incident that is named after another model goes by its first in the scope."""
    if not scope.patterns:
        return whole
    firing = [(name, alert) for name, alert in whole.firing if alert.model in scope]
    firsts = {name: alert.model or name for name, alert in reversed(firing)}
    return replace(
        whole,
        feeds=[feed for feed in whole.feeds if feed.model in scope],
        rejected={model: counts for model, counts in whole.rejected.items() if model in scope},
        firing=[(name if name in scope else firsts[name], alert) for name, alert in firing],
        muted=[(model, check) for model, check in whole.muted if model in scope],
    )


def rejections(groups: Iterable[RejectionGroup], scope: Scope) -> list[RejectionGroup]:
    return [
        group if scope.has_single_events else replace(group, example=None)
        for group in groups
        if group.model in scope
    ]


def _worded(entry: Worded, scope: Scope) -> Worded:
    if scope.has_single_events:
        return entry
    return replace(entry, message=unquoted(entry.check, entry.message))
