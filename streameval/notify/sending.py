"""One call to a service through Apprise, and what the service said to it.

An address holds a secret, so nothing here repeats one, nor any text that comes back.
"""

import logging
import re
from contextvars import ContextVar
from functools import cache
from typing import Any, NamedTuple

from streameval.notify.fitting import Text
from streameval.notify.messages import Kind

_SECONDS = 60  # for one message, whatever the service's own timeouts
_TRY_LATER = (408, 425, 429)
_BAD_CONTENT = (400, 413, 414, 422)
_responses: ContextVar[list[Any]] = ContextVar("responses")


class Failure(NamedTuple):
    """Why a message did not arrive.

    A refusal is an answer that may be about this message, so that another may get through.
    """

    cause: str
    is_refusal: bool
    may_be_too_long: bool = False


def send(service: Any, text: Text, kind: Kind) -> Failure | None:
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


def close_by_alias(service: Any, note: str) -> Failure | None:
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
    try:
        content = response.json()
    except ValueError:
        content = None
    if not isinstance(content, dict):
        content = {}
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
