"""The result of a bootstrap."""

from __future__ import annotations

from typing import TYPE_CHECKING

from copmodels.arguments import Names
from copmodels.calls import checked_methods
from copmodels.errors import warn
from copmodels.fitted.fit import Fit
from copmodels.fitted.model import FittedModel
from copmodels.fitted.uncertainty import Uncertainty
from copmodels.inference.bootstrap import Replicates
from copmodels.inference.schemes import Scheme
from copmodels.models.conditional import Predicting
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
        return bootstrap_table(self, alpha, method)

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


class RegressionBootstrap(Predicting, Bootstrap):
    """A bootstrap of copula regression.

    Its `get_prediction`, `dependence` and `probability` give percentile intervals over the replicates.
    """

    @property
    def _source(self) -> tuple[FittedModel, Uncertainty]:
        return self._fit, self.uncertainty
