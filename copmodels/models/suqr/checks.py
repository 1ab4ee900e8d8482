"""Tables of a posterior's draws, and what to tell a user who should not trust them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from copmodels.arguments import checked_level
from copmodels.engine.mcmc.convergence import diagnose
from copmodels.fitted.notices import rotation_hint
from copmodels.models.suqr.posterior import Posterior
from copmodels.numerics.branches import quiet
from copmodels.predict.dependence import distinct_pairs, measures
from copmodels.predict.scenario import Law

# Rows, evenly spaced, over which a Kendall's tau that varies is averaged in each draw.
AVERAGED_ROWS = 200
# The chance that a correct model is blamed for the share of rows under any of its lines.
FALSE_ALARM = 0.002


@quiet
def draws_table(draws: np.ndarray, index: Sequence[Any] | pd.Index, alpha: float) -> pd.DataFrame:
    """Return the mean, standard deviation and equal-tailed interval of each column of `draws`."""
    tail = checked_level(alpha, "alpha") / 2
    lower, upper = np.quantile(draws, [tail, 1 - tail], axis=0)
    columns = {
        "estimate": draws.mean(axis=0),
        "se": draws.std(axis=0, ddof=1),
        "lower": lower,
        "upper": upper,
    }
    return pd.DataFrame(columns, index)


@quiet
def natural_draws(posterior: Posterior) -> dict[str, np.ndarray]:
    """Return draws of each constant sigma and copula parameter on its own scale, and of Kendall's tau.

    Coefficients of anything else are as they were. A correlation matrix gives ordinary correlations.
    """
    spec, flat = posterior.spec, posterior.flat
    found: dict[str, np.ndarray] = {}
    for equation, columns in zip(spec.equations, spec.likelihood.columns):
        if equation.label in spec.responses or not equation.design.is_constant:
            found |= dict(zip(spec.names[columns], flat[:, columns].T))
        elif equation.design.names and not (equation.response is None and "(" in equation.label):
            found[equation.label] = equation.parameter.from_predictor(flat[:, columns.start])
    if not spec.copula.parameters:
        return found
    law, taus = Law(posterior.fit), {}
    rows = slice(None, None, -(-law.size // AVERAGED_ROWS))
    for name, pair in distinct_pairs(spec).items():
        own, suffix = measures(law, pair), f"({name.replace(', ', ',')})" if name else ""
        # Theta and tau involve the same predictors.
        etas = own["tau"].reduce(law.etas(own["tau"].numbers, flat, rows))
        taus["tau" + suffix] = np.mean(own["tau"].function(rows, etas), axis=1)
        if name:
            found["rho" + suffix] = np.mean(own["theta"].function(rows, etas), axis=1)
    return found | taus


def diagnostics_table(posterior: Posterior) -> pd.DataFrame:
    """Return each coefficient's R-hat, bulk and tail effective sample sizes, and the error of its mean."""
    run = posterior.run
    columns = {
        "rhat": run.rhat,
        "ess_bulk": run.ess,
        "ess_tail": diagnose("ess", run.draws, method="tail", prob=(0.05, 0.95)),
        "mcse": diagnose("mcse", run.draws),
    }
    return pd.DataFrame(columns, posterior.spec.names)


def coverage_table(posterior: Posterior) -> pd.DataFrame:
    """Return the share of rows under each fitted quantile, with the range and p-value of a binomial share."""
    spec, coefs, n = posterior.spec, posterior.fit.estimate.coefs, posterior.spec.data.nobs
    q = np.array([margin.q for margin in spec.margins])
    under = np.array(
        [
            np.sum(y.values < spec.likelihood.parameters(j, coefs)[0])
            for j, y in enumerate(spec.data.responses)
        ]
    )
    tails = np.minimum(stats.binom.cdf(under, n, q), stats.binom.sf(under - 1, n, q))
    lower, upper = stats.binom.ppf([[0.025], [0.975]], n, q) / n
    columns = {
        "q": q,
        "share": under / n,
        "lower": lower,
        "upper": upper,
        "pvalue": np.minimum(2 * tails, 1.0),
    }
    return pd.DataFrame(columns, pd.Index(spec.responses, name="response"))


def _unconverged(posterior: Posterior) -> str:
    run, standard, names = posterior.run, posterior.standard, posterior.spec.names
    worst, least = int(np.argmax(run.rhat)), int(np.argmin(run.ess))
    remedy = "Raise draws, or simplify the model."
    if run.rhat[worst] > 1.1 and run.draws.shape[1] >= 200:
        remedy = "The chains disagree, so the posterior may have several modes: see plot_trace()."
        remedy += " Try posterior='calibrated'." * (posterior.kind == "joint")
    return (
        f"The sampler did not converge in {run.draws.shape[1]} draws of {len(run.draws)} chains: the largest "
        f"R-hat is {run.rhat[worst]:.3f} ({names[worst]}), and the least bulk ESS is {run.ess[least]:.0f} "
        f"({names[least]}). They should be under {standard.rhat} and over {standard.ess:.0f}. {remedy}"
    )


def _missed_quantiles(posterior: Posterior) -> list[str]:
    table = coverage_table(posterior)
    missed = table[table["pvalue"] < FALSE_ALARM / len(table)]
    if missed.empty:
        return []
    shares = ", ".join(f"{row.share:.1%} for {row.Index} (q = {row.q:g})" for row in missed.itertuples())
    cause = "The prior may be too strong for the data's units, or the response may have many ties."
    if posterior.kind == "joint" and posterior.spec.copula.parameters:
        cause = (
            "The joint posterior is biased unless the errors are asymmetric Laplace. Use "
            "posterior='calibrated', and check that the prior suits the data's units."
        )
    return [
        f"The share of rows under the fitted quantile is further from q than chance allows: {shares}. {cause}"
    ]


def _wrong_sign(posterior: Posterior) -> list[str]:
    spec = posterior.spec
    if not spec.copula.independence_on_boundary or bool(spec.copula.edges):
        return []
    return [hint.strip()] if (hint := rotation_hint(posterior.fit)) else []


def posterior_notices(posterior: Posterior) -> list[str]:
    """Return the warnings that head a summary or a report."""
    unconverged = [] if posterior.converged else [_unconverged(posterior)]
    return unconverged + _missed_quantiles(posterior) + _wrong_sign(posterior)
