"""How often a challenger gets a wrong verdict under constant looking, and how soon a right one.

Scores have 16 levels, so a table of counts gives DeLong's figures at every look at once. Those of
each scenario's last look are checked against the monitor's own code, on the events themselves.
"""

from itertools import product
from math import ceil

import numpy as np
from scipy.optimize import brentq
from scipy.stats import norm

from streameval.stats.challenge import sequence, verdict
from streameval.stats.exact_auc import Difference, LabelledScores, paired, unpaired

LEVELS, LOOKS, RUNS = 16, 2000, 500
AUC, CORRELATION, TOLERANCE, LEAST = 0.8, 0.8, 0.01, 50
EDGES = np.r_[-np.inf, np.linspace(-1.5, 2.7, LEVELS - 1), np.inf]
SHARES = {"shadow": None, "canary of 50%": 0.5, "canary of 5%": 0.05}


def placements(counts):
    """Of each level, from counts by class and level."""
    below = (counts.cumsum(-1) - counts / 2) / counts.sum(-1, keepdims=True).clip(1)
    return np.stack([1 - below[..., 1, :], below[..., 0, :]], axis=-2)


def shift_for(auc):
    def miss(shift):
        shares = np.diff(norm.cdf(EDGES - [[0], [shift]]))
        return shares[1] @ placements(shares)[1] - auc

    return brentq(miss, 0, 5)


def cells(rate, gap):
    """The chance of each class, challenger's level and champion's level."""
    common, weights = np.polynomial.hermite_e.hermegauss(60)
    centres = CORRELATION**0.5 * common[:, None]
    new, old = (
        np.diff(norm.cdf(EDGES, centres + shifts, (1 - CORRELATION) ** 0.5))
        for shifts in (np.reshape([0, shift_for(auc)], (2, 1, 1)) for auc in (AUC + gap, AUC))
    )
    return np.einsum("c,z,czi,czj->cij", [1 - rate, rate], weights / weights.sum(), new, old)


def moments(counts, values):
    """At each look: the mean, its variance, the size, and the count of the rarer class."""
    sizes = counts.sum(-1).clip(2)
    mean = (counts * values).sum(-1)[:, 1] / sizes[:, 1]
    squares = (counts * (values - mean[:, None, None]) ** 2).sum(-1)
    return mean, (squares / sizes / (sizes - 1)).sum(-1), 1 / (1 / sizes).sum(-1), sizes.min(-1)


def events(counts, axis=1):
    found = np.repeat(np.indices(counts.shape).reshape(counts.ndim, -1), counts.ravel(), axis=1)
    return LabelledScores(
        found[axis].astype(float), found[0].astype(np.int8), np.ones(found.shape[1])
    )


def shadow(drawn, chances, _):
    counts = drawn(chances)
    gaps = placements(counts.sum(3))[..., None] - placements(counts.sum(2))[..., None, :]
    mean, variance, size, fewest = moments(*(e.reshape(LOOKS, 2, -1) for e in (counts, gaps)))
    return (mean, variance**0.5, size, fewest), lambda: paired(
        events(counts[-1]), events(counts[-1], 2)
    )


def canary(drawn, chances, share):
    arms = drawn(np.stack([share * chances.sum(2), (1 - share) * chances.sum(1)])).swapaxes(0, 1)
    means, variances, sizes, fewest = np.stack([moments(e, placements(e)) for e in arms], axis=1)
    own, other = np.where(sizes[0] < sizes[1], variances, variances[::-1])
    variance = np.maximum(own, other * sizes.max(0) / sizes.min(0)) + other
    return (
        means[0] - means[1],
        variance**0.5,
        1 / (1 / sizes).sum(0),
        fewest.min(0),
    ), lambda: unpaired(events(arms[0, -1]), events(arms[1, -1]))


def trials(rate, share, gap, step, runs):
    """For each run, the number of events at which each verdict was first given."""
    chance, chances = np.random.default_rng(0), cells(rate, gap)

    def drawn(table):
        return chance.multinomial(step, table.ravel(), LOOKS).cumsum(0).reshape(-1, *table.shape)

    for number in range(runs):
        looks, exact = (canary if share else shadow)(drawn, chances, share)
        rows, first = np.transpose(looks).tolist(), {}
        assert number or np.allclose(rows[-1][:3], exact())
        for look, (*difference, fewest) in enumerate(rows, 1):
            if fewest >= LEAST:
                first.setdefault(verdict(sequence(Difference(*difference)), TOLERANCE), look * step)
        yield first


def run():
    for rate, (name, share) in product((0.2, 0.01), SHARES.items()):
        equal = [*trials(rate, share, 0, 100, RUNS)]
        better, worse = (sum(called in each for each in equal) for called in ("better", "worse"))
        needed = []
        for gap in (0.01, 0.02, 0.05):
            step = ceil(1e-3 / gap**2 / rate / (share * (1 - share) if share else 2))
            found = [each.get("better", np.inf) for each in trials(rate, share, gap, step, 41)]
            needed.append(f"{gap}: {float(f'{np.median(found):.2g}'):,.0f}")
        yield (
            f"{name}, {rate:.0%} positives: of {RUNS} equal challengers {better} were ever better "
            f"and {worse} worse; median events to find a gap of {', '.join(needed)}"
        )
