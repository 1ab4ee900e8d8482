"""What a reader needs to know of a copula over the rows of groups."""

from copmodels.engine.covariance import Clustered
from copmodels.engine.groups.structures import Autoregression
from copmodels.fitted.fit import Fit
from copmodels.fitted.wrong_copula import PLAIN, is_moved, size_dependence
from copmodels.reporting.wording import joined, only_if

# With fewer groups than this, errors that rest on their number are rough.
FEW_GROUPS = 10
PAIRWISE = (
    "The fit is by pairwise likelihood, since {}. Errors are sandwiches, and the criteria compare only "
    "between pairwise fits{}."
)


def group_notes(fit: Fit) -> list[str]:
    """Return sentences on what the copula joins, how it was fitted, and what the errors assume."""
    spec, grouping, structure = fit.spec, fit.spec.grouping, fit.spec.within
    if grouping is None or structure is None or not spec.likelihood.is_joined:
        return []
    subject = "the series" if grouping.panel.is_series else f"each {grouping.name}"
    notes = [f"The copula joins the rows of {subject}."]
    if isinstance(structure, Autoregression) and grouping.timeline is not None:
        notes[0] += (
            f" theta is the correlation of rows that are {grouping.timeline.step_text} of "
            f"{grouping.columns['time']} apart, and k times as far apart it is theta to the power k."
        )
    if spec.is_pairwise:
        why = "some rows are discrete or censored" if fit.has_intervals else "a group is large"
        notes.append(PAIRWISE.format(why, only_if(spec.pairing == "neighbours", " of an AR(1)")))
    if not (fit.equations.is_maximum or spec.likelihood.ranked):
        notes.append(
            "In two stages the margin's estimates do not rest on the copula. The default turns to them where "
            "those of the full likelihood plainly differ, which speaks against the copula or the margin."
        )
    if fit.equations.is_maximum and fit.converged and is_moved(fit, grouping.panel.units):
        notes.append(
            "These coefficients plainly differ from those of the margin alone, as they do where a "
            "covariate's slope within groups is not its slope between them. They then lean to the first, and "
            "predict poorly. Add each group's mean of such covariates or, for the population's slopes, use "
            "estimator='ifm'."
        )
    if (spec.is_pairwise or not fit.equations.is_maximum) and size_dependence(fit, grouping.panel) > PLAIN:
        notes.append(
            "The sizes of the groups go with their responses, as when those decide who drops out. That can "
            "bias a pairwise or two-stage fit."
        )
    if fit.covariance.assumes_model:
        notes.append("The errors hold only if the copula is right. The default ones allow for a wrong one.")
    elif isinstance(fit.covariance, Clustered) and len(grouping.labels) < FEW_GROUPS:
        few = f"The errors rest on only {len(grouping.labels)} groups, so the intervals are wide."
        notes.append(
            joined(few, only_if(structure.is_serial, "For long series, cov_type='HAC' uses their length."))
        )
    return notes
