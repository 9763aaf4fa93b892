"""The counts of rejected events, by reason and by model, and the latest few."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial

import msgspec
from msgspec.structs import replace

from streameval.config.patterns import Scope
from streameval.events.batch import NO_VALUE, OTHER_VALUE
from streameval.events.row_counts import RowCounts
from streameval.events.times import as_datetime
from streameval.events.values import REASONS
from streameval.ingest.submissions import Submission
from streameval.results import RecentRejection, RejectionGroup
from streameval.storage import rolling_counts
from streameval.storage.counters import BAD_SCORES, Rejected
from streameval.storage.store import Store

_RECENT = 100
_Sent = Iterable[tuple[Submission, RowCounts]]


class _Stored(msgspec.Struct, frozen=True):
    counts: dict[str, int] = {}
    recent: list[RecentRejection] = []


class Rejections:
    """Each change makes new dicts, so a shallow copy of this can serve as a draft."""

    def __init__(self, store: Store) -> None:
        self._store = store
        stored = store.note("rejections", "", _Stored) or _Stored()
        self.counts, self.recent = stored.counts, stored.recent
        self.by_model = store.notes("rejected", Rejected)

    @property
    def names(self) -> list[str]:
        """Those that events have given as their model's."""
        return sorted(self.by_model.keys() - {NO_VALUE, OTHER_VALUE})

    def counts_of(self, scope: Scope) -> dict[str, int]:
        """By reason. Those of the whole monitor also count the models that have been reset."""
        if not scope.patterns:
            return self.counts
        counts = (Counter(self.by_model[name].counts) for name in scope.among(self.names))
        return dict(sum(counts, Counter[str]()))

    def groups(self) -> list[RejectionGroup]:
        """The latest first."""
        found = [
            (rejected.examples.get(reason), model, reason, count)
            for model, rejected in self.by_model.items()
            for reason, count in rejected.counts.items()
        ]
        found.sort(key=lambda group: -group[0].time.timestamp() if group[0] else 0)
        return [
            RejectionGroup(model, why, count, example, REASONS[why])
            for example, model, why, count in found
        ]

    def add(self, sent: _Sent, models: Collection[str], most: int, now: int) -> None:
        """Inside a transaction. Past `most` names, those that are not `models` share one count."""
        counts, recent, by_model = Counter(self.counts), list(self.recent), dict(self.by_model)
        for submission, account in sent:
            recent += (examples := [*_examples(submission, account, now)])
            firsts = {
                (example.model, example.reason): {example.reason: example}
                for example in examples[::-1]
            }
            for (model, reason), count in account.rejections.items():
                name = model or NO_VALUE
                if model and not (name in by_model or name in models or len(by_model) < most):
                    name = OTHER_VALUE
                rejected = by_model.get(name) or Rejected()
                added = partial(rolling_counts.added, time=now // 10**6, rows=count, bad=count)
                by_model[name] = Rejected(
                    rejected.counts | {reason: rejected.counts.get(reason, 0) + count},
                    rejected.examples | firsts.get((model, reason), {}),
                    added(rejected.lately),
                    added(rejected.scores_lately)
                    if reason in BAD_SCORES
                    else rejected.scores_lately,
                )
                counts[reason] += count
        for name, rejected in by_model.items():
            if rejected is not self.by_model.get(name):
                self._store.put("rejected", name, rejected)
        self.counts, self.recent, self.by_model = dict(counts), recent[-_RECENT:], by_model
        self._store.put("rejections", "", _Stored(self.counts, self.recent))

    def forget(self, model: str) -> None:
        self.by_model = {
            name: rejected for name, rejected in self.by_model.items() if name != model
        }
        self.recent = [example for example in self.recent if example.model != model]
        self._store.put("rejections", "", _Stored(self.counts, self.recent))

    def reword(self, edit: Callable[[RecentRejection], RecentRejection]) -> None:
        """Inside a transaction. Edit every example."""
        self.recent = [*map(edit, self.recent)]
        self._store.put("rejections", "", _Stored(self.counts, self.recent))
        self.by_model = {
            name: replace(
                rejected,
                examples={why: edit(example) for why, example in rejected.examples.items()},
            )
            for name, rejected in self.by_model.items()
        }
        for name, rejected in self.by_model.items():
            self._store.put("rejected", name, rejected)


def _examples(submission: Submission, account: RowCounts, now: int) -> Iterator[RecentRejection]:
    for example in account.examples:
        line = submission.lines.of(example.line) if submission.lines else example.line
        cause = example.reason, example.message, example.model
        yield RecentRejection(as_datetime(now), submission.source, line, *cause)
