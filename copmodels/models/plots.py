"""The ``plot_*`` methods of results. Each returns a Matplotlib figure.

All take `ax`, an Axes or as many as there are panels, and `labels`, a dict of readable names. Those with
bands or intervals take `alpha`. The drawing code is imported on first use.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from copmodels.arguments import checked_level
from copmodels.errors import InputError
from copmodels.reporting.labels import Labels

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from copmodels.reporting.figures.canvas import Canvas

Names = str | Sequence[str] | None
Given = Mapping[str, str] | None


def _canvas(ax: Any, labels: Given, alpha: float = 0.05) -> Canvas:
    from copmodels.reporting.figures.canvas import Canvas

    return Canvas(ax, Labels(labels), True, checked_level(alpha, "alpha"))


class CoefficientPlots:
    """The figure of any model's coefficients."""

    def plot_coefficients(
        self: Any, params: Names = None, *, ax: Any = None, labels: Given = None, alpha: float = 0.05
    ) -> Figure:
        """Draw coefficients with their intervals, in a panel for each equation.

        Parameters
        ----------
        params : str or list of str, optional
            By default, the first 20 slopes of the first 9 equations, and the copula's parameters.
        ax, labels, alpha : optional
            The Axes to draw on; readable names by column; one less the level of the intervals.
        """
        from copmodels.reporting.figures.estimates import coefficients

        return coefficients(
            self._fit.spec, self.summary_frame(alpha), _canvas(ax, labels, alpha), params
        ).figure


class ConditionalPlots:
    """The figures of a model of responses given covariates.

    By default they show the first nine responses. Scatter plots show a random sample of at most 4,000 rows.
    """

    def plot_distributions(
        self: Any, responses: Names = None, *, ax: Any = None, labels: Given = None, rng: Any = 0
    ) -> Figure:
        """Draw each response's histogram under its fitted density, averaged over the rows.

        For a censored or inflated response, the line is the histogram of values simulated with `rng`.
        """
        from copmodels.reporting.figures.margins import distributions

        return distributions(self._fit, _canvas(ax, labels), responses, rng).figure

    def plot_fitted(
        self: Any,
        covariate: str | None = None,
        responses: Names = None,
        *,
        qs: Sequence[float] = (0.1, 0.9),
        ax: Any = None,
        labels: Given = None,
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
        from copmodels.reporting.figures.margins import fitted_curves

        canvas = _canvas(ax, labels, alpha)
        return fitted_curves(self._fit, canvas, self._uncertainty, covariate, responses, qs).figure

    def plot_smooths(
        self: Any, terms: Names = None, *, ax: Any = None, labels: Given = None, alpha: float = 0.05
    ) -> Figure:
        """Draw smooths, named as in ``"y:s(x)"``, on the link scale with pointwise bands."""
        from copmodels.reporting.figures.estimates import smooths

        return smooths(self._fit, _canvas(ax, labels, alpha), terms).figure

    def plot_qq(
        self: Any,
        responses: Names = None,
        *,
        ax: Any = None,
        labels: Given = None,
        alpha: float = 0.05,
        rng: Any = 0,
    ) -> Figure:
        """Draw normal QQ plots of the quantile residuals, with pointwise bands."""
        from copmodels.reporting.figures.margins import qq

        return qq(self._fit, _canvas(ax, labels, alpha), responses, rng).figure

    def plot_residuals(
        self: Any,
        covariate: str | None = None,
        responses: Names = None,
        *,
        ax: Any = None,
        labels: Given = None,
        alpha: float = 0.05,
        rng: Any = 0,
    ) -> Figure:
        """Draw quantile residuals against `covariate` or the linear predictor, with local means."""
        from copmodels.reporting.figures.margins import residual_plots

        return residual_plots(self._fit, _canvas(ax, labels, alpha), covariate, responses, rng).figure

    def plot_dependence(
        self: Any,
        covariate: str | None = None,
        *,
        which: Names = None,
        pair: Sequence[str] | None = None,
        bootstrap: Any = None,
        ax: Any = None,
        labels: Given = None,
        alpha: float = 0.05,
        rng: Any = 0,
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

        from copmodels.reporting.figures.dependence import dependence

        if bootstrap is not None and id(getattr(bootstrap, "_fit", None)) != id(self._fit):
            raise InputError("bootstrap must be what bootstrap() returned for these results.")
        which = "tau" if which is None and isinstance(ax, Axes) else which
        canvas = _canvas(ax, labels, alpha)
        return dependence(
            self._fit, canvas, (bootstrap or self)._uncertainty, covariate, pair, which, rng
        ).figure

    def plot_contours(
        self: Any, at: Any = None, *, pair: Sequence[str] | None = None, ax: Any = None, labels: Given = None
    ) -> Figure:
        """Draw the joint density of two responses, in a panel for each setting of the covariates.

        Parameters
        ----------
        at : dict or DataFrame, optional
            Values of some covariates, such as ``{"age": [20, 60]}``; the others are typical. By default,
            the 10th, 50th and 90th percentiles of the leading one.
        pair : pair of str, optional
            By default, the first two responses.
        ax, labels : optional
            As in `plot_coefficients`.
        """
        from copmodels.reporting.figures.dependence import contours

        return contours(self._fit, _canvas(ax, labels), at, pair).figure

    def plot_copula(
        self: Any,
        pair: Sequence[str] | None = None,
        *,
        ax: Any = None,
        labels: Given = None,
        alpha: float = 0.05,
        rng: Any = 0,
    ) -> Figure:
        """Draw the empirical against the fitted copula: a PP plot and contours, for up to three pairs."""
        from copmodels.reporting.figures.dependence import copula_check

        return copula_check(self._fit, _canvas(ax, labels, alpha), pair, rng).figure

    def plot_tails(
        self: Any, pair: Sequence[str] | None = None, *, ax: Any = None, labels: Given = None, rng: Any = 0
    ) -> Figure:
        """Draw the observed and fitted shares of rows in the joint lower and upper tails of a pair."""
        from copmodels.reporting.figures.dependence import tails

        return tails(self._fit, _canvas(ax, labels), pair, rng).figure


class RegressionPlots:
    """The figure that only a copula regression has."""

    def plot_influence(self: Any, params: Names = None, *, ax: Any = None, labels: Given = None) -> Figure:
        """Draw each row's pull on `params`; by default, on the six coefficients that rows move most."""
        from copmodels.reporting.figures.estimates import influence

        return influence(self._fit.spec, self.influence(), _canvas(ax, labels), params).figure


class BootstrapPlots:
    """The figure of a bootstrap."""

    def plot_distributions(
        self: Any, params: Names = None, *, ax: Any = None, labels: Given = None, alpha: float = 0.05
    ) -> Figure:
        """Draw the replicates of `params`, by default the last nine, with each estimate and interval."""
        from copmodels.reporting.figures.estimates import bootstrap_draws, named

        names = list(self.params.index)
        return bootstrap_draws(self, _canvas(ax, labels, alpha), named(names, params) or names[-9:]).figure


class ProcessPlots:
    """The figure of a quantile process."""

    def plot_coefficients(
        self: Any, params: Names = None, *, ax: Any = None, labels: Given = None, alpha: float = 0.05
    ) -> Figure:
        """Draw `params`, by default the first twelve slopes, against the quantile level with bands."""
        from copmodels.reporting.figures.estimates import notable, process

        spec = next(iter(self.results.values()))._fit.spec
        names = notable(spec, list(self.params.columns), params)[: None if params else 12]
        return process(self.summary_frame(alpha), _canvas(ax, labels, alpha), names).figure
