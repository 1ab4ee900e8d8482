"""Bootstrap replicates of a fit, and intervals from them."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy import special

from copmodels.arguments import checked_level
from copmodels.calls import checked_methods
from copmodels.engine.endings import has_converged
from copmodels.engine.levels import require_affordable
from copmodels.errors import DataError, InputError, choose
from copmodels.fitted.fit import Fit
from copmodels.fitted.keys import Kind
from copmodels.fitted.uncertainty import BootstrapDraws
from copmodels.inference.few_units import rescaling
from copmodels.inference.group_bootstrap import of_drawn_clusters, require_group_scheme, with_own_groups
from copmodels.inference.hypotheses import Tally
from copmodels.inference.schemes import Clusters, Scheme
from copmodels.predict.averages import ESTIMATE_COLUMNS
from copmodels.repetition import Repetition

OfCoefficients = Callable[[pd.Series], object]
# With more than this share of replicates failed, those that remain may be too alike.
TOLERABLE_FAILURES = 0.05


def _bca_levels(estimate: np.ndarray, draws: np.ndarray, pulls: np.ndarray, alpha: float) -> np.ndarray:
    """Return the levels, of shape (quantities, 2), at which percentiles correct for bias and skewness."""
    below = np.sum(draws < estimate, axis=0) + 0.5 * np.sum(draws == estimate, axis=0)
    bias, centred = special.ndtri((below + 0.5) / (len(draws) + 1))[:, None], pulls - pulls.mean(axis=0)
    acceleration = (centred**3).sum(axis=0) / (6 * (centred**2).sum(axis=0) ** 1.5 + 1e-300)
    z = bias + special.ndtri([alpha / 2, 1 - alpha / 2])
    return special.ndtr(bias + z / np.maximum(1 - acceleration[:, None] * z, 1e-6))


@checked_methods
class Replicates:
    """The estimates of a bootstrap.

    Attributes
    ----------
    params : Series
        The estimate from the data.
    draws : DataFrame
        A row for each replicate that converged, those on a boundary included.
    reps, n_failed, n_boundary : int
        How many were run, were left out because they did not converge, and ended on a boundary.
    kind : str
    is_rescaled : bool
        Whether the draws were rescaled about the estimate, to allow for few rows or clusters.
    """

    def __init__(self, fit: Fit, scheme: Scheme, repetition: Repetition) -> None:
        if fit.spec.random:
            require_group_scheme(fit, scheme)
        source = scheme.source(fit)
        if not fit.equations.is_written_out:
            require_affordable(repetition.reps, len(fit.coefs))

        def task(rng: np.random.Generator, count: int) -> np.ndarray:
            if fit.spec.random and isinstance(scheme, Clusters):
                table = np.array([of_drawn_clusters(fit, scheme.units, rng) for _ in range(count)])
            else:
                estimates = [source.refit(*batch).estimate for batch in scheme.batches(source, rng, count)]
                table = np.vstack([np.column_stack([e.status, e.coefs]) for e in estimates])
            if fit.spec.random:
                table[:, 1:] = with_own_groups(fit, table[:, 1:], rng)
            return table

        table = repetition.run(task, source.spec.footprint, "Bootstrap")
        status, kept = table[:, 0], has_converged(table[:, 0])
        if kept.sum() < 2:
            raise DataError(
                f"Only {kept.sum()} of {len(kept)} replicates converged. Use more, or simplify the model."
            )
        self._fit, self._scheme, self._repetition, self.kind = fit, scheme, repetition, scheme.kind
        self.reps, self.n_failed, self.n_boundary = Tally.of(status)
        draws = table[kept, 1:]
        factors = rescaling(fit, scheme, draws)
        self.is_rescaled = bool(np.any(factors != 1))
        draws = fit.coefs + (draws - fit.coefs) * factors if self.is_rescaled else draws
        self.uncertainty = BootstrapDraws(fit.coefs, draws, fit.delta)
        self._shown = np.array([key.kind is not Kind.RANDOM for key in fit.keys])
        self.params = pd.Series(fit.coefficients.at(fit.at.coefs)[0], [key.name for key in fit.keys])[
            self._shown
        ]
        # Resampling cannot measure what the fit's own sandwich cannot.
        self._measured = ~np.isnan(fit.estimates.se[self._shown])
        replicates = pd.Index(np.flatnonzero(kept), name="rep")
        self.draws = pd.DataFrame(
            self.uncertainty.values(fit.coefficients)[:, self._shown], replicates, self.params.index
        )

    @property
    def has_many_failures(self) -> bool:
        """Whether so many replicates failed that intervals may be too narrow."""
        return self.n_failed > TOLERABLE_FAILURES * self.reps

    @property
    def bse(self) -> pd.Series:
        """The standard deviation of the draws."""
        return self.draws.std().where(self._measured)

    @property
    def pvalues(self) -> pd.Series:
        """Two-sided p-values for zero: the level at which the percentile interval reaches it."""
        interval = self.uncertainty.about(self.params.to_numpy(), self.draws.to_numpy(), 0.05)
        return pd.Series(interval.pvalue, self.params.index).where(self._measured)

    def cov_params(self) -> pd.DataFrame:
        """Return the covariance of the draws."""
        return self.draws.cov()

    def _refit(self, params: pd.Series) -> pd.Series:
        """Return what a user's function gets for some coefficients."""
        return params

    def _value(self, function: OfCoefficients, params: pd.Series) -> pd.Series:
        """Return what a user's function gives, as a Series. Of an estimate table, that is the estimates."""
        found = function(self._refit(params))
        if not isinstance(found, pd.DataFrame):
            return pd.Series(found)
        if "estimate" in found.columns:
            return pd.Series(found["estimate"])
        return found.stack(list(range(found.columns.nlevels)), future_stack=True)

    def apply(self, function: OfCoefficients) -> pd.DataFrame:
        """Return a function, as for `conf_int`, of each draw."""
        return pd.DataFrame([self._value(function, row) for _, row in self.draws.iterrows()]).set_axis(
            self.draws.index
        )

    def _unit_pulls(self, function: OfCoefficients | None, estimate: pd.Series) -> np.ndarray:
        pulls = self._scheme.unit_pulls(self._fit)
        if function is None:
            return pulls
        steps = 1e-4 * np.minimum(self.bse, 1 + self.params.abs()).to_numpy() + 1e-300
        moved = [self._value(function, self.params + shift) - estimate for shift in np.diag(steps)]
        return pulls @ (np.array(moved) / steps[:, None])

    def conf_int(
        self, alpha: float = 0.05, method: str = "percentile", function: OfCoefficients | None = None
    ) -> pd.DataFrame:
        """Return confidence intervals.

        Parameters
        ----------
        alpha : float
        method : {"percentile", "bca"}
            BCa corrects for bias and skewness.
        function : callable, optional
            Maps a replicate to a number, a Series or a frame. It gets the coefficients as a Series. That of a
            regression also has ``params``, and the results' methods for predictions and effects.

        Returns
        -------
        DataFrame
            For the coefficients, the lower ends in column 0 and the upper in column 1. For a function, an
            estimate table, whose p-values are those of the percentile intervals.
        """
        if not (function is None or callable(function)):
            raise InputError("function must be one, as in lambda b: b['y:x'] / b['y:z'].")
        estimate = (
            self.params.where(self._measured) if function is None else self._value(function, self.params)
        )
        draws = (self.draws if function is None else self.apply(function)).to_numpy(float)
        found = self.uncertainty.about(estimate.to_numpy(float), draws, alpha)
        if choose("method", method, ("percentile", "bca")) == "bca":
            pulls = self._unit_pulls(function, estimate)
            levels = _bca_levels(found.estimate, draws, pulls, checked_level(alpha, "alpha"))
            ends = np.array(list(map(self.uncertainty.quantiles, draws.T, levels))).T
            lower, upper = np.where(np.isnan(found.estimate), np.nan, ends)
            found = found._replace(lower=lower, upper=upper)
        if function is None:
            return pd.DataFrame({0: found.lower, 1: found.upper}, estimate.index)
        return found.frame(estimate.index, ESTIMATE_COLUMNS)

    def summary_frame(self, alpha: float = 0.05, method: str = "percentile") -> pd.DataFrame:
        """Return each coefficient's estimate, bootstrap error and interval."""
        ends = self.conf_int(alpha, method)
        return pd.DataFrame({"estimate": self.params, "se": self.bse, "lower": ends[0], "upper": ends[1]})
