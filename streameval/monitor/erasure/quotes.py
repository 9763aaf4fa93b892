"""The places outside the events that may quote one: rejections, receipts and the record."""

import re
from collections.abc import Collection
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from streameval.config.model import VERSION
from streameval.monitor.maintenance.context import Context
from streameval.results import Change, Note, Receipt, RecentRejection, Rejection, Segment, Subject
from streameval.rules.alert_log import AlertLog
from streameval.rules.health import unquoted
from streameval.rules.mutes import Mutes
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
        for name in commit.draft.keys() & models:
            model = commit.draft[name]
            commit.draft[name] = replace(model, writer=(writer := model.writer.copy()))
            writer.counters.waited = {}
            for key in model.record.generations:
                for counters in store.notes("tally", Counters, key).values():
                    store.put("tally", key, replace(counters, waited={}))


def reword_record(
    log: AlertLog, mutes: Mutes, models: Collection[str], ids: set[str], where: Segment | None
) -> None:
    """Alerts lose the events that they quote. Notes, mutes and causes lose the ids and value."""
    words = [word for word in (*ids, where.value if where else "") if len(word) >= _SHORTEST]
    reworded: dict[str, str] = {}

    def without_words(text: str) -> str:
        if text not in reworded:
            reworded[text] = text
            for word in (word for word in words if word in text):
                reworded[text] = re.sub(rf"(?<!\w){re.escape(word)}(?!\w)", _GONE, reworded[text])
        return reworded[text]

    def edited(change: Change) -> Change | None:
        if where and change.segment == where and where.field != VERSION:
            return None
        if change.check in ("note", "mute"):
            return replace(change, message=without_words(change.message))
        cause = change.cause and replace(change.cause, message=without_words(change.cause.message))
        return replace(change, message=unquoted(change.check, change.message), cause=cause)

    mutes.reword(without_words)
    log.rewrite([*models, None], edited)


def forget_segments(context: Context, log: AlertLog, name: str) -> None:
    """After a rebuild, drop the alerts on the segments that only erased events had."""
    known, fields = (
        {*context.models.all[name].writer.segments.known},
        context.config.model(name).segments,
    )

    def is_gone(about: object) -> bool:
        return isinstance(about, Segment) and about.field in fields and about not in known

    with context.windows.current(context.now()), log.together():
        alert_state = context.windows.alert_states[name]
        alert_state.firing = {
            key: it for key, it in alert_state.firing.items() if not is_gone(key[-1])
        }
        log.put("alerts", name, [*alert_state.firing.items()])
        log.rewrite([name], lambda change: None if is_gone(change.segment) else change)
        # What each receiver believes to be firing. It is still sent the end of these.
        for receiver, incidents in context.store.notes(
            "told", list[dict[str, msgspec.Raw]]
        ).items():
            for told in incidents:
                levels = msgspec.json.decode(told["levels"], type=list[tuple[Subject, int]])
                told["levels"] = msgspec.Raw(
                    msgspec.json.encode(
                        [
                            (
                                it._replace(about=_GONE)
                                if it.model == name and is_gone(it.about)
                                else it,
                                level,
                            )
                            for it, level in levels
                        ]
                    )
                )
            log.put("told", receiver, incidents)
