"""The errors of a fit with random effects.

Those of the coefficients come from the curvature of the restricted likelihood, with the degrees of freedom of
Satterthwaite (Giesbrecht and Burns 1985). An effect's is its error as a prediction of the true one.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple, NoReturn

import numpy as np
from scipy import linalg, sparse

from copmodels.engine.covariance import Covariance
from copmodels.engine.errors import CappedFreedom, Errors, EvenFreedom, Freedom
from copmodels.engine.estimating import EstimatingEquations
from copmodels.engine.factored import Factored, GroupedErrors, compact
from copmodels.engine.layout import Grouping, Layout, groupings_of
from copmodels.engine.levels import Levels, has_term
from copmodels.engine.matrices import Entries, assembled, positive_inverse, positive_root, quadratic_forms
from copmodels.engine.minors import HARMFUL_ERROR
from copmodels.engine.predictor import penalised_directions
from copmodels.engine.restricted import Corrected, GroupedSearch, Restricted, Roles
from copmodels.engine.stages import Stage
from copmodels.engine.weights import group_totals
from copmodels.errors import UnsupportedError
from copmodels.numerics.branches import quiet


class VarianceFreedom(NamedTuple):
    """The degrees of freedom of a covariance that follows estimated variances.

    Each of `pieces` is the change that one standard error of those makes in the `cov` of `chosen` columns.
    """

    columns: slice
    chosen: np.ndarray
    cov: np.ndarray
    pieces: np.ndarray

    def inverse(self, slopes: np.ndarray) -> np.ndarray:
        own = slopes[:, self.chosen]
        changes = sum(quadratic_forms(own, piece) ** 2 for piece in self.pieces)
        whole = quadratic_forms(slopes, self.cov)
        return np.minimum(changes / (2 * whole**2 + 1e-300), 1.0)


class _Reduced(NamedTuple):
    """One stage in its kept coefficients.

    Attributes
    ----------
    places : ndarray
        Where each lies among all the coefficients.
    lift, own : sparse array
        How the stage's coefficients follow them, and their covariance beside that.
    scores, units : ndarray
        The scores of its independent units, by the columns that are not minor effects; and each row's unit.
    given : ndarray
        The covariance if all but the random effects were known.
    minor_error : float
        How many standard errors the integral over the minor groupings may move the estimate.
    """

    places: np.ndarray
    ordinary: np.ndarray
    naive: np.ndarray
    penalty: np.ndarray
    freedom: Freedom
    lift: sparse.sparray
    own: sparse.sparray
    scores: np.ndarray
    scored: np.ndarray
    units: np.ndarray
    given: np.ndarray
    is_accurate: bool = True
    minor_error: float = 0.0


def level_blocks(columns: np.ndarray, blocks: np.ndarray, size: int) -> sparse.csr_array:
    """Return the matrix that has each level's block among that level's `columns`."""
    return assembled((size, size), (blocks, columns[:, :, None], columns[:, None, :]))


def _lift(search: GroupedSearch, kept: np.ndarray) -> sparse.sparray:
    layout, first = search.layout, 0
    entries: list[Entries] = [(1.0, layout.places, np.arange(layout.size))]
    for part in search.marginal.parts:
        levels = layout.leading.columns[first : (first := first + len(part.effects))]
        entries.append((part.moves, levels[..., None], part.columns))
    return assembled((len(layout.kept_at), layout.size), *entries) @ layout.jacobian(kept)


class MixedEquations(EstimatingEquations):
    """The estimating equations of a fit with random effects, which are no sums over rows."""

    is_written_out = False

    def _refuse(self) -> NoReturn:
        raise UnsupportedError(
            "This takes each row alone, and with random effects a group's rows go together."
        )

    information = property(_refuse)  # type: ignore[assignment]

    def scores(self, stages: Sequence[Stage] | None = None) -> NoReturn:
        self._refuse()

    def pull_on(self, slopes: np.ndarray) -> np.ndarray:
        """Return zeros: given the covariates, a row pulls on nothing by being in the sample."""
        return np.zeros(self.at.data.nobs)

    @cached_property
    def groupings(self) -> list[Grouping]:
        """Every grouping, among all the coefficients."""
        return groupings_of(self.at.likelihood.predictors)

    def _smoothing_of(self, stage: Stage) -> np.ndarray:
        return self.smoothing[self.at.likelihood.smooths(stage.numbers)]

    def _plain(self, stage: Stage) -> _Reduced:
        """Return a margin that has no random effects, and is fitted apart from those that have."""
        at, size = self.at, stage.block.stop - stage.block.start
        rows, every = penalised_directions(at.likelihood.predictors[stage.numbers]), np.arange(size)
        penalty, scores = (rows.T * self._smoothing_of(stage)) @ rows, np.zeros((at.data.nobs, size))
        stage.scores(at, self.weights, scores)
        return _Reduced(
            stage.block.start + every, every, positive_inverse(penalty - stage.hessian(at)), penalty,
            EvenFreedom(slice(0, size), np.inf), sparse.eye_array(size), sparse.csr_array((size, size)),
            scores * self.weights.per_row[:, None], every, np.arange(at.data.nobs), np.zeros((size, size)),
        )  # fmt: skip

    def _with_effects(self, stage: Stage) -> _Reduced:
        objective, coefs = stage.objective(self.at), self.at.coefs[0, stage.block]
        layout = Layout(objective.predictors)
        roles, kept = Roles.of(layout, self.at.likelihood, stage.numbers), layout.kept(coefs)
        rows, search = (
            penalised_directions(layout.predictors),
            GroupedSearch(objective, layout, roles, coefs, 0),
        )
        penalty = (rows.T * self._smoothing_of(stage)) @ rows
        search.refine(kept, penalty)
        information, parts = penalty - search.marginal(kept[None]).hessian[0], search.marginal.parts
        lift, scored = _lift(search, kept), np.union1d(layout.ordinary, layout.loadings)
        restricted, minor_error = Restricted(search.marginal, roles, penalty), 0.0
        corrected = Corrected.if_needed(restricted, kept)
        local = (corrected or restricted).local(kept, with_widening=True)
        if corrected:
            integral, at_mode = corrected.integral, corrected.integral.profile(kept)[1]
            integral.refine(kept, at_mode + corrected.own_penalty)
            exact = integral.information(kept)
            information[np.ix_(corrected.free, corrected.free)] += exact - at_mode
            minor_error = integral.error(kept, exact + corrected.own_penalty)
        information[np.ix_(roles.outer, roles.outer)] -= local.curvature
        naive, chosen = positive_inverse(information), np.intersect1d(roles.integrated, layout.ordinary)
        pieces = np.tensordot(positive_root(naive[np.ix_(roles.outer, roles.outer)]).T, local.widening, 1)
        given, minors = np.zeros_like(naive), np.ix_(*[np.flatnonzero(layout.of_kind(Levels))] * 2)
        if layout.minors:
            given[minors] = positive_inverse(information[minors])
        return _Reduced(
            stage.block.start + layout.places, layout.ordinary, naive, penalty,
            VarianceFreedom(slice(0, layout.size), chosen, naive, pieces), lift,
            level_blocks(layout.leading.columns, np.vstack([part.spread for part in parts]), len(coefs)),
            np.vstack([part.scores[:, part.places_of(scored)] for part in parts]), scored,
            layout.leading.codes, given, search.is_accurate, minor_error,
        )  # fmt: skip

    @cached_property
    @quiet
    def _stages(self) -> list[_Reduced]:
        predictors = self.at.likelihood.predictors
        return [
            self._with_effects(stage) if has_term(predictors[stage.numbers], Levels) else self._plain(stage)
            for stage in self.stages
        ]

    @property
    def is_accurate(self) -> bool:
        """Whether the quadrature is as fine as it needs to be."""
        return all(stage.is_accurate for stage in self._stages)

    @property
    def misintegrated(self) -> list[Stage]:
        """The stages whose minor groupings cannot be integrated out well enough to trust the estimate."""
        return [stage for stage, own in zip(self.stages, self._stages) if own.minor_error > HARMFUL_ERROR]

    @cached_property
    def kept_freedom(self) -> tuple[np.ndarray, np.ndarray]:
        """Some coefficients, among which are all that are penalised, and their block of `freedom`."""
        blocks = [(s.naive[s.ordinary] @ s.penalty[:, s.ordinary]) for s in self._stages]
        places = np.concatenate([stage.places[stage.ordinary] for stage in self._stages])
        return places, np.eye(len(places)) - linalg.block_diag(*blocks)

    def _cluster_pulls(self, stage: _Reduced, clusters: np.ndarray) -> np.ndarray:
        """Return how much each cluster moves a stage's ordinary coefficients."""
        owners = np.zeros(len(stage.scores), int)
        owners[stage.units] = clusters
        totals = group_totals(stage.scores, owners)
        return (totals - totals.mean(axis=0)) @ stage.naive[np.ix_(stage.scored, stage.ordinary)]

    def excess(self, slopes: sparse.csr_array, clusters: np.ndarray) -> np.ndarray:
        """Return how many times more the clusters move each of some combinations than the model says."""
        moved = modelled = 0.0
        for stage in self._stages:
            own = slopes[:, stage.places[stage.ordinary]].toarray()
            moved = moved + self._cluster_pulls(stage, clusters) @ own.T
            modelled = modelled + quadratic_forms(own, stage.naive[np.ix_(stage.ordinary, stage.ordinary)])
        return np.sum(np.square(moved), axis=0) / modelled

    def _clustered(self, naive: np.ndarray, clusters: np.ndarray, left: float) -> np.ndarray:
        """Return the covariance with a sandwich for the ordinary coefficients, which the others follow."""
        pulls, first, ordinary = np.hstack([self._cluster_pulls(s, clusters) for s in self._stages]), 0, []
        for stage in self._stages:
            ordinary += list(first + stage.ordinary)
            first += len(stage.places)
        smoothed = linalg.block_diag(
            *(s.naive[s.ordinary] @ s.penalty @ s.naive[:, s.ordinary] for s in self._stages)
        )
        modelled = naive[np.ix_(ordinary, ordinary)]
        follows = naive[:, ordinary] @ positive_inverse(modelled)
        return naive + follows @ (len(pulls) / left * pulls.T @ pulls + smoothed - modelled) @ follows.T

    def _whole(self, cov: np.ndarray) -> Factored:
        """Return the covariance of all the coefficients, from that of the kept ones."""
        lift = compact(sparse.block_diag([stage.lift for stage in self._stages]))
        return Factored(sparse.csr_array(sparse.block_diag([s.own for s in self._stages])), lift, cov, lift)

    @cached_property
    def effect_errors(self) -> Factored:
        """The covariance of the random effects given the data, if the other coefficients were known."""
        return self._whole(linalg.block_diag(*(stage.given for stage in self._stages)))

    def errors(self, covariance: Covariance) -> GroupedErrors:
        """Return the model's own errors or, for clusters that hold whole groups, a sandwich."""
        cov, freedoms, first = linalg.block_diag(*(stage.naive for stage in self._stages)), [], 0
        for stage in self._stages:
            freedoms.append(stage.freedom._replace(columns=slice(first, first := first + len(stage.places))))  # type: ignore[attr-defined]
        if (clusters := covariance.units(self.weights.nobs)) is not None:
            # The allowance of Mancl and DeRouen (2001), for the coefficients of the largest equation.
            used = max(predictor.free for predictor in self.at.likelihood.predictors)
            left = max(clusters.max() + 1 - used * covariance.correction, 1)
            cov, freedoms = self._clustered(cov, clusters, left), [CappedFreedom(f, left) for f in freedoms]
        shared = Errors(cov, None, freedoms if covariance.correction else [])
        return GroupedErrors(
            self._whole(cov), None, shared.freedoms, [], clusters is not None,
            shared=shared, own_noise=np.zeros(self.at.coefs.shape[1]),
        )  # fmt: skip
