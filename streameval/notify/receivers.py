"""The receivers of a configuration, as Apprise reaches them.

An address holds a secret, so nothing here repeats one.
"""

import hashlib
import logging
import re
import zlib
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from streameval.config import Config
from streameval.config.environment import expanded
from streameval.config.settings import Notify
from streameval.errors import StreamevalError
from streameval.notify.fitting import Text, fitted
from streameval.notify.messages import Kind, Message
from streameval.notify.sending import Failure, close_by_alias, send
from streameval.results import LEVELS, Change, Severity

# What Apprise's pagers call the key of an incident: PagerDuty and most others, SIGNL4, PagerTree,
# Splunk On-Call, and Opsgenie and Jira.
_INCIDENT_KEYS = ("dedup", "external_id", "thirdparty", "entity_id", "alias")


@dataclass(frozen=True)
class Receiver:
    name: str
    settings: Notify
    service: Any = field(repr=False)
    mark: int  # tells one address from another, and is too short to give a secret away

    def follows(self, model: str | None) -> bool:
        return model is None or not self.settings.models or model in self.settings.models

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
        service = self.service
        key_name = next((name for name in _INCIDENT_KEYS if hasattr(service, name)), None)
        if key_name:
            setattr(service, key_name, hashlib.sha256(message.topic.encode()).hexdigest())
            # With "map", a success resolves the incident.
            service.action = "new" if key_name == "alias" else "map"

        def deliver(text: Text, kind: Kind) -> Failure | None:
            if key_name == "alias" and kind == "success":
                return close_by_alias(service, text.body)
            return send(service, text, kind)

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

    apprise_log = logging.getLogger("apprise")  # only `send` reads it, since it quotes addresses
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
        taken.add(
            name := settings.name
            or next(candidate for candidate in names if candidate not in taken)
        )
        found.append(Receiver(name, settings, service, zlib.crc32(url.encode()) & 0xFFF))
    return found
