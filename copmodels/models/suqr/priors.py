"""The priors of quantile regression: what a user states, and the log density that follows."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from scipy import linalg

from copmodels.copulas import Copula, Vine
from copmodels.engine.fitter import Estimate
from copmodels.engine.mcmc.approximation import matrix_power
from copmodels.engine.predictor import Predictor
from copmodels.errors import InputError, choose
from copmodels.fitted.families import OneEach, find_name, one_each
from copmodels.fitted.keys import Role
from copmodels.fitted.specification import Specification
from copmodels.numerics.branches import quiet

Curve = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
"""Gives the log density of a predictor's mean over the rows, and its slope."""
Stated: TypeAlias = OneEach[float] | None
"""A field of a prior."""

# The default's standard deviation of a coefficient, in those of the response per one of the regressor.
WIDTH = 10.0
# The default's inverse-gamma shape: the number of rows that it is worth.
SHAPE = 0.1
MEAN_DF = 30.0
_TAU_CURVES: dict[tuple[object, ...], Curve] = {}


def _plain(name: str, given: object) -> Stated:
    """Check a field of a prior, and return it as a number, a list or a dict."""
    given = given.to_dict() if isinstance(given, pd.Series) else given
    try:
        values = np.asarray(list(given.values()) if isinstance(given, Mapping) else given, dtype=float)
    except (TypeError, ValueError):
        values = np.array(np.nan)
    positive = name != "coef_mean"
    if values.ndim > 1 or not np.isfinite(values).all() or (positive and np.any(values <= 0)):
        kind = "a finite, positive number" if positive else "a finite number"
        raise InputError(f"{name} must be {kind}, or a list or dict of them; got {given!r}.")
    return dict(zip(given, values.tolist())) if isinstance(given, Mapping) else values.tolist()


@dataclass(frozen=True, repr=False)
class Prior:
    """Normal priors on the quantiles' coefficients, and an inverse-gamma prior on each sigma.

    Whatever is left out takes the default, which is weak and scales with the data.

    Parameters
    ----------
    coef_mean, coef_var : float, list or dict, optional
        One value for all coefficients, a list in their order, or a dict by name such as ``{"y1:x": 0.5}``.
        A variance alone has a mean of zero.
    sigma_shape, sigma_scale : float, list or dict, optional
        One value for all responses, a list in their order, or a dict by name.
    """

    coef_mean: Stated = None
    coef_var: Stated = None
    sigma_shape: Stated = None
    sigma_scale: Stated = None

    def __post_init__(self) -> None:
        for name, given in self._stated().items():
            object.__setattr__(self, name, _plain(name, given))

    def _stated(self) -> dict[str, Stated]:
        return {name: value for name, value in vars(self).items() if value is not None}

    @property
    def name(self) -> str:
        """The name of the preset that this equals, or "custom"."""
        return next((name for name, preset in PRESETS.items() if preset == self), "custom")

    def __repr__(self) -> str:
        return f"Prior({', '.join(f'{name}={value!r}' for name, value in self._stated().items())})"


PRESETS = {
    "default": Prior(),
    "weak": Prior(0.1, 0.1, 0.1, 0.1),
    "diffuse": Prior(0, 100, 1.5, 0.5),
    "informative": Prior(2, 1, 1, 0.1),
}


def read_prior(prior: str | Prior | None) -> Prior:
    """Return the prior that a user names or gives."""
    if isinstance(prior, Prior):
        return prior
    return PRESETS[
        choose("prior (a preset's name, or a Prior)", "default" if prior is None else prior, PRESETS)
    ]


class PriorDensity(NamedTuple):
    """A log prior in standardised coordinates c: -|rows · c - centres|² / 2 + Σ curve(direction · c)."""

    rows: np.ndarray
    centres: np.ndarray
    levels: Sequence[tuple[np.ndarray, Curve]]

    @classmethod
    def joined(cls, parts: Sequence[PriorDensity]) -> PriorDensity:
        """Return the density of independent parts, laid end to end."""
        levels, start, size = [], 0, sum(part.rows.shape[1] for part in parts)
        for part in parts:
            stop = start + part.rows.shape[1]
            levels += [(np.pad(direction, (start, size - stop)), curve) for direction, curve in part.levels]
            start = stop
        centres = np.concatenate([part.centres for part in parts])
        return cls(linalg.block_diag(*(part.rows for part in parts)), centres, levels)

    @quiet
    def __call__(self, coefs: np.ndarray, order: int) -> tuple[np.ndarray, np.ndarray]:
        gap = coefs @ self.rows.T - self.centres
        value, gradient = -0.5 * (gap * gap).sum(axis=1), -gap @ self.rows if order else coefs[:, :0]
        for direction, curve in self.levels:
            density, slope = curve(coefs @ direction)
            value += density
            if order:
                gradient += slope[:, None] * direction
        return value, gradient

    def precision(self, coefs: np.ndarray) -> np.ndarray:
        """Return the curvature near one point, where that is downwards."""
        matrix = self.rows.T @ self.rows
        for direction, curve in self.levels:
            before, after = curve(coefs @ direction + np.array([-0.1, 0.1]))[1]
            matrix += max((before - after) / 0.2, 0.0) * np.outer(direction, direction)
        return matrix


def _inverse_gamma(shape: float, scale: float, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    pull = scale * np.exp(-eta)
    return -shape * eta - pull, pull - shape


def _exponential(eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    pull = np.exp(eta) / MEAN_DF
    return eta - pull, 1.0 - pull


def _symmetric_beta(shape: float, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return -2.0 * shape * np.logaddexp(eta, -eta), -2.0 * shape * np.tanh(eta)


@quiet
def _uniform_tau(copula: Copula, k: int) -> Curve:
    """Tabulate the density that makes tau uniform, with any other parameter at its lower limit.

    A parameter that leaves tau alone is a number of degrees of freedom, whose prior is exponential.
    """
    unbounded = copula.parameters[k].link == "identity"
    grid = np.linspace(-7.0, 7.0, 281)
    eta = np.sinh(grid) if unbounded else grid
    values = [p.from_predictor(eta if i == k else np.array(-9.0)) for i, p in enumerate(copula.parameters)]
    rises = np.abs(np.diff(copula.kendall(*values) + 0.0 * eta))
    kept = rises > 1e-7
    if not kept.any():
        return _exponential
    knots, heights = (0.5 * (grid[1:] + grid[:-1]))[kept], np.log(rises / np.diff(eta))[kept]
    slopes = np.diff(heights) / np.diff(knots)

    def curve(eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        # Past the table, the outermost pieces go on as straight lines.
        at = np.arcsinh(eta) if unbounded else eta
        piece = np.searchsorted(knots[1:-1], at)
        slope = slopes[piece]
        return heights[piece] + slope * (at - knots[piece]), slope / np.cosh(at) if unbounded else slope

    return curve


def _dependence_curves(copula: Copula) -> list[Curve]:
    if isinstance(copula, Vine):
        return [curve for link in copula.links for curve in _dependence_curves(link.copula)]
    if copula.edges:
        # These independent betas on the partial correlations make the matrix uniform: LKJ(1).
        betas: list[Curve] = [partial(_symmetric_beta, (copula.max_dim - j) / 2) for j, _ in copula.edges]
        return betas + _dependence_curves(copula.core)[1:]
    keys = [(type(copula), copula.name, parameter) for parameter in copula.parameters]
    for k, key in enumerate(keys):
        if key not in _TAU_CURVES:
            _TAU_CURVES[key] = _uniform_tau(copula, k)
    return [_TAU_CURVES[key] for key in keys]


def _level_prior(predictor: Predictor, curve: Curve) -> PriorDensity:
    """Put `curve` on a predictor's mean over the rows, and a wide normal on how it varies."""
    mean, rows = predictor.mean, np.eye(predictor.size)
    # A parameter with no link, such as Frank's theta, moves in larger steps.
    spread = 10.0 if predictor.parameter.link == "identity" else 2.0
    if not predictor.spans_constant:
        return PriorDensity(rows / spread, np.zeros(len(rows)), [])
    shift = 0.0 if predictor.offset is None else predictor.offset.mean()
    rows = (rows - np.outer(mean, mean)) / spread
    return PriorDensity(rows, np.zeros(len(rows)), [(mean, lambda eta: curve(eta + shift))])


def _location_prior(
    predictor: Predictor, y: np.ndarray, transform: np.ndarray, means: np.ndarray, variances: np.ndarray
) -> PriorDensity:
    """Use the stated means and variances, which are NaN where there are none, and the default elsewhere."""
    y = y if predictor.offset is None else y - predictor.offset
    centre = y.mean() * predictor.mean
    spread = WIDTH * np.sqrt(np.mean((y - predictor.dense() @ centre) ** 2))
    stated = ~(np.isnan(means) & np.isnan(variances))
    named = transform[stated]
    sd = np.where(
        np.isnan(variances[stated]), spread * np.linalg.norm(named, axis=1), variances[stated] ** 0.5
    )
    # The default covers only the directions that leave the stated coefficients alone.
    free = np.linalg.qr(named.T, mode="complete")[0][:, len(named) :].T / spread
    rows = np.vstack([named / sd[:, None], free])
    return PriorDensity(rows, np.r_[np.nan_to_num(means[stated]) / sd, free @ centre], [])


def _by_coefficient(spec: Specification, given: Stated, what: str) -> np.ndarray:
    """Return a field of a prior for every coefficient, with NaN where it says nothing."""
    located = [i for i, key in enumerate(spec.keys) if key.role is Role.LOCATION]
    names, values = [spec.names[i] for i in located], np.full(len(spec.names), np.nan)
    if isinstance(given, Mapping):
        for key, value in given.items():
            values[located[find_name(key, names, "quantile's coefficient")]] = value
    elif given is not None:
        values[located] = one_each(given, names, what, np.nan)
    return values


def prior_densities(spec: Specification, prior: Prior, start: Estimate) -> list[PriorDensity]:
    """Return the prior of each predictor. `start` gives the scale of the errors, and the smoothing."""
    likelihood, found = spec.likelihood, []
    means = _by_coefficient(spec, prior.coef_mean, "coef_mean")
    variances = _by_coefficient(spec, prior.coef_var, "coef_var")
    shapes = one_each(prior.sigma_shape, spec.responses, "sigma_shape", None)
    scales = one_each(prior.sigma_scale, spec.responses, "sigma_scale", None)
    for j, component in enumerate(likelihood.margins):
        (location, sigma), line = component.predictors, component.columns[0]
        y, shape = component.values(spec.data)[0], shapes[j] or SHAPE
        scale = scales[j] or shape * float(component.parameters(start.coefs)[1].mean())
        found.append(
            _location_prior(location, y, spec.coordinates.transform[line, line], means[line], variances[line])
        )
        found.append(_level_prior(sigma, partial(_inverse_gamma, shape, scale)))
    found += map(_level_prior, likelihood.dependence.predictors, _dependence_curves(spec.copula))
    penalty = likelihood.penalty(start.smoothing)
    for i, columns in enumerate(likelihood.columns):
        if likelihood.predictors[i].penalties:
            rows, centres, levels = found[i]
            rough = matrix_power(penalty[columns, columns], 0.5, floor=0.0)
            found[i] = PriorDensity(np.vstack([rows, rough]), np.r_[centres, np.zeros(len(rough))], levels)
    return found
