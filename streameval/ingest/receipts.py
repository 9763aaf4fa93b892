"""What a sender is told of the join: its rows' outcomes, and what looks like a mistake."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from datetime import timedelta
from difflib import get_close_matches
from itertools import compress

import numpy as np

from streameval.config import Config
from streameval.config.durations import duration_text, microseconds
from streameval.errors import shown
from streameval.events.batch import NO_TIME, Batch
from streameval.events.days import day_of, midnight
from streameval.events.row_counts import RowCounts
from streameval.ingest.join import JoinOutcome, JoinOutcomes
from streameval.ingest.model_writer import MAX_SPREAD, ModelWriter, Rules
from streameval.ingest.models import Model
from streameval.ingest.segments import likeness
from streameval.results import Note
from streameval.sketch.arrays import UNLABELLED
from streameval.stats import whole_numbers

_TOO_HEAVY = (
    f"its weight is over {MAX_SPREAD:,.0f} times the model's usual one, so that changing its label "
    "would spoil the other counts: mend the weight, or send the event labelled and with no id"
)
_REPLACED = (
    "an id has several rows with a label, and only the last counts: if each row is one of its "
    "classes, give them together in one label, like news|sport"
)


def count_outcomes(row_counts: RowCounts, batch: Batch, outcomes: JoinOutcomes | None) -> None:
    if outcomes is None:
        row_counts.accepted += len(batch)
        return
    counts = np.bincount(outcomes, minlength=len(JoinOutcome)).tolist()
    row_counts.accepted += sum(counts[: JoinOutcome.DUPLICATE])
    row_counts.duplicates += counts[JoinOutcome.DUPLICATE]
    row_counts.joined += counts[JoinOutcome.JOINED]
    row_counts.corrected += counts[JoinOutcome.CORRECTED]
    row_counts.waiting += counts[JoinOutcome.WAITING]
    if counts[JoinOutcome.CORRECTED] and batch.reader and batch.reader.multilabel and batch.ids:
        labelled = Counter(compress(batch.ids, batch.labels != UNLABELLED))
        if rows := sum(
            labelled[key] > 1 for key in compress(batch.ids, outcomes == JoinOutcome.CORRECTED)
        ):
            row_counts.note(Note("replaced_labels", rows, _REPLACED, batch.model))
    if counts[JoinOutcome.TOO_HEAVY]:
        examples = (
            (int(line), _TOO_HEAVY) for line in batch.lines[outcomes == JoinOutcome.TOO_HEAVY]
        )
        row_counts.reject("weight_invalid", batch.model, counts[JoinOutcome.TOO_HEAVY], examples)
    if counts[JoinOutcome.AMBIGUOUS]:
        refused = np.flatnonzero(outcomes == JoinOutcome.AMBIGUOUS).tolist()
        examples = ((int(batch.lines[row]), _ambiguity(batch, row)) for row in refused)
        row_counts.reject("id_reused", batch.model, len(refused), examples)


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


class ReceiptBuilder:
    """Keeps the account of one submission through a commit."""

    def __init__(self, decoded: RowCounts) -> None:
        self.row_counts = RowCounts()
        self.row_counts.add(decoded)
        self._parts: defaultdict[str, list[tuple[Batch, JoinOutcomes]]] = defaultdict(list)

    def add(self, batch: Batch, outcomes: JoinOutcomes | None, rules: Rules, now: int) -> None:
        count_outcomes(self.row_counts, batch, outcomes)
        if outcomes is not None:
            self._parts[batch.model].append((batch, outcomes))
        if batch.times.max() != NO_TIME:
            self._note_old(batch, outcomes, rules, now)

    def close(self, models: Mapping[str, Model], config: Config, now: int) -> None:
        """A row no longer waits if a later row of the same submission has joined it."""
        for model, parts in self._parts.items() if self.row_counts.waiting else ():
            if any((outcomes == JoinOutcome.JOINED).any() for _, outcomes in parts):
                joined = set(_ids(parts, JoinOutcome.JOINED))
                self.row_counts.waiting -= len(
                    joined.intersection(_ids(parts, JoinOutcome.WAITING))
                )
            elif strays := sum(
                np.count_nonzero(np.isnan(batch.scores[outcomes == JoinOutcome.WAITING]))
                for batch, outcomes in parts
            ):
                self._note_strays(models[model].writer, int(strays), models, config, now)

    def _note_old(
        self, batch: Batch, outcomes: JoinOutcomes | None, rules: Rules, now: int
    ) -> None:
        retention, zone = rules.settings.retention, rules.config.timezone
        first = midnight(day_of(now - microseconds(retention), zone), zone)
        old = (batch.times != NO_TIME) & (batch.times < first) & (batch.scores == batch.scores)
        if count := int(
            np.count_nonzero(old if outcomes is None else old & (outcomes < JoinOutcome.DUPLICATE))
        ):
            message = (
                f"too old to keep in the daily history, whose retention is "
                f"{duration_text(retention)}: raise that setting to report on their days"
            )
            self.row_counts.note(Note("too_old", count, message, batch.model))

    def _note_strays(
        self, writer: ModelWriter, rows: int, models: Mapping[str, Model], config: Config, now: int
    ) -> None:
        if writer.counters.last_prediction is None:
            others = [
                name for name, model in models.items() if model.writer.counters.last_prediction
            ]
            message = no_predictions(writer.name, others, config)
            self.row_counts.note(Note("no_predictions", rows, message, writer.name))
        elif clues := [*_clues(writer, config.model(writer.name).id_lifetime, now)]:
            message = "; ".join(["no label found its prediction", *clues])
            self.row_counts.note(Note("unmatched_labels", rows, message, writer.name))


def no_predictions(model: str, others: list[str], config: Config) -> str:
    by_likeness = {likeness(name): name for name in others}
    near = get_close_matches(likeness(model), by_likeness, n=1)
    guess = f" (did you mean {shown(by_likeness[near[0]])}?)" if near else ""
    return (
        f"the model {shown(model)} has labels, but no row has had a score{guess}: check the "
        f"model's name, and that the scores are in {shown(config.fields.score)}"
    )


def _clues(writer: ModelWriter, timeout: timedelta, now: int) -> Iterator[str]:
    """To why labels find no prediction."""
    timed_out = now - microseconds(timeout)
    if examples := writer.id_examples(timed_out):
        yield examples
    if writer.totals(timed_out)["expired"]:
        yield (
            f"some predictions had no label within label_timeout ({duration_text(timeout)}) and "
            "no longer take one: if these labels are theirs, raise that setting"
        )


def _ids(parts: list[tuple[Batch, JoinOutcomes]], outcome: JoinOutcome) -> list[str | None]:
    ids = [
        event_id
        for batch, outcomes in parts
        for event_id in compress(batch.ids or (), (outcomes == outcome).tolist())
    ]
    return whole_numbers.keys(ids)
