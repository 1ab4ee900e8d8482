"""The results of Bayesian seemingly unrelated quantile regression."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
import pandas as pd

from copmodels.arguments import Names, Seed, generator
from copmodels.errors import UnavailableError, UnsupportedError, warn
from copmodels.fitted.fit import Fit
from copmodels.fitted.specification import Specification
from copmodels.formula.state import State
from copmodels.models.base import Model
from copmodels.models.conditional import ConditionalResults
from copmodels.models.frames import ResultFrame
from copmodels.models.process import QuantileProcess
from copmodels.models.suqr import checks
from copmodels.models.suqr.criteria import RELIABLE_K, loo_totals, unreliable_rows
from copmodels.models.suqr.findings import PosteriorFindings
from copmodels.models.suqr.migration import posterior_of_format_1
from copmodels.models.suqr.posterior import Posterior, draws_frame
from copmodels.models.suqr.sampling import read_schedule, sample_posterior, with_enough_knots
from copmodels.models.suqr.summary import posterior_column, posterior_summary
from copmodels.reporting.comparison import ModelColumn
from copmodels.reporting.document import Summary
from copmodels.reporting.options import Options
from copmodels.sizes import require_within

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from copmodels.reporting.chapter import Chapter
    from copmodels.reporting.figures.canvas import Panels


def _criterion(name: str, doc: str) -> property:
    return property(lambda results: results._criteria[name], doc=doc)


class SUQRResults(ConditionalResults[Posterior], tag="suqr"):
    """The results of `SUQR.fit`.

    `params` are posterior means on the link scale, `bse` are posterior standard deviations, and `conf_int`
    gives equal-tailed credible intervals. `pvalues` are twice the smaller posterior probability of either
    sign. Wald tests and marginal effects use the normal approximation to the posterior.

    Attributes
    ----------
    posterior : {"calibrated", "joint"}
    prior : Prior
    q : Series
        Each response's quantile level.
    draws : DataFrame
        Indexed by chain and draw, with the columns of `params`.
    converged : bool
        Whether every R-hat and bulk effective sample size is good enough.
    llf : float
        The log-likelihood at the posterior mean. A calibrated fit's copula sees the residuals' ranks.
    """

    def __init__(self, model: Model, drawn: Posterior) -> None:
        super().__init__(model, drawn)
        self.posterior, self.prior, self.cov_type = drawn.kind, drawn.prior, f"{drawn.kind} posterior"
        self.q = pd.Series([margin.q for margin in drawn.spec.margins], drawn.spec.responses, name="q")
        chains, count, _ = drawn.run.draws.shape
        index = pd.MultiIndex.from_product([range(chains), range(count)], names=["chain", "draw"])
        self.draws = pd.DataFrame(drawn.named_draws, index, self.params.index, copy=True)
        self._uncertainty = drawn.uncertainty
        self.mle_retvals = {"converged": self.converged, "iterations": count}
        self.mle_settings = {"optimizer": drawn.run.method, "chains": chains}

    @classmethod
    def _restored(cls, model: Model, state: State) -> Posterior:
        return Posterior.from_state(model.spec, state)

    @classmethod
    def _migrated(cls, model: Model, state: State) -> Posterior:
        return posterior_of_format_1(model.spec, state)

    def _maximum(self) -> Fit:
        return self._fit.two_stage_fit()

    @cached_property
    def natural_draws(self) -> pd.DataFrame:
        """`draws`, with each constant sigma and copula parameter on its own scale, and Kendall's ``tau``.

        A correlation matrix gives ``rho(y1,y2)`` and ``tau(y1,y2)`` for each pair. Dependence that varies is
        averaged over the rows.
        """
        return pd.DataFrame(self._fit.natural.columns, self.draws.index)

    def natural_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return the mean (``estimate``), deviation (``se``) and credible interval of `natural_draws`."""
        return draws_frame(self._uncertainty, dict(self.natural_draws.items()), alpha)

    def summary(self, alpha: float = 0.05, title: str | None = None) -> Summary:
        return posterior_summary(self._fit, alpha, title)

    def _column(self) -> ModelColumn:
        return posterior_column(self._fit)

    def _chapter(self, options: Options) -> Chapter:
        from copmodels.models.suqr.chapter import SUQRChapter

        return SUQRChapter(PosteriorFindings(self._fit, options.effort), options)

    @cached_property
    def _diagnostics(self) -> pd.DataFrame:
        return self._fit.diagnostics

    def diagnostics(self) -> ResultFrame:
        """Return each coefficient's ``rhat``, ``ess_bulk``, ``ess_tail`` and the ``mcse`` of its mean."""
        return ResultFrame.of(self._diagnostics.copy(), "Convergence of the chains")

    def coverage(self) -> ResultFrame:
        """Return the ``share`` of rows under each fitted quantile, beside its level ``q``."""
        note = "lower and upper bound the share under the true quantile in 95% of samples."
        return ResultFrame.of(checks.coverage_table(self._fit), "Rows under the fitted quantile", [note])

    @cached_property
    def _criteria(self) -> dict[str, float]:
        return self._fit.deviance_criteria

    dic = _criterion("dic", "The deviance information criterion. It compares fits at the same levels.")
    p_dic = _criterion("p_dic", "The DIC's effective number of parameters.")
    waic = _criterion("waic", "Watanabe's information criterion, on the scale of the deviance.")
    p_waic = _criterion("p_waic", "The WAIC's effective number of parameters.")

    def loo(self, pointwise: bool = False) -> pd.Series | pd.DataFrame:
        """Estimate leave-one-out cross-validation, by Pareto-smoothed importance sampling.

        Parameters
        ----------
        pointwise : bool
            Whether to return each row's ``elpd_loo``, ``pareto_k`` and ``p_loo`` in place of the totals.

        Returns
        -------
        Series, or with `pointwise` a DataFrame
            ``elpd_loo`` with its ``se``, ``p_loo``, ``looic`` (a deviance) and the largest ``pareto_k``.
        """
        rows = self._fit.left_out
        if doubtful := unreliable_rows(rows):
            warn(
                f"Pareto k is over {RELIABLE_K} in {doubtful} of {len(rows)} rows, whose influence makes "
                "this estimate unreliable. loo(pointwise=True) shows which."
            )
        return rows.copy() if pointwise else loo_totals(rows)

    def quantile_process(
        self, qs: Sequence[float] = (0.1, 0.25, 0.5, 0.75, 0.9), draws: int | None = None, rng: Seed = None
    ) -> QuantileProcess:
        """Sample again with every response at each level, and report where the fitted curves cross.

        The posterior's kind, prior, chains and ``cov_type`` are kept. `draws` and `rng` are as in ``fit``.
        """
        drawn, stream = self._fit, generator(rng)
        schedule = read_schedule(draws, len(drawn.run.draws), None)

        def refit(spec: Specification) -> SUQRResults:
            spec = with_enough_knots(spec)
            found = sample_posterior(
                spec, drawn.kind, drawn.prior, schedule, stream, covariance=drawn.covariance
            )
            return SUQRResults(self.model.of(spec), found)

        return QuantileProcess(self.model.spec, qs, refit)

    def to_arviz(self, log_likelihood: bool = True) -> Any:
        """Return the draws and the responses as ArviZ holds them. It needs the package ``arviz``.

        ArviZ 1 reads a slash as a path, so there each ``/`` in a name becomes ``÷``.

        Parameters
        ----------
        log_likelihood : bool
            Whether to add what ``arviz.loo`` needs: eight bytes for each row in each draw.
        """
        drawn = self._fit
        if log_likelihood:
            remedy = "Pass log_likelihood=False, and use loo() of these results."
            require_within("chains times draws times rows", len(self.draws), self.nobs, remedy=remedy)
        try:
            import arviz
        except ImportError as error:
            raise UnsupportedError("to_arviz needs ArviZ. Install it with: pip install arviz") from error
        groups: dict[str, Mapping[str, np.ndarray]] = {
            "posterior": dict(zip(self.params.index, np.moveaxis(drawn.run.draws.copy(), 2, 0))),
            "observed_data": dict(zip(drawn.spec.responses, self.endog.T)),
        }
        if log_likelihood:
            groups["log_likelihood"] = {"rows": drawn.sampled.in_every_draw()}
        # Python 3.11 has only ArviZ 0, which takes each group as an argument.
        if arviz.__version__.startswith("0."):
            return arviz.from_dict(**groups)  # type: ignore[arg-type]
        return arviz.from_dict(
            {
                group: {name.replace("/", "÷"): values for name, values in variables.items()}
                for group, variables in groups.items()
            }
        )

    def plot_trace(self, names: Names = None, ax: Panels = None) -> Figure:
        """Draw the chains of some columns of `draws` or `natural_draws`. They should overlap."""
        from copmodels.models.suqr.figures import trace_figure
        from copmodels.reporting.figures.canvas import on_screen

        return trace_figure(self._fit, on_screen(ax), names)

    def plot_posterior(self, names: Names = None, alpha: float = 0.05, ax: Panels = None) -> Figure:
        """Draw histograms of some columns of `draws` or `natural_draws`, with means and intervals."""
        from copmodels.models.suqr.figures import posterior_figure
        from copmodels.reporting.figures.canvas import on_screen

        return posterior_figure(self._fit, on_screen(ax, alpha=alpha), names)

    def plot_residual_scatter(self, ax: Panels = None) -> Figure:
        """Draw pairs of responses' residuals, as the probabilities that the copula joins."""
        from copmodels.models.suqr.figures import residual_scatter_figure
        from copmodels.reporting.figures.canvas import on_screen

        return residual_scatter_figure(self._fit, on_screen(ax))

    def _needs_maximum(self, *args: object, **options: object) -> NoReturn:
        """Raise: this belongs to a maximum of the likelihood."""
        raise UnavailableError(
            "This belongs to a maximum of the likelihood, and these results are a posterior. Use dic, waic "
            "or loo() to compare fits, and draws for uncertainty."
        )

    bootstrap = _needs_maximum
    aic = aicc = bic = caic = hqic = property(_needs_maximum)

    def remove_data(self) -> None:
        """Drop the data from memory. The draws, their diagnostics, DIC and WAIC remain."""
        _ = self._criteria, self._diagnostics, self.natural_draws
        super().remove_data()
