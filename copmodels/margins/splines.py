"""Margins whose shape comes from the data: link(F(y)) = shape · h(y) - mu, for an increasing spline h.

They are the transformation models of Hothorn, Möst and Bühlmann (2018), and in log time those of Royston and
Parmar (2002). The changes in the log of the spline's slope are penalised (Pya and Wood 2015), so that data
which ask for no more get a straight line, and with it a normal, Weibull or Fisk margin.
"""

from collections.abc import Mapping, Sequence
from copy import copy
from math import prod

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from copmodels.errors import DataError, InputError, choose
from copmodels.margins.base import Average, Margin, Observed, Ratio
from copmodels.margins.real import MU, GumbelL, GumbelR, Logistic, Normal
from copmodels.margins.support import POSITIVE
from copmodels.numerics.branches import where
from copmodels.numerics.increasing import IncreasingSpline
from copmodels.numerics.jet import Floats, Mask, Real, chain
from copmodels.numerics.kaplan_meier import kaplan_meier
from copmodels.numerics.parameters import Parameter
from copmodels.numerics.quadrature import slices, tanh_sinh
from copmodels.numerics.span import Span
from copmodels.numerics.tabulation import interpolated

ERRORS = {"probit": Normal(), "logit": Logistic(), "cloglog": GumbelL(), "loglog": GumbelR()}
FEWEST_KNOTS, MOST_KNOTS, MOST_BY_DEFAULT = 3, 40, 20
# Knots lie at the levels that this symmetric beta distribution gives to even steps: closer in the tails.
CROWDING = 2.5
# The rows whose moments are integrated at once.
ROWS_AT_ONCE = 32


def _placed(values: np.ndarray, count: int | None) -> np.ndarray:
    """Return knots among sorted distinct values, from the first to the last."""
    count = count or int(np.clip(3 * len(values) ** 0.25, FEWEST_KNOTS, MOST_BY_DEFAULT))
    levels = special.betainc(CROWDING, CROWDING, np.linspace(0, 1, count))
    return values[np.unique(np.round(levels * (len(values) - 1)).astype(int))]


class Spline(Margin):
    """Any continuous distribution: link(F(y)) is an increasing spline of y, less mu.

    The spline is 0 at its middle knot, and has the slope ``shape`` there. ``slope1``, ``slope2`` and so on
    are its slopes at the other knots, relative to that. Beyond the outer knots it is straight.

    Parameters
    ----------
    link : {"probit", "logit", "cloglog", "loglog"}
    knots : int or sequence of float, optional
        How many, or where. By default a model places up to 20 among its data.
    """

    name = "spline"
    parameters: tuple[Parameter, ...] = (MU, Parameter("shape", "log"))
    ratios: Mapping[str, Ratio] = {"logit": Ratio("odds ratio"), "cloglog": Ratio("hazard ratio", -1)}
    allowed_links: Sequence[str] = tuple(ERRORS)

    def __init__(self, link: str | None = None, knots: int | ArrayLike | None = None) -> None:
        self.link = choose(f"{self.name} link", link or self.links[0], self.links)
        self.error, self.knots = ERRORS[self.link], self._checked(knots)
        given = self.to_line(np.array(self.knots)) if isinstance(self.knots, list) else None
        self.spline = IncreasingSpline(np.array([-1.0, 0.0, 1.0]) if given is None else given)
        numbers = np.delete(np.arange(len(self.spline.knots)), self.spline.anchor) + 1
        self.parameters += tuple(Parameter(f"slope{k}", "log", in_curve=True) for k in numbers)
        self.roughness, self._rough = self.spline.differences, np.ones(len(self.spline.knots))

    def _checked(self, knots: int | ArrayLike | None) -> int | list[float] | None:
        if knots is None:
            return None
        given = np.asarray(knots)
        if given.ndim == 0 and given.dtype.kind in "iu" and FEWEST_KNOTS <= given <= MOST_KNOTS:
            return int(given)
        is_list = given.ndim == 1 and given.dtype.kind in "iuf" and FEWEST_KNOTS <= len(given) <= MOST_KNOTS
        if is_list and np.all(self.support.contains(given)) and np.all(given[1:] > given[:-1]):
            return given.astype(float).tolist()
        raise InputError(
            f"knots must be a whole number from {FEWEST_KNOTS} to {MOST_KNOTS}, or that many increasing "
            "values that the response could take."
        )

    @property
    def links(self) -> Sequence[str]:
        return self.allowed_links

    @property
    def options(self) -> dict[str, object]:
        return {"link": self.link, "knots": self.knots}

    def to_line(self, y: np.ndarray) -> np.ndarray:
        """Return the response on the scale that the spline runs along."""
        return y

    def from_line(self, x: np.ndarray) -> np.ndarray:
        """Undo `to_line`."""
        return x

    def log_stretch(self, y: np.ndarray) -> Floats:
        """Return the log of the slope of `to_line`."""
        return 0.0

    def for_response(self, name: str, observed: Observed, levels: Sequence[object] | None) -> Margin:
        super().for_response(name, observed, levels)
        y, lower, upper, _ = observed
        # A row that is right-censored says little of the distribution at its limit.
        ended = np.ones(len(y), bool) if upper is None else upper < np.inf
        if isinstance(self.knots, list):
            margin = copy(self)
        else:
            ends = np.unique(y if lower is None or upper is None else np.r_[lower[ended], upper[ended]])
            ends = ends[self.support.contains(ends)]
            # Values that differ only by rounding cannot both be knots.
            ends = ends[np.diff(self.to_line(ends), prepend=-np.inf) > 1e-12 * np.abs(self.to_line(ends))]
            if len(ends) < FEWEST_KNOTS:
                raise DataError(
                    f"A spline needs {FEWEST_KNOTS} distinct values that are not right-censored, and "
                    f"{name!r} has {len(ends)}. Use a parametric margin."
                )
            margin = type(self)(self.link, _placed(ends, self.knots))
        margin._rough = margin._rough_slopes(y, ended)
        return margin

    def _rough_slopes(self, y: np.ndarray, ended: np.ndarray) -> np.ndarray:
        """Return a slope at each knot from the Kaplan-Meier curve, which ignores the covariates."""
        times, surviving = kaplan_meier(y, ended)
        shares = 1.0 - 0.5 * (surviving + np.r_[1.0, surviving[:-1]])
        at_knots = np.interp(self.from_line(self.spline.knots), times, shares)
        rises = np.diff(self.error.standard_quantile(special.logit(at_knots)))
        runs = self.spline.widths / np.maximum(rises, 0.05)
        return 2.0 / (np.r_[runs[0], runs] + np.r_[runs, runs[-1]])

    def _rough_parameters(self) -> list[float]:
        shape = self._rough[self.spline.anchor]
        return [shape, *np.delete(self._rough, self.spline.anchor) / shape]

    def rough_location(self, y: np.ndarray) -> np.ndarray:
        return self._score(y, self.error.standard_moments()[0], *self._rough_parameters())

    def rough_shape(self, y: np.ndarray, location: np.ndarray, average: Average) -> Sequence[Floats]:
        return self._rough_parameters()

    def _score(self, y: np.ndarray, mu: Real, shape: Real, *slopes: Real) -> Real:
        """Return link(F(y))."""
        return self.spline.value(self.to_line(y), slopes) * shape - mu

    def _log_slope(self, y: np.ndarray, shape: Real, *slopes: Real) -> Real:
        return np.log(self.spline.slope(self.to_line(y), slopes)) + np.log(shape) + self.log_stretch(y)

    def log_density(self, y: np.ndarray, mu: Real, *others: Real) -> Real:
        return self.error.standard_log_density(self._score(y, mu, *others)) + self._log_slope(y, *others)

    def log_odds(self, y: np.ndarray, *params: Real) -> Real:
        return self.error.standard_log_odds(self._score(y, *params))

    def observe(self, observed: Observed, params: Sequence[Real], place: bool) -> tuple[Real, Span | None]:
        """Evaluate the spline once, unless some row has two ends."""
        y, lower, upper, _ = observed
        exact: Mask = True
        below: Mask = False
        above: Mask = False
        if lower is not None and upper is not None:
            exact, below, above = lower == upper, lower <= self.support.low, upper == np.inf
            if not np.all(exact | (below ^ above)):
                return super().observe(observed, params, place)
            y = np.where(above, lower, upper)

        def span_at(score: Real) -> Span:
            edge = self.error.standard_log_odds(score)
            return Span(edge, edge, below, above, exact)

        def own(score: Real) -> Real:
            density = self.error.standard_log_density(score)
            return density if exact is True else where(exact, density, span_at(score).log_probability())

        score = self._score(y, *params)
        loglik = chain(own, score) + self._log_slope(y, *params[1:]) * (1.0 * exact)
        return loglik, span_at(score) if place else None

    def quantile(self, x: np.ndarray, mu: Floats, shape: Floats, *slopes: Floats) -> np.ndarray:
        return self.from_line(self.spline.inverse((self.error.standard_quantile(x) + mu) / shape, slopes))

    def _moments(self, *params: Floats) -> np.ndarray:
        # The quantile function bends at each knot, which takes a finer rule than a smooth one would.
        rule = tanh_sinh(1 / 64, 4.0)
        shape = np.broadcast_shapes(*map(np.shape, params))
        columns = [
            np.reshape(p, (1, 1)) if np.size(p) == 1 else np.broadcast_to(p, shape).reshape(-1, 1)
            for p in params
        ]
        mean, variance = found = np.empty((2, prod(shape)))
        for rows in slices(len(mean), ROWS_AT_ONCE):
            values = self.quantile(rule.nodes, *(c if len(c) == 1 else c[rows] for c in columns))
            mean[rows] = values @ rule.weights
            variance[rows] = (values - mean[rows, None]) ** 2 @ rule.weights
        mean, variance = found.reshape(2, *shape)
        return np.array([self.to_line(mean), np.log(variance)])

    def moments(self, mu: Floats, *others: Floats) -> tuple[Floats, Floats]:
        mean, log_variance = interpolated(self._moments, mu, *others)
        return self.from_line(mean), np.exp(log_variance)


class SplinePH(Spline):
    """Proportional hazards: the log cumulative hazard is an increasing spline of log time, less mu.

    Parameters
    ----------
    knots : int or sequence of float, optional
        How many, or at which times. By default a model places up to 20 among its events.
    """

    name = "spline_ph"
    title = "proportional-hazards spline"
    support = POSITIVE
    allowed_links: Sequence[str] = ("cloglog",)

    def to_line(self, y: np.ndarray) -> np.ndarray:
        return np.log(y)

    def from_line(self, x: np.ndarray) -> np.ndarray:
        return np.exp(x)

    def log_stretch(self, y: np.ndarray) -> Floats:
        return -np.log(y)


class SplinePO(SplinePH):
    """Proportional odds: the log-odds of the event by a time are an increasing spline of its log, less mu."""

    name = "spline_po"
    title = "proportional-odds spline"
    allowed_links = ("logit",)
    # As a hazard ratio is, it is a ratio for having had the event.
    ratios = {"logit": Ratio("odds ratio", -1)}

    def moments(self, mu: Floats, *others: Floats) -> tuple[Floats, Floats]:
        # Beyond the last knot the tail is a Fisk's, of this shape.
        tail, (mean, variance) = others[0] * others[-1], super().moments(mu, *others)
        return np.where(tail <= 1, np.inf, mean), np.where(tail <= 2, np.inf, variance)
