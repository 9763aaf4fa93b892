"""What a sender is told of the join: its rows' outcomes, and what looks like a mistake."""

import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import timedelta
from difflib import get_close_matches
from functools import partial
from itertools import compress
from typing import NamedTuple

import numpy as np

from streameval.config import Config
from streameval.config.durations import duration_text, microseconds
from streameval.config.patterns import EVERYTHING, Scope
from streameval.errors import shown
from streameval.events.batch import NO_TIME, Batch
from streameval.events.days import day_of, midnight
from streameval.events.row_counts import RowCounts
from streameval.ingest.join import JoinOutcomes
from streameval.ingest.join_loop import (
    AMBIGUOUS,
    CORRECTED,
    DUPLICATE,
    JOINED,
    OUTCOMES,
    TOO_HEAVY,
    WAITING,
)
from streameval.ingest.model_writer import MAX_SPREAD, ModelWriter
from streameval.ingest.models import Model
from streameval.ingest.segments import likeness
from streameval.results import Note
from streameval.sketch.arrays import UNLABELLED, Ints, Mask
from streameval.sketch.groups import groups
from streameval.stats import whole_numbers

log = logging.getLogger(__name__)

_Rows = list[tuple[Batch, Ints]]

_HEAVY = (
    f"its weight is over {MAX_SPREAD:,.0f} times the model's usual one, so that changing its label "
    "would spoil the other counts: mend the weight, or send the event labelled and with no id"
)
_REPLACED = (
    "an id has several rows with a label, and only the last counts: if each row is one of its "
    "classes, give them together in one label, like news|sport"
)


class SentRows(NamedTuple):
    """A batch, with the place of each row's sender among some accounts."""

    batch: Batch
    senders: Ints
    accounts: Sequence[RowCounts]

    @classmethod
    def of(cls, batch: Batch, row_counts: RowCounts) -> "SentRows":
        return cls(batch, np.zeros(len(batch), np.int64), [row_counts])

    def at(self, rows: Ints) -> "SentRows":
        return SentRows(self.batch.at(rows), self.senders[rows], self.accounts)

    def groups(self, chosen: Mask) -> Iterator[tuple[int, str, Ints]]:
        """Each sender and model that has any of these rows, with those rows."""
        if len(rows := chosen.nonzero()[0]):
            names, models = self.batch.models
            for pair, places in groups(self.senders[rows] * len(names) + models[rows]):
                yield pair // len(names), names[pair % len(names)], rows[places]

    def reject(self, chosen: Mask, reason: str, message: Callable[[int], str]) -> None:
        for sender, model, rows in self.groups(chosen):
            examples = ((int(self.batch.lines[row]), message(row)) for row in rows.tolist())
            self.accounts[sender].reject(reason, model, len(rows), examples)

    def note(self, chosen: Mask, code: str, message: str) -> None:
        for sender, model, rows in self.groups(chosen):
            self.accounts[sender].note(Note(code, len(rows), message, model))

    def tell(self, outcomes: JoinOutcomes) -> None:
        """Enter what the join made of each row in its sender's account."""
        batch, kinds = self.batch, len(OUTCOMES)
        table = np.bincount(self.senders * kinds + outcomes, minlength=len(self.accounts) * kinds)
        for account, counts in zip(self.accounts, table.reshape(-1, kinds).tolist(), strict=True):
            complete, waiting, joined, corrected, duplicates, _, _ = counts
            account.accepted += complete + waiting + joined + corrected
            account.duplicates += duplicates
            account.joined += joined
            account.corrected += corrected
            account.waiting += waiting
        if not batch.ids:
            return
        if batch.reader and batch.reader.multilabel:
            self.note(self._replacing(outcomes), "replaced_labels", _REPLACED)
        self.reject(outcomes == TOO_HEAVY, "weight_invalid", lambda _: _HEAVY)
        self.reject(outcomes == AMBIGUOUS, "id_reused", partial(_ambiguity, batch))

    def _replacing(self, outcomes: JoinOutcomes) -> Mask:
        """The corrections of an id for which their sender has another label here."""
        batch = self.batch
        corrects: Mask = outcomes == CORRECTED
        if batch.ids and corrects.any():
            keys = [
                *zip(self.senders.tolist(), batch.models.codes.tolist(), batch.ids, strict=True)
            ]
            labels = Counter(compress(keys, batch.labels != UNLABELLED))
            corrects &= np.array([labels[key] > 1 for key in keys])
        return corrects


def _ambiguity(batch: Batch, row: int) -> str:
    assert batch.ids
    mend = "give each prediction an id of its own, such as its account and date together"
    if np.isnan(batch.scores[row]):
        fault = "has come with two predictions, and this label could be for either"
    else:
        fault = "belongs to an earlier prediction"
        if batch.labels[row] != UNLABELLED:
            mend += "; send a corrected label without its score"
    return f"the id {shown(batch.ids[row])} {fault}: {mend}"


class Receipts:
    """The accounts of the submissions of one commit. The last is nobody's, for shared rows."""

    def __init__(
        self, decoded: Iterable[RowCounts], scopes: Iterable[Scope], config: Config, now: int
    ) -> None:
        self.accounts = [*(row_counts.copy() for row_counts in decoded), RowCounts()]
        self._scopes = [*scopes, EVERYTHING]
        self._config, self._now = config, now
        self._entered: list[tuple[SentRows, JoinOutcomes]] = []

    def unsent(self, batch: Batch) -> SentRows:
        return SentRows(batch, np.full(len(batch), len(self.accounts) - 1), self.accounts)

    def add(self, sent: SentRows, outcomes: JoinOutcomes, retention: timedelta) -> None:
        self._entered.append((sent, outcomes))
        sent.tell(outcomes)
        batch, zone = sent.batch, self._config.timezone
        if batch.times.max() != NO_TIME:
            first = midnight(day_of(self._now - microseconds(retention), zone), zone)
            old = (batch.times != NO_TIME) & (batch.times < first) & ~np.isnan(batch.scores)
            message = (
                f"too old to keep in the daily history, whose retention is "
                f"{duration_text(retention)}: raise that setting to report on their days"
            )
            sent.note(old & (outcomes < DUPLICATE), "too_old", message)

    def doubt_name(self, new: ModelWriter, others: list[str]) -> None:
        """A slip in a name makes a model, and its events are missed by the one that was meant."""
        if new.counters.last_prediction is None:
            log.warning("%s", no_predictions(new.name, others, self._config))
        elif alike := [name for name in others if likeness(name) == likeness(new.name)]:
            message = f"the model {shown(new.name)} is new, and counts apart from {shown(alike[0])}"
            log.warning("%s", message)
            for sent, _ in self._entered:
                names, models = sent.batch.models
                is_new = np.array([name == new.name for name in names])
                may_know = np.array([alike[0] in scope for scope in self._scopes])
                sent.note(is_new[models] & may_know[sent.senders], "similar_model", message)

    def close(self, models: Mapping[str, Model]) -> None:
        """A row no longer waits if a later row of the same submission has joined it."""
        if not any(account.waiting for account in self.accounts):
            return
        joined, waiting = self._rows(JOINED), self._rows(WAITING)
        for (sender, model), parts in waiting.items():
            account = self.accounts[sender]
            if (sender, model) in joined:
                account.waiting -= len(_ids(parts) & _ids(joined[sender, model]))
            elif unmatched := sum(np.isnan(batch.scores[rows]).sum() for batch, rows in parts):
                writer, scope = models[model].writer, self._scopes[sender]
                for note in self._on_strays(writer, int(unmatched), models, scope):
                    account.note(note)

    def _rows(self, outcome: int) -> dict[tuple[int, str], _Rows]:
        """The rows of this commit that had an outcome, by their sender and model."""
        found: defaultdict[tuple[int, str], _Rows] = defaultdict(list)
        for sent, outcomes in self._entered:
            for sender, model, rows in sent.groups(outcomes == outcome):
                found[sender, model].append((sent.batch, rows))
        return found

    def _on_strays(
        self, writer: ModelWriter, rows: int, models: Mapping[str, Model], scope: Scope
    ) -> Iterator[Note]:
        config = self._config
        if writer.counters.last_prediction is None:
            others = [
                name for name, model in models.items() if model.writer.counters.last_prediction
            ]
            message = no_predictions(writer.name, scope.among(others), config)
            yield Note("no_predictions", rows, message, writer.name)
        elif clues := [*_clues(writer, config.model(writer.name).id_lifetime, self._now, scope)]:
            message = "; ".join(["no label found its prediction", *clues])
            yield Note("unmatched_labels", rows, message, writer.name)


def no_predictions(model: str, others: list[str], config: Config) -> str:
    by_likeness = {likeness(name): name for name in others}
    near = get_close_matches(likeness(model), by_likeness, n=1)
    guess = f" (did you mean {shown(by_likeness[near[0]])}?)" if near else ""
    return (
        f"the model {shown(model)} has labels, but no row has had a score{guess}: check the "
        f"model's name, and that the scores are in {shown(config.fields.score)}"
    )


def _clues(writer: ModelWriter, timeout: timedelta, now: int, scope: Scope) -> Iterator[str]:
    """To why labels find no prediction."""
    timed_out = now - microseconds(timeout)
    if examples := writer.id_examples(timed_out):
        yield examples if scope.has_single_events else "check that both feeds write the ids alike"
    if writer.totals(timed_out)["expired"]:
        yield (
            f"some predictions had no label within label_timeout ({duration_text(timeout)}) and "
            "no longer take one: if these labels are theirs, raise that setting"
        )


def _ids(parts: _Rows) -> set[str | None]:
    ids = [batch.ids[row] for batch, rows in parts if batch.ids for row in rows.tolist()]
    return set(whole_numbers.keys(ids))
