"""The counts of rejected events, by reason and by model, and the latest few."""

from collections import Counter
from collections.abc import Collection, Sequence
from datetime import datetime

import msgspec

from streameval.events.account import Account
from streameval.events.batch import NO_VALUE
from streameval.monitor.storage.store import Store
from streameval.monitor.write.segments import OTHER
from streameval.report import RecentRejection

_RECENT = 100


class _Stored(msgspec.Struct, frozen=True):
    counts: dict[str, int] = {}
    recent: list[RecentRejection] = []


class Rejections:
    """Each change makes new dicts, so a shallow copy of this can serve as a draft."""

    def __init__(self, store: Store) -> None:
        self._store = store
        stored = store.notes("rejections", _Stored).get("", _Stored())
        self.counts, self.recent = stored.counts, stored.recent
        self.by_model = store.notes("rejected", dict[str, int])

    def add(
        self,
        accounts: Sequence[tuple[str, Account]],
        models: Collection[str],
        most: int,
        now: datetime,
    ) -> None:
        """Inside a transaction. Past `most` names, those that are not `models` share one count."""
        counts, recent, by_model = Counter(self.counts), list(self.recent), dict(self.by_model)
        for source, account in accounts:
            for (model, reason), count in account.rejections.items():
                name = model or NO_VALUE
                if model and not (name in by_model or name in models or len(by_model) < most):
                    name = OTHER
                own = by_model.get(name, {})
                by_model[name] = own | {reason: own.get(reason, 0) + count}
                counts[reason] += count
            examples = map(msgspec.structs.astuple, account.examples)
            recent += (RecentRejection(now, source, *fields) for fields in examples)
        for name, own in by_model.items():
            if own is not self.by_model.get(name):
                self._store.put("rejected", name, own)
        self.counts, self.recent, self.by_model = dict(counts), recent[-_RECENT:], by_model
        self._store.put("rejections", "", _Stored(self.counts, self.recent))

    def forget(self, model: str) -> None:
        self.by_model = {name: own for name, own in self.by_model.items() if name != model}
        self.recent = [each for each in self.recent if each.model != model]
        self._store.put("rejections", "", _Stored(self.counts, self.recent))
