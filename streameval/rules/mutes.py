"""Mutes, which keep alerts from being sent for a while."""

from collections.abc import Callable
from datetime import datetime, timedelta

from msgspec.structs import replace

from streameval.config import Config
from streameval.config.durations import duration_text
from streameval.config.patterns import matches
from streameval.errors import NotFound, StreamevalError, TooLarge, no_such_model, shown, suggestion
from streameval.results import Mute
from streameval.rules.alert_log import AlertLog
from streameval.rules.health import CHECKS
from streameval.rules.readings import entry
from streameval.stats.metrics import MEASURES

MUTABLE = (*CHECKS, "challenger", *MEASURES)
LONGEST = timedelta(days=90)
_MOST = 1000
_REMEMBERED = timedelta(days=7)  # after its end, so that a monitor that was down acts on that


class Mutes:
    """They are stored with the record of alerts, so even a full disk can be muted."""

    def __init__(self, stored: list[Mute], log: AlertLog, config: Callable[[], Config]) -> None:
        self.all, self._log, self._config = stored, log, config

    def active(self, now: datetime) -> list[Mute]:
        return [mute for mute in self.all if now < mute.end]

    def covers(self, mute: Mute, model: str | None, check: str | None) -> bool:
        """With no `check`, whether it covers all of a model's."""
        if mute.check not in (None, check):
            return False
        if model is None:
            return not (mute.model or mute.tag)
        name, _, value = (mute.tag or "").partition("=")
        has_tag = not mute.tag or self._config().model(model).tags.get(name) == value
        return has_tag and (not mute.model or matches(model, mute.model))

    def of(self, model: str | None, check: str | None, now: datetime) -> Mute | None:
        """Of those that cover an alert, the one that lasts longest."""
        covering = (mute for mute in self.active(now) if self.covers(mute, model, check))
        return max(covering, key=lambda mute: mute.end, default=None)

    def add(self, mute: Mute, models: list[str], by: str | None = None) -> None:
        """It replaces a mute of the same alerts. `models` are those that are known, so that a slip
        in a name does not mute nothing."""
        if not timedelta(0) < mute.end - mute.start <= LONGEST:
            raise StreamevalError(
                f"give a duration above zero, and of {duration_text(LONGEST)} at most"
            )
        if not mute.reason:
            raise StreamevalError("give a reason, for whoever sees the mute next")
        self._require_a_target(mute, models)
        others = [
            other for other in self.all if other.end <= mute.start or other.choice != mute.choice
        ]
        if sum(mute.start < other.end for other in others) >= _MOST:
            raise TooLarge(f"there are {_MOST:,} mutes already: end some, or mute by a tag")
        until = f"{mute.end.astimezone(self._config().timezone):%Y-%m-%d %H:%M %Z}"
        message = f"{mute.target} is muted until {until}: {mute.reason}"
        self._save([*others, mute], mute.start, [(mute, message)], by)

    def end(
        self,
        model: str | None,
        tag: str | None,
        check: str | None,
        now: datetime,
        by: str | None = None,
    ) -> list[Mute]:
        """End the mute that was made with just these, or else all that were made with these and
        more, and give them."""
        if not (model or tag or check):
            raise StreamevalError("name the model, the tag or the check whose mute is to end")
        ending = [
            mute
            for mute in self.active(now)
            if model in (None, mute.model)
            and tag in (None, mute.tag)
            and check in (None, mute.check)
        ]
        ending = [mute for mute in ending if mute.choice == (model, tag, check)] or ending
        if not ending:
            wider = self.of(model, check, now) if model else None
            hint = f". {wider.target} is muted" if wider else ""
            raise NotFound(f"there is no such mute{hint}")
        mutes = [replace(mute, end=now) if mute in ending else mute for mute in self.all]
        self._save(
            mutes, now, [(mute, f"{mute.target} is no longer muted.") for mute in ending], by
        )
        return ending

    def reword(self, edit: Callable[[Mute], str]) -> None:
        """Edit every reason."""
        with self._log.together():
            self.all = [replace(mute, reason=edit(mute)) for mute in self.all]
            self._log.put("mutes", "", self.all)

    def _require_a_target(self, mute: Mute, models: list[str]) -> None:
        if not (mute.model or mute.tag or mute.check):
            raise StreamevalError("name a model, a tag or a check to mute")
        if mute.check and mute.check not in MUTABLE:
            raise NotFound(
                f"there is no check {shown(mute.check)}; {suggestion(mute.check, MUTABLE)}"
            )
        if mute.tag and "=" not in mute.tag:
            raise StreamevalError(f"the tag is {shown(mute.tag)}: write it like team=cards")
        if mute.model and not any(matches(name, mute.model) for name in models):
            raise no_such_model(mute.model, models)
        if mute.tag and not any(self.covers(mute, name, mute.check) for name in models):
            raise NotFound(f"no such model has the tag {shown(mute.tag)}")

    def _save(
        self, mutes: list[Mute], now: datetime, news: list[tuple[Mute, str]], by: str | None
    ) -> None:
        with self._log.lock:
            self.all = [mute for mute in mutes if now - mute.end < _REMEMBERED]
            self._log.put("mutes", "", self.all)
            self._log.record([entry(mute.model, "mute", text, now) for mute, text in news], by)
