"""Goodness of fit of the margins and the copula, by a bootstrap that refits both."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from copmodels.arguments import generator
from copmodels.engine.newton import Status
from copmodels.engine.stages import Fitter
from copmodels.errors import UnsupportedError
from copmodels.fitted.fit import Fit
from copmodels.numerics.branches import quiet
from copmodels.numerics.quadrature import blockwise
from copmodels.numerics.ranks import dominance_counts
from copmodels.numerics.span import Span
from copmodels.numerics.special import softplus
from copmodels.predict.simulation import rounding_step, simulated
from copmodels.repetition import Repetition


def randomised(spans: Sequence[Span], rng: np.random.Generator) -> list[np.ndarray]:
    """Return each row's probability as log-odds, drawn uniformly from its span where that is an interval."""
    return [s.upper if s.exact is True else s.at(rng.logistic(size=np.shape(s.limits()[0]))) for s in spans]


def tested_pairs(dim: int) -> list[tuple[int, int]]:
    """Return every pair of responses; or beyond five responses, each with the next."""
    return list(combinations(range(dim), 2)) if dim <= 5 else [(j, j + 1) for j in range(dim - 1)]


def _margin_statistics(x: np.ndarray) -> list[np.ndarray]:
    """Return the Kolmogorov-Smirnov, Anderson-Darling and Cramér-von Mises distances from uniform."""
    x, n = np.sort(x, axis=1), x.shape[1]
    centres = (np.arange(n) + 0.5) / n
    gap = special.expit(x) - centres
    anderson = 2 * (softplus(x) - centres * x).sum(axis=1) - n
    return [np.abs(gap).max(axis=1) + 0.5 / n, anderson, (gap**2).sum(axis=1) + 1 / (12 * n)]


def copula_agreement(
    copula: Any, params: Sequence[Any], u: np.ndarray, v: np.ndarray
) -> tuple[np.ndarray, ...]:
    """Return the empirical and the fitted copula at each row, and the empirical copula after Rosenblatt.

    Rosenblatt's transform makes the two responses independent under the model. Where the parameters vary
    by row, the first two results are after that transform too.
    """
    u, v = np.broadcast_arrays(np.clip(u, -700, 700), np.clip(v, -700, 700))
    rest = blockwise(lambda u, v, *p: copula.conditional([u, v], *p), u, v, *params)
    transformed = dominance_counts(u, rest) / u.shape[1]
    if any(np.shape(p)[-1:] == u.shape[1:] for p in params):
        return transformed, special.expit(u) * special.expit(rest), transformed
    fitted = blockwise(lambda u, v, *p: copula.distribution([u, v], *p), u, v, *params)
    return dominance_counts(u, v) / u.shape[1], np.clip(fitted, 0, 1), transformed


def _copula_statistics(copula: Any, params: Sequence[Any], u: np.ndarray, v: np.ndarray) -> np.ndarray:
    empirical, fitted, transformed = copula_agreement(copula, params, u, v)
    n, squares = empirical.shape[1], (empirical - fitted) ** 2
    levels = np.sort(transformed, axis=1)
    kendall = ((levels - levels * np.log(levels) - (np.arange(n) + 0.5) / n) ** 2).sum(axis=1)
    return np.array([squares.sum(axis=1), (squares / (fitted * (1 - fitted) + 1 / n)).sum(axis=1), kendall])


@quiet
def _statistics(fitter: Fitter, rng: np.random.Generator) -> np.ndarray:
    likelihood, x = fitter.likelihood, randomised(fitter.spans, rng)
    columns = [
        s for margin, own in zip(likelihood.margins, x) if not margin.ranked for s in _margin_statistics(own)
    ]
    if len(x) > 1:
        params = likelihood.parameters(-1, fitter.estimate.coefs)
        pairs = tested_pairs(len(x))
        columns += list(
            np.mean(
                [_copula_statistics(*likelihood.copula.among(p, *params), x[p[0]], x[p[1]]) for p in pairs],
                axis=0,
            )
        )
    return np.column_stack(columns)


def goodness_of_fit(fit: Fit, repetition: Repetition) -> pd.DataFrame:
    """Return a row for each test, with its statistic and bootstrap p-value. Notes are in ``attrs``."""
    if fit.spec.sampled or fit.choice.kind in ("cluster", "HAC"):
        raise UnsupportedError(
            "The goodness-of-fit tests simulate independent rows of equal weight, which do not resemble "
            "clustered, serial or weighted samples. Look at plot_residuals() and plot_copula() instead."
        )
    fit = fit.unweighted
    spec, rng = fit.spec, generator(repetition.rng)
    own = [name for name, margin in zip(spec.responses, spec.margins) if not margin.ranked]
    names = [f"{test}({name})" for name in own for test in ("ks", "ad", "cvm")] + ["cvm", "ad", "kendall"] * (
        len(spec.responses) > 1
    )
    if not names:
        raise UnsupportedError(
            f"A single {spec.margins[0].name} margin assumes no distribution, so there is none to test."
        )
    observed, pvalues, notes = _statistics(fit.fitter, rng)[0], np.full(len(names), np.nan), []

    def task(rng: np.random.Generator, count: int) -> np.ndarray:
        fitters = [fit.refit(*batch) for batch in simulated(fit, rng, count, rounded=True)]
        return np.vstack(
            [np.column_stack([fitter.run().status, _statistics(fitter, rng)]) for fitter in fitters]
        )

    failed = boundary = 0
    if repetition.reps:
        table = Repetition(repetition.reps, rng, repetition.n_jobs, repetition.progress).run(
            task, spec.footprint, "Goodness of fit"
        )
        lost = table[:, :1] > Status.BOUNDARY
        failed, boundary = int(lost.sum()), int(np.sum(table[:, 0] == Status.BOUNDARY))
        pvalues = (1 + np.sum(lost | ~(table[:, 1:] < observed), axis=0)) / (1 + len(table))
        notes.append(
            f"P-values are from {len(table)} refitted parametric replicates; {boundary} ended "
            f"on a boundary, and {failed} did not converge and count as exceedances."
        )
        for name, margin, y in zip(spec.responses, spec.margins, spec.data.responses):
            if step := rounding_step(margin, y):
                notes.append(f"{name} is rounded to {step:g}, so its simulated values were rounded alike.")
    if any(span.exact is not True for span in fit.fitter.spans):
        notes.append("Discrete and censored rows are randomised, so the statistics vary with rng.")
    if len(spec.responses) > 2:
        notes.append(
            f"The copula's statistics are means over {len(tested_pairs(len(spec.responses)))} pairs."
        )
    frame = pd.DataFrame({"statistic": observed, "pvalue": pvalues}, pd.Index(names, name="test"))
    frame.attrs = {"notes": notes, "n_failed": failed, "n_boundary": boundary}
    return frame
