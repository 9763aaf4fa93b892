"""When a value is past its limit. Alerts and health checks share this, so that neither flaps."""

from streameval.results import Side


def clearance(value: float, side: Side, limit: float) -> float:
    """How far a value is inside a limit. Past the limit, it is negative."""
    return round(value - limit if side == "low" else limit - value, 12)


def is_past(value: float, side: Side, limit: float, margin: float, *, was_past: bool) -> bool:
    """A level begins past its limit, and ends only once the value is clear of that by a margin."""
    return clearance(value, side, limit) < (margin if was_past else 0)
