"""The result of a bootstrap."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from copmodels.arguments import Names
from copmodels.calls import checked_methods
from copmodels.errors import warn
from copmodels.fitted.estimands import Estimand
from copmodels.fitted.fit import Fit
from copmodels.fitted.model import FittedModel
from copmodels.fitted.uncertainty import Delta, Interval, Uncertainty
from copmodels.inference.bootstrap import Replicates
from copmodels.inference.schemes import Clusters, Scheme
from copmodels.inference.sensitivity import held_at_tau
from copmodels.inference.variances import variance_components
from copmodels.models.effects import Effects, EffectsOf
from copmodels.models.frames import ResultFrame
from copmodels.repetition import Repetition
from copmodels.reporting.document import Table
from copmodels.reporting.labels import GivenLabels
from copmodels.reporting.summaries import bootstrap_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from copmodels.reporting.figures.canvas import Panels


@checked_methods
class Bootstrap(Replicates):
    """Replicates of a model's coefficients, with their table and figure."""

    def __init__(self, fit: Fit, scheme: Scheme, repetition: Repetition) -> None:
        super().__init__(fit, scheme, repetition)
        if self.has_many_failures:
            message = (
                f"{self.n_failed} of {self.reps} replicates did not converge, so intervals may be too narrow."
            )
            warn(message)

    def summary(self, alpha: float = 0.05, method: str = "percentile") -> Table:
        """Return `summary_frame` as a formatted table, with the counts of replicates."""
        return bootstrap_table(self, self._fit.spec, alpha, method)

    def plot_distributions(
        self, params: Names = None, *, ax: Panels = None, labels: GivenLabels = None, alpha: float = 0.05
    ) -> Figure:
        """Draw the replicates of `params`, by default the last nine, with each estimate and interval."""
        from copmodels.reporting.figures import canvas, estimates

        names = list(self.params.index)
        chosen = estimates.named(names, params) or names[-canvas.MAX_PANELS :]
        return estimates.bootstrap_draws(self, canvas.on_screen(ax, labels, alpha), chosen).figure

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


class _EstimateOnly(Uncertainty):
    """Coefficients of which nothing more is known."""

    rows_at_once = Delta.rows_at_once

    def __init__(self, coefs: np.ndarray) -> None:
        self.coefs = coefs

    def interval(self, estimand: Estimand, alpha: float) -> Interval:
        estimate = estimand.at(self.coefs[None])[0]
        return Interval(estimate, *np.full((len(Interval._fields) - 1, len(estimate)), np.nan))


class _Refit(pd.Series):
    """One replicate's coefficients, which also have `params` and the predictions and effects of results."""

    _metadata = ["_name", "_results"]

    @property
    def params(self) -> pd.Series:
        return pd.Series(self)

    def __getattr__(self, name: str) -> object:
        if not name.startswith("_") and hasattr(Effects, name):
            return getattr(self._results, name)
        return super().__getattr__(name)


class RegressionBootstrap(Effects, Bootstrap):
    """A bootstrap of copula regression.

    Its predictions, probabilities, dependence and effects have percentile intervals over the replicates.
    """

    @property
    def _source(self) -> tuple[FittedModel, Uncertainty]:
        return self._fit, self.uncertainty

    def _units(self) -> np.ndarray | None:
        return (
            self._scheme.units
            if isinstance(self._scheme, Clusters)
            else self._fit.units
            if self._fit.spec.random
            else None
        )

    def variance_components(self, alpha: float = 0.05) -> ResultFrame:
        """Return the random effects' standard deviations and correlations, with percentile intervals."""
        return ResultFrame.of(variance_components(self._fit, alpha, self.uncertainty), "Random effects")

    def _at_tau(self, tau: float) -> Effects:
        return RegressionBootstrap(held_at_tau(self._fit, tau), self._scheme, self._repetition)

    def _refit(self, params: pd.Series) -> pd.Series:
        spec, refit = self._fit.spec, _Refit(params)
        coefs = self._fit.coefs
        if spec.random:
            # The coefficients do not hold the random effects, but they tell which replicate has them.
            same = np.flatnonzero((self.draws == params).all(axis=1))
            coefs = self.uncertainty.draws[same[0]] if same.size else coefs
        named = spec.coordinates.named(coefs)
        named[self._shown] = params.to_numpy()
        model = FittedModel(spec, spec.coordinates.standardised(named), self._fit.smoothing)
        refit._results = EffectsOf(model, _EstimateOnly(model.coefs))
        return refit
