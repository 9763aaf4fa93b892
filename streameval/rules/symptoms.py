"""What is plainly wrong with a window's newest scores, before they have filled it."""

from collections.abc import Iterable

from streameval.config import ModelConfig
from streameval.results import Hint
from streameval.sketch.summary import WHOLE, Summary, SummaryTable
from streameval.stats.intervals import normal
from streameval.stats.metric_inputs import MetricInputs

SYMPTOMS = {"now_constant": "constant", "now_reversed": "reversed", "now_random": "random"}


def symptom(newest_first: Iterable[Summary], settings: ModelConfig) -> Hint | None:
    """From as few of these parts as can be judged."""
    table = SummaryTable(settings.sketch_spec)
    for part in newest_first:
        table.add_summaries({WHOLE: part})
        newest = MetricInputs(table[WHOLE], settings)
        if min(newest.positives, newest.negatives) >= settings.min_per_class:
            return _of(newest)
    return None


def _of(inputs: MetricInputs) -> Hint | None:
    if inputs.rows.low[0] == inputs.rows.high[-1]:
        return Hint(
            "now_constant", f"The newest scores are constant: all are {inputs.rows.low[0]:g}."
        )
    auc, (least, most) = inputs.statistics.roc_auc, inputs.statistics.roc_auc_bounds
    low, high = normal(auc, 1.5 * (inputs.roc_auc_error or 1))  # wide, since it is looked at often
    if high + most - auc < 0.5:
        return Hint("now_reversed", f"The newest scores look reversed (AUC {auc:.2f}).")
    if low <= 0.5 and least > 0.4 and most < 0.6:
        figures = f"AUC {auc:.2f} on the last {inputs.positives + inputs.negatives:,} events"
        return Hint("now_random", f"The newest scores look no better than random ({figures}).")
    return None
