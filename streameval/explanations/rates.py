"""Positive rates by band of score, and how well they fit some labels.

The last two axes of `counts` are the band and the label.
"""

from collections.abc import Callable

import numpy as np

from streameval.sketch.arrays import NEGATIVE, POSITIVE, Floats

_SURE = 1e-9  # no rate is nearer than this to 0 or 1
_NEWTON_STEPS = 8


def rising(counts: Floats) -> Floats:
    """The rates of these counts, made to rise with the score. Each band gets one more event at the
    usual rate, so that none is certain."""
    from scipy.optimize import isotonic_regression

    sizes, usual = counts.sum(axis=-1) + 1, counts[:, POSITIVE].sum() / counts.sum()
    rates: Floats = isotonic_regression((counts[:, POSITIVE] + usual) / sizes, weights=sizes).x
    return rates.clip(_SURE, 1 - _SURE)


def log_likelihood(counts: Floats, rates: Floats) -> Floats:
    rates = rates.clip(_SURE, 1 - _SURE)
    terms = counts[..., POSITIVE] * np.log(rates) + counts[..., NEGATIVE] * np.log1p(-rates)
    total: Floats = terms.sum(axis=-1)
    return total


def ranking_fit(counts: Floats, rates: Floats, strength: float = 1) -> Floats:
    """The log-likelihood once all the odds are scaled to give the right number of positives. So it
    asks only how well the scores rank. A `strength` below 1 flattens the rates first."""
    sizes, positives = counts.sum(axis=-1), counts[..., POSITIVE].sum(axis=-1, keepdims=True)
    log_odds = np.broadcast_to(strength * _log_odds(rates), sizes.shape)
    for _ in range(_NEWTON_STEPS):
        shares = _rates(log_odds)
        missing = positives - (sizes * shares).sum(axis=-1, keepdims=True)
        slope = (sizes * shares * (1 - shares)).sum(axis=-1, keepdims=True)
        log_odds = log_odds + (missing / (slope + 1e-3)).clip(-1, 1)
    return log_likelihood(counts, _rates(log_odds))


def weakened(counts: Floats, rates: Floats) -> Floats:
    """The rates that fit best if all their log odds lie on another line, as with noisy scores."""
    return _best(counts, lambda line: _rates(line[0] + line[1] * _log_odds(rates)), [0, 1])


def by_score_alone(counts: Floats, rates: Floats) -> Floats:
    """The later rates that fit best: the earlier ones weakened, or diluted by random labels, or
    else each band's own. Those have more freedom, for which they pay as in Akaike's criterion."""
    places = (rates - rates.min()) / max(float(np.ptp(rates)), _SURE)
    diluted = _best(counts, lambda ends: np.interp(places, [0, 1], _rates(ends)), [-1, 1])
    free = (counts[:, POSITIVE] + 0.01) / (counts.sum(axis=-1) + 0.02)
    fits = [(weakened(counts, rates), 2), (diluted, 2), (free, len(rates))]
    return max(fits, key=lambda fit: float(log_likelihood(counts, fit[0])) - fit[1])[0]


def _best(counts: Floats, rates_of: Callable[[Floats], Floats], start: list[float]) -> Floats:
    from scipy.optimize import minimize

    found = minimize(lambda x: -log_likelihood(counts, rates_of(x)), start, method="Nelder-Mead")
    return rates_of(found.x)


def _log_odds(rates: Floats) -> Floats:
    rates = rates.clip(_SURE, 1 - _SURE)
    return np.log(rates) - np.log1p(-rates)


def _rates(log_odds: Floats) -> Floats:
    rates: Floats = (1 + np.tanh(log_odds / 2)) / 2
    return rates
