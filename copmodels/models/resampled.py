"""The result of a bootstrap."""

import warnings
from functools import partial
from typing import Any

import pandas as pd

from copmodels.errors import FitWarning
from copmodels.fitted.fit import Fit
from copmodels.fitted.uncertainty import by_draws
from copmodels.inference.bootstrap import Replicates, Scheme, refit_replicates
from copmodels.models.conditional import Predicting
from copmodels.models.plots import BootstrapPlots
from copmodels.repetition import Repetition
from copmodels.reporting.document import Table


class Bootstrap(BootstrapPlots, Replicates):
    """Replicates of a model's coefficients, with their table."""

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        if self.n_failed > 0.05 * self.reps:
            message = (
                f"{self.n_failed} of {self.reps} replicates did not converge, so intervals may be too narrow."
            )
            warnings.warn(message, FitWarning, stacklevel=4)

    def summary_frame(self, alpha: float = 0.05, method: str = "percentile") -> pd.DataFrame:
        """Return each coefficient's estimate, bootstrap error and interval."""
        ends = self.conf_int(alpha, method)
        return pd.DataFrame({"estimate": self.params, "se": self.bse, "lower": ends[0], "upper": ends[1]})

    def summary(self, alpha: float = 0.05, method: str = "percentile") -> Table:
        """Return `summary_frame` as a formatted table, with the counts of replicates."""
        name = "BCa" if method.lower() == "bca" else "percentile"
        note = (
            f"{100 - 100 * alpha:g}% {name} intervals from {self.reps} replicates. {self.n_boundary} ended "
            f"on a boundary and were kept; {self.n_failed} did not converge and were left out."
        )
        return Table(self.summary_frame(alpha, method), f"{self.kind.capitalize()} bootstrap", [note])

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


class RegressionBootstrap(Predicting, Bootstrap):
    """A bootstrap of copula regression.

    Its `get_prediction`, `dependence` and `probability` give percentile intervals over the replicates.
    """

    def __init__(self, fit: Fit, scheme: Scheme, repetition: Repetition) -> None:
        pulls = partial(fit.resampling_pulls, scheme.units is not None)
        super().__init__(
            pd.Series(fit.params, fit.spec.names), *refit_replicates(fit, scheme, repetition), scheme, pulls
        )
        self._fit, self._uncertainty = fit, by_draws(self.draws.to_numpy())
