"""What is drawn and tabled of a result's scores."""

from streameval.results.values import Value


class Band(Value, frozen=True):
    """One line of the gains table. Shares and `ks` are cumulative from the first line."""

    low: float
    high: float
    positives: float
    negatives: float
    positive_rate: float
    population_share: float
    positive_share: float | None
    negative_share: float | None
    ks: float | None
    lift: float | None


class CalibrationPoint(Value, frozen=True):
    mean_score: float
    positive_rate: float


class DriftBin(Value, frozen=True):
    """Scores above `low` and up to `high`; None is an open end. `psi` is this bin's part."""

    low: float | None
    high: float | None
    reference_share: float
    share: float
    psi: float


class Curves(Value, frozen=True):
    """Every cut-off, strictest first: ROC is (fpr, tpr), PR is (tpr, precision).

    The KS curve is tpr and fpr over `threshold`, and `gap` their difference. A rate is an empty
    list while its class is absent.
    """

    higher_is_positive: bool
    threshold: list[float]
    tp: list[float]
    fp: list[float]
    tpr: list[float]
    fpr: list[float]
    gap: list[float]
    precision: list[float]
    calibration: list[CalibrationPoint]
    gains: list[Band]
    drift: list[DriftBin]
    points: tuple[float, float, float] | None = None
    max_fpr: float | None = None


class Cutoff(Value, frozen=True):
    """A threshold, and what it gives. `cost` is there if costs were given."""

    threshold: float
    tp: float
    fp: float
    fn: float
    tn: float
    precision: float | None
    recall: float
    cost: float | None
