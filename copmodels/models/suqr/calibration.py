"""Rescaling the draws of working likelihoods, so that their intervals cover whatever the errors' law."""

import numpy as np
from scipy import linalg

from copmodels.engine.covariance import Covariance
from copmodels.engine.data import Data
from copmodels.engine.errors import Unmeasured
from copmodels.engine.estimating import EstimatingEquations
from copmodels.engine.estimators import TWO_STAGES
from copmodels.engine.fitter import Fitter
from copmodels.engine.likelihood import Snapshot
from copmodels.engine.matrices import positive_inverse
from copmodels.engine.mcmc.approximation import matrix_power
from copmodels.engine.weights import Weights
from copmodels.fitted.uncertainty import critical_value, critical_values
from copmodels.margins import Observed
from copmodels.models.suqr.priors import PriorDensity

# A residual is wild beyond this many times the size that a tenth of them pass.
WILD = 30.0


def tamed(at: Snapshot) -> Data | None:
    """Return the data with wild residuals pulled in, if there are any.

    That moves no quantile. But one wild residual sets sigma, and so flattens the working likelihood.
    """
    responses, any_wild = [], False
    for component in at.likelihood.margins:
        y, (centre, sigma) = component.values(at.data), component.parameters(at.coefs)
        residuals = (y - centre) / sigma
        limit = WILD * np.quantile(np.abs(residuals), 0.9)
        is_wild = (np.abs(residuals) > limit) & (limit > 0)
        responses.append(Observed(np.where(is_wild, centre + sigma * limit * np.sign(residuals), y)))
        any_wild |= bool(is_wild.any())
    return Data(responses) if any_wild else None


class Calibration:
    """Gives draws the covariance that the two-stage estimate has over samples, tempered by the prior.

    With H the information, M the covariance of the scores and P the prior's precision, that is
    (H + P)⁻¹ (M + P) (H + P)⁻¹. The draws keep their shape and, but for a known bias of the copula, their
    mean.

    Attributes
    ----------
    unmeasured : list of Unmeasured
        What the last call could give no interval.
    """

    def __init__(self, start: Fitter, covariance: Covariance, prior: PriorDensity) -> None:
        self.start, self.covariance, self.prior = start, covariance, prior
        self.unmeasured: list[Unmeasured] = []

    def _equations(self, mean: np.ndarray) -> EstimatingEquations:
        """Return the equations at the exact quantile regressions and the copula's posterior mean."""
        start, last = self.start, self.start.likelihood.dependence.block
        coefs = np.r_[start.estimate.coefs[0, : last.start], mean[last]][None]
        at = Snapshot(start.likelihood, start.data, coefs, start.at.spans)
        return EstimatingEquations(at, TWO_STAGES, Weights(start.data.nobs), start.estimate.smoothing)

    def __call__(self, raw: np.ndarray) -> np.ndarray:
        likelihood, flat = self.start.likelihood, raw.reshape(-1, raw.shape[2])
        mean, last = flat.mean(axis=0), likelihood.dependence.block
        centred, equations = flat - mean, self._equations(mean)
        errors = self.covariance.errors(equations, np.zeros(len(likelihood.predictors), bool))
        # In the coordinates of `root`, each block of draws has a unit covariance.
        blocks = [*likelihood.columns[: likelihood.dependence.numbers.start], *[last] * likelihood.is_joined]
        root = linalg.block_diag(*(_root(centred[:, block]) for block in blocks))
        inverse = np.linalg.inv(root)
        information = positive_inverse(inverse @ equations.naive @ inverse.T)
        prior = root.T @ (self.prior.precision(mean) - equations.penalty) @ root
        middle = information @ inverse @ errors.cov @ inverse.T @ information + prior
        # A line's H is its kernel estimate. For the rest, the draws know their own width better than H does.
        lines = [margin.columns[0] for margin in likelihood.margins]
        bread = linalg.block_diag(
            *(matrix_power((information + prior)[b, b], -1.0 if b in lines else -0.5) for b in blocks)
        )
        # Each coefficient's 95% interval gets the width of its t law.
        wider = critical_values(0.05, errors.df(np.eye(len(mean)))) / critical_value(0.05)
        stretch = wider[:, None] * root @ matrix_power(bread @ middle @ bread, 0.5) @ inverse
        self.unmeasured = [
            part._replace(root=wider[part.columns, None] * part.root) for part in errors.unmeasured
        ]
        if errors.shift is not None:
            mean[last] += errors.shift[last]
        return (mean + centred @ stretch.T).reshape(raw.shape)


def _root(centred: np.ndarray) -> np.ndarray:
    """Return L, where L L' is the covariance of some draws."""
    spread = centred.std(axis=0) + 1e-300
    return spread[:, None] * matrix_power((centred / spread).T @ (centred / spread) / len(centred), 0.5)
