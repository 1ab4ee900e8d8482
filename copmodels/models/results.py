"""What the results of the three models share: labelled estimates, Wald tests, summaries and saving."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from functools import cached_property
from typing import Any, ClassVar, NoReturn, Self

import numpy as np
import pandas as pd
from statsmodels.base.model import GenericLikelihoodModelResults, LikelihoodModelResults
from statsmodels.base.wrapper import ResultsWrapper

from copmodels.engine.newton import Status
from copmodels.errors import FitWarning, InputError, UnsupportedError
from copmodels.files import PathLike
from copmodels.fitted.fit import Fit, information_criteria
from copmodels.fitted.notices import notices
from copmodels.formula import Environment, capture_environment, parse_constraint
from copmodels.models.base import Model
from copmodels.models.presentation import Presented
from copmodels.predict.marginal_effects import estimate_table
from copmodels.reporting.document import Summary
from copmodels.storage.archive import read_state, write_state
from copmodels.version import __version__


class Estimates:
    """Coefficients with a covariance, and what follows from the two."""

    params: pd.Series
    _covariance: np.ndarray

    def _table(self, alpha: float) -> pd.DataFrame:
        return estimate_table(self.params, self.bse, self.params.index, alpha)

    @cached_property
    def bse(self) -> pd.Series:
        """The standard errors."""
        return pd.Series(np.sqrt(np.diag(self._covariance)), self.params.index)

    @cached_property
    def tvalues(self) -> pd.Series:
        """The estimates over their standard errors."""
        return self.params / self.bse

    @cached_property
    def pvalues(self) -> pd.Series:
        """Two-sided p-values for zero."""
        return self._table(0.05)["pvalue"].rename(None)

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return intervals, with the lower ends in column 0 and the upper in column 1."""
        return self._table(alpha)[["lower", "upper"]].set_axis([0, 1], axis=1)

    def cov_params(self, r_matrix: Any = None, column: Any = None) -> pd.DataFrame:
        """Return the covariance of the coefficients; of those at `column`; or of combinations, `r_matrix`."""
        if r_matrix is not None:
            return pd.DataFrame(np.atleast_2d(r_matrix) @ self._covariance @ np.atleast_2d(r_matrix).T)
        whole = pd.DataFrame(self._covariance, self.params.index, self.params.index, copy=True)
        return whole if column is None else whole.iloc[np.atleast_1d(column), np.atleast_1d(column)]

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return a row per coefficient, with its estimate, error, test and interval."""
        return self._table(alpha)


class EquationResults(Estimates):
    """One equation's coefficients, under the names of its terms."""

    def __init__(self, results: Results, label: str) -> None:
        self.label, self._results = label, results
        self._chosen = np.flatnonzero([equation == label for equation, _ in results._terms])
        self.params = results.params.iloc[self._chosen].set_axis([results._terms[i][1] for i in self._chosen])
        self._covariance = results._covariance[np.ix_(self._chosen, self._chosen)]

    def _table(self, alpha: float) -> pd.DataFrame:
        return self._results._table(alpha).iloc[self._chosen].set_axis(self.params.index)

    def __repr__(self) -> str:
        return f"Equation {self.label}\n{self.summary_frame()}"

    def _repr_html_(self) -> str:
        return self.summary_frame().to_html()


def _criterion(name: str, doc: str) -> Any:
    return property(
        lambda results: information_criteria(results.llf, results.k_params, results.wnobs)[name], doc=doc
    )


class Results(Presented, Estimates, GenericLikelihoodModelResults, ResultsWrapper):
    """A fitted model.

    Attributes
    ----------
    model : Model
    params : Series
        The coefficients, named ``equation:term``.
    nobs : int
        The rows used. `wnobs` counts each as often as its frequency weight, and `n_dropped` is the number
        left out for missing values.
    llf, llf_copula : float
        The log-likelihood, and the copula's part of it.
    converged : bool
    cov_type : str
    """

    # Tools such as stargazer know statsmodels' results by their wrapper. These are labelled already.
    __getattribute__, __dir__ = object.__getattribute__, object.__dir__
    kinds: ClassVar[dict[str, type[Results]]] = {}
    model_class: ClassVar[type[Model]]
    use_t = False
    scale = 1.0

    def __init_subclass__(cls) -> None:
        Results.kinds[cls.__name__] = cls

    def __init__(self, model: Model, fit: Fit) -> None:
        self.model, self._fitted, self.endog, self.exog = model, fit, model.endog, model.exog
        params, self._covariance = self._shown(fit)
        self.params = pd.Series(params, model.exog_names, copy=True)
        self.nobs, self.wnobs, self.n_dropped = fit.spec.data.nobs, fit.spec.count, fit.spec.sample.n_dropped
        self.llf_copula, self.converged = float(fit.estimate.loglik[0, -1]), fit.status <= Status.BOUNDARY
        self.cov_type, self.k_constant = fit.choice.kind, 1
        gradient, iterations = float(np.abs(fit.estimate.gradient).max()), int(fit.estimate.iterations[0])
        self.mle_retvals = {"converged": self.converged, "iterations": iterations, "gradient": gradient}
        self.mle_settings = {"optimizer": fit.settings.method, "maxiter": fit.settings.maxiter}

    def _shown(self, fit: Fit) -> tuple[np.ndarray, np.ndarray]:
        """Return the coefficients that users see, and their covariance."""
        return fit.params, fit.cov

    @property
    def _fit(self) -> Fit:
        if self._fitted is None:
            raise UnsupportedError(
                "This needs the data, which remove_data() has dropped. Fit the model again."
            )
        return self._fitted

    @cached_property
    def llf(self) -> float:
        """The log-likelihood."""
        return self._fit.llf

    @cached_property
    def k_params(self) -> float:
        """The number of parameters that the information criteria count; effective, under smooths."""
        return self._fit.complexity

    aic = _criterion("aic", "Akaike's information criterion.")
    aicc = _criterion("aicc", "The AIC, corrected for small samples.")
    bic = _criterion("bic", "Schwarz's Bayesian information criterion.")
    caic = _criterion("caic", "Bozdogan's consistent AIC.")
    hqic = _criterion("hqic", "The criterion of Hannan and Quinn.")
    df_modelwc = property(lambda results: results.k_params, doc="The same as `k_params`.")
    df_model = property(lambda results: results.k_params - 1, doc="The parameters, less one.")
    df_resid = property(
        lambda results: results.wnobs - results.k_params, doc="The observations, less the parameters."
    )
    normalized_cov_params = property(Estimates.cov_params, doc="The same as `cov_params`.")

    @cached_property
    def warnings(self) -> list[str]:
        """What a reader must know first: failures to converge, and estimates on a boundary."""
        return notices(self._fit)

    def _warned(self) -> Self:
        """Issue the warnings once, at the user's call of ``fit``."""
        if self.warnings:
            warnings.warn(" ".join(self.warnings), FitWarning, stacklevel=3)
        return self

    @cached_property
    def _terms(self) -> list[tuple[str, str]]:
        """The equation and the term of each coefficient."""
        return [
            (equation.label, name) for equation in self._fit.spec.equations for name in equation.design.names
        ]

    @cached_property
    def equations(self) -> dict[str, EquationResults]:
        """Each equation's view of the results, by its label."""
        return {
            label: EquationResults(self, label) for label in dict.fromkeys(label for label, _ in self._terms)
        }

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        labels = pd.DataFrame(self._terms, self.params.index, ["equation", "term"])
        return pd.concat([labels, self._table(alpha)], axis=1)

    def summary(self, alpha: float = 0.05, title: str | None = None) -> Summary:
        """Return the summary, which prints as text and shows as HTML in a notebook."""
        raise NotImplementedError

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.model.formula}; {self.nobs} rows. Print summary() for more.>"

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    def _linear(
        self, constraint: Any, cov_p: Any
    ) -> tuple[LikelihoodModelResults, tuple[np.ndarray, np.ndarray]]:
        covariance = self._covariance if cov_p is None else np.asarray(cov_p)
        plain = LikelihoodModelResults(self.model, self.params.to_numpy(), covariance)
        plain.df_resid = self.df_resid
        return plain, parse_constraint(constraint, list(self.params.index))

    def t_test(self, r_matrix: Any, cov_p: Any = None, use_t: bool = False) -> Any:
        """Test each linear constraint, such as ``"water:x = support:x"``, on its own, as in statsmodels."""
        plain, constraint = self._linear(r_matrix, cov_p)
        return plain.t_test(constraint, use_t=use_t)

    def wald_test(self, r_matrix: Any, cov_p: Any = None, use_f: bool = False, scalar: bool = True) -> Any:
        """Test linear constraints, such as ``"theta:lifeexp = 0"``, jointly, as in statsmodels."""
        plain, (matrix, constants) = self._linear(r_matrix, cov_p)
        # In units of their own errors, constraints of very different sizes do not look redundant.
        spread = np.sqrt(np.einsum("ij,jk,ik->i", matrix, plain.normalized_cov_params, matrix))
        if not np.all(spread > 0):
            raise InputError("A constraint involves no coefficient.")
        return plain.wald_test((matrix / spread[:, None], constants / spread), use_f=use_f, scalar=scalar)

    def f_test(self, r_matrix: Any, cov_p: Any = None) -> Any:
        """Return `wald_test` as an F test."""
        return self.wald_test(r_matrix, cov_p, use_f=True)

    def _not_here(self, *args: Any, **options: Any) -> NoReturn:
        """Raise: this method of statsmodels assumes a single equation fitted in one step."""
        raise UnsupportedError(
            "This method of statsmodels assumes one equation fitted in one step. Use t_test or wald_test for "
            "contrasts, and cov_type='HC0' for robust errors."
        )

    t_test_pairwise = get_nlfun = _get_robustcov_results = initialize = _not_here
    covjac = covjhj = bsejac = bsejhj = property(_not_here)
    hessv = property(
        lambda results: results.model.hessian(results.params), doc="The Hessian at the estimate."
    )
    score_obsv = property(
        lambda results: results.model.score_obs(results.params), doc="Each row's score there."
    )

    def remove_data(self) -> None:
        """Drop the data from memory. Estimates, Wald tests and information criteria remain."""
        _ = self.llf, self.k_params, self.warnings, self._terms
        model = self.model.without_data()
        self.model, self._fitted, self.endog, self.exog = model, None, None, None  # type: ignore[assignment]

    def to_state(self) -> dict[str, Any]:
        """Return the results as plain data."""
        fit = self._fit.to_state()
        return {
            "kind": type(self).__name__,
            "version": __version__,
            "model": self.model.to_state(),
            "fit": fit,
        }

    @classmethod
    def from_state(
        cls, state: Mapping[str, Any], environment: Environment | None = None, families: Any = None
    ) -> Self:
        """Undo `to_state`. `environment` and `families` supply the user's own code."""
        model = cls.model_class.from_state(state["model"], environment, families)
        return cls(model, Fit.from_state(model.spec, state["fit"]))

    def save(self, path: PathLike) -> None:
        """Write the results, with the columns that they use, to a file that `copmodels.load` opens."""
        write_state(path, self.to_state())

    @staticmethod
    def load(path: PathLike) -> Results:
        """Open results that `save` wrote.

        A saved result holds a formula, which is Python code: open none from strangers. Functions of your
        own that the formula calls must be defined where `load` is called.

        Parameters
        ----------
        path : str or path
        """
        state = read_state(path)
        if not isinstance(state, dict) or state.get("kind") not in Results.kinds:
            raise InputError(f"{str(path)!r} does not hold the results of a model.")
        try:
            return Results.kinds[state["kind"]].from_state(state, capture_environment(1))
        except (LookupError, TypeError) as error:
            raise InputError(f"The results in {str(path)!r} are damaged: {error!r}.") from error

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).from_state, (self.to_state(), *self.model.own_code())
