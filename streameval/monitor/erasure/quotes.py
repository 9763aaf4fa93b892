"""The places outside the events that may quote one: rejections, receipts and the record."""

import re
from collections.abc import Collection
from functools import cache
from typing import TypeVar

from msgspec.structs import replace

from streameval.config.patterns import matches
from streameval.monitor.erasure.search import Search
from streameval.monitor.maintenance.context import Context
from streameval.results import Change, Note, Receipt, RecentRejection, Rejection, Segment
from streameval.rules.alert_log import AlertLog, Told
from streameval.rules.health import unquoted
from streameval.rules.mutes import Mutes
from streameval.stats.whole_numbers import key
from streameval.storage import idempotency
from streameval.storage.counters import Counters

Quoting = TypeVar("Quoting", Rejection, RecentRejection, Note)

_GONE = "(erased)"
_SHORTEST = 4  # characters; a shorter word in a note is more likely not the id


def drop_examples(context: Context, models: Collection[str]) -> None:
    """A rejected row does not say whose it is. So every example of these models loses its message,
    and so do those of rows that named no model."""

    def blanked(example: Quoting) -> Quoting:
        is_ours = example.model is None or example.model in models
        return replace(example, message=_GONE) if is_ours else example

    def without_quotes(receipt: Receipt) -> Receipt:
        errors, warnings = map(blanked, receipt.errors), map(blanked, receipt.warnings)
        return replace(receipt, errors=[*errors], warnings=[*warnings])

    store = context.store
    idempotency.reword(store, without_quotes)
    with context.writer.transaction(context.now()) as commit:
        commit.rejections.reword(blanked)


def drop_waiting_ids(context: Context, models: Collection[str], ids: set[str]) -> None:
    """A model's counters have the latest id of each side that had to wait."""

    def without(counters: Counters) -> Counters:
        waited = {
            side: event_id for side, event_id in counters.waited.items() if key(event_id) not in ids
        }
        return replace(counters, waited=waited)

    with context.models.transaction() as draft:
        for name in models:
            model, store = draft[name], context.store
            writer = replace(model.writer, counters=without(model.writer.counters))
            draft[name] = replace(model, writer=writer)
            for generation in model.record.generations:
                if counters := store.note("tally", generation, Counters):
                    store.put("tally", generation, without(counters))


def reword_record(context: Context, log: AlertLog, mutes: Mutes, search: Search) -> None:
    """Alerts lose the events that they quote. Notes, mutes and causes lose the ids and the value.

    A borrower may be another team's, and loses only its quotes of those ids.
    """
    where, scope = search.request.where, search.request.scope
    words = [word for word in (*search.ids, where.value if where else "") if len(word) >= _SHORTEST]

    @cache
    def without_words(text: str) -> str:
        for word in [word for word in words if word in text]:
            text = re.sub(rf"(?<!\w){re.escape(word)}(?!\w)", _GONE, text)
        return text

    def edited(change: Change) -> Change | None:
        # A present segment is judged after the rebuild, since other events may still have it.
        segments = context.config.model(change.model or "").segment_names
        if where and change.segment == where and where.field not in segments:
            return None
        if change.check in ("note", "mute"):
            return replace(change, message=without_words(change.message))
        cause = change.cause and replace(change.cause, message=without_words(change.cause.message))
        return replace(change, message=unquoted(change.check, change.message), cause=cause)

    def of_a_borrower(change: Change) -> Change:
        quoted = re.findall("'(.*?)'", change.message) if change.check == "join_failing" else ()
        if search.ids.isdisjoint(map(key, quoted)):
            return change
        return replace(change, message=unquoted(change.check, change.message))

    def is_concerned(model: str | None) -> bool:
        """A mute of several models is on record under its pattern, or under no model."""
        return model in scope and any(matches(name, model or "*") for name in search.chosen)

    mutes.reword(
        lambda mute: without_words(mute.reason) if is_concerned(mute.model) else mute.reason
    )
    log.rewrite([*filter(is_concerned, log.models())], edited)
    log.rewrite(search.borrowers, of_a_borrower)


def forget_segments(context: Context, log: AlertLog, name: str) -> None:
    """After a rebuild, drop the alerts on the segments that only erased events had."""
    known = {*context.models.all[name].writer.segments.known}
    fields = context.config.model(name).segments

    def is_gone(about: object) -> bool:
        return isinstance(about, Segment) and about.field in fields and about not in known

    def unnamed(told: Told) -> Told:
        """The receiver is still sent the end of such an alert."""
        levels = [
            (
                subject._replace(about=_GONE)
                if subject.model == name and is_gone(subject.about)
                else subject,
                level,
            )
            for subject, level in told.levels
        ]
        return replace(told, levels=levels)

    with context.windows.current(context.now()), log.together():
        alert_state = context.windows.alert_states[name]
        alert_state.firing = {
            key: firing for key, firing in alert_state.firing.items() if not is_gone(key.about)
        }
        log.put("alerts", name, [*alert_state.firing.items()])
        log.rewrite([name], lambda change: None if is_gone(change.segment) else change)
        for receiver, incidents in context.store.notes("told", list[Told]).items():
            log.put("told", receiver, [*map(unnamed, incidents)])
