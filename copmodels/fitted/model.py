"""A specification at one estimate, however that was found. It is all that a prediction needs."""

from __future__ import annotations

from functools import cached_property
from typing import Self

import numpy as np

from copmodels.engine.components import FittedMargin
from copmodels.engine.covariance import Covariance, ModelBased, Serial
from copmodels.engine.errors import Errors
from copmodels.engine.estimating import EstimatingEquations
from copmodels.engine.estimators import TWO_STAGES
from copmodels.engine.likelihood import Snapshot
from copmodels.engine.predictor import Predictor
from copmodels.engine.weights import group_totals
from copmodels.fitted.coefficients import Coefficients
from copmodels.fitted.equations import Equation
from copmodels.fitted.estimands import Estimand, Linear
from copmodels.fitted.keys import CoefficientKey
from copmodels.fitted.specification import Specification
from copmodels.fitted.uncertainty import Delta, Uncertainty

CRITERIA = ("aic", "aicc", "bic", "caic", "hqic")


def information_criteria(llf: float, size: float, count: float) -> dict[str, float]:
    """Return the `CRITERIA` of a model with `size` parameters, fitted to `count` observations."""
    small = 2 * size * (size + 1) / (count - size - 1) if count > size + 1 else np.inf
    log_count = np.log(count)
    charges = (
        2 * size,
        2 * size + small,
        size * log_count,
        size * (log_count + 1),
        2 * size * np.log(log_count),
    )
    return {name: float(charge - 2 * llf) for name, charge in zip(CRITERIA, charges)}


class FittedModel:
    """A specification with values for its coefficients. A maximum and a posterior are each one.

    Parameters
    ----------
    spec : Specification
    coefs : ndarray
        The standardised coefficients.
    smoothing : ndarray, optional
        The precision of each penalised direction.

    Attributes
    ----------
    covariance : Covariance
        What its uncertainty assumes.
    """

    covariance: Covariance = ModelBased()

    def __init__(self, spec: Specification, coefs: np.ndarray, smoothing: np.ndarray | None = None) -> None:
        self.spec, self.coefs = spec, coefs
        self.smoothing = np.zeros(0) if smoothing is None else smoothing

    def __getstate__(self) -> dict[str, object]:
        # Workers rebuild these rather than receive their arrays.
        return {
            key: value
            for key, value in vars(self).items()
            if key not in ("at", "equations", "delta", "estimates")
        }

    @cached_property
    def errors(self) -> Errors:
        """The errors of the standardised coefficients. Ones that were merely given have none."""
        return Errors(np.full((len(self.coefs),) * 2, np.nan))

    @property
    def cov(self) -> np.ndarray:
        """Their covariance."""
        return self.errors.cov

    @property
    def converged(self) -> bool:
        """Whether the estimate can be relied on."""
        return True

    @property
    def warnings(self) -> list[str]:
        """What a reader must know first."""
        return []

    @property
    def assumes_independent_rows(self) -> bool:
        """Whether its uncertainty takes the rows to be independent."""
        return self.covariance.assumes_independent_rows and self.spec.panel is None

    @property
    def units(self) -> np.ndarray | None:
        """What its uncertainty takes to be independent, for each row, unless each observation is."""
        units, panel = self.covariance.units(self.spec.nobs), self.spec.panel
        return panel.units if units is None and panel is not None else units

    @property
    def describes_its_rows(self) -> bool:
        """Whether samples from it have all the dependence among rows that its uncertainty allows for."""
        panel, units = self.spec.panel, self.units
        if panel is None or units is None or not self.spec.likelihood.is_joined:
            return self.covariance.assumes_independent_rows
        return bool(units.max() + 1 >= len(panel.sizes)) or self.covariance.tag == Serial.tag

    @property
    def independent_units(self) -> float:
        """How many independent rows the data are worth at least."""
        return self.covariance.worth(self.spec.weights)

    @cached_property
    def delta(self) -> Delta:
        """The normal approximation to its uncertainty."""
        return Delta(self.coefs, self.errors)

    @property
    def uncertainty(self) -> Uncertainty:
        """Where its tables and intervals come from."""
        return self.delta

    @property
    def keys(self) -> list[CoefficientKey]:
        """The coefficients that users see."""
        return self.spec.keys

    @cached_property
    def coefficients(self) -> Estimand:
        """The values of `keys`, as a function of the standardised coefficients."""
        return Linear(self.spec.coordinates.transform)

    @cached_property
    def estimates(self) -> Coefficients:
        """The coefficients that users see, with their uncertainty."""
        return Coefficients(self.keys, self.coefficients.tangent(self.coefs), self.delta, self.uncertainty)

    def to_state(self) -> dict[str, object]:
        """Return all but the specification as plain data."""
        raise NotImplementedError

    @cached_property
    def at(self) -> Snapshot:
        """The likelihood at the estimate."""
        return Snapshot(self.spec.likelihood, self.spec.data, self.coefs[None])

    @property
    def has_intervals(self) -> bool:
        """Whether the copula sees some rows as intervals: discrete, censored or on a point mass."""
        return not all(component.is_point(self.spec.data) for component in self.spec.likelihood.margins)

    @cached_property
    def equations(self) -> EstimatingEquations:
        """The estimating equations."""
        return EstimatingEquations(self.at, TWO_STAGES, self.spec.weights, self.smoothing)

    @property
    def working(self) -> Self:
        """The model that checks look at: this one, with very many fixed effects partialled out."""
        return self

    def adjusted(self, equation: Equation, predictor: Predictor) -> Predictor:
        """Return a predictor as predictions use it. A variant for other groups changes its random effects."""
        return predictor

    @cached_property
    def logliks(self) -> np.ndarray:
        """Each margin's log-likelihood, and last the copula's part."""
        return self.at.logliks()[0]

    @property
    def llf(self) -> float:
        return sum(self.logliks.tolist())

    def row_logliks(self) -> np.ndarray:
        """Return each row's unweighted log-likelihood."""
        return self.at.whole().rows(self.at.coefs)[0]

    @cached_property
    def _freedom(self) -> np.ndarray:
        if not self.smoothing.size:
            return np.eye(len(self.coefs))
        return self.spec.coordinates.transform @ self.equations.freedom @ self.spec.coordinates.root

    @property
    def edf(self) -> np.ndarray:
        """Each named coefficient's share of a degree of freedom: 1 unless it is penalised."""
        return np.diag(self._freedom)

    @cached_property
    def reference_df(self) -> np.ndarray:
        """Each named coefficient's share of the degrees of freedom for testing a penalised fit."""
        return 2 * self.edf - np.einsum("ij,ji->i", self._freedom, self._freedom)

    @cached_property
    def complexity(self) -> float:
        """The number of parameters that information criteria charge for.

        For a pairwise likelihood it is the trace of Varin and Vidoni (2005).
        """
        if self.spec.is_pairwise:
            scores = self.at.whole().scores(self.coefs) * self.spec.weights.per_row[:, None]
            pulls = self.equations.pulls()
            if (panel := self.spec.panel) is not None:
                scores, pulls = group_totals(scores, panel.units), group_totals(pulls, panel.units)
            return float(np.sum(scores * pulls))
        return float(sum(self.edf[c.block].sum() for c in self.spec.likelihood.components if c.is_likelihood))

    @property
    def criteria(self) -> dict[str, float]:
        """The information criteria."""
        return information_criteria(self.llf, self.complexity, self.spec.count)

    @cached_property
    def fitted_margins(self) -> list[FittedMargin]:
        """The distribution of each response, to predict and simulate from."""
        return [component.fitted(self.spec.data, self.at.coefs) for component in self.spec.likelihood.margins]

    def equally_weighted(self, most: int) -> FittedModel:
        """Return the same estimate on at most `most` rows of equal weight, which stand for all of them.

        Sampling weights give as many rows as they are worth, so that reference bands keep their meaning.
        """
        spec, weights = self.spec, self.spec.weights
        if weights.values is None and spec.nobs <= most:
            return self
        size = min(round(weights.worth), most)
        if spec.panel is not None:
            return FittedModel(
                spec.on_rows(spec.panel.drawn(weights.shares, size)), self.coefs, self.smoothing
            )
        # Shuffled, since rows evenly spread over the responses would agree with the model more than a sample.
        order = np.random.default_rng(0).permutation(spec.content_order)
        rows = order[np.searchsorted(np.cumsum(weights.shares[order]), (np.arange(size) + 0.5) / size)]
        return FittedModel(spec.on_rows(rows), self.coefs, self.smoothing)
