"""The outcome of a test; Wald tests by term; and tests between models that are not nested."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, cast

import numpy as np
import pandas as pd
from scipy import sparse, special

from copmodels.engine.components import MarginComponent
from copmodels.engine.endings import Status, has_converged
from copmodels.engine.factored import Factored
from copmodels.engine.fitter import Estimate
from copmodels.engine.likelihood import Likelihood
from copmodels.engine.terms import Rows
from copmodels.errors import InputError, UnsupportedError
from copmodels.fitted.equations import Equation, SmoothKey
from copmodels.fitted.estimands import Linear, Tangent
from copmodels.fitted.grouped_bases import WideBasis
from copmodels.fitted.keys import Kind, distinct
from copmodels.fitted.model import FittedModel
from copmodels.fitted.specification import Specification
from copmodels.fitted.uncertainty import JointTest
from copmodels.formula.wide import WideDesign
from copmodels.numerics.jet import Floats


@dataclass(frozen=True, eq=False, repr=False)
class TestResult:
    """A test. It unpacks, as in statsmodels, to ``statistic, pvalue, df``.

    Attributes
    ----------
    name : str
        What is tested.
    statistic, pvalue, df : float
    method : str
        Where the p-value comes from.
    draws : ndarray
        The bootstrap's statistics, infinite where a replicate did not converge.
    n_failed, n_boundary : int
        How many replicates did not converge, and so count as exceedances; and how many ended on a boundary.
    """

    __test__ = False

    name: str
    statistic: float
    pvalue: float
    df: float
    method: str
    draws: np.ndarray = field(default_factory=lambda: np.zeros(0))
    n_failed: int = 0
    n_boundary: int = 0

    def __iter__(self) -> Iterator[float]:
        return iter((self.statistic, self.pvalue, self.df))

    def __getitem__(self, position: int) -> float:
        return tuple(self)[position]

    def summary_frame(self) -> pd.DataFrame:
        """Return the test as one row."""
        row = {"statistic": self.statistic, "df": self.df, "pvalue": self.pvalue, "method": self.method}
        return pd.DataFrame([row], [self.name])

    def __repr__(self) -> str:
        df = "" if np.isnan(self.df) else f", df = {self.df:.4g}"
        return (
            f"{self.name}\nstatistic = {self.statistic:.4f}{df}, p-value = {self.pvalue:.4g}\n({self.method})"
        )

    def _repr_html_(self) -> str:
        return self.summary_frame().to_html(float_format="{:.4g}".format)


class Tally(NamedTuple):
    """How the replicates of a bootstrap test ended."""

    reps: int = 0
    failed: int = 0
    boundary: int = 0

    @classmethod
    def of(cls, status: np.ndarray) -> "Tally":
        """Count the replicates by their `Status`."""
        return cls(len(status), int(np.sum(~has_converged(status))), int(np.sum(status == Status.BOUNDARY)))

    @property
    def phrase(self) -> str:
        """How many replicates there were, and any that ended badly."""
        endings = {
            "ended on a boundary": self.boundary,
            "did not converge and count as exceedances": self.failed,
        }
        told = [f"{count} {ending}" for ending, count in endings.items() if count]
        return "; ".join([f"{self.reps} replicates", *told])


def usable_refits(estimate: Estimate, likelihood: Likelihood) -> np.ndarray:
    """Tell, with shape (batch, components), in which refits each component's test can be taken.

    A margin answers for its own equations, and for a failure that none is to blame for. The copula sees every
    margin, and so needs the whole fit.
    """
    converged, blamed = has_converged(estimate.status), ~has_converged(estimate.flags)
    margins = [converged | blamed.any(axis=1) & ~blamed[:, c.numbers].any(axis=1) for c in likelihood.margins]
    return np.column_stack([*margins, converged])


def exceedance_pvalues(draws: np.ndarray, observed: Floats) -> np.ndarray:
    """Return the p-values of a bootstrap test. A draw that is NaN counts as an exceedance."""
    return (1 + np.sum(~(draws < observed), axis=0)) / (1 + len(draws))


def by_replicates(test: TestResult, gains: np.ndarray, status: np.ndarray) -> TestResult:
    """Return a likelihood-ratio test with the p-value that the ratios of a parametric bootstrap give."""
    tally = Tally.of(status)
    method = f"parametric bootstrap of {tally.phrase}"
    is_lost = 2 * tally.failed > tally.reps
    draws = np.where(has_converged(status), np.maximum(gains, 0.0), np.inf)
    return replace(
        test,
        pvalue=np.nan if is_lost else float(exceedance_pvalues(draws, test.statistic)),
        method=f"no p-value from a {method}" if is_lost else method,
        draws=draws,
        n_failed=tally.failed,
        n_boundary=tally.boundary,
    )


def _levels_test(model: FittedModel, equation: Equation, design: WideDesign) -> JointTest:
    """Return Wald's test that a wide factor's levels are alike or, without an intercept, all zero."""
    count, errors, columns = design.wide.width, model.errors, equation.columns
    df, rows = (
        count - design.has_intercept,
        cast(WideBasis, model.spec.coordinates.bases[equation.number]).level_rows,
    )
    rows = sparse.csr_array((rows.data, rows.indices + columns.start, rows.indptr), (count, len(model.coefs)))
    # A sandwich cannot measure so many restrictions.
    if (
        errors.is_sandwich
        or model.estimates.lacking[:, equation.among_all(design.terms[design.wide.code])].any()
    ):
        return JointTest(np.nan, df)
    values = np.column_stack([rows @ model.coefs, np.ones(count)])
    (whole, shared), (_, level) = values.T @ cast(Factored, errors.cov).solved(rows, values)
    statistic, left = whole - design.has_intercept * shared**2 / level, errors.df(rows[:1])[0]
    pvalue = special.fdtrc(df, left, statistic / df) if left < np.inf else special.chdtrc(df, statistic)
    return JointTest(statistic, df, float(pvalue), left)


def _named(model: FittedModel, columns: Rows) -> Tangent:
    """Return some named coefficients, as a function of the standardised ones that they involve."""
    return Linear.of_rows(model.spec.coordinates.transform[columns]).tangent(model.coefs)


def _smooth_test(model: FittedModel, key: SmoothKey) -> JointTest:
    """Return the statistic of Wood (2013) that a smooth is zero, and its degrees of freedom."""
    named, basis = _named(model, key.columns), key.equation.design.columns_of(key.smooth.columns)
    # The test uses the directions that the penalty leaves free, measured on the fitted curve.
    rank = int(np.clip(np.ceil(model.reference_df[key.columns].sum() - 0.05), 1, basis.shape[1]))
    root = np.linalg.cholesky(basis.T @ basis + 1e-9 * np.eye(basis.shape[1])).T
    if not np.isfinite(cov := model.delta.covariance(named)).all():
        return JointTest(np.nan, rank)
    kept = np.linalg.eigh(root @ cov @ root.T)[1][:, -rank:].T @ root
    return model.delta.wald(Tangent(kept @ named.value, kept @ named.slopes, named.columns))


def _chi2_table(names: Sequence[str], tests: Sequence[JointTest]) -> pd.DataFrame:
    rows = [(test.statistic, test.df, test.pvalue) for test in tests]
    return pd.DataFrame(rows, names, ["statistic", "df", "pvalue"], dtype=float).astype({"df": int})


def smooth_tests(model: FittedModel) -> pd.DataFrame:
    """Return each smooth's effective degrees of freedom, and the test that it is zero."""
    smooths = model.spec.smooths
    table = _chi2_table([key.name for key in smooths], [_smooth_test(model, key) for key in smooths])
    table.insert(0, "edf", [model.edf[key.columns].sum() for key in smooths])
    return table


def term_tests(model: FittedModel) -> pd.DataFrame:
    """Test each term in its equation and, as ``all:term``, in all equations that have it."""
    spec, names, tests, shared = model.spec, [], [], defaultdict(list)
    smooths = {(key.equation.number, key.smooth.name): key for key in spec.smooths}
    for equation in (e for e in spec.equations if not e.parameter.in_curve):
        for term, in_design in equation.design.terms.items():
            columns = np.arange(len(spec.names))[equation.among_all(in_design)]
            if not columns.size or spec.keys[columns[0]].kind is Kind.INTERCEPT:
                continue
            names.append(equation.name_of(term))
            if smooth := smooths.get((equation.number, term)):
                tests.append(_smooth_test(model, smooth))
            elif isinstance(equation.design, WideDesign) and term == equation.design.wide.code:
                tests.append(_levels_test(model, equation, equation.design))
            else:
                tests.append(model.delta.wald(_named(model, columns)))
                shared[term].append(columns)
    for term, parts in shared.items():
        if len(parts) > 1:
            names.append(f"{everywhere(spec)}:{term}")
            tests.append(model.delta.wald(_named(model, np.concatenate(parts))))
    return _chi2_table(names, tests)


def everywhere(spec: Specification) -> str:
    """Return the label of a term's test over all the equations that have it."""
    return distinct("all", [equation.label for equation in spec.equations], "all equations")


def same_responses(first: FittedModel, second: FittedModel) -> None:
    """Raise unless two models have the same responses, in any order, on the same rows and weights."""
    one, two = first.spec, second.spec
    if set(one.responses) != set(two.responses):
        raise InputError(f"The models have different responses: {one.responses} and {two.responses}.")
    theirs = {outcome.name: outcome.values for outcome in two.sample.outcomes}
    pairs = [(outcome.values, theirs[outcome.name]) for outcome in one.sample.outcomes]
    if not all(np.array_equal(a, b, True) for a, b in [*pairs, (one.weights.per_row, two.weights.per_row)]):
        raise InputError(
            f"The models have different rows or weights ({one.nobs} and {two.nobs} rows). "
            "Drop the rows that either lacks, and fit both again."
        )


def margin_scale(component: MarginComponent) -> Hashable:
    """Return what must agree for two margins' log-likelihoods of one response to be on one scale."""
    margin = component.margin
    loss = None if component.assumes_distribution else (component.is_likelihood, margin.q)
    return margin.support.discrete, margin.is_continuous, loss


def likelihood_scale(spec: Specification) -> dict[str, Hashable]:
    """Return the `margin_scale` of each response."""
    return dict(zip(spec.responses, map(margin_scale, spec.likelihood.margins)))


def _shared_units(first: Specification, second: Specification) -> np.ndarray | None:
    """Return what is independent in both of two models, for each row, unless the rows themselves are."""
    panels = [spec.panel for spec in (first, second) if spec.panel is not None]
    if not panels:
        return None
    if first.pairing != second.pairing:
        raise UnsupportedError(
            "The two likelihoods are not on one scale: they sum over different pairs of rows."
        )
    if not panels[0].matches(panels[-1]):
        raise InputError("The two models group their rows differently. Give both the same within= and time=.")
    return panels[0].units


def _advantages(first: FittedModel, second: FittedModel) -> tuple[np.ndarray, np.ndarray]:
    """Return how much better the first model fits each row or group, less the AIC's charge, and weights."""
    same_responses(first, second)
    if likelihood_scale(first.spec) != likelihood_scale(second.spec):
        raise UnsupportedError("One model gives a response a density and the other a probability or a rank.")
    if not (first.spec.weights.is_likelihood and (first.describes_its_rows or second.describes_its_rows)):
        raise UnsupportedError("This test assumes independent rows, without sampling weights or clusters.")
    gaps = first.row_logliks() - second.row_logliks()
    if np.ptp(gaps) < 1e-8:
        raise InputError("The two models give every row the same likelihood.")
    weights = first.spec.weights.per_row
    if (units := _shared_units(first.spec, second.spec)) is not None:
        gaps = np.bincount(units, gaps)
        weights = np.ones(len(gaps))
    return gaps - (first.complexity - second.complexity) / weights.sum(), weights


def _verdict(favours_first: bool, law: str) -> str:
    return f"{law}; leans to the {'first' if favours_first else 'second'} model"


def vuong_test(first: FittedModel, second: FittedModel) -> TestResult:
    """Test whether two models are equally close to the truth, by the mean difference in log-likelihood."""
    gaps, weights = _advantages(first, second)
    mean = np.average(gaps, weights=weights)
    z = float(mean * np.sqrt(weights.sum() / np.average((gaps - mean) ** 2, weights=weights)))
    return TestResult("Vuong test", z, float(2 * special.ndtr(-abs(z))), np.nan, _verdict(z > 0, "normal"))


def clarke_test(first: FittedModel, second: FittedModel) -> TestResult:
    """Test whether each of two models fits the better on half of the rows."""
    gaps, weights = _advantages(first, second)
    wins, count = round(weights[gaps > 0].sum()), round(weights.sum())
    # The binomial's tail, as a beta's: SciPy's own takes counts of only 32 bits.
    fewer = float(min(wins, count - wins))
    pvalue = min(1.0, 2 * float(special.betainc(count - fewer, fewer + 1, 0.5)))
    law = f"binomial, of {count} {'rows' if len(gaps) == first.spec.nobs else 'groups of rows'}"
    return TestResult("Clarke test", float(wins), pvalue, np.nan, _verdict(2 * wins > count, law))
