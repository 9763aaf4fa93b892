"""What a monitor has recorded."""

from collections.abc import Sequence
from datetime import tzinfo

from streameval.render import formats, words
from streameval.render.tables.grid import Grid
from streameval.results import Change, Upload


def batches(uploads: Sequence[Upload], zone: tzinfo) -> Grid:
    rows = [
        (
            each.name,
            ", ".join(each.models),
            f"{each.events:,}",
            formats.between(each.first, each.last, zone),
            "undone" if each.undone else "kept" if each.kept else "not all kept",
        )
        for each in uploads
    ]
    return Grid(
        "Batches, newest first", ("batch", "models", "events", "arrived", ""), rows, (0, 1, 3, 4)
    )


def changes(found: Sequence[Change], zone: tzinfo) -> Grid:
    rows = [
        (
            formats.moment(each.time.astimezone(zone)),
            each.model or "(the monitor)",
            words.change(each),
            each.message,
            words.deliveries(each),
        )
        for each in found
    ]
    width = 5 if any(each.deliveries for each in found) else 4
    headers = ("time", "model", "alert", "", "messages")[:width]
    return Grid("Alerts", headers, [row[:width] for row in rows], range(width))
