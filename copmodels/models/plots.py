"""The ``plot_*`` methods of models of responses given covariates. Each returns a Matplotlib figure.

All take `ax`, an Axes or as many as there are panels, and `labels`, a dict of readable names. Those with
bands or intervals take `alpha`. The drawing code is imported on first use.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import pandas as pd
from numpy.typing import ArrayLike

from copmodels.arguments import Names, Seed
from copmodels.errors import InputError
from copmodels.inference.bootstrap import Replicates
from copmodels.models.results import Fitted, Results
from copmodels.reporting.labels import GivenLabels

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from copmodels.reporting.figures.canvas import Panels


class PlottedResults(Results[Fitted]):
    """The figures of a model of responses given covariates.

    By default they show the first nine responses. Scatter plots show a random sample of at most 4,000 rows.
    """

    def plot_distributions(
        self, responses: Names = None, *, ax: Panels = None, labels: GivenLabels = None, rng: Seed = 0
    ) -> Figure:
        """Draw each response's histogram under its fitted density, averaged over the rows.

        For a censored or inflated response, the line is the histogram of values simulated with `rng`.
        """
        from copmodels.reporting.figures import canvas, margins

        return margins.distributions(self._fit, canvas.on_screen(ax, labels), responses, rng).figure

    def plot_fitted(
        self,
        covariate: str | None = None,
        responses: Names = None,
        *,
        qs: Sequence[float] = (0.1, 0.9),
        ax: Panels = None,
        labels: GivenLabels = None,
        alpha: float = 0.05,
    ) -> Figure:
        """Draw fitted quantile curves over the data, or the fitted mean of a discrete response.

        Parameters
        ----------
        covariate : str, optional
            By default, the one that goes most closely with each response. The others are at their median
            or their commonest level.
        responses : str or list of str, optional
        qs : sequence of float
            Levels to draw beside the modelled quantile, or the median, which has a band.
        ax, labels, alpha : optional
            As in `plot_coefficients`.
        """
        from copmodels.reporting.figures import canvas, margins

        return margins.fitted_curves(
            self._fit, canvas.on_screen(ax, labels, alpha), covariate, responses, qs
        ).figure

    def plot_survival(
        self,
        by: str | None = None,
        responses: Names = None,
        *,
        which: str = "survival",
        given_above: Mapping[str, float] | None = None,
        ax: Panels = None,
        labels: GivenLabels = None,
        alpha: float = 0.05,
    ) -> Figure:
        """Draw fitted survival with bands over Kaplan-Meier curves, for each time and the first of them.

        Parameters
        ----------
        by : str, optional
            A column that groups the rows; a number with many values is cut into thirds. By default, the
            first covariate with two or three values.
        responses : str or list of str, optional
            As in `survival`.
        which : {"survival", "hazard"}
        given_above : dict, optional
            By response, a time: the curves are of those who last beyond it. Where entry is delayed, the
            default is when the first few rows of each group have entered.
        ax, labels, alpha : optional
            As in `plot_coefficients`.
        """
        from copmodels.reporting.figures import canvas, survival

        screen = canvas.on_screen(ax, labels, alpha)
        return survival.survival(self._fit, screen, by, responses, which, given_above).figure

    def plot_smooths(
        self, terms: Names = None, *, ax: Panels = None, labels: GivenLabels = None, alpha: float = 0.05
    ) -> Figure:
        """Draw smooths, named as in ``"y:s(x)"``, on the link scale with pointwise bands."""
        from copmodels.reporting.figures import canvas, estimates

        return estimates.smooths(self._fit, canvas.on_screen(ax, labels, alpha), terms).figure

    def plot_qq(
        self,
        responses: Names = None,
        *,
        ax: Panels = None,
        labels: GivenLabels = None,
        alpha: float = 0.05,
        rng: Seed = 0,
    ) -> Figure:
        """Draw normal QQ plots of the quantile residuals, with pointwise bands."""
        from copmodels.reporting.figures import canvas, margins

        return margins.qq(self._fit, canvas.on_screen(ax, labels, alpha), responses, rng).figure

    def plot_residuals(
        self,
        covariate: str | None = None,
        responses: Names = None,
        *,
        ax: Panels = None,
        labels: GivenLabels = None,
        alpha: float = 0.05,
        rng: Seed = 0,
    ) -> Figure:
        """Draw quantile residuals against `covariate` or the linear predictor, with local means."""
        from copmodels.reporting.figures import canvas, margins

        return margins.residual_plots(
            self._fit, canvas.on_screen(ax, labels, alpha), covariate, responses, rng
        ).figure

    def plot_dependence(
        self,
        covariate: str | None = None,
        *,
        which: Names = None,
        pair: Sequence[str] | None = None,
        bootstrap: Replicates | None = None,
        ax: Panels = None,
        labels: GivenLabels = None,
        alpha: float = 0.05,
        rng: Seed = 0,
    ) -> Figure:
        """Draw dependence against a covariate, with a band, a rug and the residuals' tau in groups of rows.

        Parameters
        ----------
        covariate : str, optional
            By default, the one that the copula follows most closely. If it has none, the figure has an
            interval for each pair.
        which : str or list of str, optional
            Among the columns of `dependence`. By default "tau", and also "theta" for a single pair of
            responses unless `ax` is a single Axes.
        pair : pair of str, optional
        bootstrap : optional
            The result of ``bootstrap()``, to take the band from.
        ax, labels, alpha : optional
            As in `plot_coefficients`.
        rng : int or Generator
            As in `residuals`.
        """
        from matplotlib.axes import Axes

        from copmodels.reporting.figures import canvas, dependence

        if bootstrap is not None and not (isinstance(bootstrap, Replicates) and bootstrap._fit is self._fit):
            raise InputError("bootstrap must be what bootstrap() returned for these results.")
        which = "tau" if which is None and isinstance(ax, Axes) else which
        uncertainty = self._fit.uncertainty if bootstrap is None else bootstrap.uncertainty
        return dependence.dependence(
            self._fit, canvas.on_screen(ax, labels, alpha), uncertainty, covariate, pair, which, rng
        ).figure

    def plot_contours(
        self,
        at: Mapping[str, ArrayLike] | pd.DataFrame | None = None,
        *,
        pair: Sequence[str] | None = None,
        return_period: ArrayLike | None = None,
        kind: str | None = None,
        per_period: float = 1.0,
        ax: Panels = None,
        labels: GivenLabels = None,
    ) -> Figure:
        """Draw the joint density of two responses, or design contours, for each setting of the covariates.

        Parameters
        ----------
        at : dict or DataFrame, optional
            Values of some covariates, such as ``{"age": [20, 60]}``; the others are typical. By default,
            the 10th, 50th and 90th percentiles of the leading one.
        pair : pair of str, optional
            By default, the first two responses.
        return_period : float or list of float, optional
            If given, draw the pairs of values that have these joint return periods.
        kind : {"and", "or", "kendall"}, optional
        per_period : float
            As in `return_period`.
        ax, labels : optional
            As in `plot_coefficients`.
        """
        from copmodels.reporting.figures import canvas, dependence, extremes

        screen = canvas.on_screen(ax, labels)
        if return_period is not None:
            kind = "and" if kind is None else kind
            return extremes.design_contours(
                self._fit, screen, return_period, kind, at, pair, per_period
            ).figure
        if kind is not None:
            raise InputError(
                "kind is that of a joint return period.", "Give return_period= too, such as [10, 100]."
            )
        return dependence.contours(self._fit, screen, at, pair).figure

    def plot_return_levels(
        self,
        at: Mapping[str, ArrayLike] | pd.DataFrame | None = None,
        responses: Names = None,
        *,
        per_period: float = 1.0,
        ax: Panels = None,
        labels: GivenLabels = None,
        alpha: float = 0.05,
    ) -> Figure:
        """Draw return levels against the period, with bands and, if there are no covariates, the data.

        Parameters
        ----------
        at : dict or DataFrame, optional
            As in `plot_contours`, with a curve for each setting.
        responses, per_period : optional
            As in `return_level`.
        ax, labels, alpha : optional
            As in `plot_coefficients`.
        """
        from copmodels.reporting.figures import canvas, extremes

        screen = canvas.on_screen(ax, labels, alpha)
        return extremes.return_levels(self._fit, screen, at, responses, per_period).figure

    def plot_copula(
        self,
        pair: Sequence[str] | None = None,
        *,
        ax: Panels = None,
        labels: GivenLabels = None,
        alpha: float = 0.05,
        rng: Seed = 0,
    ) -> Figure:
        """Draw the empirical against the fitted copula: a PP plot and contours, for up to three pairs."""
        from copmodels.reporting.figures import canvas, dependence

        return dependence.copula_check(self._fit, canvas.on_screen(ax, labels, alpha), pair, rng).figure

    def plot_vine(self, *, ax: Panels = None, labels: GivenLabels = None) -> Figure:
        """Draw the first trees of a vine, up to four, with each pair's family and Kendall's tau."""
        from copmodels.reporting.figures import canvas, trees

        return trees.trees(self._fit, canvas.on_screen(ax, labels)).figure

    def plot_tails(
        self,
        pair: Sequence[str] | None = None,
        *,
        ax: Panels = None,
        labels: GivenLabels = None,
        rng: Seed = 0,
    ) -> Figure:
        """Draw the observed and fitted shares of rows in the joint lower and upper tails of a pair."""
        from copmodels.reporting.figures import canvas, dependence

        return dependence.tails(self._fit, canvas.on_screen(ax, labels), pair, rng).figure
