"""Goodness of fit of the margins and the copula, by a bootstrap that refits both."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from copmodels.arguments import generator
from copmodels.copulas import Copula
from copmodels.copulas.base import Pair
from copmodels.engine.likelihood import Snapshot
from copmodels.errors import UnsupportedError
from copmodels.fitted.fit import Fit
from copmodels.fitted.keys import Keyed
from copmodels.fitted.specification import Specification
from copmodels.inference.couples import conditional_couples
from copmodels.inference.hypotheses import Tally, exceedance_pvalues, usable_refits
from copmodels.numerics.branches import quiet
from copmodels.numerics.quadrature import blockwise
from copmodels.numerics.ranks import dominance_counts
from copmodels.numerics.span import Span
from copmodels.numerics.special import softplus
from copmodels.predict.dependence import tested_pairs
from copmodels.predict.residuals import randomised
from copmodels.predict.scenario import Distribution
from copmodels.predict.selected import span_among_seen
from copmodels.predict.simulation import rounding_step, simulated
from copmodels.repetition import Repetition

MARGIN_TESTS, COPULA_TESTS = ("ks", "ad", "cvm"), ("cvm", "ad", "kendall")


class FitTest(NamedTuple):
    """One test of fit: of the margin of `response` or, if that is None, of the copula."""

    statistic: str
    response: str | None = None

    @property
    def label(self) -> str:
        return self.statistic if self.response is None else f"{self.statistic}({self.response})"


@dataclass(frozen=True, eq=False)
class Goodness(Keyed[FitTest]):
    """The statistic and p-value of each test of fit, how the replicates ended, and what to know of them."""

    tally: Tally
    notes: list[str]

    def with_attrs(self) -> pd.DataFrame:
        """Return the table with the notes and counts in its ``attrs``."""
        frame = self.frame.copy()
        frame.attrs = {"notes": self.notes, "n_failed": self.tally.failed, "n_boundary": self.tally.boundary}
        return frame


def _margin_statistics(x: np.ndarray) -> list[np.ndarray]:
    """Return the Kolmogorov-Smirnov, Anderson-Darling and Cramér-von Mises distances from uniform."""
    x, n = np.sort(x, axis=1), np.sum(~np.isnan(x), axis=1)
    centres = (np.arange(x.shape[1]) + 0.5) / n[:, None]
    gap = np.nan_to_num(special.expit(x) - centres)
    anderson = 2 * np.where(centres < 1, softplus(x) - centres * x, 0.0).sum(axis=1) - n
    return [np.abs(gap).max(axis=1) + 0.5 / n, anderson, (gap**2).sum(axis=1) + 1 / (12 * n)]


def _copulas(pair: Distribution[Copula], u: np.ndarray, v: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return the empirical and the fitted copula at each row, and the empirical copula after Rosenblatt.

    Rosenblatt's transform makes the two responses independent under the model. Where the parameters vary
    by row, the first two results are after that transform too.
    """
    copula, params = pair
    u, v = np.broadcast_arrays(np.clip(u, -700, 700), np.clip(v, -700, 700))
    rest = blockwise(lambda u, v, *p: copula.conditional([u, v], *p), u, v, *params)
    transformed = dominance_counts(u, rest) / u.shape[1]
    if any(np.shape(p)[-1:] == u.shape[1:] for p in params):
        return transformed, special.expit(u) * special.expit(rest), transformed
    fitted = blockwise(lambda u, v, *p: copula.distribution([u, v], *p), u, v, *params)
    return dominance_counts(u, v) / u.shape[1], np.clip(fitted, 0, 1), transformed


def _copula_statistics(pair: Distribution[Copula], u: np.ndarray, v: np.ndarray) -> np.ndarray:
    empirical, fitted, transformed = _copulas(pair, u, v)
    n, squares = empirical.shape[1], (empirical - fitted) ** 2
    levels = np.sort(transformed, axis=1)
    kendall = ((levels - levels * np.log(levels) - (np.arange(n) + 0.5) / n) ** 2).sum(axis=1)
    return np.array([squares.sum(axis=1), (squares / (fitted * (1 - fitted) + 1 / n)).sum(axis=1), kendall])


def _tested_pairs(spec: Specification) -> list[Pair]:
    if spec.within is None:
        return tested_pairs(spec.copula, len(spec.responses))
    return spec.within.checked_pairs


@quiet
def _statistics(spec: Specification, at: Snapshot, rng: np.random.Generator) -> np.ndarray:
    def draw() -> np.ndarray:
        return rng.logistic(size=(len(at.coefs), at.data.nobs))

    x = [
        randomised(span_among_seen(spec, at, j), rng) + 0.0 * y.values
        for j, y in enumerate(at.data.responses)
    ]
    columns = [
        s for c in at.likelihood.margins if c.assumes_distribution for s in _margin_statistics(x[c.position])
    ]
    if len(spec.members) > 1:
        spans = at.spans if at.data.has_gaps else list(map(Span.point, x))
        found = conditional_couples(spec, at, _tested_pairs(spec), spans)
        columns += list(np.mean([_copula_statistics(c.copula, *c.filled_in(draw)) for c in found], axis=0))
    return np.column_stack(columns)


def _tests(spec: Specification) -> list[FitTest]:
    testable = [spec.responses[c.position] for c in spec.likelihood.margins if c.assumes_distribution]
    tests = [FitTest(statistic, response) for response in testable for statistic in MARGIN_TESTS]
    if len(spec.members) > 1:
        tests += map(FitTest, COPULA_TESTS)
    if not tests:
        raise UnsupportedError(
            f"A single {spec.margins[0].name} margin assumes no distribution, so there is none to test."
        )
    return tests


def _pvalue(draws: np.ndarray, observed: float) -> float:
    """Return the p-value among the replicates that have a statistic, or NaN if most have none."""
    # The data had a fit, and so are compared with samples that have one.
    kept = draws[~np.isnan(draws)]
    return float(exceedance_pvalues(kept, observed)) if 2 * len(kept) >= len(draws) else np.nan


def _failure_notes(tests: Sequence[FitTest], draws: np.ndarray) -> list[str]:
    notes, lost = [], {test.response: int(np.isnan(column).sum()) for test, column in zip(tests, draws.T)}
    for response, count in lost.items():
        subject = "the copula" if response is None else f"the margin of {response}"
        if 2 * count > len(draws):
            notes.append(
                f"The tests of {subject} have no p-value, since {count} of their {len(draws)} replicates "
                "did not converge. Simplify the equation that fails."
            )
        elif count:
            notes.append(f"The tests of {subject} leave out {count} of them, which did not converge.")
    return notes


def _notes(fit: Fit, tally: Tally, failures: Sequence[str]) -> list[str]:
    spec, notes = fit.spec, []
    if tally.reps:
        source = f"P-values are from {tally.reps} refitted parametric replicates"
        notes += [
            f"{source}; {tally.boundary} ended on a boundary." if tally.boundary else f"{source}.",
            *failures,
        ]
        for name, margin, y in zip(spec.responses, spec.margins, spec.data.responses):
            if step := rounding_step(margin, y):
                notes.append(f"{name} is rounded to {step:g}, so its simulated values were rounded alike.")
    if fit.has_intervals:
        notes.append("Discrete and censored rows are randomised, so the statistics vary with rng.")
    if spec.data.has_gaps:
        notes.append(
            "A margin is tested on the rows that have it, given the responses that may decide which do."
        )
    if len(spec.members) > 2:
        notes.append(f"The copula's statistics are means over {len(_tested_pairs(spec))} pairs.")
    elif spec.panel is not None and spec.panel.sizes.max() > 2:
        notes.append("The copula's statistics are means over neighbouring rows and over rows two apart.")
    if spec.copula.is_layered:
        notes.append("Each pair is tested given the responses between, and refits keep the vine's structure.")
    return notes


def goodness_of_fit(fit: Fit, repetition: Repetition) -> Goodness:
    """Test each margin and the copula, by a parametric bootstrap if there are any replicates."""
    if not (fit.spec.weights.is_likelihood and fit.describes_its_rows):
        raise UnsupportedError(
            "The goodness-of-fit tests simulate independent rows of equal weight, which do not resemble "
            "clustered, serial or weighted samples. Look at plot_residuals() and plot_copula() instead."
        )
    fit, rng = fit.unweighted, generator(repetition.rng)
    tests = _tests(fit.spec)
    positions = [[*fit.spec.responses, None].index(test.response) for test in tests]
    observed, pvalues = _statistics(fit.spec, fit.at, rng)[0], np.full(len(tests), np.nan)
    tally, failures = Tally(), []

    def task(rng: np.random.Generator, count: int) -> np.ndarray:
        rows = []
        for fitter in [fit.refit(*batch) for batch in simulated(fit, rng, count, rounded=True)]:
            usable = usable_refits(fitter.estimate, fitter.likelihood)[:, positions]
            found = np.where(usable, _statistics(fit.spec, fitter.at, rng), np.nan)
            rows.append(np.column_stack([fitter.estimate.status, found]))
        return np.vstack(rows)

    if repetition.reps:
        table = replace(repetition, rng=rng).run(task, fit.spec.footprint, "Goodness of fit")
        tally, failures = Tally.of(table[:, 0]), _failure_notes(tests, table[:, 1:])
        pvalues = np.array(list(map(_pvalue, table[:, 1:].T, observed)))
    index = pd.Index([test.label for test in tests], name="test")
    frame = pd.DataFrame({"statistic": observed, "pvalue": pvalues}, index)
    return Goodness(frame, tests, tally, _notes(fit, tally, failures))
