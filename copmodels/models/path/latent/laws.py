"""The distribution of a response of a latent fit, given other columns."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import special

from copmodels.errors import UnsupportedError
from copmodels.models.path.fit import Regression
from copmodels.models.path.latent.scales import Interval, Thresholds, Transformation
from copmodels.models.path.latent.specification import LatentSpecification
from copmodels.models.path.lattice import FINE_STEP, NORMAL_SCORES, from_lattice
from copmodels.models.path.system import System
from copmodels.numerics.branches import quiet
from copmodels.numerics.tails import log_between, normal_log_odds


@dataclass(frozen=True, eq=False)
class _Normal:
    """A normal response, with a `centre` and a `spread` in each row."""

    centre: np.ndarray
    spread: np.ndarray

    def mean(self) -> np.ndarray:
        return self.centre

    def variance(self) -> np.ndarray:
        return self.spread**2

    def quantile(self, q: float) -> np.ndarray:
        return self.centre + self.spread * special.ndtri(q)

    def log_odds(self, y: np.ndarray) -> np.ndarray:
        return np.asarray(normal_log_odds((y - self.centre) / self.spread))

    def log_density(self, y: np.ndarray, window: float = 0.0) -> np.ndarray:
        return -0.5 * ((y - self.centre) / self.spread) ** 2 - np.log(np.sqrt(2 * np.pi) * self.spread)


@dataclass(frozen=True, eq=False)
class _Transformed:
    """An increasing transform of a normal `score`."""

    score: _Normal
    scale: Transformation
    params: np.ndarray

    def _moment(self, variance: bool, centre: np.ndarray, log_spread: np.ndarray) -> np.ndarray:
        values = self.scale.value_at(
            self.params, centre[:, None] + np.exp(log_spread)[:, None] * NORMAL_SCORES
        )
        mean = values @ (weights := special.softmax(-0.5 * NORMAL_SCORES**2))
        return (values - mean[:, None]) ** 2 @ weights if variance else mean

    def _tabulated(self, variance: bool) -> np.ndarray:
        indices = [self.score.centre, np.log(self.score.spread)]
        return from_lattice(partial(self._moment, variance), indices, [FINE_STEP] * 2)

    def mean(self) -> np.ndarray:
        return self._tabulated(variance=False)

    def variance(self) -> np.ndarray:
        return np.maximum(self._tabulated(variance=True), 0.0)

    def quantile(self, q: float) -> np.ndarray:
        return self.scale.value_at(self.params, self.score.quantile(q))

    def log_odds(self, y: np.ndarray) -> np.ndarray:
        return self.score.log_odds(self.scale.score_of(self.params, y))

    @quiet
    def log_density(self, y: np.ndarray, window: float = 0.0) -> np.ndarray:
        return log_between(self.log_odds(y - window), self.log_odds(y + window)) - np.log(2 * window)


@dataclass(frozen=True, eq=False)
class Categories:
    """The interval in which a normal `score` falls."""

    score: _Normal
    scale: Thresholds
    params: np.ndarray

    def _below(self) -> np.ndarray:
        """Return the probability of being under each end of a category, of shape (rows, categories + 1)."""
        cuts = np.r_[-np.inf, self.params[: self.scale.size], np.inf]
        return special.ndtr((cuts - self.score.centre[:, None]) / self.score.spread[:, None])

    def probabilities(self) -> np.ndarray:
        """Return each category's probability, of shape (rows, categories)."""
        return np.diff(self._below())

    def mean(self) -> np.ndarray:
        return self.probabilities() @ self.scale.means

    def variance(self) -> np.ndarray:
        squares = self.scale.variances + (self.scale.means - self.mean()[:, None]) ** 2
        return (self.probabilities() * squares).sum(axis=1)

    def quantile(self, q: float) -> np.ndarray:
        return self.scale.medians[np.searchsorted(self.params[: self.scale.size], self.score.quantile(q))]

    def _ends(self, y: np.ndarray) -> np.ndarray:
        return np.take_along_axis(self._below(), self.scale.category_of(y)[:, None] + np.arange(2), axis=1).T

    def log_odds(self, y: np.ndarray) -> np.ndarray:
        (low, high), draws = self._ends(y), np.empty(len(y))
        # The draws are dealt by what the rows hold, and so do not depend on their order.
        draws[np.lexsort((self.score.centre.round(9), y))] = np.random.default_rng(0).random(len(y))
        return special.logit(np.clip(low + draws * (high - low), 1e-300, 1 - 1e-16))

    def log_density(self, y: np.ndarray, window: float = 0.0) -> np.ndarray:
        low, high = self._ends(y)
        return np.log(high - low + 1e-300)


def _within(means: np.ndarray, cov: np.ndarray, ends: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Return the moments, in each row, of normal scores that lie between `ends`.

    They are conditioned on one interval after another, as if they stayed normal (Mendell and Elston 1974).
    """
    cov = np.tile(cov, (len(means), 1, 1))
    for j, (lower, upper) in enumerate(ends):
        spread = np.sqrt(cov[:, j, j])
        error = Interval.between(
            *np.clip(((lower - means[:, j]) / spread, (upper - means[:, j]) / spread), -37, 37)
        )
        reach = cov[:, j] / spread[:, None]
        means = means + reach * error.mean[:, None]
        cov = cov - reach[:, None] * reach[..., None] * np.clip(error.information, 0, 1)[:, None, None]
    return means, cov


def _score(
    spec: LatentSpecification,
    system: System,
    params: Mapping[int, np.ndarray],
    response: int,
    given: Mapping[int, np.ndarray],
) -> _Normal:
    """Return the law of a response's score."""
    structure, scoring = spec.structure, spec.scoring
    means, scales, correlation = system.means[0], system.scales[0], system.correlation[0]
    values, ordinal = dict(given), [v for v in sorted(given) if v in scoring.ordinal]
    for v, scale in scoring.scales.items():
        if v in given and isinstance(scale, Transformation):
            values[v] = scale.score_of(params[v][0], given[v], damped=True)
    products = [v for v in structure.products if given.keys() >= set(structure.bases(v))]
    late = [v for v in products if not set(ordinal).isdisjoint(structure.bases(v))]
    count = len(next(iter(given.values())))

    def multiply(columns: list[int]) -> None:
        for v in columns:
            values[v] = np.asarray(structure.products[v].of([values[u] for u in structure.factors[v]]))

    def regressed(targets: list[int], columns: list[int]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        cross = correlation[np.ix_(columns, targets)]
        slopes = np.linalg.solve(correlation[np.ix_(columns, columns)], cross)
        table = np.reshape([(values[v] - means[v]) / scales[v] for v in columns], (-1, count))
        return table.T @ slopes, correlation[np.ix_(targets, targets)] - cross.T @ slopes, slopes

    multiply([v for v in products if v not in late])
    exact = [v for v in values if v not in ordinal]
    ends = [
        (
            scoring.ordinal[v].cuts(params[v][0])[
                scoring.ordinal[v].category_of(given[v]) + np.arange(2)[:, None]
            ]
            - means[v]
        )
        / scales[v]
        for v in ordinal
    ]
    expected, doubt = _within(*regressed(ordinal, exact)[:2], ends)
    values |= {v: means[v] + scales[v] * column for v, column in zip(ordinal, expected.T)}
    multiply(late)
    centre, variance, _ = regressed([response], [*ordinal, *exact, *late])
    slopes = regressed([response], [*ordinal, *exact])[2][: len(ordinal), 0]
    spread = np.sqrt(variance[0, 0] + doubt @ slopes @ slopes)
    return _Normal(means[response] + scales[response] * centre[:, 0], scales[response] * spread)


def law_of(
    spec: LatentSpecification,
    system: System,
    params: Mapping[int, np.ndarray],
    response: int,
    given: Mapping[int, np.ndarray],
) -> Regression:
    """Return the distribution of a response in each row, given the values of some columns."""
    structure = spec.structure
    open_ = [response]
    for v in open_:
        for product in (u for u in structure.parents[v] if u in structure.products):
            if lacking := [u for u in structure.bases(product) if u not in given]:
                raise UnsupportedError(
                    f"{structure.names[response]!r} depends on the product {structure.names[product]!r}, "
                    f"so it cannot be predicted without {structure.names[lacking[0]]!r}. Add that to given=."
                )
        open_ += [u for u in structure.causes[v] if u not in given and u not in open_]
    score, scale = _score(spec, system, params, response, given), spec.scoring.scales.get(response)
    if isinstance(scale, Thresholds):
        return Categories(score, scale, params[response][0])
    return _Transformed(score, scale, params[response][0]) if isinstance(scale, Transformation) else score
