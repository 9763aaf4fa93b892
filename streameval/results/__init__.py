"""The immutable values that carry results out: to JSON, Prometheus, the terminal and the page."""

from streameval.results.comparisons import Challenge, Comparison, Look, Pair, SegmentGap, Swap
from streameval.results.curves import Band, CalibrationPoint, Curves, Cutoff, DriftBin
from streameval.results.monitoring import (
    Change,
    Delivery,
    Feed,
    Health,
    SourceHealth,
    Status,
    Subject,
)
from streameval.results.receipts import (
    Exported,
    Note,
    Receipt,
    RecentRejection,
    Rejection,
    RejectionGroup,
    Undone,
    Upload,
)
from streameval.results.report import Report
from streameval.results.result import (
    Alert,
    Check,
    ClassResult,
    Confusion,
    FeatureResult,
    Point,
    Result,
)
from streameval.results.validation import Development, GradeResult, GradeShift, Shift
from streameval.results.values import LEVELS, Hint, Range, Segment, Severity, Side, Value, Verdict

__all__ = [
    "LEVELS",
    "Alert",
    "Band",
    "CalibrationPoint",
    "Challenge",
    "Change",
    "Check",
    "ClassResult",
    "Comparison",
    "Confusion",
    "Curves",
    "Cutoff",
    "Delivery",
    "Development",
    "DriftBin",
    "Exported",
    "FeatureResult",
    "Feed",
    "GradeResult",
    "GradeShift",
    "Health",
    "Hint",
    "Look",
    "Note",
    "Pair",
    "Point",
    "Range",
    "Receipt",
    "RecentRejection",
    "Rejection",
    "RejectionGroup",
    "Report",
    "Result",
    "Segment",
    "SegmentGap",
    "Severity",
    "Shift",
    "Side",
    "SourceHealth",
    "Status",
    "Subject",
    "Swap",
    "Undone",
    "Upload",
    "Value",
    "Verdict",
]
