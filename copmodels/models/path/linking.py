"""One unit for a variable's scores in all groups.

Under one transform of the variable, each group's scores are a linear function of another's. The slope is the
ratio of how far they rise over the same values, as when tests are linked (Kolen and Brennan 2014).
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from copmodels.engine.covariance import Covariance, Robust
from copmodels.engine.errors import Errors, EvenFreedom
from copmodels.engine.weights import Weights
from copmodels.models.path.fit import PathFit
from copmodels.models.path.specification import is_normal
from copmodels.models.path.system import System

# Scores are compared at so many values, each with at least this share of every group on either side.
POINTS, LEAST_SHARE = 20, 0.02


def _columns(fits: Sequence[PathFit], name: str) -> list[np.ndarray]:
    return [fit.spec.values(fit.spec.structure.names.index(name)) for fit in fits]


def _distinct(columns: Sequence[np.ndarray]) -> np.ndarray:
    values = np.unique(np.concatenate(columns))
    return values[~np.isnan(values)]


def shared_values(fits: Sequence[PathFit], name: str) -> np.ndarray:
    """Return some values of a variable that lie inside every group's range."""
    values = _distinct(columns := _columns(fits, name))
    for fit, column in zip(fits, columns):
        seen = ~np.isnan(column)
        low, high = np.quantile(
            column[seen],
            [LEAST_SHARE, 1 - LEAST_SHARE],
            weights=fit.spec.weights.per_row[seen],
            method="inverted_cdf",
        )
        values = values[(values > low) & (values <= high)]
    return values[np.linspace(0, len(values) - 1, min(len(values), POINTS)).round().astype(int)]


@dataclass(frozen=True, eq=False)
class Linking:
    """The common units of some variables.

    Attributes
    ----------
    names : list of str
        The variables that have one. A two-valued variable has none, and keeps each group's own.
    apart : list of str
        Those that have none because the groups share too few values.
    log_units : ndarray, shape (groups, names)
        Each unit in each group's scores. It is the geometric mean of the groups' own.
    errors : Errors
        Those of all the coefficients, and then of `log_units`.
    """

    names: list[str]
    apart: list[str]
    log_units: np.ndarray
    errors: Errors

    def applied(self, system: System, log_units: np.ndarray) -> System:
        """Return a group's systems with their unstandardised effects in a batch of common units."""
        structure, factors = system.structure, np.ones_like(system.spreads)
        linked = list(map(structure.names.index, self.names))
        factors[:, linked] = (system.scales / system.spreads)[:, linked] / np.exp(log_units)
        for v in structure.products:
            factors[:, v] = factors[:, structure.bases(v)].prod(axis=1)
        return replace(system, spreads=system.spreads * factors)


def common_units(
    fits: Sequence[PathFit], rows: Sequence[np.ndarray], weights: Weights
) -> tuple[list[str], list[str], np.ndarray, np.ndarray]:
    """Return the first three parts of a `Linking`, and how a unit of each row's weight moves the third."""
    spec = fits[0].spec
    scored = [name for name, margin in zip(spec.responses, spec.margins) if not is_normal(margin)]
    points = {name: shared_values(fits, name) for name in scored}
    names = [name for name in scored if len(points[name]) > 1]
    rises, own = np.zeros((2, len(fits), len(names)))
    pulls = np.zeros((weights.nobs, *rises.shape))
    for g, (fit, mask) in enumerate(zip(fits, rows)):
        columns = {fit.spec.structure.names.index(name): points[name] for name in names}
        for j, (v, (heights, moves)) in enumerate(zip(columns, fit.heights(columns))):
            contrast = np.linspace(-1, 1, len(heights))
            rises[g, j], own[g, j] = heights @ contrast, fit.system.scales[0, v] / fit.system.spreads[0, v]
            pulls[mask, g, j] = moves @ contrast / rises[g, j] / weights.per_row[mask].sum()
    apart = [name for name in scored if name not in names and len(_distinct(_columns(fits, name))) > 2]
    return names, apart, np.log(rises) + np.log(own / rises).mean(axis=0), pulls.reshape(weights.nobs, -1)


def widened_errors(errors: Errors, pulls: np.ndarray, covariance: Covariance, weights: Weights) -> Errors:
    """Add estimates to some errors, given each row's `pulls` on the coefficients and then on those."""
    robust, size = covariance if isinstance(covariance, Robust) else Robust(), len(errors.cov)
    plain = robust.cross_product(robust.unit_scores(pulls, weights))
    # They keep their regression on the coefficients, whose own errors are corrected for a small sample.
    along = plain[size:, :size] @ np.linalg.pinv(plain[:size, :size], 1e-10, hermitian=True)
    whole, rest = np.vstack([np.eye(size), along]), plain[size:, size:] - along @ plain[:size, size:]
    freedom = EvenFreedom(slice(size, len(plain)), max(robust.worth(weights) - 1, 1.0))
    return replace(
        errors,
        cov=whole @ errors.cov @ whole.T + linalg.block_diag(0 * errors.cov, rest),
        shift=None if errors.shift is None else np.pad(errors.shift, (0, len(rest))),
        freedoms=[*errors.freedoms, *[freedom] * covariance.correction],
    )
