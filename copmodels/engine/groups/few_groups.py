"""The bias that a location gives to spread and dependence, where few groups must tell all of them.

Fitting the location takes away a part of the differences between groups, which is what their rows share.
Restricted maximum likelihood puts that back under a normal margin; this is its first step under any (Cox
and Reid 1987).
"""

import numpy as np

from copmodels.engine.estimating import EstimatingEquations
from copmodels.engine.groups.likelihood import GroupLikelihood
from copmodels.engine.matrices import positive_root

# With this many groups, or this many rows times coefficients of the location, it is not worth its time.
ENOUGH_GROUPS, MOST_WORK = 50, 200_000
# The moves of the location over which its effect is found, in standard errors.
STEP = 0.1


def with_few_groups(equations: EstimatingEquations, cov: np.ndarray, shift: np.ndarray) -> np.ndarray:
    """Return what to add to an estimate to take out its bias: `shift`, unless a copula joins few groups."""
    at, likelihood = equations.at, equations.at.likelihood
    if not (isinstance(likelihood, GroupLikelihood) and likelihood.is_joined and equations.is_maximum):
        return shift
    margin = likelihood.margins[0]
    line = margin.block if margin.margin.ordered else margin.columns[0]
    if not (
        likelihood.dependence.has_quadratic_score(0)
        and len(likelihood.structure.panel.sizes) < ENOUGH_GROUPS
        and 0 < line.stop * at.data.nobs <= MOST_WORK
    ):
        return shift
    moves = np.zeros((line.stop, likelihood.size))
    moves[:, line] = STEP * positive_root(cov[line, line]).T
    points = at.coefs + np.vstack([moves, -moves, np.zeros(likelihood.size)])
    scores = likelihood.joint(at.data)(points, np.zeros(len(points), int), order=1).gradient
    rest, owed = slice(line.stop, None), (scores[:-1] - scores[-1]).sum(axis=0) / (2 * STEP**2)
    found = shift.copy()
    # Where a parameter is barely determined, as near a boundary, a first step can go anywhere.
    reach = np.sqrt(np.diag(cov)[rest])
    found[rest] = np.clip(np.nan_to_num(equations.naive[rest, rest] @ owed[rest]), -reach, reach)
    return found
