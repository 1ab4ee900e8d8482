"""What every margin offers, derived from the few methods that each one states."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from copmodels.arguments import Seed, checked_level
from copmodels.calls import checked_call
from copmodels.errors import UnsupportedError, choose
from copmodels.margins.support import REAL, Support
from copmodels.numerics.branches import quiet, where
from copmodels.numerics.jet import Floats, Real, value_of
from copmodels.numerics.parameters import (
    LINKS,
    UNIT_LINKS,
    Named,
    Parameter,
    Reduction,
    checked,
    checked_log_odds,
)
from copmodels.numerics.quadrature import integrate, tanh_sinh
from copmodels.numerics.roots import invert, invert_steps
from copmodels.numerics.span import Span
from copmodels.numerics.special import log_expit
from copmodels.sizes import require_within

Average = Callable[[np.ndarray], np.ndarray]
# An entry at these log-odds excludes nothing, to rounding. It keeps every row's span of one kind.
FROM_THE_START = -50.0


class Observed(NamedTuple):
    """One response's values and, if it is censored, each row's limits and any delayed entry."""

    values: np.ndarray
    lower: np.ndarray | None = None
    upper: np.ndarray | None = None
    entry: np.ndarray | None = None

    def indexed(self, function: Callable[[np.ndarray], np.ndarray]) -> Observed:
        """Return the same record with `function` applied to each array."""
        return Observed._make(None if array is None else function(array) for array in self)


class Ratio(NamedTuple):
    """What exp(sign · coefficient) is called, and what it is called instead if the response is censored."""

    name: str
    sign: int = 1
    if_censored: str = ""


class Margin(Named):
    """The distribution of one response.

    A subclass sets `name`, `parameters` and `support`, and writes `log_density` and `log_odds` as plain
    NumPy arithmetic. Derivatives, quantiles, moments and sampling follow from those.

    Parameters
    ----------
    link : str, optional
        The link of the first parameter, in place of the default.

    Attributes
    ----------
    q : float or None
        The level, if the first parameter is a quantile.
    ordered : bool
        True if only the order of the values counts, so that cut points replace the intercept.
    ranked : bool
        True if the margin only locates the response, and the copula sees the ranks of its residuals.
        Its log density is then a loss to minimise, and its standard errors are sandwiches.
    is_likelihood : bool
        Whether the log density counts towards the model's log-likelihood.
    roughness : ndarray
        The penalised combinations of the predictors of the parameters that are `in_curve`.
    discounts_outliers : bool
        Whether a far row loses its pull, so that there may be a maximum with it and another without.
    is_of_extremes : bool
        Whether it is a law of maxima or of peaks, whose report leads with return levels.
    ratios : dict
        By the link of the first parameter, the `Ratio` that its exponentiated coefficients are.
    """

    name = "margin"
    parameters: tuple[Parameter, ...] = ()
    support: Support = REAL
    q: float | None = None
    ordered = False
    ranked = False
    is_likelihood = True
    discounts_outliers = False
    is_of_extremes = False
    roughness = np.zeros((0, 0))
    ratios: Mapping[str, Ratio] = {"logit": Ratio("odds ratio"), "log": Ratio("ratio")}

    def __init__(self, link: str | None = None) -> None:
        if link is not None:
            first, *rest = self.parameters
            self.parameters = (replace(first, link=choose(f"{self.name} link", link, self.links)), *rest)

    def log_density(self, y: np.ndarray, *params: Real) -> Real:
        """Return the log density, or the log probability, at values inside the support."""
        raise NotImplementedError

    def log_odds(self, y: np.ndarray, *params: Real) -> Real:
        """Return log F(y) - log(1 - F(y)) at values inside the support."""
        raise NotImplementedError

    def quantile(self, x: np.ndarray, *params: Floats) -> np.ndarray:
        """Return the quantile at the probability whose log-odds are `x`."""
        if self.support.discrete:
            return invert_steps(self.log_odds_anywhere, x, *params, start=self.rough_quantile(x, *params))
        spread = self.support.from_line
        return spread(invert(lambda s, *params: self.log_odds_anywhere(spread(s), *params), x, *params))

    def rough_quantile(self, x: np.ndarray, *params: Floats) -> Floats:
        """Return a guess from which to search for a discrete quantile."""
        return 0.0

    def moments(self, *params: Floats) -> tuple[Floats, Floats]:
        """Return the mean and the variance."""
        rule = tanh_sinh(1 / 256 if self.support.discrete else 1 / 8, 3.6)
        mean = integrate(self.value_at, rule, *params)
        return mean, integrate(lambda x, mean, *p: (self.value_at(x, *p) - mean) ** 2, rule, mean, *params)

    def rough_location(self, y: np.ndarray) -> np.ndarray:
        """Return a value of the first parameter for each row. Least squares on these starts a fit."""
        link = LINKS[self.parameters[0].link]
        if link.gives_log_odds:
            return checked_log_odds(np.clip(y, 1e-9, 1 - 1e-9))
        return y if link.range[0] < 0 else np.where(y > 0, y, 0.1 * np.abs(y).mean())

    def rough_shape(self, y: np.ndarray, location: np.ndarray, average: Average) -> Sequence[Floats]:
        """Return starting values of the other parameters, given those of the first."""
        return [parameter.from_predictor(np.zeros(1)) for parameter in self.parameters[1:]]

    def for_response(self, name: str, observed: Observed, levels: Sequence[object] | None) -> Margin:
        """Check a response, whose values are codes if it has `levels`, and return the margin to fit it."""
        self.support.check(self.name, name, observed.values, levels, observed.lower, observed.upper)
        return self

    @property
    def links(self) -> Sequence[str]:
        """The links that the first parameter may have."""
        link = self.parameters[0].link
        return UNIT_LINKS if self.ordered or LINKS[link].gives_log_odds else sorted({link, "identity", "log"})

    @property
    def options(self) -> dict[str, Any]:
        """The arguments that make this margin again."""
        return {"link": self.parameters[0].link} | ({} if self.q is None else {"q": self.q})

    @property
    def core(self) -> Margin:
        """The family inside any prefix."""
        return self

    @property
    def has_shape(self) -> bool:
        """Whether the family inside any prefix estimates more than its first parameter."""
        return not all(parameter.is_given for parameter in self.core.parameters[1:])

    @property
    def identity(self) -> str:
        """Text that two margins share exactly if they are the same model."""
        return repr(self)

    def reductions(self) -> list[Reduction[Margin]]:
        """Return the simpler margins that this one becomes when one parameter is held."""
        return []

    def at_level(self, q: float) -> Margin:
        """Return the same margin, modelling another quantile."""
        if self.q is None:
            raise UnsupportedError(
                f"The {self.name} margin does not model a quantile. Use 'mbur', 'kumaraswamy' or 'ald', or "
                "read its quantiles from predict(which='quantile', q=...)."
            )
        options: dict[str, Any] = self.options | {"q": q}
        return type(self)(**options)

    @property
    def is_continuous(self) -> bool:
        """Whether no single value has a probability of its own."""
        return not self.support.discrete

    def allows(self, y: np.ndarray) -> np.ndarray:
        """Tell which values can occur."""
        return self.support.contains(y)

    @property
    def label(self) -> str:
        """The name, with the quantile level and the link."""
        level = "" if self.q is None else f"q = {self.q:g}, "
        return f"{self.name} ({level}{self.options['link']} link)"

    def __repr__(self) -> str:
        return f"{self.name}({', '.join(f'{key}={value!r}' for key, value in self.options.items())})"

    def log_density_anywhere(self, y: np.ndarray, *params: Real) -> Real:
        """Return `log_density`, or minus infinity outside the support."""
        inside = self.support.contains(y) | np.isnan(y)
        return where(inside, self.log_density(np.where(inside, y, self.support.member), *params), -np.inf)

    def log_odds_anywhere(self, y: np.ndarray, *params: Real) -> Real:
        """Return `log_odds`, or an infinity outside the support."""
        y = np.floor(y) if self.support.discrete else y
        none, every = self.support.has_none_below(y), y >= self.support.high
        if not np.any(none | every):
            return self.log_odds(y, *params)
        odds = self.log_odds(np.where(none | every, self.support.member, y), *params)
        return where(none | every, np.where(every, np.inf, -np.inf), odds)

    def value_at(self, x: np.ndarray, *params: Floats) -> np.ndarray:
        """Return `quantile`, kept from rounding onto an end that the support leaves out."""
        return self.support.clip(self.quantile(x, *params), x)

    def span(self, y: np.ndarray, *params: Real) -> Span:
        """Return where on the probability scale each value lies."""
        if self.support.discrete:
            return Span.between(self.log_odds_anywhere(y - 1, *params), self.log_odds_anywhere(y, *params))
        return Span.point(self.log_odds(y, *params))

    def place(self, observed: Observed, params: Sequence[Real]) -> Span:
        """Return `span`, allowing for censoring."""
        y, lower, upper, _ = observed
        if lower is None or upper is None:
            return self.span(y, *params)
        low, high = (self.log_odds_anywhere(end, *params) for end in (lower, upper))
        return Span.between(low, high, exact=lower == upper)

    def observe(self, observed: Observed, params: Sequence[Real], place: bool) -> tuple[Real, Span | None]:
        """Return each row's log-likelihood and, if `place`, its `Span`."""
        density = self.log_density(observed.values, *params)
        if observed.lower is None:
            return density, self.place(observed, params) if place else None
        span = self.place(observed, params)
        return where(span.exact, density, span.log_probability()), span

    def entry_span(self, observed: Observed, params: Sequence[Real]) -> Span:
        """Return where a row had to lie to be seen at all: above its entry, if that is delayed."""
        entry = np.full((1, 1), -np.inf) if observed.entry is None else observed.entry
        edge = self.log_odds_anywhere(entry, *params)
        edge = where(value_of(edge) < FROM_THE_START, FROM_THE_START, edge)
        return Span(edge, edge, open_above=True)

    def stated(self, params: Sequence[ArrayLike]) -> tuple[Margin, list[np.ndarray]]:
        """Check the parameters that a user gives; return the margin that they describe, and their values."""
        return self, checked(self, params)

    @quiet
    def logpdf(self, y: ArrayLike, *params: ArrayLike) -> np.ndarray:
        """Return the log density at `y`, or the log probability for a discrete value."""
        margin, values = self.stated(params)
        return margin.log_density_anywhere(np.asarray(y, float), *values)[()]

    @quiet
    def logcdf(self, y: ArrayLike, *params: ArrayLike) -> np.ndarray:
        """Return log P(Y <= y)."""
        margin, values = self.stated(params)
        return log_expit(margin.log_odds_anywhere(np.asarray(y, float), *values))

    @quiet
    def logsf(self, y: ArrayLike, *params: ArrayLike) -> np.ndarray:
        """Return log P(Y > y)."""
        margin, values = self.stated(params)
        return log_expit(-margin.log_odds_anywhere(np.asarray(y, float), *values))

    def pdf(self, y: ArrayLike, *params: ArrayLike) -> np.ndarray:
        """Return the density at `y`, or the probability of a discrete value."""
        return np.exp(self.logpdf(y, *params))

    def cdf(self, y: ArrayLike, *params: ArrayLike) -> np.ndarray:
        """Return P(Y <= y)."""
        return np.exp(self.logcdf(y, *params))

    @quiet
    def ppf(self, p: ArrayLike, *params: ArrayLike) -> np.ndarray:
        """Return the quantile at probability `p`."""
        x = checked_log_odds(p)
        # A probability that is a step of a discrete CDF must not round past that step.
        slack = 1e-12 + 4e-16 * np.exp(np.clip(x, 0, 30)) if self.support.discrete else 0.0
        margin, values = self.stated(params)
        return margin.value_at(x - slack, *values)[()]

    @quiet
    def mean(self, *params: ArrayLike) -> Floats:
        """Return the mean."""
        margin, values = self.stated(params)
        return margin.moments(*values)[0]

    @quiet
    def var(self, *params: ArrayLike) -> Floats:
        """Return the variance."""
        margin, values = self.stated(params)
        return margin.moments(*values)[1]

    @quiet
    @checked_call
    def rvs(
        self, *params: ArrayLike, size: int | tuple[int, ...] | None = None, rng: Seed = None
    ) -> np.ndarray:
        """Draw values. `size` defaults to the shape of the parameters, and `rng` is a seed or Generator."""
        margin, values = self.stated(params)
        shape = np.broadcast_shapes(*map(np.shape, values)) if size is None else size
        require_within("simulated values", *np.atleast_1d(shape))
        return margin.value_at(np.random.default_rng(rng).logistic(size=shape), *values)


class QuantileMargin(Margin):
    """A margin whose first parameter is the quantile at level `q`.

    Parameters
    ----------
    q : float
        The level, strictly between 0 and 1.
    link : str, optional
        The link of that quantile.
    """

    q: float

    def __init__(self, q: float = 0.5, link: str | None = None) -> None:
        super().__init__(link)
        self.q = checked_level(q)
