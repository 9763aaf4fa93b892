"""What a monitor has recorded."""

from collections.abc import Sequence
from datetime import tzinfo

from streameval.render import formats, words
from streameval.render.tables.grid import Grid
from streameval.results import Change, Upload


def batches(uploads: Sequence[Upload], zone: tzinfo) -> Grid:
    rows = [
        (
            upload.name,
            ", ".join(upload.models),
            f"{upload.events:,}",
            formats.between(upload.first, upload.last, zone),
            "undone" if upload.undone else "kept" if upload.kept else "not all kept",
        )
        for upload in uploads
    ]
    return Grid(
        "Batches, newest first", ("batch", "models", "events", "arrived", ""), rows, (0, 1, 3, 4)
    )


def changes(found: Sequence[Change], zone: tzinfo) -> Grid:
    rows = [
        (
            formats.moment(change.time.astimezone(zone)),
            change.model or "(the monitor)",
            words.change(change),
            change.message,
            words.deliveries(change),
        )
        for change in found
    ]
    width = 5 if any(change.deliveries for change in found) else 4
    headers = ("time", "model", "alert", "", "messages")[:width]
    return Grid("Alerts", headers, [row[:width] for row in rows], range(width))
