"""What the results of the three models share: criteria, Wald tests, reports and saving."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, BinaryIO, ClassVar, Generic, NoReturn, Self, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from statsmodels.base.model import GenericLikelihoodModelResults
from statsmodels.base.wrapper import ResultsWrapper
from statsmodels.stats.contrast import ContrastResults, WaldTestResults

from copmodels.arguments import Names, Seed
from copmodels.calls import checked_methods
from copmodels.errors import InputError, UnavailableError, UnsupportedError, warn
from copmodels.files import PathLike
from copmodels.fitted.families import Families
from copmodels.fitted.fit import Fit
from copmodels.fitted.model import FittedModel, information_criteria
from copmodels.formula import Environment, capture_environment, parse_constraint
from copmodels.formula.state import State
from copmodels.models.base import NO_DATA, Model
from copmodels.models.contrasts import Contrasts, joint_contrast
from copmodels.models.estimates import EquationResults, Estimates
from copmodels.models.frames import WideFrame
from copmodels.models.terms import coefficient_tests, term_results
from copmodels.repetition import Repetition
from copmodels.reporting.comparison import ModelColumn
from copmodels.reporting.document import Report, Summary
from copmodels.reporting.labels import GivenLabels
from copmodels.reporting.options import Options
from copmodels.storage.archive import FORMAT_VERSION, read_state, write_state
from copmodels.storage.migrations import format_of, kind_of
from copmodels.version import __version__

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from copmodels.reporting.chapter import Chapter
    from copmodels.reporting.figures.canvas import Panels

Fitted = TypeVar("Fitted", bound=FittedModel)

SAVED_WITH_DATA = (
    "Results are saved and pickled with the columns that they use, so not after remove_data(). Save them "
    "whole, or keep summary_frame() and cov_params(), which hold no data."
)


def _criterion(name: str, doc: str) -> property:
    return property(
        lambda results: information_criteria(results.llf, results.k_params, results.wnobs)[name], doc=doc
    )


@checked_methods
class Results(Estimates, GenericLikelihoodModelResults, ResultsWrapper, Generic[Fitted]):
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
    # Each kind of results has a fixed tag in saved files, and names its model.
    _kinds: ClassVar[dict[str, type[Results]]] = {}
    _tag: ClassVar[str]
    _model_class: ClassVar[type[Model]]
    llf: float = np.nan  # In place of statsmodels' property, which would evaluate the model again.
    scale = 1.0

    def __init_subclass__(cls, tag: str = "", **options: object) -> None:
        super().__init_subclass__(**options)
        checked_methods(cls)
        if tag:
            cls._tag, Results._kinds[tag] = tag, cls

    def __init__(self, model: Model, fitted: Fitted) -> None:
        coefficients, spec = fitted.estimates.shown(), fitted.spec
        Estimates.__init__(self, coefficients, list(range(len(coefficients.names))), coefficients.names)
        self._fitted: Fitted | None = fitted
        self.model, self.endog, self.exog, self.k_constant = model, model.endog, model.exog, 1
        self.nobs, self.wnobs, self.n_dropped = spec.nobs, spec.count, spec.sample.n_dropped
        self.llf, self.llf_copula, self.converged = fitted.llf, float(fitted.logliks[-1]), fitted.converged

    def _describe_search(self, fit: Fit) -> None:
        """Set statsmodels' attributes of a maximum."""
        self.cov_type, optimiser = fit.covariance.tag, fit.settings.optimiser
        self.mle_retvals = {
            "converged": fit.converged,
            "iterations": fit.iterations,
            "gradient": fit.largest_gradient,
        }
        self.mle_settings = {"optimizer": optimiser.method, "maxiter": optimiser.maxiter}

    @property
    def _fit(self) -> Fitted:
        if self._fitted is None:
            raise UnavailableError(NO_DATA)
        return self._fitted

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
    use_t = property(
        lambda results: bool(np.isfinite(results.dof).any()), doc="Whether any coefficient has a t law."
    )
    normalized_cov_params = property(Estimates.cov_params, doc="The same as `cov_params`.")

    @cached_property
    def warnings(self) -> list[str]:
        """What a reader must know first, such as a failure to converge or an estimate on a boundary."""
        return list(self._fit.warnings)

    def _warned(self) -> Self:
        """Issue the warnings once, at the user's call of ``fit``."""
        if self.warnings:
            warn(" ".join(self.warnings))
        return self

    @cached_property
    def equations(self) -> dict[str, EquationResults]:
        """Each equation's view of the results, by its label."""
        labels = dict.fromkeys(key.equation for key in self._coefficients.keys)
        return {label: EquationResults(self._coefficients, label) for label in labels}

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        terms = [(key.equation, key.term) for key in self._coefficients.keys]
        names = pd.DataFrame(terms, self.params.index, ["equation", "term"])
        return WideFrame(pd.concat([names, self._table(alpha)], axis=1))

    def summary(self, alpha: float = 0.05, title: str | None = None) -> Summary:
        """Return the summary, which prints as text and shows as HTML in a notebook."""
        raise NotImplementedError

    def _chapter(self, options: Options) -> Chapter:
        """Return its part of a report. That draws, so each model imports it only now."""
        raise NotImplementedError

    def _column(self) -> ModelColumn:
        """Return its column in a comparison."""
        raise NotImplementedError

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.model.formula}; {self.nobs} rows. Print summary() for more.>"

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    def report(
        self,
        path: PathLike | None = None,
        *,
        title: str | None = None,
        labels: Mapping[str, str] | None = None,
        sections: Sequence[str] | None = None,
        digits: int = 3,
        alpha: float | None = None,
        level: float | None = None,
        reps: int | None = None,
        rng: Seed = 0,
        templates: PathLike | None = None,
        stars: bool = False,
        focus: Names = None,
    ) -> Report:
        """Write a complete report, with prose, tables and figures. The same call gives the same report.

        Parameters
        ----------
        path : str or path, optional
            Where to save it, ending in ``.docx``, ``.html``, ``.md``, ``.tex`` or ``.txt``.
        title : str, optional
        labels : dict, optional
            Readable names for columns or terms.
        sections : list of str, optional
            Which to write, in this order, such as ``["summary", "coefficients"]``. By default, all.
        digits : int
            Decimal places.
        alpha, level : float, optional
            One of the two. By default, intervals have level 0.95 and tests have alpha 0.05.
        reps : int, optional
            Replicates of each bootstrap. By default 999 where rows times coefficients is at most 5,000,
            199 where it is at most 20,000, and otherwise none. The report states the rule for its model.
        rng : int or Generator
        templates : str or path, optional
            A folder whose files replace the Jinja templates and stylesheets of the same name.
        stars : bool
            Whether tables mark estimates with stars for their p-values.
        focus : str or list of str, optional
            The variables that the summary leads with. By default, what the model was built to ask.

        Returns
        -------
        Report
            With ``to_html``, ``to_latex``, ``to_text``, ``save`` and ``tables``.
        """
        from copmodels.reporting.assembly import single_report

        options = Options.read(
            title, labels, sections, digits, alpha, level, reps, rng, templates, stars, focus
        )
        Repetition(reps or 0).within_limits(self._fit.spec.footprint)
        document = single_report(self._chapter(options), options)
        if path is not None:
            document.save(path)
        return document

    def plot_coefficients(
        self, params: Names = None, *, ax: Panels = None, labels: GivenLabels = None, alpha: float = 0.05
    ) -> Figure:
        """Draw coefficients with their intervals, in a panel for each equation.

        Parameters
        ----------
        params : str or list of str, optional
            By default, the first 20 slopes of the first 9 equations, and the copula's parameters.
        ax, labels, alpha : optional
            The Axes to draw on; readable names by column; one less the level of the intervals.
        """
        from copmodels.reporting.figures import canvas, estimates

        return estimates.coefficients(self._fit, canvas.on_screen(ax, labels, alpha), params).figure

    def t_test(
        self, r_matrix: object, cov_p: ArrayLike | None = None, use_t: bool | None = None
    ) -> ContrastResults:
        """Test each linear constraint, such as ``"water:x = support:x"``, on its own, as in statsmodels."""
        coefficients = self._under(cov_p)
        matrix, constants = parse_constraint(r_matrix, coefficients.names)
        own = use_t is None or (
            use_t and np.isfinite(coefficients.delta.df(coefficients.combined(matrix))).all()
        )
        return Contrasts(coefficients, matrix, constants, None if own else self.df_resid if use_t else np.inf)

    def wald_test(
        self, r_matrix: object, cov_p: ArrayLike | None = None, use_f: bool = False, scalar: bool = True
    ) -> ContrastResults:
        """Test linear constraints, such as ``"theta:lifeexp = 0"``, jointly, as in statsmodels."""
        coefficients = self._under(cov_p)
        matrix, constants = parse_constraint(r_matrix, coefficients.names)
        if not matrix.any(axis=1).all():
            raise InputError("A constraint involves no coefficient.")
        return joint_contrast(coefficients, matrix, constants, use_f, self.df_resid, scalar)

    def f_test(self, r_matrix: object, cov_p: ArrayLike | None = None) -> ContrastResults:
        """Return `wald_test` as an F test."""
        return self.wald_test(r_matrix, cov_p, use_f=True)

    def _term_tests(self) -> pd.DataFrame:
        """Return the ``statistic``, ``df`` and ``pvalue`` of each term."""
        return coefficient_tests(self._coefficients)

    def wald_test_terms(
        self,
        skip_single: bool = False,
        extra_constraints: Sequence[tuple[str, object]] | None = None,
        combine_terms: Names = None,
        scalar: bool = True,
    ) -> WaldTestResults:
        """Test each term in its equation and, in a regression, as ``all:term`` in all that share it.

        Parameters
        ----------
        skip_single : bool
            Whether to leave out the terms of one column.
        extra_constraints : list of (name, constraint), optional
            Further rows, each as for `wald_test`.
        combine_terms : list of str, optional
            A further row for each, which tests all the coefficients whose term contains it.
        scalar : bool
            Accepted as in statsmodels. Statistics are always scalars.
        """
        return term_results(
            self._term_tests(), self._coefficients, skip_single, extra_constraints, combine_terms
        )

    def _not_here(self, *args: object, **options: object) -> NoReturn:
        """Raise: this method of statsmodels assumes a single equation fitted in one step."""
        raise UnavailableError(
            "This part of statsmodels assumes one equation fitted in one step. Use t_test or wald_test for "
            "contrasts, bootstrap() for other functions, and fit(cov_type='HC0') for robust errors."
        )

    t_test_pairwise = get_nlfun = _get_wald_nonlinear = _get_robustcov_results = initialize = _not_here
    covjac = covjhj = bsejac = bsejhj = property(_not_here)

    def _no_resid(self) -> NoReturn:
        """Raise: there are several kinds of residual."""
        raise UnavailableError(
            "Residuals come from residuals(), with a column per response. For observed less fitted values, "
            "write residuals('response')."
        )

    resid = resid_response = resid_pearson = property(_no_resid)
    hessv = property(
        lambda results: results.model.hessian(results.params), doc="The Hessian at the estimate."
    )
    score_obsv = property(
        lambda results: results.model.score_obs(results.params), doc="Each row's score there."
    )

    def remove_data(self) -> None:
        """Drop the data from memory. Estimates, Wald tests and criteria remain, but cannot be saved."""
        _ = self.k_params, self.warnings
        self._coefficients.release_data()
        self.model, self._fitted = self.model.without_data(), None
        self.endog, self.exog = self.model.endog, self.model.exog

    def to_state(self) -> dict[str, object]:
        """Return the results as plain data."""
        if self._fitted is None:
            raise UnsupportedError(SAVED_WITH_DATA)
        fit, model = self._fit.to_state(), self.model.to_state()
        return {
            "format": FORMAT_VERSION,
            "kind": self._tag,
            "version": __version__,
            "model": model,
            "fit": fit,
        }

    @classmethod
    def _restored(cls, model: Model, state: State) -> Fitted:
        """Return what the model of a saved `state` was fitted as."""
        raise NotImplementedError

    @classmethod
    def _migrated(cls, model: Model, state: State) -> Fitted:
        """Return what `_restored` would, from a state of format 1."""
        raise NotImplementedError

    @classmethod
    def from_state(
        cls, state: State, environment: Environment | None = None, families: Families | None = None
    ) -> Self:
        """Undo `to_state`. `environment` and `families` supply the user's own code."""
        model = cls._model_class.from_state(state["model"], environment, families)
        return cls(
            model,
            cls._migrated(model, state) if format_of(state) == 1 else cls._restored(model, state["fit"]),
        )

    def save(self, path: PathLike | BinaryIO, remove_data: bool = False) -> None:
        """Write the results, with the columns that they use, to a file that `copmodels.load` opens.

        statsmodels' ``remove_data=True`` is refused, since loading rebuilds the model from those columns.
        """
        if remove_data:
            raise UnsupportedError(SAVED_WITH_DATA)
        write_state(path, self.to_state())

    @staticmethod
    def load(path: PathLike | BinaryIO) -> Results:
        """Open results that `save` wrote.

        A saved result holds a formula, which is Python code: open none from strangers. Functions of your
        own that the formula calls must be defined where `load` is called.

        Parameters
        ----------
        path : str, path or binary file
        """
        state = read_state(path)
        kind = Results._kinds.get(kind_of(state) or "") if isinstance(state, dict) else None
        if kind is None:
            raise InputError(f"{str(path)!r} does not hold the results of a model.")
        try:
            return kind.from_state(state, capture_environment(1))
        except (LookupError, TypeError) as error:
            raise InputError(f"The results in {str(path)!r} are damaged: {error!r}.") from error

    def __reduce__(self) -> tuple[object, ...]:
        return type(self).from_state, (self.to_state(), *self.model.own_code())
