"""How each row moves a latent fit, through the scales, the moments and the paths; and its errors."""

from functools import cached_property
from itertools import accumulate

import numpy as np

from copmodels.engine.covariance import Covariance, Robust
from copmodels.engine.errors import Errors, EvenFreedom, Freedom, Unmeasured
from copmodels.engine.leverage import ConstantLeverage, DesignLeverage, Leverage
from copmodels.engine.matrices import positive_inverse
from copmodels.models.path.iteration import differenced
from copmodels.models.path.latent.estimator import Scored
from copmodels.models.path.latent.scales import Columns
from copmodels.models.path.latent.specification import LatentSpecification
from copmodels.numerics.branches import quiet
from copmodels.numerics.quadrature import slices

# The step by which scales and moments are differenced, and the values that are held at once.
STEP, AT_ONCE = 1e-6, 2_000_000


class Influence:
    """The stacked estimating equations of one fit. Their derivatives are differences.

    Parameters
    ----------
    coefs : ndarray
    params : dict
        Those of each scale, as a batch of one.
    observed : ndarray
        The moments of the working scores, with their gaps filled, as a batch of one.
    """

    def __init__(
        self,
        spec: LatentSpecification,
        coefs: np.ndarray,
        params: dict[int, np.ndarray],
        observed: np.ndarray,
    ) -> None:
        self.spec, self.coefs, self.params, self.observed = spec, coefs, params, observed
        self.scoring, self.coding, self.patterns = spec.scoring, spec.coding, spec.scoring.patterns
        self.scored = self.scoring.scored(lambda v, design: params[v])
        self.sums = self.patterns.sums(self.scored.columns, spec.weights.shares[None])
        self.latent = self.scoring.latent(observed, params)
        self.filling = observed if self.scoring.ordinal else self.coding.moments(coefs[None])
        self._upper = np.triu_indices(observed.shape[1])
        self._at_once = AT_ONCE // self.sums.size // 8

    def _matrices(self, entries: np.ndarray) -> np.ndarray:
        matrices, (a, b) = np.empty((len(entries), *self.observed.shape[1:])), self._upper
        matrices[:, a, b] = matrices[:, b, a] = entries
        return matrices

    def _entries(self, matrices: np.ndarray) -> np.ndarray:
        return matrices[:, self._upper[0], self._upper[1]]

    @quiet
    def information(self, expected: bool) -> np.ndarray:
        """Return the curvature of the normal log-likelihood. With gaps it is always the observed one."""
        coding, moments = self.coding, self.coding.moments(self.coefs[None]) if expected else self.latent

        def score(coefs: np.ndarray) -> np.ndarray:
            if self.patterns.has_gaps and not self.scoring.ordinal:
                return coding.score(coefs, self.patterns.completed(self.sums, coding.moments(coefs)))
            return coding.score(coefs, self.latent if self.patterns.has_gaps else moments)

        slopes = differenced(score, self.coefs, self._at_once)
        return -0.5 * self.spec.weights.per_row.sum() * (slopes + slopes.T)

    @cached_property
    def _completed(self) -> tuple[np.ndarray, np.ndarray]:
        return self.patterns.completed_rows(np.vstack(self.scored.columns), self.filling)

    def _by_moments(self) -> np.ndarray:
        """Return the slopes of the score by the moments that the rows supply."""
        scoring, entries = self.scoring, self._entries(self.observed)[0]

        def score(batch: np.ndarray) -> np.ndarray:
            return self.coding.score(self.coefs[None], scoring.latent(self._matrices(batch), self.params))

        def filled(batch: np.ndarray) -> np.ndarray:
            return self._entries(self.patterns.completed(self.sums, self._matrices(batch)))

        slopes = differenced(score, entries, self._at_once, STEP)
        if not (self.patterns.has_gaps and scoring.ordinal):
            return slopes
        # A row also moves the moments by which the others' gaps are filled.
        return slopes @ np.linalg.inv(
            np.eye(len(entries)) - differenced(filled, entries, self._at_once, STEP)
        )

    def _equations(self, scored: Scored, v: int) -> np.ndarray:
        given = next(tier.given for tier in self.scoring.tiers if v in tier.members)
        return self.scoring.scales[v].equations(scored.params[v], [scored.scores[u].working for u in given])

    @cached_property
    def blocks(self) -> dict[int, slice]:
        """The place of each scale's parameters among those of all."""
        ends = [0, *accumulate(values.shape[1] for values in self.params.values())]
        return dict(zip(self.params, map(slice, ends, ends[1:])))

    def scale_pulls(self) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's influence on the scales' parameters, and the slopes of the moments by those."""
        scoring, params, shares, blocks = self.scoring, self.params, self.spec.weights.shares, self.blocks
        rows = np.vstack([self._equations(self.scored, v) for v in params])
        totals, entries = rows @ shares, self._entries(self.patterns.completed(self.sums, self.filling))[0]
        own, moved = np.zeros((len(rows), len(rows))), np.zeros((len(entries), len(rows)))
        for v, block in blocks.items():
            later = [u for tier in scoring.tiers if v in tier.given for u in tier.members if u in params]
            for place, step in enumerate(STEP * np.eye(params[v].shape[1]), block.start):
                changed = {u: params[u] for u in later} | {v: params[v] + step}

                def params_of(
                    u: int, design: Columns, changed: dict[int, np.ndarray] = changed
                ) -> np.ndarray | None:
                    return changed.get(u)

                scored = scoring.scored(params_of, self.scored)
                for u in changed:
                    own[blocks[u], place] = (self._equations(scored, u) @ shares - totals[blocks[u]]) / STEP
                sums = self.patterns.sums(scored.columns, shares[None])
                moved[:, place] = (
                    self._entries(self.patterns.completed(sums, self.filling))[0] - entries
                ) / STEP
        return -rows.T @ np.linalg.inv(own).T, moved

    def _through_scales(self, by_moments: np.ndarray) -> np.ndarray:
        """Return what each row adds to the score by moving the transforms and thresholds."""
        scoring, params, blocks, (pulls, moved) = self.scoring, self.params, self.blocks, self.scale_pulls()

        def score(batch: np.ndarray) -> np.ndarray:
            moments = np.repeat(self.observed, len(batch), axis=0)
            latent = scoring.latent(moments, {v: batch[:, block] for v, block in blocks.items()})
            return self.coding.score(self.coefs[None], latent)

        slopes = by_moments @ moved
        if scoring.ordinal:
            slopes += differenced(score, np.hstack(list(params.values()))[0], self._at_once, STEP)
        return pulls @ slopes.T

    @quiet
    def scores(self) -> np.ndarray:
        """Return each row's unweighted part of the equations of the coefficients."""
        (table, spreads), (a, b), by_moments = self._completed, self._upper, self._by_moments()
        scores = np.empty((table.shape[1], len(self.coefs)))
        for rows in slices(len(scores), max(AT_ONCE // len(a), 1)):
            scores[rows] = (table[a, rows] * table[b, rows]).T @ by_moments.T
        for members, offset in zip(self.patterns.rows, self._entries(spreads - self.observed) @ by_moments.T):
            scores[members] += offset
        return scores + self._through_scales(by_moments) if self.params else scores

    def _rows_left(self, v: int) -> tuple[float, float]:
        """Return how many observations a column has, and how many its regression leaves."""
        count = self.spec.weights.copies[self.scoring.seen[v]].sum()
        return count, max(count - len(self.coding.regressors[v]), 1.0)

    def _leverages(self, v: int, groups: np.ndarray | None) -> list[Leverage]:
        weights, coding, spread = self.spec.weights, self.coding, self.coding.spreads.start + v
        design = self._completed[0][coding.regressors[v]].T
        curvature = self.scoring.seen[v] * weights.each * np.exp(-2 * self.coefs[spread])
        return [
            DesignLeverage.of_regression(coding.lines[v], design, curvature, weights, groups),
            ConstantLeverage.of_units(slice(spread, spread + 1), weights, groups),
        ]

    def _shift(self) -> np.ndarray:
        """Return what takes each residual spread to that of an unbiased variance."""
        shift = np.zeros(len(self.coefs))
        for v in range(self.spec.structure.size):
            shift[self.coding.spreads.start + v] = 0.5 * np.log(np.divide(*self._rows_left(v)))
        return shift

    def _by_model(self, naive: np.ndarray, correction: bool) -> Errors:
        """Return the errors of the likelihood that conditions on the covariates."""
        coding, stretch, freedoms = self.coding, np.ones(len(naive)), list[Freedom]()
        stretch[coding.of_columns(self.spec.structure.covariates)] = 0.0
        if not correction:
            return Errors(naive * stretch * stretch[:, None])
        for v in self.spec.places:
            count, left = self._rows_left(v)
            stretch[coding.of_columns([v])] = np.sqrt(count / left)
            freedoms.append(EvenFreedom(coding.lines[v], left))
        if linked := [self._rows_left(v) for pair in self.spec.structure.correlations for v in pair]:
            stretch[coding.links] = np.sqrt(np.mean([count / left for count, left in linked]))
        return Errors(naive * stretch * stretch[:, None], self._shift(), freedoms)

    def _by_sandwich(self, naive: np.ndarray, covariance: Robust) -> Errors:
        weights, coding = self.spec.weights, self.coding
        scores, groups = covariance.unit_scores(self.scores(), weights), covariance.units(weights.nobs)
        freedoms, alone = list[Freedom](), list[Unmeasured]()
        for v in self.spec.places:
            scores[:, coding.lines[v]] *= np.sqrt(covariance.factor(weights.count, len(coding.regressors[v])))
            for leverage in self._leverages(v, groups) if covariance.correction or covariance.power else ():
                freedoms.append(covariance.freedom(leverage, scores))
                covariance.restore(leverage, scores)
                alone += covariance.unmeasured(leverage)
        if covariance.correction:
            covariance.restore(ConstantLeverage.of_units(coding.links, weights, groups), scores)
        cov = naive @ covariance.cross_product(scores) @ naive
        if not covariance.correction:
            return Errors(cov)
        for part in alone:
            cov[part.columns, part.columns] += part.root @ part.root.T
        if linked := [v for pair in self.spec.structure.correlations for v in pair]:
            left = min(self._rows_left(v)[1] for v in linked)
            freedoms.append(EvenFreedom(coding.links, max(min(covariance.worth(weights) - 1, left), 1.0)))
        return Errors(cov, self._shift(), freedoms, alone, is_sandwich=True)

    def naive(self, covariance: Covariance) -> np.ndarray:
        """Return the inverse of the information that a kind of covariance uses."""
        return positive_inverse(self.information(expected=covariance.assumes_model))

    def errors(self, covariance: Covariance, naive: np.ndarray) -> Errors:
        """Return the errors of the coefficients."""
        if isinstance(covariance, Robust):
            return covariance.combined(lambda sandwich: self._by_sandwich(naive, sandwich))
        return self._by_model(naive, covariance.correction)
