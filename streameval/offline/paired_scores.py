"""Several columns of scores for the same events, gathered for a comparison."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace

import msgspec
import numpy as np

from streameval.config import Config
from streameval.events.account import Account
from streameval.events.batch import Batch
from streameval.events.table import Table
from streameval.events.validate import validate
from streameval.offline.evaluation import Evaluation
from streameval.report import Report
from streameval.stats.arrays import UNLABELLED, Ints
from streameval.stats.comparison import compare


class PairedScores:
    """A row counts only if it is good for every model. The paired test keeps all rows in memory."""

    def __init__(self, config: Config, scores: Sequence[str], now: int) -> None:
        self._config, self._now = config, now
        self._batches: dict[str, list[Batch]] = {name: [] for name in scores}
        self._account = Account()

    def add(self, table: Table) -> Account:
        account, batches = Account(), dict[str, Batch]()
        for name in self._batches:
            fields = msgspec.structs.replace(self._config.fields, score=name)
            config = msgspec.structs.replace(self._config, fields=fields)
            decoded = validate([table], config, self._now)
            account.add(decoded.account, notes=not batches)
            if not decoded.batches:
                break
            (batches[name],) = decoded.batches
            table = table.take(_rows_at(table.lines, batches[name].lines))
            table = replace(table, malformed=(), skipped=0)
        else:
            account.accepted = len(table.lines)
            for name, batch in batches.items():
                self._batches[name].append(batch.take(_rows_at(batch.lines, table.lines), name))
        self._account.add(account)
        return account

    @property
    def empty(self) -> bool:
        return not any(self._batches.values())

    def report(self, *, curves: bool) -> Report:
        batches = [Batch.joined(parts) for parts in self._batches.values()]
        first, settings = batches[0], self._config.model("default")
        labels = np.where(first.labels == UNLABELLED, settings.implied_label, first.labels)
        known = labels < UNLABELLED
        weights = np.ones(len(first)) if first.weights is None else first.weights
        scores = {batch.model: batch.scores[known] for batch in batches}
        comparison = compare(scores, labels[known], weights[known], settings)

        bins = max(len(first), 2)  # the rows are at hand, so the results can be exact
        own = msgspec.structs.replace(settings, bins=bins, alerts=(), reference=None)
        config = msgspec.structs.replace(self._config, defaults=own, models={})
        results = []
        for batch in batches:
            with closing(Evaluation(config, self._now)) as evaluation:
                evaluation.enter(batch, Account())
                results += evaluation.report(curves=curves).results
        return Report(results, self._account.reasons, comparison=comparison)


def _rows_at(lines: Ints, wanted: Ints) -> Ints:
    return np.isin(lines, wanted).nonzero()[0]
