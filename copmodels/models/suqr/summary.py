"""The summary of a Bayesian quantile regression."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from copmodels.models.suqr.checks import coverage_table
from copmodels.models.suqr.posterior import Posterior
from copmodels.reporting.document import Summary, Table
from copmodels.reporting.document.blocks import Block, Code, Facts, Notice, Paragraph
from copmodels.reporting.summaries import coefficient_table, interval_headers, row_facts

HEADERS = {"estimate": "Post. mean", "se": "Post. SD", "rhat": "R-hat", "ess_bulk": "Bulk ESS"}


def sampler_facts(posterior: Posterior) -> dict[str, Any]:
    """Return the size of the run, and its worst diagnostics."""
    run = posterior.run
    return {
        "Chains": len(run.draws),
        "Draws per chain": run.draws.shape[1],
        "Largest R-hat": float(run.rhat.max()),
        "Least bulk ESS": f"{run.ess.min():,.0f}",
        "Converged": posterior.converged,
    }


def posterior_notes(posterior: Posterior) -> list[str]:
    """Return what a reader needs to know of the posterior, the prior and the sampler."""
    dependent = bool(posterior.spec.copula.parameters)
    if posterior.kind == "joint":
        method = "The joint posterior is right only if the errors are asymmetric Laplace."
    else:
        method = (
            "Each equation's draws are rescaled so that intervals cover whatever the errors' distribution."
        )
        method += " The copula is drawn from the ranks of the residuals." * dependent
        method += " DIC and WAIC compare only with those of calibrated fits at the same levels."
    stated = "weak, and scales with the data" if posterior.prior.name == "default" else repr(posterior.prior)
    return [method, f"The prior is {stated}. The draws are by {posterior.run.method}."]


def natural_table(posterior: Posterior, natural: pd.DataFrame, alpha: float) -> list[Block]:
    """Return those rows of a results' ``natural_frame`` that are not coefficients, if there are any."""
    spec = posterior.spec
    shown = natural[~natural.index.isin(spec.names)]
    varies = not all(e.design.is_constant for e in spec.equations if e.response is None)
    notes = ["Dependence is averaged over the rows."] * varies
    headers = HEADERS | interval_headers(alpha)
    table = Table(
        shown, "Scales and dependence, on the natural scale", notes, name="natural", headers=headers
    )
    return [table] if len(shown) else []


def share_table(posterior: Posterior) -> Table:
    """Return the table of the share of rows under each fitted quantile."""
    return Table(
        coverage_table(posterior).rename_axis(None),
        "Share of rows under the fitted quantile",
        ["The range holds the share under the true quantile in 95% of samples."],
        name="coverage",
        headers={"share": "Share"} | interval_headers(0.05),
    )


def posterior_coefficients(posterior: Posterior, frame: pd.DataFrame, alpha: float) -> Table:
    """Return the table of a results' ``summary_frame``, with each coefficient's diagnostics."""
    shown = frame.drop(columns=["statistic", "pvalue"])
    shown = shown.assign(rhat=posterior.run.rhat, ess_bulk=posterior.run.ess.round())
    note = f"Posterior means, with equal-tailed {100 * (1 - alpha):.4g}% credible intervals."
    table = coefficient_table(posterior.spec, shown, alpha, [note], **HEADERS)
    return replace(table, formats={"ess_bulk": "integer"})


def posterior_summary(
    posterior: Posterior,
    frame: pd.DataFrame,
    natural: pd.DataFrame,
    criteria: Mapping[str, float],
    warnings: Sequence[str],
    alpha: float,
    title: str | None,
) -> Summary:
    """Return the summary of results whose ``summary_frame`` is `frame` and ``natural_frame`` is `natural`."""
    spec = posterior.spec
    facts = {"Copula": spec.copula.name, "Posterior": posterior.kind, "Prior": posterior.prior.name}
    scores = {"DIC": criteria["dic"], "Effective parameters": criteria["p_dic"], "WAIC": criteria["waic"]}
    blocks: list[Block] = [
        *map(Notice, warnings),
        Code(spec.formula.text),
        Facts(facts | row_facts(spec) | scores | sampler_facts(posterior)),
        posterior_coefficients(posterior, frame, alpha),
        *natural_table(posterior, natural, alpha),
        share_table(posterior),
        *map(Paragraph, posterior_notes(posterior)),
    ]
    return Summary(title or "Bayesian seemingly unrelated quantile regression", blocks)
