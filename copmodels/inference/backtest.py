"""Whether a predicted quantile is passed as often, and as much at random, as it should be."""

import numpy as np
from scipy import special, stats

# Where fewer exceedances than this are expected, Kupiec's statistic is far from a chi-square.
FEW_EXPECTED = 5


def _loglik(
    hits: np.ndarray, trials: np.ndarray | int, chance: np.ndarray | float | None = None
) -> np.ndarray:
    """Return the Bernoulli log-likelihood, by default at its maximum."""
    chance = hits / np.maximum(trials, 1) if chance is None else chance
    return special.xlogy(hits, chance) + special.xlog1py(trials - hits, -chance)


def _kupiec(count: int, rows: int, chance: float) -> tuple[float, float]:
    """Return the likelihood ratio of the rate, and its p-value."""
    every = np.arange(rows + 1)
    ratios = np.maximum(2 * (_loglik(every, rows) - _loglik(every, rows, chance)), 0.0)
    if rows * chance >= FEW_EXPECTED:
        return ratios[count], special.chdtrc(1, ratios[count])
    return ratios[count], min(stats.binom.pmf(every[ratios >= ratios[count]], rows, chance).sum(), 1.0)


def exceedance_tests(passed: np.ndarray, chance: float) -> dict[str, float]:
    """Return the tests of Kupiec (1995) and Christoffersen (1998).

    `passed` is 1 where a row is beyond its quantile, 0 where not, and NaN where that is unknown.
    """
    rows, count = int(np.sum(~np.isnan(passed))), int(np.nansum(passed))
    kupiec, pvalue = _kupiec(count, rows, chance)
    followers = [passed[1:][passed[:-1] == before] for before in (0, 1)]
    hits, trials = np.array([(np.nansum(after), np.sum(~np.isnan(after))) for after in followers]).T
    independence = max(2 * float(_loglik(hits, trials).sum() - _loglik(hits.sum(), trials.sum())), 0.0)
    return {
        "rows": rows,
        "exceedances": count,
        "expected": rows * chance,
        "kupiec": kupiec,
        "kupiec_pvalue": pvalue,
        "independence": independence,
        "independence_pvalue": special.chdtrc(1, independence),
        "christoffersen": kupiec + independence,
        "christoffersen_pvalue": special.chdtrc(2, kupiec + independence),
    }
