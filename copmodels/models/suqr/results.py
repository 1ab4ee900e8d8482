"""The results of Bayesian seemingly unrelated quantile regression."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NoReturn, Self

import numpy as np
import pandas as pd

from copmodels.engine.stages import Settings
from copmodels.errors import FitWarning, UnsupportedError
from copmodels.fitted.fit import Fit
from copmodels.fitted.uncertainty import by_draws
from copmodels.formula import Environment
from copmodels.inference.goodness import goodness_of_fit
from copmodels.models.base import Model
from copmodels.models.conditional import ConditionalResults
from copmodels.models.frames import ResultFrame
from copmodels.models.suqr import checks
from copmodels.models.suqr.criteria import deviance_criteria, leave_one_out, pointwise
from copmodels.models.suqr.posterior import Posterior
from copmodels.models.suqr.summary import posterior_summary
from copmodels.repetition import Repetition
from copmodels.reporting.document import Summary

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Above this Pareto k, importance sampling cannot stand in for refitting without the row.
RELIABLE_K = 0.7


def _criterion(name: str, doc: str) -> Any:
    return property(lambda results: results._criteria[name], doc=doc)


class SUQRResults(ConditionalResults):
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
        super().__init__(model, drawn.fit)
        self._drawn: Posterior | None = drawn
        self.posterior, self.prior, self.cov_type = drawn.kind, drawn.prior, f"{drawn.kind} posterior"
        self.q = pd.Series([margin.q for margin in drawn.spec.margins], drawn.spec.responses, name="q")
        chains, count, _ = drawn.run.draws.shape
        index = pd.MultiIndex.from_product([range(chains), range(count)], names=["chain", "draw"])
        self.draws = pd.DataFrame(drawn.flat, index, self.params.index, copy=True)
        self._flat, self._uncertainty = drawn.flat, by_draws(drawn.flat)
        self.mle_retvals = {"converged": self.converged, "iterations": count}
        self.mle_settings = {"optimizer": drawn.run.method, "chains": chains}

    @property
    def _posterior(self) -> Posterior:
        _ = self._fit
        assert self._drawn is not None
        return self._drawn

    def _table(self, alpha: float) -> pd.DataFrame:
        table = checks.draws_table(self._flat, self.params.index, alpha)
        rarer = np.minimum((self._flat > 0).sum(axis=0), (self._flat < 0).sum(axis=0))
        table = table.assign(estimate=self.params, se=self.bse)
        table.insert(2, "statistic", self.tvalues)
        table.insert(3, "pvalue", np.minimum(2 * (rarer + 1) / (len(self._flat) + 1), 1.0))
        return table

    @cached_property
    def warnings(self) -> list[str]:
        """What a reader must know first: chains that disagree, and lines that miss their quantile."""
        return checks.posterior_notices(self._posterior)

    @cached_property
    def natural_draws(self) -> pd.DataFrame:
        """`draws`, with each constant sigma and copula parameter on its own scale, and Kendall's ``tau``.

        A correlation matrix gives ``rho(y1,y2)`` and ``tau(y1,y2)`` for each pair. Dependence that varies is
        averaged over the rows.
        """
        return pd.DataFrame(checks.natural_draws(self._posterior), self.draws.index)

    def natural_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return the mean (``estimate``), deviation (``se``) and credible interval of `natural_draws`."""
        return checks.draws_table(self.natural_draws.to_numpy(), self.natural_draws.columns, alpha)

    def summary(self, alpha: float = 0.05, title: str | None = None) -> Summary:
        frames = self.summary_frame(alpha), self.natural_frame(alpha)
        return posterior_summary(self._posterior, *frames, self._criteria, self.warnings, alpha, title)

    @cached_property
    def _diagnostics(self) -> pd.DataFrame:
        return checks.diagnostics_table(self._posterior)

    def diagnostics(self) -> ResultFrame:
        """Return each coefficient's ``rhat``, ``ess_bulk``, ``ess_tail`` and the ``mcse`` of its mean."""
        return ResultFrame.of(self._diagnostics.copy(), "Convergence of the chains")

    def coverage(self) -> ResultFrame:
        """Return the ``share`` of rows under each fitted quantile, beside its level ``q``."""
        note = "lower and upper bound the share under the true quantile in 95% of samples."
        return ResultFrame.of(
            checks.coverage_table(self._posterior), "Rows under the fitted quantile", [note]
        )

    @cached_property
    def _criteria(self) -> dict[str, float]:
        return deviance_criteria(self._posterior)

    dic = _criterion("dic", "The deviance information criterion. It compares fits at the same levels.")
    p_dic = _criterion("p_dic", "The DIC's effective number of parameters.")
    waic = _criterion("waic", "Watanabe's information criterion, on the scale of the deviance.")
    p_waic = _criterion("p_waic", "The WAIC's effective number of parameters.")

    @cached_property
    def _left_out(self) -> pd.DataFrame:
        return leave_one_out(self._posterior)

    def loo(self, pointwise: bool = False) -> Any:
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
        rows = self._left_out
        if doubtful := int((rows["pareto_k"] > RELIABLE_K).sum()):
            warnings.warn(
                f"Pareto k is over {RELIABLE_K} in {doubtful} of {len(rows)} rows, whose influence makes "
                "this estimate unreliable. loo(pointwise=True) shows which.",
                FitWarning,
                stacklevel=2,
            )
        if pointwise:
            return rows.copy()
        elpd = rows["elpd_loo"]
        totals = {"elpd_loo": elpd.sum(), "se": elpd.std() * np.sqrt(len(rows)), "p_loo": rows["p_loo"].sum()}
        return pd.Series(totals | {"looic": -2 * elpd.sum(), "pareto_k": rows["pareto_k"].max()})

    def to_arviz(self, log_likelihood: bool = True) -> Any:
        """Return the draws and the responses as ArviZ holds them. It needs the package ``arviz``.

        Parameters
        ----------
        log_likelihood : bool
            Whether to add what ``arviz.loo`` needs: eight bytes for each row in each draw.
        """
        try:
            import arviz
        except ImportError as error:
            raise UnsupportedError("to_arviz needs ArviZ. Install it with: pip install arviz") from error
        drawn = self._posterior
        groups: dict[str, Any] = {
            "posterior": dict(zip(self.params.index, np.moveaxis(drawn.run.draws.copy(), 2, 0))),
            "observed_data": dict(zip(drawn.spec.responses, self.endog.T)),
        }
        if log_likelihood:
            groups["log_likelihood"] = {"rows": np.concatenate(list(pointwise(drawn)), axis=2)}
        # ArviZ 1 takes the groups as one mapping.
        return arviz.from_dict(**groups) if arviz.__version__.startswith("0.") else arviz.from_dict(groups)

    def gof(
        self, reps: int = 999, rng: Any = None, n_jobs: int | None = None, progress: bool | None = None
    ) -> ResultFrame:
        """Test the copula and, for a joint posterior, the asymmetric Laplace margins.

        The bootstrap cannot afford a posterior for each replicate, so the data and the replicates alike are
        fitted in two stages. The arguments and the result are those of a copula regression's ``gof``; the
        copula's Cramér-von Mises test is the row ``cvm``.
        """
        fit = Fit.of(self._fit.spec, Settings(), self._fit.choice)
        return ResultFrame.of(
            goodness_of_fit(fit, Repetition(reps, rng, n_jobs, progress)), "Goodness of fit"
        )

    def plot_trace(self, names: str | Sequence[str] | None = None, ax: Any = None) -> Figure:
        """Draw the chains of some columns of `draws` or `natural_draws`. They should overlap."""
        from copmodels.models.suqr.figures import trace_figure

        return trace_figure(self._posterior, names, ax)

    def plot_posterior(
        self, names: str | Sequence[str] | None = None, alpha: float = 0.05, ax: Any = None
    ) -> Figure:
        """Draw histograms of some columns of `draws` or `natural_draws`, with means and intervals."""
        from copmodels.models.suqr.figures import posterior_figure

        return posterior_figure(self._posterior, names, alpha, ax)

    def plot_residual_scatter(self, ax: Any = None) -> Figure:
        """Draw pairs of responses' residuals, as the probabilities that the copula joins."""
        from copmodels.models.suqr.figures import residual_scatter_figure

        return residual_scatter_figure(self._posterior, ax)

    def _needs_maximum(self, *args: Any, **options: Any) -> NoReturn:
        """Raise: this belongs to a maximum of the likelihood."""
        raise UnsupportedError(
            "This belongs to a maximum of the likelihood, and these results are a posterior. Use dic, waic "
            "or loo() to compare fits, and draws for uncertainty."
        )

    bootstrap = _needs_maximum
    aic = aicc = bic = caic = hqic = property(_needs_maximum)

    def remove_data(self) -> None:
        """Drop the data from memory. The draws, their diagnostics, DIC and WAIC remain."""
        _ = self._criteria, self._diagnostics, self.natural_draws
        super().remove_data()
        self._drawn = None

    def to_state(self) -> dict[str, Any]:
        return super().to_state() | {"posterior": self._posterior.to_state()}

    @classmethod
    def from_state(
        cls, state: Mapping[str, Any], environment: Environment | None = None, families: Any = None
    ) -> Self:
        model = cls.model_class.from_state(state["model"], environment, families)
        return cls(model, Posterior.from_state(model.spec, state["posterior"]))
