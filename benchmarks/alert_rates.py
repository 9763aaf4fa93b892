"""How often the default alert and the change points are right, on simulated models.

`python -m benchmarks.alert_rates` is seeded, and gives figures for docs/performance.md.
"""

from collections import Counter
from datetime import UTC, datetime
from statistics import NormalDist, median

import numpy as np

from streameval.config import ModelConfig
from streameval.rules.alert_state import AlertState
from streameval.sketch.summary import Summary
from streameval.stats.baseline import drift
from streameval.stats.measuring import measure
from streameval.stats.metric_inputs import MetricInputs
from streameval.stats.reference import Reference
from streameval.stats.trend import falls, point

SETTINGS = ModelConfig()
WINDOW = SETTINGS.windows["recent"].last
PERIODS, CHANGE = 60, 20  # the length of a series, and the periods before its change
TIME = datetime(2026, 1, 1, tzinfo=UTC)
quantile = NormalDist().inv_cdf

# The events in each period of a series, of which a fifth are positive.
SIZES = {
    "1,000": lambda rng: [1000] * PERIODS,
    "250 to 10,000 at random": lambda rng: 250 * 40 ** rng.random(PERIODS),
    "250 for ten periods, then 5,000": lambda rng: [250] * 10 + [5000] * (PERIODS - 10),
}


def sample(rng, gap, positives, negatives, *, two_level=False):
    """Each class is normal with unit variance, and their means are `gap` apart."""
    labels = np.repeat(np.array([1, 0], np.int8), [positives, negatives])
    scores = rng.standard_normal(len(labels)) + gap * (labels - 0.5)
    if two_level:
        scores = np.sign(scores)
    return Summary.of(SETTINGS.spec(SETTINGS.bins), scores, labels)


def low_alerts(ks, positives, negatives, runs, *, two_level=False):
    """How many independent windows start a low alert of each severity under the default rule."""
    rng, gap = np.random.default_rng(1), 2 * quantile((1 + ks) / 2)
    started = Counter()
    for _ in range(runs):
        summary = sample(rng, gap, positives, negatives, two_level=two_level)
        result = measure(MetricInputs(summary, SETTINGS))
        judged = AlertState().review(result, SETTINGS.alerts, SETTINGS, 0)
        started.update(alert.severity for alert in judged.alerts if alert.side == "low")
    return started


def change_points(before, after, sizes, runs):
    """For each series, where falls are found. Its true AUC goes from `before` to `after`."""
    rng = np.random.default_rng(2)
    gaps = [2**0.5 * quantile(before if n < CHANGE else after) for n in range(PERIODS)]
    marked = []
    for _ in range(runs):
        fifths = [int(size) // 5 for size in SIZES[sizes](rng)]
        summaries = (sample(rng, gap, n, 4 * n) for gap, n in zip(gaps, fifths, strict=True))
        points = [point(summary, SETTINGS, TIME) for summary in summaries]
        marked.append([fall.found for fall in falls(points, SETTINGS.min_per_class)])
    return marked


def psi_noise(predictions, runs):
    """The PSI of windows that are drawn just as their reference of 100,000 events was."""
    rng, tenth = np.random.default_rng(3), predictions // 10
    baseline = Reference.of({None: sample(rng, 0, 10_000, 90_000)}, SETTINGS).overall
    windows = (sample(rng, 0, tenth, predictions - tenth).histogram for _ in range(runs))
    return np.array([sum(each.psi for each in drift(rows, baseline)) for rows in windows])


def rule_rows(runs=1000):
    for rare in (False, True):
        for positives in (50, 100, 200, 500):
            negatives = WINDOW - positives if rare else positives
            cells = (low_alerts(ks, positives, negatives, runs) for ks in (0, 0.1, 0.2, 0.25, 0.3))
            shares = (f"{c.total() / runs:.1%} / {c['critical'] / runs:.1%}" for c in cells)
            yield positives, f"{negatives:,}", *shares


def bound_rows(runs=20_000):
    for ks, positives in ((0.25, 100), (0, 200)):
        for negatives in (positives, 2 * positives, WINDOW - positives):
            cells = (low_alerts(ks, positives, negatives, runs, two_level=t) for t in (False, True))
            yield ks, positives, f"{negatives:,}", *(f"{c['critical'] / runs:.2%}" for c in cells)


def steady_rows(runs=200):
    for sizes in SIZES:
        courses = (0.8, 0.8), (0.98, 0.98), (0.8, 0.9)
        marks = (sum(map(len, change_points(*aucs, sizes, runs))) for aucs in courses)
        yield sizes, *(f"{1000 * count / (runs * PERIODS):.2f}" for count in marks)


def fall_rows(runs=100):
    for sizes in SIZES:
        for after in (0.77, 0.75, 0.7):
            series = change_points(0.8, after, sizes, runs)
            found = [
                late for marks in series if (late := [n - CHANGE for n in marks if n >= CHANGE])
            ]
            delay = f"{median(marks[0] for marks in found):g}"
            again = sum(len(marks) > 1 for marks in found)
            yield sizes, after, f"{len(found) / runs:.0%}", delay, f"{again / runs:.1%}"


def psi_rows(runs=2000):
    for predictions in (50, 100, 200, 300, 500, 1000):
        values = psi_noise(predictions, runs)
        over = (f"{(values > limit).mean():.1%}" for limit in (0.1, 0.25))
        yield f"{predictions:,}", f"{values.mean():.3f}", *over


TABLES = {
    "Positives | Negatives | KS 0 | KS 0.1 | KS 0.2 | KS 0.25 | KS 0.3": rule_rows,
    "True KS | Positives | Negatives | Continuous scores | Two-level scores": bound_rows,
    "Predictions | Mean PSI | Over 0.1 | Over 0.25": psi_rows,
    "Events a period | Steady at 0.8 | Steady at 0.98 | Rising from 0.8 to 0.9": steady_rows,
    "Events a period | Falls to | Found | Median delay | Marked again": fall_rows,
}


def main():
    for header, rows in TABLES.items():
        print(f"\n| {header} |\n|" + "---|" * (header.count("|") + 1))
        for row in rows():
            print("|", " | ".join(map(str, row)), "|", flush=True)


if __name__ == "__main__":
    main()
