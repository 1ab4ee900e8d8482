"""A model refitted over quantile levels."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING

import pandas as pd

from copmodels.arguments import Names, as_list, checked_level
from copmodels.errors import InputError, UnsupportedError
from copmodels.fitted.specification import Specification
from copmodels.models.conditional import ConditionalResults
from copmodels.reporting.document import Table
from copmodels.reporting.labels import GivenLabels

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from copmodels.reporting.figures.canvas import Panels

MAX_DRAWN = 12


class QuantileProcess:
    """Fits at several quantile levels.

    Attributes
    ----------
    results : dict
        The results at each level.
    params, bse : DataFrame
        A row per level, and a column per coefficient.
    crossing : DataFrame
        For each pair of neighbouring levels and each response, the share of rows whose fitted quantiles are
        in the wrong order.
    """

    def __init__(
        self, spec: Specification, qs: Sequence[float], refit: Callable[[Specification], ConditionalResults]
    ) -> None:
        levels = sorted({checked_level(q) for q in as_list(qs)})
        moved = [name for name, margin in zip(spec.responses, spec.margins) if margin.q is not None]
        if not moved:
            raise UnsupportedError(
                "No margin models a quantile. Use 'mbur', 'kumaraswamy' or 'ald', or call predict(q=...)."
            )
        if not levels:
            raise InputError("Give at least one level in qs.")
        self._spec, self.results = spec, {}
        for q in levels:
            margins = [margin if margin.q is None else margin.at_level(q) for margin in spec.margins]
            self.results[q] = refit(Specification(spec.sample, margins, spec.family))
        index = pd.Index(levels, name="q")
        self.params = pd.DataFrame([results.params for results in self.results.values()], index)
        self.bse = pd.DataFrame([results.bse for results in self.results.values()], index)
        curves = [results.predict()[moved] for results in self.results.values()]
        shares = [(low - high > 1e-9 * high.abs()).mean() for low, high in pairwise(curves)]
        self.crossing = pd.DataFrame(
            shares, [f"{low:g} and {high:g}" for low, high in pairwise(levels)], moved
        )

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return the coefficients' table at each level, indexed by level and coefficient."""
        return pd.concat(
            {q: results.summary_frame(alpha) for q, results in self.results.items()}, names=["q"]
        )

    def summary(self) -> Table:
        """Return the levels side by side, with a note of any crossing."""
        notes = [
            f"At q = {q:g}: {warning}" for q, results in self.results.items() for warning in results.warnings
        ]
        crossed = [
            f"The fitted quantiles of {name} at {levels} cross in {share:.1%} of the rows."
            for (levels, name), share in self.crossing.stack().items()
            if share
        ]
        params, bse = (
            frame.T.rename(columns="q = {:g}".format).rename_axis(columns=None)
            for frame in (self.params, self.bse)
        )
        notes += crossed or ["The fitted quantiles do not cross in any row."]
        return Table(params, "Quantile process", ["Standard errors are in parentheses.", *notes], errors=bse)

    def plot_coefficients(
        self, params: Names = None, *, ax: Panels = None, labels: GivenLabels = None, alpha: float = 0.05
    ) -> Figure:
        """Draw `params`, by default the first twelve slopes, against the quantile level with bands."""
        from copmodels.reporting.figures import canvas, estimates

        names = estimates.named(self._spec.names, params) or estimates.notable(self._spec)[:MAX_DRAWN]
        return estimates.process(self.summary_frame(alpha), canvas.on_screen(ax, labels, alpha), names).figure

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()
