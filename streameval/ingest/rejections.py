"""The counts of rejected events, by reason and by model, and the latest few."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from functools import partial
from typing import NamedTuple

import msgspec

from streameval.events.batch import NO_VALUE, OTHER_VALUE
from streameval.events.lines import Lines
from streameval.events.row_counts import RowCounts
from streameval.events.times import as_datetime
from streameval.events.values import REASONS
from streameval.results import RecentRejection, RejectionGroup
from streameval.storage import rolling_counts
from streameval.storage.counters import BAD_SCORES, Rejected
from streameval.storage.store import Store

_RECENT = 100


class _Stored(msgspec.Struct, frozen=True):
    counts: dict[str, int] = {}
    recent: list[RecentRejection] = []


class Sent(NamedTuple):
    """An account with where its rows came from. `lines` are theirs in a file, if they differ."""

    source: str
    lines: Lines | None
    row_counts: RowCounts

    def examples(self, now: int) -> Iterator[RecentRejection]:
        for each in self.row_counts.examples:
            line = self.lines.of(each.line) if self.lines else each.line
            yield RecentRejection(
                as_datetime(now), self.source, line, each.reason, each.message, each.model
            )


class Rejections:
    """Each change makes new dicts, so a shallow copy of this can serve as a draft."""

    def __init__(self, store: Store) -> None:
        self._store = store
        stored = store.notes("rejections", _Stored).get("", _Stored())
        self.counts, self.recent = stored.counts, stored.recent
        self.by_model = store.notes("rejected", Rejected)

    @property
    def names(self) -> list[str]:
        """Those that events have given as their model's."""
        return sorted(self.by_model.keys() - {NO_VALUE, OTHER_VALUE})

    def groups(self) -> list[RejectionGroup]:
        """The latest first."""
        found = [
            (own.examples.get(reason), model, reason, count)
            for model, own in self.by_model.items()
            for reason, count in own.counts.items()
        ]
        found.sort(key=lambda each: -each[0].time.timestamp() if each[0] else 0)
        return [RejectionGroup(m, why, n, example, REASONS[why]) for example, m, why, n in found]

    def add(self, sent: Iterable[Sent], models: Collection[str], most: int, now: int) -> None:
        """Inside a transaction. Past `most` names, those that are not `models` share one count."""
        counts, recent, by_model = Counter(self.counts), list(self.recent), dict(self.by_model)
        for each in sent:
            recent += (examples := [*each.examples(now)])
            firsts = {(e.model, e.reason): {e.reason: e} for e in examples[::-1]}
            for (model, reason), count in each.row_counts.rejections.items():
                name = model or NO_VALUE
                if model and not (name in by_model or name in models or len(by_model) < most):
                    name = OTHER_VALUE
                own = by_model.get(name) or Rejected()
                added = partial(rolling_counts.added, time=now // 10**6, rows=count, bad=count)
                by_model[name] = Rejected(
                    own.counts | {reason: own.counts.get(reason, 0) + count},
                    own.examples | firsts.get((model, reason), {}),
                    added(own.lately),
                    added(own.scores_lately) if reason in BAD_SCORES else own.scores_lately,
                )
                counts[reason] += count
        for name, own in by_model.items():
            if own is not self.by_model.get(name):
                self._store.put("rejected", name, own)
        self.counts, self.recent, self.by_model = dict(counts), recent[-_RECENT:], by_model
        self._store.put("rejections", "", _Stored(self.counts, self.recent))

    def forget(self, model: str) -> None:
        self.by_model = {name: own for name, own in self.by_model.items() if name != model}
        self.recent = [each for each in self.recent if each.model != model]
        self._store.put("rejections", "", _Stored(self.counts, self.recent))
