"""The distribution of one variable of a path model, given some of the others."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from scipy import special

from copmodels.copulas import Rotated
from copmodels.copulas.archimedean import Archimedean
from copmodels.errors import DataError
from copmodels.margins import Margin
from copmodels.models.path.fit import PathFit
from copmodels.numerics.branches import quiet
from copmodels.numerics.quadrature import Rule, integrate
from copmodels.numerics.special import logsumexp
from copmodels.numerics.tails import log_between, log_odds_of, normal_log_odds

# Evenly spaced normal scores: exact for smooth margins, and fine enough for the corners of an empirical one.
_SCORES = np.linspace(-7.0, 7.0, 225)
RULE = Rule(normal_log_odds(_SCORES), special.log_softmax(-0.5 * _SCORES**2))
# Past these log-odds the square of a t score overflows.
FARTHEST = 300.0


def from_lattice(
    function: Callable[..., np.ndarray], at: Sequence[np.ndarray], steps: Sequence[float]
) -> Any:
    """Return a slow, smooth function at many points, by cubic interpolation between multiples of `steps`.

    Only the knots that are needed are evaluated. They are fixed, so no row's value depends on the others.
    """
    scaled = [x / step for x, step in zip(at, steps)]
    cells = [np.floor(x) for x in scaled]
    # A complex number names a cell in one or two coordinates, and sorts far faster than a row does.
    occupied, cell = np.unique(sum(x * unit for x, unit in zip(cells, (1, 1j))), return_inverse=True)
    shifts = np.array(list(product(range(-1, 3), repeat=len(at)))) @ np.array([1, 1j][: len(at)])
    knots, around = np.unique((occupied[:, None] + shifts).ravel(), return_inverse=True)
    table = function(*(x * step for x, step in zip((knots.real, knots.imag), steps)))
    values = table[around].reshape(len(occupied), *[4] * len(at))[cell]
    for t in (x - low for x, low in zip(scaled, cells)):
        a, b, c = t + 1, t - 1, t - 2
        values = np.einsum(
            "in,ni...->n...", [-t * b * c / 6, a * b * c / 2, -a * t * c / 2, a * t * b / 6], values
        )
    return values


def distribution_of(fit: PathFit, j: int) -> tuple[Margin, list[Any]]:
    """Return a variable's fitted margin and its parameters. A ranked one extends past the data."""
    params = [value.item() for value in fit.spec.likelihood.parameters(j, fit.estimate.coefs)]
    return fit.distributions[j][0], [*params, 1.0][:2] if fit.spec.margins[j].ranked else params


class Regression:
    """The distribution of a response in each row, under any copula.

    Parameters
    ----------
    fit : PathFit
    response : int
    given : dict
        By variable, its values, none of them missing.

    Attributes
    ----------
    indices : list of ndarray
        What the distribution depends on in each row.
    steps : list of float, optional
        The spacing at which moments can be tabulated over `indices`.
    """

    @quiet
    def __init__(self, fit: PathFit, response: int, given: dict[int, np.ndarray]) -> None:
        self.fit, self.response, self.known = fit, response, list(given)
        self.margin, self.margin_params = distribution_of(fit, response)
        self.given = [self._regressor_odds(j, values) for j, values in given.items()]
        params = [value.item() for value in fit.spec.likelihood.parameters(-1, fit.estimate.coefs)]
        self.copula, self.params = fit.spec.copula.among([*given, response], *params)
        self.indices, self.steps = self._condense()

    def _log_odds(self, j: int, values: np.ndarray) -> np.ndarray:
        margin, params = distribution_of(self.fit, j)
        if count := np.count_nonzero(~margin.allows(values)):
            raise DataError(
                f"{self.fit.spec.responses[j]!r} is impossible under its {margin.name} margin in {count} of "
                "the rows. Correct them, or fit with another margin."
            )
        return margin.log_odds(values, *params)

    def _regressor_odds(self, j: int, values: np.ndarray) -> np.ndarray:
        """Return `_log_odds`, which past the range of a ranked variable grow only as under a Pareto tail.

        The margin's own exponential tail would make a skewed regressor's next extreme look far too rare,
        and a few such rows then dominate the error of prediction.
        """
        odds, spec = self._log_odds(j, values), self.fit.spec
        if not spec.margins[j].ranked:
            return odds
        seen = spec.data.responses[j].values
        inside = np.clip(odds, *self._log_odds(j, np.array([seen.min(), seen.max()])))
        return inside + np.sign(odds - inside) * np.log1p(np.abs(odds - inside))

    def _condense(self) -> tuple[list[np.ndarray], list[float] | None]:
        if len(self.given) == 1:
            return self.given, [0.05]
        base, sign = (self.copula.base, -1.0) if type(self.copula) is Rotated else (self.copula, 1.0)
        if not isinstance(base, Archimedean):
            return self.given, None
        # Only the sum of the generators matters, so one value, repeated, stands for all the regressors.
        mean = logsumexp([base.generator(sign * x, *self.params)[0] for x in self.given]) - np.log(
            len(self.given)
        )
        index = log_odds_of(base.log_derivative(mean, self.params[0], 0))
        return [sign * np.clip(index, -FARTHEST, FARTHEST)], [0.05]

    def _quantile_odds(self, level: Any, *indices: Any) -> Any:
        """Return the place in the response's margin of its conditional quantile, both as log-odds."""
        given = indices * (len(self.given) // len(indices))
        return self.copula.conditional_quantile(given, level, *self.params)

    def _conditional_odds(self, x: np.ndarray) -> np.ndarray:
        """Undo `_quantile_odds` in each row."""
        probability = self.copula.box(self.given, [(-np.inf, x)], *self.params)
        return special.logit(np.clip(probability, 1e-300, 1 - 1e-16))

    def _value(self, level: Any, *indices: Any) -> np.ndarray:
        return self.margin.value_at(self._quantile_odds(level, *indices), *self.margin_params)

    def _tabulated(self, function: Callable[..., np.ndarray]) -> np.ndarray:
        return (
            function(*self.indices)
            if self.steps is None
            else from_lattice(function, self.indices, self.steps)
        )

    @quiet
    def quantile(self, q: float) -> np.ndarray:
        """Return the conditional quantile at level `q`."""
        return self._value(special.logit(q), *self.indices)

    @quiet
    def mean(self) -> np.ndarray:
        """Return the regression function: the conditional quantile, averaged over its level."""
        return self._tabulated(partial(integrate, self._value, RULE))

    @quiet
    def variance(self) -> np.ndarray:
        """Return the conditional variance."""

        def square(level: np.ndarray, *indices: np.ndarray) -> np.ndarray:
            values = self._value(level, *indices)
            return (values - (values @ RULE.weights)[:, None]) ** 2

        return np.maximum(self._tabulated(partial(integrate, square, RULE)), 0.0)

    @quiet
    def log_odds(self, y: np.ndarray) -> np.ndarray:
        """Return the log-odds of the conditional distribution function at `y`."""
        return self._conditional_odds(self._log_odds(self.response, y))

    @quiet
    def log_density(self, y: np.ndarray, window: float = 0.0) -> np.ndarray:
        """Return the log of the conditional density at `y`, or of its average over ``y ± window``."""
        if window:
            return log_between(self.log_odds(y - window), self.log_odds(y + window)) - np.log(2 * window)
        joint = self.copula.log_density([*self.given, self._log_odds(self.response, y)], *self.params)
        if len(self.given) > 1:
            regressors, params = self.copula.among(range(len(self.given)), *self.params)
            joint = joint - regressors.log_density(self.given, *params)
        return joint + self.margin.log_density(y, *self.margin_params)


class EllipticalRegression(Regression):
    """A `Regression` in which the response's score is a centre plus a scale times a normal or t error."""

    def _condense(self) -> tuple[list[np.ndarray], list[float] | None]:
        self.radial = self.copula.radial  # type: ignore[attr-defined]
        self.shape = self.params[len(self.params) - len(self.radial.start) :]
        order = [*self.known, self.response]
        factor = np.linalg.cholesky(self.fit.correlation[np.ix_(order, order)])
        given = np.clip(self.given, -FARTHEST, FARTHEST) if self.shape else np.array(self.given)
        white = np.linalg.inv(factor[:-1, :-1]) @ self.radial.score(given, *self.shape)
        stretch, self.remaining = self.radial.given((white**2).sum(axis=0), len(white), *self.shape)
        self.spread, centre = factor[-1, -1], factor[-1, :-1] @ white / (factor[-1, -1] * stretch)
        return ([centre, np.log(stretch)], [0.1, 0.1]) if self.shape else ([centre], [0.05])

    def _quantile_odds(self, level: Any, centre: Any, log_stretch: Any = 0.0) -> Any:  # type: ignore[override]
        score = self.spread * np.exp(log_stretch) * (centre + self.radial.score(level, *self.remaining))
        return self.radial.log_odds(score, *self.shape)

    def _conditional_odds(self, x: np.ndarray) -> np.ndarray:
        scale = self.spread * np.exp(sum(self.indices[1:]))
        error = self.radial.score(x, *self.shape) / scale - self.indices[0]
        return self.radial.log_odds(error, *self.remaining)


def regression(fit: PathFit, response: int, given: dict[int, np.ndarray]) -> Regression:
    """Return the distribution of a response given these values, in closed form if the copula has one."""
    return (EllipticalRegression if hasattr(fit.spec.copula, "radial") else Regression)(fit, response, given)
