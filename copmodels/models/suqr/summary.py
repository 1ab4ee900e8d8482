"""The summary of a Bayesian quantile regression."""

from collections.abc import Sequence
from dataclasses import replace

from copmodels.fitted.identification import identification_notes
from copmodels.models.suqr.checks import coverage_table
from copmodels.models.suqr.posterior import Posterior
from copmodels.reporting.comparison import ModelColumn, described
from copmodels.reporting.document import Summary, Table
from copmodels.reporting.document.blocks import Block, Code, Facts, Notice, Paragraph
from copmodels.reporting.summaries import (
    Rename,
    coefficient_table,
    interval_headers,
    row_facts,
    rows_assumed,
    vine_notes,
)
from copmodels.reporting.wording import only_if

HEADERS = {"estimate": "Post. mean", "se": "Post. SD", "rhat": "R-hat", "ess_bulk": "Bulk ESS"}


def sampler_facts(posterior: Posterior) -> dict[str, object]:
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
    if posterior.kind == "joint":
        method = "The joint posterior is right only if the errors are asymmetric Laplace."
    else:
        method = "Each equation's draws are rescaled to the spread that its estimate has over samples."
        method += only_if(
            posterior.spec.likelihood.is_joined, " The copula is drawn from the ranks of the residuals."
        )
        method += " DIC and WAIC compare only with those of calibrated fits at the same levels."
    method += f" {rows_assumed(posterior.covariance)}"
    stated = "weak, and scales with the data" if posterior.prior.name == "default" else repr(posterior.prior)
    sampling = f"The prior is {stated}. The draws are by {posterior.run.method}."
    return [*identification_notes(posterior.spec), *vine_notes(posterior.spec), method, sampling]


def natural_tables(posterior: Posterior, alpha: float, rename: Rename = str) -> list[Block]:
    """Return the table of the natural draws that are not coefficients, if there are any."""
    if not posterior.natural.rescaled:
        return []
    frame = posterior.natural_frame(alpha).loc[posterior.natural.rescaled].rename(index=rename)
    notes = ["Dependence is averaged over the rows."] if posterior.spec.likelihood.dependence.varies else []
    title, headers = "Scales and dependence, on the natural scale", HEADERS | interval_headers(alpha)
    return [Table(frame, title, notes, name="natural", headers=headers)]


def share_table(posterior: Posterior) -> Table:
    """Return the table of the share of rows under each fitted quantile."""
    return Table(
        coverage_table(posterior).rename_axis(None),
        "Share of rows under the fitted quantile",
        ["The range holds the share under the true quantile in 95% of samples."],
        name="coverage",
        headers={"share": "Share"} | interval_headers(0.05),
    )


def posterior_coefficients(
    posterior: Posterior, alpha: float, rows: Sequence[tuple[str, str]] | None = None
) -> Table:
    """Return the table of the coefficients, with each one's diagnostics."""
    frame = posterior.estimates.frame(alpha).drop(columns=["statistic", "pvalue"])
    frame = frame.assign(rhat=posterior.run.rhat, ess_bulk=posterior.run.ess.round())
    note = f"Posterior means, with equal-tailed {100 * (1 - alpha):.4g}% credible intervals."
    return replace(
        coefficient_table(posterior.spec, frame, alpha, [note], rows, HEADERS),
        formats={"ess_bulk": "integer"},
    )


def posterior_summary(posterior: Posterior, alpha: float, title: str | None) -> Summary:
    """Return the summary of a posterior."""
    spec, criteria = posterior.spec, posterior.deviance_criteria
    facts = {"Copula": spec.copula.name, "Posterior": posterior.kind, "Prior": posterior.prior.name}
    scores = {"DIC": criteria["dic"], "Effective parameters": criteria["p_dic"], "WAIC": criteria["waic"]}
    blocks: list[Block] = [
        *map(Notice, posterior.warnings),
        Code(spec.formula.text),
        Facts({**facts, **row_facts(spec), **scores, **sampler_facts(posterior)}),
        posterior_coefficients(posterior, alpha),
        *natural_tables(posterior, alpha),
        share_table(posterior),
        *map(Paragraph, posterior_notes(posterior)),
    ]
    return Summary(title or "Bayesian seemingly unrelated quantile regression", blocks)


def posterior_column(posterior: Posterior) -> ModelColumn:
    """Return the column of a posterior in a comparison."""
    description = described(posterior, "SUQR", f"{posterior.kind} posterior", "posterior SD")
    criteria = {"DIC": posterior.deviance_criteria["dic"], "WAIC": posterior.deviance_criteria["waic"]}
    return ModelColumn(posterior, description, criteria, scale=posterior.kind)
