"""Noticing where a wrong copula has moved a margin's location, so that the default can turn to two stages.

Fitted alone, a margin is right whatever joins its rows. So the two estimates differ by more than chance only
if the model is wrong (Hausman 1978).
"""

from dataclasses import replace

import numpy as np
from scipy import special

from copmodels.copulas import Gaussian
from copmodels.engine.components import rough_score
from copmodels.engine.estimators import TWO_STAGES
from copmodels.engine.groups.panel import Panel
from copmodels.engine.matrices import positive_inverse, pseudo_power, whitening
from copmodels.engine.weights import group_totals
from copmodels.fitted.fit import Fit
from copmodels.fitted.fragile import is_least_squares
from copmodels.numerics.branches import quiet

# The estimates plainly differ beyond this chance, and it matters if that is by so many standard errors.
BY_CHANCE, HARMFUL = 1e-3, 0.5
# The standard errors from which the sizes of groups may go with their responses, and from which they do.
SUSPECT, PLAIN = 2.0, 3.3


@quiet
def size_dependence(fit: Fit, panel: Panel) -> float:
    """Return by how many errors the sizes of groups go with their responses, as under dropping out."""
    scores = rough_score(fit.at.spans[0])[0]
    means, sizes = np.bincount(panel.groups, scores) / panel.sizes, panel.sizes - panel.sizes.mean()
    products = (means - means.mean()) * sizes
    return float(np.nan_to_num(abs(products.sum()) / np.linalg.norm(products)))


def is_moved(fit: Fit, units: np.ndarray) -> bool:
    """Tell whether a step towards the margin's own estimate moves its location plainly, and far."""
    spec, (margin,) = fit.spec, fit.spec.likelihood.margins
    own, line = margin.block, margin.block if margin.margin.ordered else margin.columns[0]
    objective, penalty = margin.objective(spec.data), fit.equations.penalty[own, own]
    _, gradient, hessian = objective(fit.at.coefs[:, own])
    inverse = positive_inverse(penalty - hessian[0])[:, line]
    white = whitening(fit.cov[line, line])
    step = (gradient[0] - penalty @ fit.coefs[own]) @ inverse @ white
    if not np.linalg.norm(step) > HARMFUL:
        return False
    gaps = objective.scores(fit.coefs[own]) @ inverse - fit.equations.pulls()[:, line]
    gaps = group_totals(gaps * spec.weights.per_row[:, None], units) @ white
    # Gaps that are not centred keep the test cautious where groups are few.
    statistic = step @ pseudo_power(gaps.T @ gaps, -1.0) @ step
    return bool(special.chdtrc(len(step), statistic) < BY_CHANCE)


def with_safe_estimator(fit: Fit) -> Fit:
    """Return the fit, or that of two stages if the copula over its groups has plainly biased the margin."""
    spec = fit.spec
    if spec.panel is None or not (spec.likelihood.is_joined and fit.equations.is_maximum and fit.converged):
        return fit
    # Generalised least squares is right under any correlations.
    is_linear = is_least_squares(fit, spec.locations[0]) and not fit.has_intervals
    if (is_linear and isinstance(spec.copula.core, Gaussian)) or fit.covariance.assumes_model:
        return fit
    # Where the responses decide who drops out, it is the margin alone that is biased.
    if size_dependence(fit, spec.panel) > SUSPECT or not is_moved(fit, spec.panel.units):
        return fit
    return Fit.of(spec, replace(fit.settings, estimator=TWO_STAGES))
