"""What to tell a user about a fit that did not end at an interior maximum."""

import numpy as np

from copmodels.engine.newton import Status
from copmodels.engine.ranked import all_spans
from copmodels.engine.stages import normal_scores_correlation
from copmodels.fitted.fit import Fit
from copmodels.fitted.specification import Equation
from copmodels.numerics.branches import quiet


@quiet
def rotation_hint(fit: Fit) -> str:
    """Name the copulas that would serve, if the data lean the way that this one cannot."""
    spec = fit.spec
    matrix = normal_scores_correlation(all_spans(spec.likelihood, spec.data, fit.estimate.coefs), spec.data)[
        0
    ]
    lean = matrix[np.triu_indices(len(matrix), 1)].mean()
    reach = np.mean(spec.copula.kendall(*[p.from_predictor(np.zeros(1)) for p in spec.copula.parameters]))
    if lean * reach >= 0:
        return ""
    base = getattr(spec.copula, "base", spec.copula).name
    turns = ("90", "270") if lean < 0 else ("", "180")
    options = " or ".join(f"'{base}{turn}'" for turn in turns) if len(matrix) == 2 else "'gaussian' or 't'"
    sign = "negative" if lean < 0 else "positive"
    return f" The residual dependence is {sign}, which {spec.copula.name} cannot express: try {options}."


def _boundary(fit: Fit, equation: Equation, eta: np.ndarray) -> str:
    upper = eta.max() > -eta.min()
    limit = equation.parameter.above if upper else equation.parameter.below
    rows = "" if np.abs(eta).min() > 5 else " in some rows"
    hint = rotation_hint(fit) if equation.response is None and equation.parameter.ceiling < np.inf else ""
    margins = " The margins remain usable." if equation.response is None else ""
    return (
        f"{equation.label} is on the boundary{rows}: at its {'upper' if upper else 'lower'} bound, where "
        f"the model reaches {limit}. Its coefficients and their errors mean little.{hint}{margins}"
    )


def _runaway(fit: Fit, equation: Equation) -> str:
    start = f"The fit did not converge: {equation.label} ran away"
    if equation.response is not None:
        if fit.spec.margins[equation.response].is_continuous:
            return f"{start}, because some rows are fitted exactly. Remove terms, or merge rare levels."
        return (
            f"{start}, because its regressors predict some outcomes perfectly (perfect separation). Remove "
            "the term, or merge the levels in which the outcome never varies."
        )
    if fit.settings.estimator == "fml" and not fit.spec.is_recursive:
        return (
            f"{start}. The full likelihood grows without bound as the margins make some rows agree exactly "
            "while their dependence becomes perfect. Use estimator='ifm', or fewer terms."
        )
    return f"{start} towards perfect dependence. Check that the responses differ, or use fewer terms."


def notices(fit: Fit) -> list[str]:
    """Return the warnings that head a summary or a report."""
    likelihood, found = fit.spec.likelihood, []
    for equation, predictor, columns, flag in zip(
        fit.spec.equations, likelihood.predictors, likelihood.columns, fit.estimate.flags[0]
    ):
        if flag == Status.BOUNDARY:
            found.append(_boundary(fit, equation, predictor.at(fit.estimate.coefs[:, columns])))
        elif (
            flag == Status.RUNAWAY
            and (equation.parameter.below or equation.parameter.above)
            and equation.response is not None
        ):
            found.append(f"The fit did not converge: {equation.label} ran away. Give it fewer terms.")
        elif flag == Status.RUNAWAY:
            found.append(_runaway(fit, equation))
    if fit.status > Status.BOUNDARY and not any("did not converge" in notice for notice in found):
        cause = (
            "Raise maxiter, or simplify the model"
            if fit.estimate.iterations[0] >= fit.settings.maxiter
            and np.abs(fit.estimate.gradient).max() < 1e8
            else ("The likelihood may have no maximum: simplify the model, or try another family")
        )
        found.append(
            f"The fit did not converge: it stopped after {fit.estimate.iterations[0]} iterations, with a "
            f"gradient of {np.abs(fit.estimate.gradient).max():.2g}. {cause}."
        )
    return sorted(found, key=lambda notice: "did not converge" not in notice)
