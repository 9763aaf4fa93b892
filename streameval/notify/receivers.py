"""The receivers of a configuration, and the calls to them through Apprise.

An address holds a secret, so nothing here repeats one, nor any text that comes back.
"""

import hashlib
import logging
import re
import zlib
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache
from itertools import count
from typing import Any, NamedTuple

from streameval.config import Config
from streameval.config.environment import expanded
from streameval.config.patterns import matches
from streameval.config.settings import Notify
from streameval.errors import StreamevalError
from streameval.notify.messages import Kind, Message, Text, fitted
from streameval.results import LEVELS, Change, Severity

_SECONDS = 60  # for one message, whatever the service's own timeouts
_TRY_LATER = (408, 425, 429)
_BAD_CONTENT = (400, 413, 414, 422)
_responses: ContextVar[list[Any]] = ContextVar("responses")

# What Apprise's pagers call the key of an incident: PagerDuty and most others, SIGNL4, PagerTree,
# Splunk On-Call, and Opsgenie and Jira.
_INCIDENT_KEYS = ("dedup", "external_id", "thirdparty", "entity_id", "alias")


class Failure(NamedTuple):
    """Why a message did not arrive.

    A refusal is an answer that may be about this message, so that another may get through.
    """

    cause: str
    is_refusal: bool
    may_be_too_long: bool = False


def _send(service: Any, text: Text, kind: Kind) -> Failure | None:
    from apprise import Apprise

    _record_responses()
    responses: list[Any] = []
    _responses.set(responses)
    (sender := Apprise()).add(service)
    with sender.notify(
        text.body,
        text.title,
        kind,
        body_format=text.format,
        timeout=_SECONDS,
        log_level=logging.DEBUG,
    ) as result:
        if responses and (failure := _failure(responses[-1], is_sent=bool(result))):
            return failure
        if result:
            return None
        # Only Apprise's log has a mail server's reply. A code of 5xx is final there.
        replies = (
            re.match(r"Socket Exception: \((5\d\d), b", log.message) for log in result.logs()
        )
        if reply := next(filter(None, replies), None):
            return Failure(f"it answered {reply[1]}", is_refusal=True)
    return Failure("it is out of reach, or refused the message", is_refusal=False)


def _close_by_alias(service: Any, note: str) -> Failure | None:
    """Close an alert of Opsgenie or Jira. Apprise closes only those that this process opened."""
    import requests
    from apprise.plugins import jira, opsgenie

    is_jira = isinstance(service, jira.NotifyJira)
    addresses = jira.JIRA_API_LOOKUP if is_jira else opsgenie.OPSGENIE_API_LOOKUP
    try:
        response = requests.post(
            f"{addresses[service.region_name]}/{service.alias}/close?identifierType=alias",
            json={"source": "streameval", "note": note},
            headers={"Authorization": f"GenieKey {service.apikey}"},
            verify=service.verify_certificate,
            timeout=_SECONDS,
        )
    except requests.RequestException:
        return Failure("it is out of reach", is_refusal=False)
    return _failure(response, is_sent=response.status_code < 300)


def _failure(response: Any, *, is_sent: bool) -> Failure | None:
    """What a service's last HTTP response says. Some answer 200 and put the error in the body."""
    status = response.status_code
    if status >= 300:
        is_refusal = 400 <= status < 500 and status not in _TRY_LATER
        failure = Failure(f"it answered {status}", is_refusal, status in _BAD_CONTENT)
        return None if is_sent else failure
    content = {}
    with suppress(ValueError):
        if isinstance(answer := response.json(), dict):
            content = answer
    if isinstance(code := content.get("errcode"), int) and code:
        return Failure(f"it answered with the error code {code}", is_refusal=True)
    is_denied = content.get("ok") is False or content.get("success") is False
    if is_denied or not is_sent:
        return Failure("it answered with an error", is_refusal=True)
    return None


@cache
def _record_responses() -> None:
    """Apprise shows its caller no response, so they are noted on their way through requests."""
    from requests import Session

    unrecorded = Session.send

    def recorded(session: Session, *arguments: Any, **options: Any) -> Any:
        response = unrecorded(session, *arguments, **options)
        _responses.get([]).append(response)
        return response

    Session.send = recorded  # type: ignore[method-assign, assignment]


@dataclass(frozen=True)
class Receiver:
    name: str
    settings: Notify
    service: Any = field(repr=False)
    fingerprint: int  # tells one address from another, and is too short to give a secret away
    config: Config = field(repr=False)

    @property
    def _key_name(self) -> str | None:
        return next((name for name in _INCIDENT_KEYS if hasattr(self.service, name)), None)

    @property
    def is_a_pager(self) -> bool:
        """Whether its service keeps an incident open until that is resolved."""
        return bool(self._key_name)

    def follows(self, model: str | None) -> bool:
        if model is None:
            return True
        names, tags = self.settings.models, self.config.model(model).tags
        is_named = not names or any(matches(model, pattern) for pattern in names)
        return is_named and all(
            tags.get(tag) in values for tag, values in self.settings.tags.items()
        )

    def level(self, severity: Severity | None) -> int:
        """As it hears it: what is less than it asked for is nothing."""
        level = LEVELS.index(severity)
        return level if level >= LEVELS.index(self.settings.severity) else 0

    def wants(self, change: Change) -> bool:
        if change.verdict:  # it is heard as a warning is
            follows = self.follows(change.model) or self.follows(change.champion)
            return follows and bool(self.level("warning"))
        levels = self.level(change.previous), self.level(change.severity)
        return self.follows(change.model) and any(levels)

    def send(self, message: Message) -> Failure | None:
        """Sends as much of a message as the service takes."""
        service, key_name = self.service, self._key_name
        if key_name:
            setattr(service, key_name, hashlib.sha256(message.topic.encode()).hexdigest())
            # With "map", a success resolves the incident.
            service.action = "new" if key_name == "alias" else "map"

        def deliver(text: Text, kind: Kind) -> Failure | None:
            if key_name == "alias" and kind == "success":
                return _close_by_alias(service, text.body)
            return _send(service, text, kind)

        text = fitted(message, service)
        failure = deliver(text, message.kind)
        if failure and failure.may_be_too_long and message.links:
            text = fitted(message._replace(lines=[]), service)
            failure = deliver(text, message.kind)
        if key_name and message.is_notice and not failure:
            return deliver(text, "success")
        return failure


def receivers(config: Config) -> list[Receiver]:
    """One with no name is called after its service: slack, and then slack-2."""
    if not config.notify:
        return []
    from apprise import Apprise, AppriseAsset

    apprise_log = logging.getLogger("apprise")  # only `_send` reads it, since it quotes addresses
    apprise_log.propagate = False
    apprise_log.setLevel(logging.DEBUG)
    asset = AppriseAsset(app_id="streameval", app_desc="streameval", image_url_mask="")
    found, taken = [], {settings.name for settings in config.notify}
    for index, settings in enumerate(config.notify):
        key = f"notify[{index}].url"
        url = expanded(settings.url, key)
        try:
            service = Apprise.instantiate(url, asset)
        except Exception:  # it parses before its own guard, and the error may quote the address
            service = None
        if service is None:
            raise StreamevalError(
                f"{key}: Apprise cannot use this address; for a plain webhook, write "
                "json://HOST/PATH, or jsons:// for HTTPS"
            )
        kind = re.sub(r"\W", "", str(service.service_name).lower())
        names = (f"{kind}-{number}" if number > 1 else kind for number in count(1))
        name = settings.name or next(free for free in names if free not in taken)
        taken.add(name)
        found.append(Receiver(name, settings, service, zlib.crc32(url.encode()) & 0xFFF, config))
    return found
