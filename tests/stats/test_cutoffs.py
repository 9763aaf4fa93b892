from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streameval import Evaluator

events = st.lists(st.tuples(st.integers(0, 12), st.booleans(), st.integers(1, 3)), max_size=25)


@given(events, st.booleans(), st.sampled_from([4, 4096]))
def test_each_cutoff_gives_its_counts_and_is_the_strictest_of_the_best(rows, higher, bins):
    scores, labels, weights = np.array([*rows, (5, 0, 1), (6, 1, 1)]).T
    evaluator = Evaluator(higher_is_positive=higher, beta=2, bins=bins)
    evaluator.update_many(labels, scores, weights)
    found = evaluator.cutoffs(min_recall=0.8, min_precision=0.6, cost_fp=2, cost_fn=1)
    p, n = int(weights @ labels), int(weights @ (1 - labels))

    def counts(threshold):
        flagged = weights * (scores >= threshold if higher else scores <= threshold)
        return int(flagged @ labels), int(flagged @ (1 - labels))

    for each in filter(None, found.values()):
        assert (each.tp, each.fp) == counts(each.threshold) == (p - each.fn, n - each.tn)
        assert each.cost == 2 * each.fp + each.fn
    if bins < 13:
        return
    options = [counts(threshold) for threshold in sorted(set(scores), reverse=higher)]
    best_ks = max(options, key=lambda c: c[0] * n - c[1] * p)
    precise = [c for c in options if Fraction(c[0], sum(c)) >= Fraction(3, 5)]
    assert {goal: each and (each.tp, each.fp) for goal, each in found.items()} == {
        "ks": best_ks if best_ks[0] * n > best_ks[1] * p else None,
        "f_beta": max(options, key=lambda c: Fraction(c[0], 4 * p + sum(c))),
        "break_even": min(options, key=lambda c: abs(sum(c) - p)),
        "min_recall": next(c for c in options if 5 * c[0] >= 4 * p),
        "min_precision": precise[-1] if precise else None,
        "least_cost": min([(0, 0), *options], key=lambda c: 2 * c[1] - c[0]),
    }


@pytest.mark.parametrize("labels", [[], [0, 0], [1, 1]])
def test_without_both_classes_there_is_no_cutoff(labels):
    evaluator = Evaluator()
    evaluator.update_many(labels, range(len(labels)))
    found = evaluator.cutoffs(min_recall=1, min_precision=0.5, cost_fp=1, cost_fn=1)
    assert list(found.values()) == [None] * 6
