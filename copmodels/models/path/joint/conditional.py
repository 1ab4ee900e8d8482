"""The distribution of one variable of a path model, given some of the others.

Its parameters are the same in every row, so what is given reaches the response through one or two indices,
over which moments are tabulated.
"""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
from scipy import special

from copmodels.copulas import Copula, Rotated
from copmodels.copulas.archimedean import Archimedean
from copmodels.copulas.radial import Radial
from copmodels.errors import DataError
from copmodels.fitted.model import FittedModel
from copmodels.margins import Margin
from copmodels.models.path.joint.copula import correlation_matrix, radial_of
from copmodels.models.path.lattice import COARSE_STEP, FINE_STEP, NORMAL_SCORES, from_lattice
from copmodels.numerics.branches import quiet
from copmodels.numerics.jet import Floats
from copmodels.numerics.quadrature import Rule, integrate
from copmodels.numerics.span import Span
from copmodels.numerics.special import logsumexp
from copmodels.numerics.tails import log_between, log_odds_of, normal_log_odds
from copmodels.predict.conditioning import Conditional, Conditioning, OfPlace
from copmodels.predict.scenario import Distribution, Scenario, among

# Past these log-odds the square of a t score overflows.
FARTHEST = 300.0


class _Tabulated(Conditioning):
    """The law of a place given others, under a copula that is the same in every row.

    Attributes
    ----------
    indices : list of ndarray
        What the law depends on in each row.
    steps : list of float, optional
        The spacing at which expectations can be tabulated over `indices`.
    """

    rule = Rule(normal_log_odds(NORMAL_SCORES), special.log_softmax(-0.5 * NORMAL_SCORES**2))

    def __init__(self, copula: Distribution[Copula], given: Sequence[np.ndarray]) -> None:
        super().__init__(copula, dict(enumerate(map(Span.point, given))), [len(given)])
        self.given = list(given)
        self.indices, self.steps = self._condense()

    def _condense(self) -> tuple[list[np.ndarray], list[float] | None]:
        (family, params), given = self.copula, self.given
        if len(given) == 1:
            return given, [FINE_STEP]
        base, sign = (family.base, -1.0) if isinstance(family, Rotated) else (family, 1.0)
        if not isinstance(base, Archimedean):
            return given, None
        # Only the sum of the generators matters, so one value, repeated, stands for all the regressors.
        mean = logsumexp([base.generator(sign * x, *params)[0] for x in given]) - np.log(len(given))
        index = log_odds_of(base.log_derivative(mean, params[0], 0))
        return [sign * np.clip(index, -FARTHEST, FARTHEST)], [FINE_STEP]

    def _place(self, level: Floats, indices: Sequence[np.ndarray]) -> Floats:
        given = [*indices] * (len(self.given) // len(indices))
        return self.copula.family.conditional_quantile(given, level, *self.copula.params)

    def level_of(self, place: np.ndarray) -> np.ndarray:
        """Return the conditional probability of a place in each row, as log-odds."""
        return special.logit(np.clip(self.probability([(-np.inf, place)]), 1e-300, 1 - 1e-16))

    def at_level(self, function: OfPlace, level: float, *extra: Floats) -> Floats:
        return function(self._place(level, self.indices), *extra)

    def expectation(self, function: OfPlace, *extra: Floats) -> Floats:
        mean = partial(
            integrate, lambda level, *indices: function(self._place(level, indices), *extra), self.rule
        )
        return mean(*self.indices) if self.steps is None else from_lattice(mean, self.indices, self.steps)


class _Elliptical(_Tabulated):
    """The law in which the response's score is a centre plus a scale times a normal or t error."""

    def __init__(self, copula: Distribution[Copula], given: Sequence[np.ndarray], radial: Radial) -> None:
        self.radial, self.shape = radial, copula.params[len(copula.params) - len(radial.start) :]
        super().__init__(copula, given)

    def _condense(self) -> tuple[list[np.ndarray], list[float] | None]:
        factor = np.linalg.cholesky(
            correlation_matrix(self.copula.family, len(self.given) + 1, self.copula.params)
        )
        given = np.clip(self.given, -FARTHEST, FARTHEST) if self.shape else np.array(self.given)
        white = np.linalg.inv(factor[:-1, :-1]) @ self.radial.score(given, *self.shape)
        stretch, self.remaining = self.radial.given((white**2).sum(axis=0), len(white), *self.shape)
        self.spread, centre = factor[-1, -1], factor[-1, :-1] @ white / (factor[-1, -1] * stretch)
        return ([centre, np.log(stretch)], [COARSE_STEP] * 2) if self.shape else ([centre], [FINE_STEP])

    def _scale(self, indices: Sequence[np.ndarray]) -> Floats:
        return self.spread * np.exp(sum(indices[1:]))

    def _place(self, level: Floats, indices: Sequence[np.ndarray]) -> Floats:
        score = self._scale(indices) * (indices[0] + self.radial.score(level, *self.remaining))
        return self.radial.log_odds(score, *self.shape)

    def level_of(self, place: np.ndarray) -> np.ndarray:
        error = self.radial.score(place, *self.shape) / self._scale(self.indices) - self.indices[0]
        return self.radial.log_odds(error, *self.remaining)


def _constant(distribution: Distribution) -> Distribution:
    return Distribution(
        distribution.family, [np.asarray(np.ravel(values)[0]) for values in distribution.params]
    )


class JointRegression(Conditional):
    """The distribution of a response in each row.

    Parameters
    ----------
    model : FittedModel
    response : int
    given : dict
        By variable, its values, none of them missing.
    """

    given: _Tabulated

    @quiet
    def __init__(self, model: FittedModel, response: int, given: Mapping[int, np.ndarray]) -> None:
        self._spec, self._response, scenario = model.spec, response, Scenario(model)
        self._margins: dict[int, Distribution[Margin]] = {
            j: _constant(scenario.margin(j)) for j in (*given, response)
        }
        places = [self._regressor_places(j, values) for j, values in given.items()]
        copula, radial = among(_constant(scenario.copula()), [*given, response]), radial_of(model.spec.copula)
        law = _Tabulated(copula, places) if radial is None else _Elliptical(copula, places, radial)
        super().__init__(self._margins[response], law)

    def _places(self, j: int, values: np.ndarray) -> np.ndarray:
        margin, params = self._margins[j]
        if count := np.count_nonzero(~margin.allows(values)):
            raise DataError(
                f"{self._spec.responses[j]!r} is impossible under its {margin.name} margin in {count} of "
                "the rows. Correct them, or fit with another margin."
            )
        return margin.log_odds(values, *params)

    def _regressor_places(self, j: int, values: np.ndarray) -> np.ndarray:
        """Return `_places`, which past the range of a ranked variable grow only as under a Pareto tail.

        The margin's own exponential tail would make a skewed regressor's next extreme look far too rare,
        and a few such rows then dominate the error of prediction.
        """
        places, component = self._places(j, values), self._spec.likelihood.margins[j]
        if component.assumes_distribution:
            return places
        seen = component.values(self._spec.data)
        inside = np.clip(places, *self._places(j, np.array([seen.min(), seen.max()])))
        return inside + np.sign(places - inside) * np.log1p(np.abs(places - inside))

    @quiet
    def log_odds(self, y: np.ndarray) -> np.ndarray:
        """Return the log-odds of the conditional distribution function at `y`."""
        return self.given.level_of(self._places(self._response, y))

    @quiet
    def log_density(self, y: np.ndarray, window: float = 0.0) -> np.ndarray:
        """Return the log of the conditional density at `y`, or of its average over ``y ± window``."""
        if window:
            return log_between(self.log_odds(y - window), self.log_odds(y + window)) - np.log(2 * window)
        copula, places = self.given.copula, self.given.given
        joint = copula.family.log_density([*places, self._places(self._response, y)], *copula.params)
        if len(places) > 1:
            regressors, params = among(copula, range(len(places)))
            joint = joint - regressors.log_density(places, *params)
        return joint + self.margin.log_density(y, *self.params)
