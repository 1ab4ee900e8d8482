"""One diagram fitted to several groups of rows, and tests that their paths are equal."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, compress
from typing import NamedTuple, Self, cast

import numpy as np
import pandas as pd
from scipy import linalg

from copmodels.engine.covariance import Covariance, Robust
from copmodels.engine.data import Data
from copmodels.engine.endings import Status
from copmodels.engine.errors import Errors, Freedom
from copmodels.engine.fitter import Fitter
from copmodels.errors import DataError, InputError
from copmodels.fitted.bent import BentPaths
from copmodels.fitted.estimands import Estimand, Tangent
from copmodels.fitted.fit import Fit, default_covariance
from copmodels.fitted.keys import CoefficientKey, Role
from copmodels.fitted.saved_covariance import covariance_state, saved_covariance
from copmodels.fitted.specification import Specification
from copmodels.fitted.uncertainty import BootstrapDraws, Delta, Uncertainty, widest
from copmodels.formula.design import Design
from copmodels.formula.state import State
from copmodels.models.path.choice import refuse_undecided
from copmodels.models.path.fit import PathFit, estimate_of, holding
from copmodels.models.path.linking import Linking, common_units, widened_errors
from copmodels.models.path.reading import FITS, estimated
from copmodels.models.path.specification import PathSpecification, covariate_design
from copmodels.models.path.tables import Tables
from copmodels.sizes import require_within


def _shifted(columns: slice, block: slice) -> slice:
    return slice(columns.start + block.start, columns.stop + block.start)


def _in_group(key: CoefficientKey, level: Hashable) -> CoefficientKey:
    """Return a key such as that of ``y[level]:x`` or ``corr(a,b)[level]``."""
    equation = f"{key.equation}[{level}]"
    name = f"{equation}:{key.term}" if key.role is Role.LOCATION else f"{key.name}[{level}]"
    return replace(key, name=name, equation=equation)


class _Moved(NamedTuple):
    """One group's degrees of freedom, at its `columns` among all the groups' coefficients."""

    freedom: Freedom
    columns: slice

    def inverse(self, slopes: np.ndarray) -> np.ndarray:
        return self.freedom.inverse(slopes)


@dataclass(frozen=True, eq=False)
class _Stacked:
    """Each group's estimand, of its own block of the coefficients, laid end to end."""

    estimands: Sequence[Estimand]
    blocks: Sequence[slice]

    def at(self, coefs: np.ndarray) -> np.ndarray:
        return np.hstack(
            [estimand.at(coefs[:, block]) for estimand, block in zip(self.estimands, self.blocks)]
        )

    def tangent(self, coefs: np.ndarray) -> Tangent:
        own = (widest(e.tangent(coefs[b]), b.stop - b.start) for e, b in zip(self.estimands, self.blocks))
        return Tangent(
            self.at(coefs[None])[0], linalg.block_diag(*own), exactly=lambda by: self.at(coefs + by)
        )


def _is_coded_alike(whole: Design, own: Design, rows: np.ndarray) -> bool:
    """Tell whether a group's `own` columns are, up to a shift, those of the `whole` that vary in it."""
    columns = whole.matrix[rows]
    varies = np.ptp(columns, axis=0) > 0
    if list(compress(whole.names, varies)) != own.names:
        return False
    return bool(np.all(np.ptp(columns[:, varies] - own.matrix, axis=0) <= 1e-8 * np.ptp(own.matrix, axis=0)))


def group_rows(spec: Specification) -> dict[Hashable, np.ndarray]:
    """Return the mask of each group's rows."""
    codes, levels = pd.factorize(np.asarray(spec.sample.extras["by"]), sort=True)
    require_within("entries in a list", len(levels))
    if len(levels) < 2:
        raise DataError("by= has one value in the rows that are used, so there are no groups to compare.")
    return {level: codes == code for code, level in enumerate(pd.Index(levels).tolist())}


class GroupedFit(Fit):
    """The fits of several groups, whose coefficients are laid end to end. `spec` is that of all the rows.

    Attributes
    ----------
    fits : dict of PathFit
    rows : dict of ndarray
    """

    spec: PathSpecification
    can_simulate = False

    def __init__(
        self, spec: PathSpecification, fits: Mapping[Hashable, PathFit], covariance: Covariance
    ) -> None:
        self.fits, self.rows, each = dict(fits), group_rows(spec), [fit.estimate for fit in fits.values()]
        estimate = estimate_of(np.max([e.status for e in each], axis=0), np.hstack([e.coefs for e in each]))
        estimate.gradient, estimate.iterations = (
            np.hstack([e.gradient for e in each]),
            np.max([e.iterations for e in each], axis=0),
        )
        estimate.loglik = np.sum(
            [[[fit.llf - fit.logliks[-1], fit.logliks[-1]]] for fit in fits.values()], axis=0
        )
        super().__init__(spec, estimate, replace(self.first.settings, covariance=covariance))
        ends = [0, *accumulate(len(fit.coefs) for fit in fits.values())]
        self.blocks = list(map(slice, ends, ends[1:]))

    @classmethod
    def estimated(cls, spec: PathSpecification, covariance: Covariance | None, maxiter: int) -> Self:
        """Fit each group, with the variables in the roles that they have in all the rows."""
        covariance, fits = covariance or default_covariance(spec), {}
        for level, rows in group_rows(spec).items():
            try:
                fits[level] = estimated(
                    spec.of_sample(spec.sample.take(rows)), covariance.on_rows(rows), maxiter
                )
                refuse_undecided(fits[level])
            except InputError as error:
                raise type(error)(f"In the group {level!r}: {error}") from error
        return cls(spec, fits, covariance)

    @property
    def first(self) -> PathFit:
        return next(iter(self.fits.values()))

    @property
    def method(self) -> tuple[str, str]:
        """The names of the estimator and of the covariance."""
        estimator, covariance = self.first.method
        return estimator, covariance.replace(self.first.covariance.title, self.covariance.title)

    @cached_property
    def keys(self) -> list[CoefficientKey]:  # type: ignore[override]
        return [_in_group(key, level) for level, fit in self.fits.items() for key in fit.keys]

    @cached_property
    def coefficients(self) -> Estimand:
        return _Stacked([fit.coefficients for fit in self.fits.values()], self.blocks)

    @cached_property
    def complexity(self) -> float:
        return sum(fit.complexity for fit in self.fits.values())

    @cached_property
    def warnings(self) -> list[str]:
        return [
            f"In the group {level!r}: {text}" for level, fit in self.fits.items() for text in fit.warnings
        ]

    @cached_property
    def delta(self) -> Delta:
        return (BentPaths if self.covariance.correction else Delta)(self.coefs, self.errors)

    def _influence(self) -> np.ndarray:
        """Return how much a unit of each row's weight moves each coefficient."""
        influence, weights = np.zeros((self.spec.nobs, len(self.coefs))), self.spec.weights.per_row
        for fit, rows, block in zip(self.fits.values(), self.rows.values(), self.blocks):
            # Sampling weights are rescaled within each group.
            influence[rows, block] = fit.influence() * fit.spec.weights.per_row.sum() / weights[rows].sum()
        return influence

    @cached_property
    def linking(self) -> Linking:
        """The units in which the groups' unstandardised paths are compared."""
        weights, errors = self.spec.weights, self.errors
        names, apart, units, pulls = common_units(list(self.fits.values()), list(self.rows.values()), weights)
        if names:
            errors = widened_errors(errors, np.hstack([self._influence(), pulls]), self.covariance, weights)
        return Linking(names, apart, units, errors)

    @cached_property
    def recoded(self) -> list[str]:
        """The covariates whose columns mean something else in some group."""
        groups = [(fit.spec.sample, rows) for fit, rows in zip(self.fits.values(), self.rows.values())]
        return [
            code
            for code in self.spec.diagram.covariates
            if not all(
                _is_coded_alike(covariate_design(self.spec.sample, code), covariate_design(own, code), rows)
                for own, rows in groups
            )
        ]

    def allowed_stretch(self, factors: np.ndarray) -> np.ndarray:
        return np.concatenate(
            [fit.allowed_stretch(factors[block]) for fit, block in zip(self.fits.values(), self.blocks)]
        )

    def pulls(self) -> np.ndarray:
        return self._influence() @ self.estimates.tangent.slopes.T

    def errors_under(self, covariance: Covariance) -> Errors:
        pairs = zip(self.fits.values(), self.rows.values())
        return self._joined([fit.errors_under(covariance.on_rows(rows)) for fit, rows in pairs], covariance)

    def _measured(self) -> Errors:
        return self._joined([fit.errors for fit in self.fits.values()], self.covariance)

    def _joined(self, own: Sequence[Errors], covariance: Covariance) -> Errors:
        """Return the errors of all the coefficients, from those of each group."""
        each, cov = list(zip(own, self.blocks)), linalg.block_diag(*(errors.cov for errors in own))
        if isinstance(covariance, Robust) and not covariance.assumes_independent_rows:
            # A cluster or a period may hold rows of several groups, whose estimates are then correlated.
            plain = covariance.cross_product(covariance.unit_scores(self._influence(), self.spec.weights))
            stretch = np.sqrt(np.diag(cov) / (np.diag(plain) + 1e-300))
            is_within = linalg.block_diag(*(np.ones_like(errors.cov, bool) for errors, _ in each))
            cov = np.where(is_within, cov, plain * stretch * stretch[:, None])
        return Errors(
            cov,
            np.concatenate([np.zeros(len(e.cov)) if e.shift is None else e.shift for e, _ in each]),
            [
                _Moved(freedom, _shifted(freedom.columns, block))
                for e, block in each
                for freedom in e.freedoms
            ],
            [
                part._replace(columns=_shifted(part.columns, block))
                for e, block in each
                for part in e.unmeasured
            ],
            own[0].is_sandwich,
        )

    def refit(self, data: Data, frame: pd.DataFrame | None = None, start: np.ndarray | None = None) -> Fitter:
        each, absent = [], np.zeros(len(data), bool)
        for fit, rows in zip(self.fits.values(), self.rows.values()):
            weights = cast(np.ndarray, data.weights)[:, rows]
            is_empty = weights.sum(axis=1) == 0
            absent |= is_empty
            each.append(fit.refit(Data(fit.spec.data.responses, weights + is_empty[:, None])).estimate)
        status = np.where(absent, Status.INVALID, np.max([estimate.status for estimate in each], axis=0))
        return holding(self.spec, data, estimate_of(status, np.hstack([estimate.coefs for estimate in each])))

    def to_state(self) -> dict[str, object]:
        covariance = covariance_state(self.covariance)
        return {"groups": [fit.to_state() for fit in self.fits.values()], "covariance": covariance}

    @classmethod
    def from_state(cls, spec: Specification, state: State) -> Self:
        spec = cast(PathSpecification, spec)
        fits = {
            level: FITS[type(spec)].from_state(spec.of_sample(spec.sample.take(rows)), saved)
            for (level, rows), saved in zip(group_rows(spec).items(), state["groups"])
        }
        return cls(spec, fits, saved_covariance(state["covariance"]))


def parts_of(fit: Fit, uncertainty: Uncertainty) -> dict[Hashable, Tables]:
    """Return the tables of each group of a fit, or under None those of a fit without groups."""
    if not isinstance(fit, GroupedFit):
        return {None: Tables(cast(PathFit, fit), uncertainty)}
    if not isinstance(uncertainty, BootstrapDraws):
        return {level: Tables(own, own.uncertainty) for level, own in fit.fits.items()}
    return {
        level: Tables(own, BootstrapDraws(own.coefs, uncertainty.draws[:, block], own.delta))
        for (level, own), block in zip(fit.fits.items(), fit.blocks)
    }
