"""The summary of a copula regression, and its column in a comparison."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from copmodels.copulas.archimedean import INDEPENDENCE
from copmodels.engine.pair_stages import PairStage
from copmodels.fitted.fit import Fit
from copmodels.fitted.identification import identification_notes
from copmodels.fitted.keys import Role
from copmodels.fitted.misfit import misfit_notes
from copmodels.fitted.profiles import profiled_coefficients
from copmodels.inference.hypotheses import smooth_tests
from copmodels.models.regression.group_notes import group_notes
from copmodels.models.regression.random_tables import effect_notes, variance_table
from copmodels.predict.dependence import average_dependence
from copmodels.reporting import summaries
from copmodels.reporting.comparison import ModelColumn, described
from copmodels.reporting.document import Summary, Table
from copmodels.reporting.document.blocks import Block, Code, Facts, Notice, Paragraph
from copmodels.reporting.wording import level_name, listed


def model_title(fit: Fit) -> str:
    """Name the kind of model."""
    return "Copula regression" if len(fit.spec.members) > 1 else "Regression"


def estimator_text(fit: Fit) -> str:
    """Name the estimator."""
    spec = fit.spec
    if isinstance(fit.equations.stages[-1], PairStage):
        return "margins, then tree by tree"
    if spec.random:
        return "restricted ML (REML)"
    if spec.likelihood.is_joined:
        return f"{fit.estimator.title}, pairwise" if spec.is_pairwise else fit.estimator.title
    if len(spec.responses) > 1:
        return "each margin alone"
    return "minimum loss" if spec.likelihood.ranked else "maximum likelihood"


def method_facts(fit: Fit) -> dict[str, object]:
    """Return the estimator and the covariance."""
    return {"Estimator": estimator_text(fit), "Covariance": fit.covariance.title}


def method_notes(fit: Fit) -> list[str]:
    """Return what a reader needs to know of an objective that is not a plain likelihood."""
    spec, notes = (
        fit.spec,
        identification_notes(fit.spec) + misfit_notes(fit) + summaries.vine_notes(fit.spec),
    )
    notes += effect_notes(fit) + group_notes(fit)
    if any(e.parameter.below == INDEPENDENCE for e in spec.dependence):
        notes.append(
            "Where a copula is independent only in a limit, as Clayton's and Gumbel's are, its intercept's "
            "p-value is no test of independence. lr_test() gives that."
        )
    if spec.is_pairwise and spec.panel is None:
        notes.append(
            "With three or more responses, some of them discrete or censored, the fit is by pairwise "
            "likelihood. Errors are sandwiches, and the criteria compare only between pairwise fits."
        )
    if spec.likelihood.ranked and spec.likelihood.is_joined:
        notes.append(
            "The copula is fitted to the ranks of the residuals, and its errors allow for the ranking."
        )
    if spec.has_missing_responses:
        notes.append(
            "Each row contributes the responses that it has. That assumes that their absence depends only on "
            "what the row does show (missing at random)."
        )
    for j, selection in spec.selections.items():
        if spec.formula.responses[j].regime is not None:
            switch = spec.coded[selection.by]
            value = np.unique(switch.observed.values[spec.sample.outcomes[j].seen])
            level = level_name(switch.decoded(value)[0])
            notes.append(f"{spec.responses[j]} is the outcome where {switch.name} is {level}.")
    for response, y in zip(spec.coded, spec.data.responses):
        if response.levels is not None and response.margin.ordered:
            notes.append(f"Levels of {response.name}: {' < '.join(map(level_name, response.levels))}.")
        elif response.levels is not None:
            notes.append(f"{response.name} is 1 for {level_name(response.levels[-1])}.")
        if y.lower is not None:
            notes.append(f"{response.name} is {response.outcome.where_seen().censoring()}.")
    if late := [spec.responses[j] for j in spec.data.delayed]:
        notes.append(f"Entry is delayed for {listed(late)}. The coefficients describe times from the origin.")
    for component in spec.likelihood.margins:
        if curve := [e.columns.start for e in spec.of_response(component.position) if e.parameter.in_curve]:
            notes.append(
                f"The spline of {spec.responses[component.position]} has {len(curve) + 1} knots, and uses "
                f"{fit.edf[curve].sum():.1f} degrees of freedom more than a straight line."
            )
    if any(equation.parameter.in_curve for equation in spec.equations):
        notes.append("Under a spline margin, a positive coefficient means higher values, or later events.")
    return notes


def smooth_table(tests: pd.DataFrame) -> Table:
    """Return the table of the smooths' tests."""
    note = (
        "The p-values, that a curve is zero, are approximate. Raise k where a curve uses nearly all k - 1 df."
    )
    return Table(tests, "Smooth terms", [note], name="smooths", headers={"statistic": "Chi-square"})


def coefficient_table(fit: Fit, alpha: float, rows: Sequence[tuple[str, str]] | None = None) -> Table:
    """Return the coefficients, with notes on where their tests and intervals come from."""
    frame, notes = (
        fit.estimates.frame(alpha),
        summaries.law_notes(fit.estimates.df[shown := fit.spec.listed]),
    )
    if (profiled := profiled_coefficients(fit)).any():
        # An estimate over its error would seem to contradict a p-value that is not based on it.
        frame.loc[profiled, "statistic"] = np.nan
        labels = dict.fromkeys(key.equation for key, is_so in zip(fit.keys, profiled) if is_so)
        notes.append(
            f"Where {listed(labels, 3)} {'has' if len(labels) == 1 else 'have'} no statistic, the p-value "
            "and the interval are those of the likelihood ratio. The error is only a rough guide there."
        )
    is_location = np.array([key.role is Role.LOCATION for key in fit.keys])
    notes += summaries.lopsided_notes(frame[shown & ~profiled & is_location])
    if frame["se"][shown].isna().any():
        notes.append("A dash for an error marks one that these data cannot give; the warning says why.")
    return summaries.coefficient_table(fit.spec, frame, alpha, notes, rows, summaries.statistic_header(fit))


def regression_summary(fit: Fit, alpha: float, title: str | None) -> Summary:
    """Return the summary of a copula regression."""
    spec = fit.spec
    facts: dict[str, object] = {}
    if len(spec.members) > 1:
        facts["Copula"] = summaries.copula_name(spec, spec.copula.name)
    facts |= method_facts(fit) | summaries.row_facts(spec) | {"Converged": fit.converged}
    blocks: list[Block] = [
        *map(Notice, fit.warnings),
        Code(spec.formula.text),
        Facts(facts | summaries.criteria_facts(fit)),
        coefficient_table(fit, alpha),
    ]
    if fit.converged and (ratios := summaries.time_ratio_table(fit, alpha)):
        blocks.append(ratios)
    if spec.random:
        blocks.append(variance_table(fit, alpha))
    if spec.smooths:
        blocks.append(smooth_table(smooth_tests(fit)))
    if spec.likelihood.is_joined:
        blocks.append(
            summaries.dependence_table(spec, average_dependence(fit, fit.uncertainty, alpha), alpha)
        )
    return Summary(title or model_title(fit), [*blocks, *map(Paragraph, method_notes(fit))])


def regression_column(fit: Fit) -> ModelColumn:
    """Return the column of a copula regression in a comparison."""
    return ModelColumn.of_maximum(
        fit, described(fit, "Regression", estimator_text(fit), fit.covariance.title)
    )
