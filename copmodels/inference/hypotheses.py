"""The outcome of a test; Wald tests by term; and tests between models that are not nested."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from copmodels.engine.newton import positive_inverse
from copmodels.engine.ranked import whole_objective
from copmodels.errors import InputError, UnsupportedError
from copmodels.fitted.fit import Fit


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


def _wald(fit: Fit, columns: np.ndarray) -> tuple[float, float]:
    estimate = fit.params[columns]
    return estimate @ positive_inverse(fit.cov[np.ix_(columns, columns)]) @ estimate, len(columns)


def smooth_tests(fit: Fit) -> pd.DataFrame:
    """Return each smooth's effective degrees of freedom, and the test of Wood (2013) that it is zero."""
    spec, rows = fit.spec, {}
    for equation, block in zip(spec.equations, spec.likelihood.columns):
        for smooth in equation.design.smooths:
            columns = np.arange(block.start, block.stop)[smooth.columns]
            # The test uses the directions that the penalty leaves free, measured on the fitted curve.
            rank = int(np.clip(np.ceil(fit.reference_df[columns].sum() - 0.05), 1, len(columns)))
            basis = equation.design.matrix[:, smooth.columns]
            root = np.linalg.cholesky(basis.T @ basis + 1e-9 * np.eye(len(columns))).T
            values, vectors = np.linalg.eigh(root @ fit.cov[np.ix_(columns, columns)] @ root.T)
            statistic = np.sum(
                (vectors[:, -rank:].T @ root @ fit.params[columns]) ** 2 / np.maximum(values[-rank:], 1e-200)
            )
            rows[f"{equation.label}:{smooth.name}"] = (
                fit.edf[columns].sum(),
                statistic,
                rank,
                special.chdtrc(rank, statistic),
            )
    return pd.DataFrame(list(rows.values()), list(rows), ["edf", "statistic", "df", "pvalue"])


def term_tests(fit: Fit) -> pd.DataFrame:
    """Test each term in its equation and, as ``all:term``, in all equations that have it."""
    spec, rows, shared = fit.spec, {}, defaultdict(list)
    smooths = smooth_tests(fit)
    for equation, block in zip(spec.equations, spec.likelihood.columns):
        for term, own in equation.design.terms.items():
            name, columns = f"{equation.label}:{term}", np.arange(block.start, block.stop)[own]
            if name in smooths.index:
                rows[name] = smooths.at[name, "statistic"], smooths.at[name, "df"]
            elif term != "Intercept" and columns.size:
                rows[name] = _wald(fit, columns)
                shared[term].append(columns)
    rows |= {
        f"all:{term}": _wald(fit, np.concatenate(parts)) for term, parts in shared.items() if len(parts) > 1
    }
    table = pd.DataFrame(list(rows.values()), list(rows), ["statistic", "df"], dtype=float).astype(
        {"df": int}
    )
    return table.assign(pvalue=special.chdtrc(table["df"], table["statistic"]))


def same_responses(first: Fit, second: Fit) -> list[int]:
    """Return where the second fit has each response of the first, or raise if their data differ."""
    one, two = first.spec, second.spec
    if set(one.responses) != set(two.responses):
        raise InputError(f"The models have different responses: {one.responses} and {two.responses}.")
    order = [two.responses.index(name) for name in one.responses]
    pairs = [(one.sample.outcomes[j].values, two.sample.outcomes[k].values) for j, k in enumerate(order)]
    if not all(
        np.array_equal(a, b) for a, b in [*pairs, (first.equations.weights, second.equations.weights)]
    ):
        raise InputError(
            f"The models have different rows or weights ({one.data.nobs} and {two.data.nobs} rows). "
            "Drop the rows that either lacks, and fit both again."
        )
    return order


def likelihood_kind(fit: Fit) -> tuple[Any, ...]:
    """Return what must agree for two log-likelihoods of the same data to be on one scale."""
    kinds = {
        name: (
            margin.support.discrete,
            margin.is_continuous,
            margin.is_likelihood,
            margin.ranked and margin.q,
        )
        for name, margin in zip(fit.spec.responses, fit.spec.margins)
    }
    return tuple(sorted(kinds.items()))


def row_loglik(fit: Fit) -> np.ndarray:
    """Return each row's log-likelihood."""
    likelihood, data, coefs = fit.spec.likelihood, fit.spec.data, fit.estimate.coefs
    return whole_objective(likelihood, data, coefs).rows(coefs)[0]


def _advantages(first: Fit, second: Fit) -> tuple[np.ndarray, np.ndarray]:
    """Return how much better the first model fits each row, less the AIC's charge, and the rows' weights."""
    same_responses(first, second)
    if likelihood_kind(first) != likelihood_kind(second):
        raise UnsupportedError("One model gives a response a density and the other a probability or a rank.")
    if first.spec.sampled or first.choice.kind in ("cluster", "HAC"):
        raise UnsupportedError("This test assumes independent rows, without sampling weights or clusters.")
    gaps = row_loglik(first) - row_loglik(second)
    if np.ptp(gaps) < 1e-8:
        raise InputError("The two models give every row the same likelihood.")
    return gaps - (first.complexity - second.complexity) / first.spec.count, first.equations.weights


def _verdict(favours_first: bool, law: str) -> str:
    return f"{law}; leans to the {'first' if favours_first else 'second'} model"


def vuong_test(first: Fit, second: Fit) -> TestResult:
    """Test whether two models are equally close to the truth, by the mean difference in log-likelihood."""
    gaps, weights = _advantages(first, second)
    mean = np.average(gaps, weights=weights)
    z = float(mean * np.sqrt(weights.sum() / np.average((gaps - mean) ** 2, weights=weights)))
    return TestResult("Vuong test", z, float(2 * special.ndtr(-abs(z))), np.nan, _verdict(z > 0, "normal"))


def clarke_test(first: Fit, second: Fit) -> TestResult:
    """Test whether each of two models fits the better on half of the rows."""
    gaps, weights = _advantages(first, second)
    wins, count = round(weights[gaps > 0].sum()), round(weights.sum())
    pvalue = min(1.0, 2 * float(special.bdtr(min(wins, count - wins), count, 0.5)))
    return TestResult(
        "Clarke test", float(wins), pvalue, np.nan, _verdict(2 * wins > count, f"binomial, of {count} rows")
    )
