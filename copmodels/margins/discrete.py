"""Margins for binary, ordered and count responses."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from copmodels.errors import DataError, InputError, choose
from copmodels.margins.base import Average, Margin, Observed, Ratio
from copmodels.margins.support import COUNTS, Support
from copmodels.numerics.branches import patch, where
from copmodels.numerics.jet import Floats, Real, total, value_of
from copmodels.numerics.parameters import LINKS, UNIT_LINKS, Parameter, Reduction
from copmodels.numerics.span import Span
from copmodels.numerics.special import log1p_ratio, logaddexp, softplus
from copmodels.numerics.stirling import log_rising
from copmodels.numerics.tails import beta_log_odds, gamma_log_odds, log_odds_of, normal_score
from copmodels.sizes import LIMITS, require_within

MAX_CATEGORIES = LIMITS["categories"]
# Log-odds past this are close to overflowing in exp.
CERTAIN = 700.0

_LOG_FACTORIALS = special.gammaln(np.arange(1.0, 1001.0))


def log_factorial(y: np.ndarray) -> np.ndarray:
    """Return log y!, from a table if y is many small counts."""
    is_small = np.size(y) > len(_LOG_FACTORIALS) > np.max(y) and np.min(y) >= 0
    if is_small and np.all((whole := y.astype(np.intp)) == y):
        return _LOG_FACTORIALS[whole]
    return special.gammaln(y + 1.0)


class Bernoulli(Margin):
    """A binary response, equal to 1 (or to the second of two labels) with probability mu."""

    name = "bernoulli"
    title = "Bernoulli"
    parameters = (Parameter("mu", "logit"),)
    support = Support(0.0, 1.0, discrete=True)
    ratios = {"logit": Ratio("odds ratio"), "cloglog": Ratio("hazard ratio")}

    def _bounded(self, y: np.ndarray, mu: Real) -> Real:
        """Cap the log-odds of an outcome that is already certain, since larger ones would only overflow."""
        certain = value_of(mu) * (2.0 * y - 1.0) > CERTAIN
        return where(certain, 2.0 * CERTAIN * y - CERTAIN, mu) if certain.any() else mu

    def log_density(self, y: np.ndarray, mu: Real) -> Real:
        return -softplus(self._bounded(y, mu) * (1.0 - 2.0 * y))

    def log_odds(self, y: np.ndarray, mu: Real) -> Real:
        return 0.0 * y - mu

    def span(self, y: np.ndarray, mu: Real) -> Span:
        edge = -self._bounded(y, mu)
        return Span(edge, edge, y == 0, y == 1)

    def quantile(self, x: np.ndarray, mu: Floats) -> np.ndarray:
        return np.where(np.isnan(x + mu), np.nan, x > -mu)

    def moments(self, mu: Floats) -> tuple[Floats, Floats]:
        return special.expit(mu), special.expit(mu) * special.expit(-mu)

    def rough_location(self, y: np.ndarray) -> np.ndarray:
        return 2.2 * (2.0 * y - 1.0)


class Ordinal(Margin):
    """Ordered categories, coded 0, 1, ...: P(Y <= k) = F(cut(k+1) - mu), where F is the link's inverse.

    Parameters
    ----------
    link : {"logit", "probit", "cloglog", "loglog"}
    categories : int
        How many there are. A model takes this from its data.
    """

    name = "ordinal"
    ordered = True
    ratios = {"logit": Ratio("odds ratio"), "cloglog": Ratio("hazard ratio", -1)}

    def __init__(self, link: str | None = None, categories: int = 3) -> None:
        require_within("categories", categories)
        self.link = choose("ordinal link", link or "logit", UNIT_LINKS)
        self.parameters = (Parameter("mu"), *(Parameter(f"cut{k}") for k in range(1, categories)))
        self.support = Support(0.0, categories - 1.0, discrete=True)

    @property
    def options(self) -> dict[str, Any]:
        return {"link": self.link, "categories": len(self.parameters)}

    def for_response(self, name: str, observed: Observed, levels: Sequence[object] | None) -> Margin:
        count = len(levels or ())
        if count > MAX_CATEGORIES:
            raise DataError(
                f"The response {name!r} has {count} distinct values, and the ordinal margin takes at most "
                f"{MAX_CATEGORIES}. Group them, or use a continuous or count margin."
            )
        return Margin.for_response(Ordinal(self.link, count), name, observed, levels)

    def stated(self, params: Sequence[ArrayLike]) -> tuple[Margin, list[np.ndarray]]:
        margin, values = Margin.stated(Ordinal(self.link, max(len(params), 2)), params)
        if any(np.any(low > high) for low, high in pairwise(values[1:])):
            raise InputError("The cut points of an ordinal margin must be in increasing order.")
        return margin, values

    def log_odds(self, y: np.ndarray, mu: Real, *cuts: Real) -> Real:
        cut = total(cut * (y == k) for k, cut in enumerate(cuts))
        return LINKS[self.link].inverse(cut - mu + 0.0 * y)

    def log_density(self, y: np.ndarray, *params: Real) -> Real:
        return self.span(y, *params).log_probability()

    def observe(self, observed: Observed, params: Sequence[Real], place: bool) -> tuple[Real, Span]:
        span = self.span(observed.values, *params)
        return span.log_probability(), span

    def moments(self, *params: Floats) -> tuple[Floats, Floats]:
        above = [special.expit(-self.log_odds(np.array(k), *params)) for k in range(len(params) - 1)]
        mean = sum(above)
        return mean, sum((2 * k + 1) * p for k, p in enumerate(above)) - mean**2

    def rough_location(self, y: np.ndarray) -> np.ndarray:
        return np.zeros_like(y)

    def rough_shape(self, y: np.ndarray, location: np.ndarray, average: Average) -> Sequence[Floats]:
        shares = [np.clip(average(y <= k), 1e-4, 0.999) + 1e-5 * k for k in range(len(self.parameters) - 1)]
        return [LINKS[self.link].forward(special.logit(share)) + average(location) for share in shares]


class Count(Margin):
    """A count whose distribution function is costly, so that one end of a span is found from the other."""

    support = COUNTS

    def span(self, y: np.ndarray, *params: Real) -> Span:
        return self._span(y, self.log_density_anywhere(y, *params), *params)

    def observe(self, observed: Observed, params: Sequence[Real], place: bool) -> tuple[Real, Span | None]:
        if observed.lower is not None or not place:
            return super().observe(observed, params, place)
        density = self.log_density(observed.values, *params)
        return density, self._span(observed.values, density, *params)

    def _span(self, y: np.ndarray, density: Real, *params: Real) -> Span:
        """Add each count's own probability to the tail beyond it, in which nothing cancels."""
        if not np.isfinite(value_of(density)).all():
            return super().span(y, *params)
        is_low = (y > 0) & (y < self.moments(*map(value_of, params))[0])
        side, outer = 2.0 * is_low - 1.0, self.log_odds(y - is_low, *params)
        inner = log_odds_of(logaddexp(-softplus(outer * -side), density)) * side
        return Span.between(where(y == 0, -np.inf, where(is_low, outer, inner)), where(is_low, inner, outer))

    def rough_quantile(self, x: np.ndarray, *params: Floats) -> Floats:
        mean, variance = self.moments(*params)
        return mean + np.sqrt(variance) * normal_score(x)


class Poisson(Count):
    """Poisson, with mean mu."""

    name = "poisson"
    title = "Poisson"
    parameters: tuple[Parameter, ...] = (Parameter("mu", "log"),)
    ratios = {"log": Ratio("rate ratio")}

    def log_density(self, y: np.ndarray, mu: Real) -> Real:
        return y * np.log(mu + (y == 0)) - mu - log_factorial(y)

    def log_odds(self, y: np.ndarray, mu: Real) -> Real:
        log_shape = np.log1p(y)
        return -gamma_log_odds(np.log(mu) - log_shape, log_shape)

    def moments(self, mu: Floats) -> tuple[Floats, Floats]:
        return mu, mu

    def rough_location(self, y: np.ndarray) -> np.ndarray:
        return y + 0.5 * np.minimum(y.mean(), 1.0)


# Under this alpha · (1 + mu + y)², a first-order expansion about the Poisson is good to ten digits.
NEAR_POISSON = 3e-5


class NegativeBinomial(Poisson):
    """Negative binomial, with mean mu and variance mu + alpha · mu²."""

    name = "negbin"
    title = "negative binomial"
    parameters = (
        Parameter("mu", "log"),
        Parameter("alpha", "log", below="a Poisson margin", variance_power=1),
    )

    def reductions(self) -> list[Reduction[Margin]]:
        return [Reduction("alpha", -np.inf, Poisson(**self.options))]

    def log_density(self, y: np.ndarray, mu: Real, alpha: Real) -> Real:
        excess = alpha * mu
        kernel = y * (np.log(mu + (y == 0)) - np.log1p(excess)) - mu * log1p_ratio(excess)
        return kernel + log_rising(1.0 / alpha, y) - log_factorial(y)

    def log_odds(self, y: np.ndarray, mu: Real, alpha: Real) -> Real:
        is_near = value_of(alpha) * (1.0 + value_of(mu) + y) ** 2 < NEAR_POISSON
        odds = beta_log_odds(-np.log(alpha * mu), 1.0 / alpha, y + 1.0)
        return patch(odds, is_near & (y >= 0), self._near_poisson_log_odds, y, mu, alpha)

    def _near_poisson_log_odds(self, y: np.ndarray, mu: Real, alpha: Real) -> Real:
        """Expand to first order in alpha, where rounding would swamp the slopes of the exact form."""
        odds = super().log_odds(y, mu)
        density = np.exp(super().log_density(y, mu) + softplus(odds) + softplus(-odds))
        return odds + 0.5 * alpha * mu * (mu - y) * density

    def moments(self, mu: Floats, alpha: Floats) -> tuple[Floats, Floats]:
        return mu, mu + alpha * mu**2

    def rough_shape(self, y: np.ndarray, location: np.ndarray, average: Average) -> Sequence[Floats]:
        return [np.clip(average((y - location) ** 2 - y) / average(location**2), 0.05, 5.0)]
