"""Components that are fitted by a loss rather than a density, or that the copula sees through ranks."""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy

import numpy as np
from scipy import linalg

from copmodels.engine.components import Climb, FittedMargin, MarginComponent, Place
from copmodels.engine.data import Data
from copmodels.engine.matrices import matching
from copmodels.engine.newton import Optimum, maximise
from copmodels.engine.objective import Objective, Pick
from copmodels.engine.predictor import Predictor, laid_out
from copmodels.engine.sparsity import Window, snapped, window
from copmodels.engine.weights import Weights
from copmodels.margins import Margin
from copmodels.margins.ranked import AsymmetricLaplace, Residuals
from copmodels.numerics.branches import quiet
from copmodels.numerics.jet import Floats, Real
from copmodels.numerics.parameters import Parameter
from copmodels.numerics.ranks import rank_log_odds
from copmodels.numerics.span import Span

# Alternations of a quantile with a scale that varies, and the move, in its unit, at which it has settled.
MOST_ROUNDS, SETTLED = 30, 1e-8
# No residual counts, in a fitted scale, as more than this many times the size that a tenth of them pass.
WILD = 10.0
# Added to each residual's size, as a share of the mean, so that rows on the line do not drag the scale down.
LEAST_SIZE = 0.01
# The precision of a ridge on the standardised slopes of a log scale that the user did not ask for.
SCALE_RIDGE = 4.0


class QuantileComponent(MarginComponent):
    """A response that is fitted by the check loss, whose corners Newton's method cannot pass."""

    margin: AsymmetricLaplace

    def approach(self, data: Data, coefs: np.ndarray) -> None:
        """Do nothing: an exact quantile regression needs no start."""

    @quiet
    def maximise(self, data: Data, start: np.ndarray, penalty: np.ndarray, climb: Climb) -> Optimum:
        """Alternate an exact quantile regression with the scale. A constant scale needs one round."""
        location, scale = self.predictors
        first, rest = laid_out([location.size, scale.size])
        y, coefs = self.values(data), start.copy()
        target = y if location.offset is None else y - location.offset
        for _ in range(1 if scale.is_constant else MOST_ROUNDS):
            weights = (1.0 if data.weights is None else data.weights) / np.exp(scale.at(coefs[:, rest]))
            before = coefs[:, first].copy()
            coefs[:, first] = self.margin.locate(target, location.dense(), weights, penalty[first, first])
            of_scale = self._of_scale(data, location.at(coefs[:, first]))
            spread = maximise(of_scale, coefs[:, rest], penalty[rest, rest])
            coefs[:, rest] = spread.coefs
            if np.abs(coefs[:, first] - before).max(initial=0.0) < SETTLED * location.unit:
                break
        return Optimum(
            coefs,
            spread.value,
            gradient=coefs @ penalty,
            hessian=self.hessian(data, coefs[:1]),
            remaining=np.pad(spread.remaining, ((0, 0), (location.size, 0))),
            status=spread.status,
            culprits=np.pad(spread.culprits, ((0, 0), (1, 0))),
            iterations=spread.iterations,
        )

    def _of_scale(self, data: Data, centre: np.ndarray) -> Objective:
        def summands(pick: Pick, params: list[Real]) -> Real:
            return self.margin.log_density(pick(self.values(data)), pick(centre), *params)

        return Objective(self.predictors[1:], summands, data.nobs, data.weights)

    def standardised(self, data: Data, coefs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the first sample's residuals over their scale, and that scale, from its own coefficients."""
        location, scale = self.predictors
        centre, log_scale = location.at(coefs[:1, : location.size]), scale.at(coefs[:1, location.size :])
        return snapped(self.values(data)[0] - centre[0]) / np.exp(log_scale[0]), np.exp(log_scale[0])

    def window(self, data: Data, coefs: np.ndarray) -> Window:
        """Return the estimate of the density at the quantile, from its own coefficients."""
        location, residuals = self.predictors[0], self.standardised(data, coefs)[0]
        return window(residuals, data.row_weights, self.margin.q, location.size)

    def curvature(self, data: Data, coefs: np.ndarray, index: int) -> np.ndarray:
        return np.ones(data.nobs) / (1.0 if index else self.parameters(coefs)[1][0] ** 2)

    @quiet
    def hessian(self, data: Data, coefs: np.ndarray) -> np.ndarray:
        """Return the curvature that the loss has on average about the first sample's residuals."""
        (location, scale), (z, sigma) = self.predictors, self.standardised(data, coefs)
        curvatures = self.window(data, coefs).densities / sigma**2, z * (self.margin.q - (z < 0))
        designs = location.dense(), scale.dense()
        return -linalg.block_diag(*((x.T * c * data.row_weights) @ x for x, c in zip(designs, curvatures)))[
            None
        ]

    @quiet
    def scores(self, data: Data, weights: Weights, coefs: np.ndarray, out: np.ndarray) -> None:
        """Give the line's scores their known variance, q(1 - q), which few rows would estimate badly."""
        super().scores(data, weights, coefs, out)
        (z, sigma), q = self.standardised(data, coefs[None]), self.margin.q
        design, on_line = self.predictors[0].dense() / sigma[:, None], z == 0
        signs, root = np.where(on_line, 0.0, q - (z < 0)), np.sqrt(weights.per_row[on_line])
        # The rows on the line take up whatever the others leave unbalanced.
        balance = np.linalg.lstsq(design[on_line].T * root, -(signs * weights.per_row) @ design)[0]
        signs[on_line] = np.clip(balance / root, q - 1, q)
        squares = design.T * weights.copies * weights.each**2
        factor = matching(q * (1 - q) * squares @ design, squares * signs**2 @ design)
        out[:, : design.shape[1]] = signs[:, None] * design @ factor.T


class _OfResiduals(FittedMargin):
    """The distribution of the residuals, about the predicted location and scale."""

    family: Residuals

    def _with(self, **changes: object) -> FittedMargin:
        other = copy(self)
        vars(other).update(changes)
        return other

    def variants(self, reach: float, count: float) -> list[tuple[FittedMargin, FittedMargin]]:
        low, high = (self._with(family=self.family.moved(side * reach, count)) for side in (-1, 1))
        return [(low, high)]


class _Unscaled(_OfResiduals):
    """Residuals of the same spread in every row."""

    def parameters(self, predicted: list[np.ndarray], location: Predictor, rows: slice) -> list[np.ndarray]:
        return [predicted[0], np.ones((1, 1))]


class _ScaledLikeLocation(_OfResiduals):
    """Residuals whose log scale is linear in the location's terms.

    `noise` is the deviation of their sizes over their mean, and `centre` the mean of each term.
    """

    def __init__(self, family: Margin, coefs: np.ndarray, noise: float, centre: np.ndarray) -> None:
        super().__init__(family)
        self.coefs, self.noise, self.centre = coefs, noise, centre

    def parameters(self, predicted: list[np.ndarray], location: Predictor, rows: slice) -> list[np.ndarray]:
        return [predicted[0], np.exp(_log_scale(location).at(self.coefs, rows))]

    def variants(self, reach: float, count: float) -> list[tuple[FittedMargin, FittedMargin]]:
        # The terms are orthonormal, so the slopes' errors are alike and independent.
        errors = reach * self.noise / np.sqrt(count) * linalg.null_space(self.centre[None]).T
        pairs = [
            (self._with(coefs=self.coefs - error), self._with(coefs=self.coefs + error)) for error in errors
        ]
        return [*super().variants(reach, count), *pairs]


def _log_scale(location: Predictor) -> Predictor:
    return Predictor(Parameter("log_scale"), location.terms)


class RankComponent(MarginComponent):
    """A response of which the copula sees the ranks of the residuals.

    Ranks of residuals of unequal spread distort dependence, so a margin that has a scale divides by it
    first. If that scale is constant, one is fitted on the terms of the location.
    """

    assumes_distribution = False
    _known: tuple[Data, np.ndarray, np.ndarray] | None = None

    @property
    def _fits_a_scale(self) -> bool:
        location, *scale = self.predictors
        return bool(scale) and scale[0].is_constant and not location.is_constant and location.spans_constant

    def _scale_coefs(self, data: Data, residuals: np.ndarray) -> np.ndarray:
        """Regress the log of the residuals' size on the terms of the location."""
        log_scale = _log_scale(self.predictors[0])
        size = np.abs(residuals)
        size, weights = np.broadcast_arrays(size, 1.0 if data.weights is None else data.weights)
        large = np.quantile(size, 0.9, axis=1, keepdims=True, weights=weights, method="inverted_cdf")
        size = np.where(large > 0, np.minimum(size, WILD * large), size)
        size = size + LEAST_SIZE * data.average(size)

        def summands(pick: Pick, eta: list[Real]) -> Real:
            return -eta[0] - pick(size) * np.exp(-eta[0])

        slopes = np.eye(log_scale.size) - np.outer(log_scale.mean, log_scale.mean)
        roughness = sum((p.directions.T * p.roughness) @ p.directions for p in log_scale.penalties)
        objective = Objective([log_scale], summands, data.nobs, data.weights)
        start = log_scale.closest(np.log(data.average(size)))
        return maximise(objective, start, SCALE_RIDGE * (slopes + roughness)).coefs

    def _known_scale_coefs(self, data: Data, residuals: np.ndarray) -> np.ndarray:
        """Return `_scale_coefs`. Those of one sample are kept, since much asks for them."""
        if (known := self._known) is not None and known[0] is data and np.array_equal(known[1], residuals):
            return known[2]
        coefs = self._scale_coefs(data, residuals)
        self._known = (data, residuals, coefs) if len(coefs) == 1 else known
        return coefs

    @quiet
    def _scaled(self, data: Data, coefs: np.ndarray) -> tuple[np.ndarray, Floats, np.ndarray | None]:
        """Return the residuals, their scale and, if that was fitted for them, its coefficients."""
        centre, *scale = self.parameters(coefs)
        residuals = self.values(data) - centre
        if not scale:
            return residuals, 1.0, None
        scale_coefs = self._known_scale_coefs(data, residuals) if self._fits_a_scale else None
        # A quantile regression passes exactly through some rows, which tie whatever their rounding.
        sizes = scale[0] if scale_coefs is None else np.exp(_log_scale(self.predictors[0]).at(scale_coefs))
        return snapped(residuals), sizes, scale_coefs

    def residuals_and_scale(self, data: Data, coefs: np.ndarray) -> tuple[np.ndarray, Floats]:
        """Return the residuals, and what each is divided by before it is ranked."""
        return self._scaled(data, coefs)[:2]

    def span(self, data: Data, coefs: np.ndarray) -> Span:
        return Span.point(rank_log_odds(np.divide(*self.residuals_and_scale(data, coefs)), data.weights))

    def fitted(self, data: Data, coefs: np.ndarray) -> FittedMargin:
        residuals, scale, scale_coefs = self._scaled(data, coefs)
        family = Residuals(
            (residuals / scale)[0], None if data.weights is None else data.weights[0], self.margin.q
        )
        if scale_coefs is not None:
            sizes = np.abs(residuals / scale)
            noise = np.sqrt(data.average(sizes**2) / data.average(sizes) ** 2 - 1).item()
            return _ScaledLikeLocation(family, scale_coefs, noise, self.predictors[0].mean)
        return _OfResiduals(family) if len(self.predictors) > 1 else _Unscaled(family)


class RankedQuantileComponent(RankComponent, QuantileComponent):
    """A quantile regression, of which the copula sees the ranks of the residuals."""


def margin_component(margin: Margin, predictors: Sequence[Predictor], place: Place) -> MarginComponent:
    """Return the component that observes a response as its margin declares."""
    kind: type[MarginComponent]
    if isinstance(margin, AsymmetricLaplace):
        kind = RankedQuantileComponent if margin.ranked else QuantileComponent
    else:
        kind = RankComponent if margin.ranked else MarginComponent
    return kind(margin, predictors, place)
