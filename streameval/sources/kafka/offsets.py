"""The stored position of each partition: where it starts, and where it moves after a gap."""

import logging
from collections.abc import Iterable, Mapping

from streameval.events.validate import Decoded
from streameval.ingest.submissions import Submission
from streameval.monitor.engine import Engine
from streameval.sources.kafka.messages import Offset
from streameval.sources.kafka.survey import Partition, Survey
from streameval.sources.puller import Puller

_AT_THE_END = -1  # the offset of a partition that starts at its end, until its leader tells that


class Offsets:
    """Those of one cluster. Only these match the counts, so the group's offsets are never read."""

    def __init__(self, source: Puller, engine: Engine, cluster: str) -> None:
        self._source, self._engine = source, engine
        self._prefix = f"{source.prefix}{cluster}:"
        self._stored: dict[Partition, Offset] = {}
        for key, position in engine.positions(Offset, self._prefix).items():
            topic, number = key.split(":")[-2:]
            self._stored[Partition(topic, int(number))] = position

    def __getitem__(self, partition: Partition) -> Offset:
        return self._stored[partition]

    def offset(self, partition: Partition, default: int) -> int:
        at = self._stored.get(partition)
        return default if at is None or at.offset == _AT_THE_END else at.offset

    def skip_history(self, survey: Survey) -> None:
        """For `latest`. Once a topic has any position, the rest of it is read from the start."""
        known = {partition.topic for partition in self._stored}
        moved = {Partition(topic, 0): Offset(0) for topic in survey.missing - known}
        new = {partition for partition in survey.partitions if partition.topic not in known}
        for partition in new:
            end = survey.spans[partition].end if partition in survey.spans else _AT_THE_END
            moved[partition] = Offset(end, topic_id=survey.topic_ids.get(partition.topic))
        self.commit(moved)
        for topic in sorted({partition.topic for partition in new}):
            self._source.say(logging.INFO, f"topic {topic}: starting at its end, as latest asks")

    def rewind_remade(self, survey: Survey) -> bool:
        """Go back to the start of each topic that has a new id, and say whether there was one."""
        moved = {
            partition: Offset(0, topic_id=topic_id)
            for partition, at in self._stored.items()
            if (topic_id := survey.topic_ids.get(partition.topic))
            and at.topic_id not in (None, topic_id)
        }
        self.commit(moved)
        for topic in sorted({partition.topic for partition in moved}):
            self._source.gap(
                f"topic {topic} has a new id, so it was made again; reading it from its start"
            )
        return bool(moved)

    def settle(self, partitions: Iterable[Partition], survey: Survey) -> None:
        """Bring each position within what the broker holds."""
        moved, gaps = {}, []
        for partition in partitions:
            (first, end), topic_id = survey.spans[partition], survey.topic_ids.get(partition.topic)
            if (at := self._stored.get(partition)) is None:
                moved[partition] = Offset(first, topic_id=topic_id)
            elif at.offset == _AT_THE_END:
                moved[partition] = Offset(end, topic_id=topic_id)
                if end > first:
                    gaps.append(
                        f"{partition}: its end was unknown at the first start, so latest skips to "
                        f"offset {end}, and may pass events that came since"
                    )
            elif at.offset < first:
                moved[partition] = Offset(first, topic_id=topic_id)
                gaps.append(
                    f"{partition}: offsets {at.offset} to {first - 1} were deleted before they "
                    "were read: lengthen the topic's retention"
                )
            elif at.offset > end:
                sign = f"it ends at {end}, before the stored offset {at.offset}"
                self.diverged(partition, sign, topic_id, first=first, unread=end)
        self.commit(moved)
        for message in gaps:
            self._source.gap(message)

    def diverged(
        self, partition: Partition, sign: str, topic_id: str | None, *, first: int, unread: int
    ) -> None:
        """The partition no longer holds what was read. From `unread` on, nothing has counted."""
        if topic_id and topic_id == self._stored[partition].topic_id:
            offset, cause = unread, f"it was cut back; going on from offset {unread}"
        else:
            offset, cause = first, "the topic was made again or cut back; reading it from its start"
        self.commit({partition: Offset(offset, topic_id=topic_id)})
        self._source.gap(f"{partition}: {sign}, so {cause}")

    def commit(
        self, moved: Mapping[Partition, Offset], decoded: Mapping[Partition, Decoded] = {}
    ) -> None:
        submissions = [
            Submission(
                decoded.get(partition) or Decoded(),
                str(partition),
                positions={f"{self._prefix}{partition.topic}:{partition.number}": position},
            )
            for partition, position in sorted(moved.items())
        ]
        if submissions:
            self._source.commit(self._engine, submissions)
        self._stored |= moved
