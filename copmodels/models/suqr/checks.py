"""Checks of a posterior, and what to tell a user who should not trust it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import stats

from copmodels.engine.mcmc.convergence import Run, diagnose
from copmodels.fitted.notices import rotation_hint

if TYPE_CHECKING:
    from copmodels.models.suqr.posterior import Posterior

# The chance that a correct model is blamed for the share of rows under any of its lines.
FALSE_ALARM = 0.002


def diagnostics_table(run: Run, names: Sequence[str]) -> pd.DataFrame:
    """Return each coefficient's R-hat, bulk and tail effective sample sizes, and the error of its mean."""
    columns = {
        "rhat": run.rhat,
        "ess_bulk": run.ess,
        "ess_tail": diagnose("ess", run.draws, method="tail", prob=(0.05, 0.95)),
        "mcse": diagnose("mcse", run.draws),
    }
    return pd.DataFrame(columns, names)


def coverage_table(posterior: Posterior) -> pd.DataFrame:
    """Return the share of rows under each fitted quantile, with the range and p-value of a binomial share."""
    spec, n = posterior.spec, posterior.spec.nobs
    q = np.array([margin.q for margin in spec.margins])
    under = np.array(
        [np.sum(c.residuals(spec.data, posterior.at.coefs) < 0) for c in spec.likelihood.margins]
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
        if posterior.kind == "joint":
            remedy += " Try posterior='calibrated'."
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
    if posterior.kind == "joint" and posterior.spec.likelihood.is_joined:
        cause = (
            "The joint posterior is biased unless the errors are asymmetric Laplace. Use "
            "posterior='calibrated', and check that the prior suits the data's units."
        )
    return [
        f"The share of rows under the fitted quantile is further from q than chance allows: {shares}. {cause}"
    ]


def _wrong_sign(posterior: Posterior) -> list[str]:
    spec = posterior.spec
    if not spec.copula.independence_on_boundary or spec.copula.edges:
        return []
    return [hint] if (hint := rotation_hint(posterior)) else []


def posterior_notices(posterior: Posterior) -> list[str]:
    """Return the warnings that head a summary or a report."""
    unconverged = [] if posterior.converged else [_unconverged(posterior)]
    return unconverged + _missed_quantiles(posterior) + _wrong_sign(posterior)
