"""The immutable values that carry results out: to JSON, Prometheus, the terminal and the page."""

from streameval.report.comparisons import Challenge, Comparison, Look, Pair, SegmentGap, Swap
from streameval.report.curves import Band, CalibrationPoint, Curves, Cutoff, DriftBin
from streameval.report.monitoring import (
    Change,
    Delivery,
    Feed,
    Health,
    SourceHealth,
    Status,
    Subject,
)
from streameval.report.receipts import (
    Exported,
    Note,
    Receipt,
    RecentRejection,
    Rejection,
    RejectionGroup,
    Undone,
    Upload,
)
from streameval.report.reports import Report
from streameval.report.results import (
    Alert,
    Check,
    ClassResult,
    Confusion,
    FeatureResult,
    Point,
    Result,
)
from streameval.report.validation import Development, GradeResult, GradeShift, Shift
from streameval.report.values import LEVELS, Hint, Range, Segment, Severity, Side, Value, Verdict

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
