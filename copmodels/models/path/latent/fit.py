"""The fit of a path model by the moments of its latent scores."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import Self, cast

import numpy as np
import pandas as pd

from copmodels.engine.covariance import Covariance
from copmodels.engine.data import Data
from copmodels.engine.endings import Status
from copmodels.engine.errors import Errors
from copmodels.engine.fitter import Fitter, Optimiser
from copmodels.errors import DataError
from copmodels.fitted.fit import Settings, default_covariance
from copmodels.fitted.notices import withheld
from copmodels.fitted.saved_covariance import covariance_state, saved_covariance
from copmodels.fitted.specification import Specification
from copmodels.formula.state import State
from copmodels.models.path.fit import PathFit, Regression, estimate_of, holding
from copmodels.models.path.latent.estimator import Estimated
from copmodels.models.path.latent.influence import Influence
from copmodels.models.path.latent.laws import law_of
from copmodels.models.path.latent.moments import central, log_likelihood
from copmodels.models.path.latent.scales import Interval, Limits, Transformation
from copmodels.models.path.latent.specification import LatentSpecification
from copmodels.models.path.specification import PathSpecification, refuse_singular

# The gain, and the change in any moment, at which a search ends: in a fit, and in a replicate.
PRECISION, REPLICATE_PRECISION = 1e-10, 1e-6
# One replicate whose slopes run away must not hold up its whole batch.
REPLICATE_STEPS = 25


def _correlations(moments: np.ndarray) -> np.ndarray:
    cov = central(moments)[1][0]
    spreads = np.sqrt(np.maximum(np.diag(cov), 1e-300))
    return cov / spreads / spreads[:, None]


def _refuse_failure(spec: LatentSpecification, found: Estimated, maxiter: int) -> None:
    """Say why the data give no estimate, if they do not."""
    names, seen = spec.structure.names, 1.0 * spec.scoring.patterns.seen
    for a, b in zip(*np.nonzero(seen.T @ seen == 0)):
        raise DataError(f"No row has both {names[a]!r} and {names[b]!r}, so their correlation is unknown.")
    if np.isfinite(found.observed).all():
        refuse_singular(_correlations(found.observed), names, "are collinear, or their scores are")
    for v in (v for v, unsolved in found.unsolved.items() if unsolved[0] and maxiter >= Optimiser().maxiter):
        raise DataError(
            f"Some values of {names[v]!r} are predicted perfectly (perfect separation), so its scale cannot "
            "be estimated.",
            "Remove the covariate that does so, or merge the levels in which it never varies.",
        )
    for a, b in zip(*np.nonzero(np.isnan(found.latent[0]))):
        raise DataError(
            f"{names[a]!r} and {names[b]!r} agree so closely that their latent correlation reaches one.",
            "Remove one of them.",
        )
    if found.status[0] == Status.INVALID:
        problem = "have latent correlations that contradict one another, as they can in few rows"
        refuse_singular(_correlations(found.latent), names, problem)
    if np.isnan(found.coefs).any():
        raise DataError(
            "The residuals that ~~ joins could not be fitted: the data hardly tell them from the paths.",
            "Remove a ~~, or an arrow between the same pair.",
        )


class LatentFit(PathFit):
    """A fit of a `LatentSpecification`.

    Attributes
    ----------
    scales : dict
        By variable, the parameters of its transform or thresholds, as a batch of one.
    observed : ndarray
        The moments of the working scores, with their gaps filled.
    """

    spec: LatentSpecification
    scales: dict[int, np.ndarray]
    observed: np.ndarray
    can_simulate = False

    @classmethod
    def _made(cls, spec: LatentSpecification, settings: Settings, state: State) -> Self:
        estimate = estimate_of(state["status"], state["coefs"])
        fit = cls(spec, estimate, settings, state.get("cov"))
        fit.scales, fit.observed = dict(state["scales"]), state["observed"]
        fit.logliks = estimate.loglik[0] = fit._logliks()
        equations = fit._equations
        moments = equations.latent if spec.scoring.ordinal else fit.observed
        estimate.gradient[:] = spec.count * spec.coding.score(estimate.coefs, moments)
        estimate.iterations[:] = state["iterations"]
        return fit

    @classmethod
    def estimated(
        cls, spec: PathSpecification, covariance: Covariance | None = None, maxiter: int = 100
    ) -> Self:
        spec = cast(LatentSpecification, spec)
        found = spec.scoring.estimate(
            spec.coding, spec.weights.per_row[None], None, Limits(maxiter, PRECISION)
        )
        _refuse_failure(spec, found, maxiter)
        settings = Settings(
            covariance=covariance or default_covariance(spec), optimiser=Optimiser(maxiter=maxiter)
        )
        return cls._made(spec, settings, found._asdict() | {"scales": found.params})

    def __getstate__(self) -> dict[str, object]:
        return {key: value for key, value in super().__getstate__().items() if key != "_equations"}

    @cached_property
    def _equations(self) -> Influence:
        return Influence(self.spec, self.coefs, self.scales, self.observed)

    def _logliks(self) -> np.ndarray:
        """Return the log-likelihood of the normal margins, and what joining the scores adds to it."""
        spec, equations, scoring = self.spec, self._equations, self.spec.scoring
        structure, implied, variables = (
            spec.structure,
            spec.coding.moments(self.estimate.coefs),
            list(spec.places),
        )
        if scoring.ordinal:
            sums, seen = equations.latent[:, None], np.ones((1, structure.size + 1), bool)
        else:
            sums, seen = equations.sums, scoring.patterns.seen
        shares, total = sums[0, :, -1, -1] @ seen, sums[0].sum(axis=0)

        def normal(log_spreads: np.ndarray, columns: list[int]) -> np.ndarray:
            return -shares[columns] * (log_spreads + 0.5 * np.log(2 * np.pi) + 0.5)

        given = [v for v in range(structure.size) if v not in variables]
        variances = np.diag(total) / shares - (total[-1] / shares) ** 2
        alone = normal(0.5 * np.log(variances[variables]), variables)
        joined = (
            log_likelihood(sums, seen, implied) - normal(self.coefs[spec.coding.spreads][given], given).sum()
        )
        is_linear = [v not in scoring.scales for v in variables]
        margins = (alone - shares[variables] * np.log(scoring.spreads[variables]))[is_linear].sum()
        return spec.weights.per_row.sum() * np.array([margins, joined - alone.sum()])

    @property
    def method(self) -> tuple[str, str]:
        return "full ML" if self.spec.is_normal else "three-stage", self.covariance.title

    @cached_property
    def complexity(self) -> float:
        spec = self.spec
        linear = [v for v in spec.places if v not in spec.scoring.scales]
        given = [pair for pair in spec.structure.links if pair not in spec.structure.correlations]
        return float(len(spec.structure.paths) + len(spec.structure.links) - len(given) + 2 * len(linear))

    @cached_property
    def _naive(self) -> np.ndarray:
        return self._equations.naive(self.covariance)

    @property
    def naive(self) -> np.ndarray:
        return self._naive

    def errors_under(self, covariance: Covariance) -> Errors:
        return self._equations.errors(covariance, self.naive)

    def _measured(self) -> Errors:
        return (
            self.errors_under(self.covariance)
            if self.converged
            else Errors(np.full((len(self.coefs),) * 2, np.nan))
        )

    def allowed_stretch(self, factors: np.ndarray) -> np.ndarray:
        """Stretch products alike with their factors, whose errors they largely cancel."""
        structure, coding, factors = self.spec.structure, self.spec.coding, factors.copy()
        involved = {*structure.products, *(u for own in structure.factors.values() for u in own)}
        for line, regressors in zip(coding.lines, coding.regressors):
            if places := [line.start + k for k, u in enumerate(regressors) if u in involved]:
                factors[places] = factors[places].mean()
        return factors

    def influence(self) -> np.ndarray:
        return self._equations.scores() @ self.naive

    @cached_property
    def warnings(self) -> list[str]:
        if self.converged:
            return withheld(self)
        return ["The fit did not converge. Raise maxiter, or leave out a variable that most rows lack."]

    def refit(self, data: Data, frame: pd.DataFrame | None = None, start: np.ndarray | None = None) -> Fitter:
        spec, optimiser, weights = self.spec, self.settings.optimiser, cast(np.ndarray, data.weights)
        found = spec.scoring.estimate(
            spec.coding,
            weights,
            self.scales,
            Limits(min(optimiser.maxiter, REPLICATE_STEPS), REPLICATE_PRECISION),
        )
        return holding(spec, data, estimate_of(found.status, found.coefs))

    def regression(self, response: int, given: Mapping[int, np.ndarray]) -> Regression:
        return law_of(self.spec, self.system, self.scales, response, given)

    def heights(self, points: Mapping[int, np.ndarray]) -> list[tuple[np.ndarray, np.ndarray]]:
        found, pulls = [], self._equations.scale_pulls()[0] if points else np.zeros(0)
        for v, values in points.items():
            matrix = self.spec.scoring.scales[v].heights(values)
            own = pulls[:, self._equations.blocks[v]][:, : len(matrix)]
            found.append((self.scales[v][0, : len(matrix)] @ matrix, own @ matrix))
        return found

    def scores_of(self, v: int, values: np.ndarray) -> np.ndarray:
        if (scale := self.spec.scoring.scales.get(v)) is None:
            return values
        if isinstance(scale, Transformation):
            return scale.score_of(self.scales[v][0], values)
        # A category is a range of scores, and is held at their mean.
        ordinal, mean, spread = (
            self.spec.scoring.ordinal[v],
            self.system.means[0, v],
            self.system.scales[0, v],
        )
        cuts = (ordinal.cuts(self.scales[v][0]) - mean) / spread
        return mean + spread * np.interp(values, ordinal.means, Interval.between(cuts[:-1], cuts[1:]).mean)

    @property
    def thresholds(self) -> dict[tuple[str, object], float]:
        spec, system = self.spec, self.system
        return {
            (spec.structure.names[v], category): (cut - system.means[0, v]) / system.scales[0, v]
            for v, scale in spec.scoring.ordinal.items()
            for category, cut in zip(spec.categories(v)[1:], self.scales[v][0, : scale.size])
        }

    def to_state(self) -> dict[str, object]:
        found = {name: getattr(self.estimate, name) for name in ("status", "coefs", "iterations")}
        return found | {
            "scales": self.scales,
            "observed": self.observed,
            "cov": self.cov,
            "covariance": covariance_state(self.covariance),
            "maxiter": self.settings.optimiser.maxiter,
        }

    @classmethod
    def from_state(cls, spec: Specification, state: State) -> Self:
        settings = Settings(
            covariance=saved_covariance(state["covariance"]), optimiser=Optimiser(maxiter=state["maxiter"])
        )
        return cls._made(cast(LatentSpecification, spec), settings, state)
