"""What summaries and reports say of random effects, and of fixed ones for many levels."""

from copmodels.fitted.fit import Fit
from copmodels.fitted.incidental import biased_dispersions
from copmodels.inference.variances import at_zero, variance_components
from copmodels.reporting.document import Table
from copmodels.reporting.summaries import interval_headers
from copmodels.reporting.wording import joined, listed


def variance_table(fit: Fit, alpha: float) -> Table:
    """Return the table of the random effects' standard deviations and correlations."""
    levels = {key.block.grouping: key.block.count for key in fit.spec.random}
    notes = [
        f"On the link scale. Levels: {', '.join(f'{name} {count:,}' for name, count in levels.items())}."
    ]
    if fit.converged and (zeros := at_zero(fit)):
        notes.append(f"For {listed(zeros, 3)}, the groups differ no more than chance would make them.")
    frame = variance_components(fit, alpha)
    return Table(
        frame, "Random effects", [joined(*notes)], name="random_effects", headers=interval_headers(alpha)
    )


def effect_notes(fit: Fit) -> list[str]:
    """Return what a reader needs to know of a model's effects."""
    spec = fit.spec
    if not spec.random:
        return biased_dispersions(spec)
    notes = [
        "The random effects are normal, and taken to be unrelated to the covariates. The coefficients "
        "describe rows of the same group, and the log-likelihood has the effects integrated out."
    ]
    if spec.likelihood.is_joined:
        notes.append("The copula joins the responses given their random effects.")
    return notes
